//! cufault finds out why a CUDA launch failed, and proves it by replay.
//!
//! The product is the `cufault` command; this crate has no API beyond its entry point. The
//! modules below are in dependency order, and `docs/architecture.md` says what each is for.

// Each embedded library uses only a part of the modules that it shares with the tool, so dead code in
// those is judged in the tool's build.
#[cfg_attr(not(feature = "tool"), allow(dead_code, unused_imports))]
mod cuda;

#[cfg(any(feature = "tool", feature = "shim"))]
#[cfg_attr(not(feature = "tool"), allow(dead_code, unused_imports))]
mod trace;

#[cfg(any(feature = "tool", feature = "shim"))]
mod frameworks;

#[cfg(feature = "shim")]
mod shim;

// The rest of the shim would replace the C library's functions in a test binary.
#[cfg(all(test, not(feature = "shim")))]
#[path = "shim/policy/mod.rs"]
mod shim_policy;

#[cfg(any(feature = "tool", feature = "cpu-driver"))]
#[cfg_attr(not(feature = "tool"), allow(dead_code, unused_imports))]
mod code;

#[cfg(feature = "tool")]
mod symbols;

#[cfg(feature = "tool")]
mod checks;

#[cfg(any(feature = "tool", feature = "cpu-driver"))]
#[cfg_attr(not(feature = "tool"), allow(dead_code, unused_imports))]
mod finding;

#[cfg(any(feature = "tool", feature = "cpu-driver"))]
#[cfg_attr(not(feature = "tool"), allow(dead_code, unused_imports))]
mod interpreter;

#[cfg(feature = "cpu-driver")]
mod cpu_device;

#[cfg(feature = "tool")]
mod capsule;

#[cfg(feature = "tool")]
mod gpu;

#[cfg(feature = "tool")]
mod demo;

#[cfg(feature = "tool")]
mod record;

#[cfg(feature = "tool")]
mod replay;

#[cfg(feature = "tool")]
mod diagnose;

#[cfg(feature = "tool")]
mod wording;

#[cfg(feature = "tool")]
mod investigate;

#[cfg(feature = "tool")]
mod regress;

#[cfg(feature = "tool")]
mod timeline;

#[cfg(feature = "tool")]
mod report;

#[cfg(feature = "tool")]
mod tui;

#[cfg(feature = "tool")]
mod cli;

#[cfg(all(feature = "tool", any(test, fuzzing)))]
#[doc(hidden)]
pub mod fuzzing;

#[cfg(feature = "tool")]
pub use cli::main;

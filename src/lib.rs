//! cufault finds out why a CUDA launch failed, and proves it by replay.
//!
//! The product is the `cufault` command; this crate has no API beyond its entry point. The
//! modules below are in dependency order, and `docs/architecture.md` says what each is for.

// Each embedded library uses a part of the modules that it shares with the tool.
#![cfg_attr(not(feature = "tool"), allow(dead_code, unused_imports))]

mod cuda;

#[cfg(any(feature = "tool", feature = "shim"))]
mod trace;

#[cfg(any(feature = "tool", feature = "cpu-driver"))]
mod ptx;

#[cfg(feature = "tool")]
mod module;

#[cfg(any(feature = "shim", test))]
mod guard;

#[cfg(feature = "shim")]
mod shim;

#[cfg(any(feature = "tool", feature = "cpu-driver"))]
mod finding;

#[cfg(feature = "tool")]
mod capsule;

#[cfg(any(feature = "tool", feature = "cpu-driver"))]
mod emulate;

#[cfg(feature = "tool")]
mod gpu;

#[cfg(feature = "tool")]
mod record;

#[cfg(feature = "tool")]
mod replay;

#[cfg(feature = "tool")]
mod diagnose;

#[cfg(feature = "tool")]
mod investigate;

#[cfg(feature = "tool")]
mod regress;

#[cfg(feature = "tool")]
mod report;

#[cfg(feature = "tool")]
mod tui;

#[cfg(feature = "tool")]
mod samples;

#[cfg(feature = "tool")]
mod cli;

#[cfg(all(feature = "tool", any(test, fuzzing)))]
#[doc(hidden)]
pub mod hostile;

#[cfg(feature = "tool")]
pub use cli::main;

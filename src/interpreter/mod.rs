//! The PTX interpreter.
//!
//! `decode` resolves a kernel's instructions once, and `machine` runs them a block at a time. The
//! machine is generic over a `Tracker`: `explain` uses one that gives every value its origin, and
//! `run`, for the CPU device, one that keeps nothing and stops at the first fault.
//! `failed_test` follows data into an assertion with a third, and `search` looks for mistakes that
//! raise no error with a fourth.

#[cfg(feature = "tool")]
mod assertion;
mod decode;
mod family;
mod fragment;
#[cfg(feature = "tool")]
mod hazards;
mod heap;
mod ir;
mod launch;
mod layout;
mod machine;
#[cfg(feature = "tool")]
mod origin;
mod plain;
mod rounding;
mod sampler;
#[cfg(test)]
mod tests;
mod tracker;

#[cfg(feature = "tool")]
pub use assertion::failed_test;
#[cfg(feature = "tool")]
pub use decode::decode;
#[cfg(any(feature = "cpu-driver", test))]
pub use family::run;
#[cfg(feature = "tool")]
pub use hazards::{Search, Searched, Suspicion, is_remedied, search};
pub use heap::Allocator;
#[cfg(feature = "tool")]
pub use ir::DecodedKernel;
pub use launch::{Absent, Grouping, Launch, Memory, Stop};
pub use layout::initial_bytes;
#[cfg(feature = "tool")]
pub use origin::{BUDGET, Store, Target, Unexplained, explain, last_store};
#[cfg(feature = "tool")]
pub use {
    family::{Effort, run_family},
    machine::Child,
};

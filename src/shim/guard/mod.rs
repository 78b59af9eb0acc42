//! `--guard`: serves the program's allocations from slots that end at a guard page.

#[cfg(feature = "shim")]
pub mod books;
#[cfg(feature = "shim")]
pub mod guarded;
#[cfg(feature = "shim")]
pub mod physical;
pub mod policy;
#[cfg(feature = "shim")]
pub mod slots;
#[cfg(feature = "shim")]
pub mod stale;

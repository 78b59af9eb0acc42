//! Where guarded slots go, and when one may be reused.
//!
//! This is bookkeeping only: the shim makes the driver calls that it decides on.

pub mod arena;
pub mod bucket;
pub mod eras;
pub mod pool;
pub mod progress;
pub mod settings;

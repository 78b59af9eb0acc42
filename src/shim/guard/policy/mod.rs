//! Where guarded slots and padded cells go, when one may be reused, and when to check padding.
//!
//! This is bookkeeping only: the shim makes the driver calls that it decides on.

pub mod arena;
pub mod bucket;
pub mod cells;
pub mod eras;
pub mod padding;
pub mod pool;
pub mod progress;
pub mod settings;

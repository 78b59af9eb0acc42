//! Decisions that need no driver: where slots and cells go, when one may be reused, when to check
//! padding, which launches get a mark or a check, and what is kept of a framework's tensors.
//!
//! These files use nothing else of the shim's, so that a plain `cargo test` can run their tests.

pub mod arena;
pub mod blocks;
pub mod bucket;
pub mod capture_range;
pub mod cells;
pub mod mark_rate;
pub mod padding;
pub mod placement;
pub mod pool;
pub mod progress;
pub mod refusals;
pub mod sampler;
pub mod site_bits;
pub mod usage;
pub mod vacant;

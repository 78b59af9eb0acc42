//! Runs one block's threads in a fixed order, and those of any blocks that it shares barriers with.
//!
//! A thread runs until it waits: at a barrier, for its warp, or by polling memory. So a run is
//! repeatable, and the thread that goes first depends on the others only where it has to.

mod barrier;
mod bulk;
mod call;
mod children;
#[cfg(feature = "tool")]
mod endless;
mod group;
mod matrix;
mod mbarrier;
mod memory;
mod printf;
mod product;
mod runtime;
mod schedule;
mod span;
mod state;
mod step;
mod surface;
mod tensor;
mod tensor_box;
mod texture;
mod warp;

pub use children::Child;
pub use group::corner;
pub use state::Machine;

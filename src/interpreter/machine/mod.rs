//! Runs one block's threads, in a fixed order.
//!
//! A thread runs until it waits: at a barrier, for its warp, or by polling memory. So a run is
//! repeatable, and the thread that goes first depends on the others only where it has to.

mod barrier;
mod call;
mod matrix;
mod memory;
mod printf;
mod schedule;
mod state;
mod step;
mod warp;

pub use state::Machine;

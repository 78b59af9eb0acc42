//! The calling thread's native and Python stack.

pub mod objects;
pub mod python;
pub mod sites;
pub mod stacks;
pub mod unwind;

//! The PTX interpreter, and the CPU driver built on it.
//!
//! `decode` resolves a kernel's instructions once, and `machine` runs them a block at a time. The
//! machine is generic over a `Tracker`: `run` uses one that keeps nothing and stops at the first
//! fault, and `explain` one that gives every value its origin.

mod code;
mod decode;
mod layout;
mod machine;
mod origin;
mod rounding;
#[cfg(test)]
mod tests;
mod tracker;

use std::collections::HashMap;

pub use layout::initial_bytes;
use machine::Machine;
pub use origin::{Target, Unexplained, explain};
use tracker::{Halt, Plain};

use crate::code::ptx;
use crate::cuda::{CuResult, Shape};

/// Global and constant memory.
pub trait Memory {
    fn read(&mut self, address: u64, into: &mut [u8]) -> Result<(), Absent>;
    fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), Absent>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Absent {
    Unmapped,
    /// The memory exists but was not captured, so what it holds is unknown.
    Unknown,
}

#[derive(Clone, Copy)]
pub struct Launch<'a> {
    pub module: &'a ptx::Module,
    pub kernel: &'a str,
    pub shape: Shape,
    /// What lies past its end reads as zeros.
    pub params: &'a [u8],
    /// The address in `Memory` of each `.global` and `.const` variable.
    pub variables: &'a HashMap<String, u64>,
    /// The bytes of stack that each thread has for recursion.
    pub stack_limit: u64,
}

/// Why a launch did not run to its end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stop {
    /// A GPU would have ended it with this error.
    Fault(CuResult),
    /// The interpreter cannot tell what a GPU would have done, for this reason.
    Unsupported(String),
}

/// Runs the whole grid, one block after another.
#[cfg_attr(feature = "tool", allow(dead_code, reason = "it serves the CPU driver"))]
pub fn run(launch: &Launch, memory: &mut dyn Memory) -> Result<(), Stop> {
    let program = decode::decode(launch).map_err(Stop::Unsupported)?;
    let mut machine = Machine::new(launch, &program, memory, Plain);
    let grid = launch.shape.grid;
    for block in 0..grid.count() {
        if let Err(Halt::Launch(stop)) = machine.run_block(grid.position(block), None) {
            return Err(stop);
        }
    }
    Ok(())
}

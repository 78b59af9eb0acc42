//! A change to a recorded launch, and what should happen if it undoes the real mistake.

use crate::cuda::{DeviceAddr, Shape};
use crate::trace::AllocationId;

#[derive(Clone, Debug, PartialEq)]
pub struct Repair {
    /// Completes "with ...", as in "stride = 1024".
    pub description: String,
    pub edits: Vec<Edit>,
    pub prediction: Prediction,
}

/// Edits are made at the recorded addresses, before any pointer is relocated.
#[derive(Clone, Debug, PartialEq)]
pub enum Edit {
    /// Overwrites part of the parameter buffer.
    Argument {
        offset: u32,
        bytes: Vec<u8>,
    },
    Memory {
        address: DeviceAddr,
        bytes: Vec<u8>,
    },
    Resize {
        buffer: AllocationId,
        size: u64,
    },
    /// Takes back the free of a buffer.
    Revive(AllocationId),
    /// Adds a buffer that the program never got.
    Allocate {
        address: DeviceAddr,
        size: u64,
    },
    Shape(Shape),
    StackLimit(u64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Prediction {
    /// The launch runs clean. Enough where the repair was read off the record, and not chosen for
    /// stopping the fault.
    Clean,
    /// It runs clean, reaches to within `slack` bytes of the end of `buffer`, and still covers
    /// each other buffer that it covered before.
    Fills { buffer: AllocationId, slack: u64 },
}

//! A copy, fill or free that the driver refused for its range or its pointer.

use super::Buffer;
use crate::cuda::CuResult;
use crate::trace::Moment;

#[derive(Clone, Debug, PartialEq)]
pub struct BadCall {
    /// The entry point, without a version or stream suffix.
    pub call: String,
    pub error: CuResult,
    /// The first refusal.
    pub made: Moment,
    /// How often the same place in the program made the same mistake.
    pub times: u64,
    pub operand: Operand,
    pub flaw: Flaw,
    /// What the pointer is in, or last was in.
    pub buffer: Option<Buffer>,
}

/// One pointer that a call is given.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Operand {
    pub action: Action,
    pub address: u64,
    /// In bytes; 0 for a free.
    pub size: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Read,
    Write,
    Free,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Flaw {
    /// The range starts in the buffer and ends beyond it.
    TooLong,
    Freed,
    /// A free of an address after the buffer's start.
    Interior,
    /// A free by a call that is meant for another kind of memory.
    OtherKind,
    /// The pointer is in no allocation.
    Unallocated,
}

impl BadCall {
    /// Whether it copies rows. A record of such a copy has only the extent of its destination.
    pub fn is_strided(call: &str) -> bool {
        call.starts_with("cuMemcpy2D") || call.starts_with("cuMemcpy3D")
    }
}

//! Another explanation that the evidence does not rule out.

use super::mistake::{Mistake, Product};
use crate::finding::{Cause, InputId};
use crate::trace::{AllocationId, Seq};

#[derive(Clone, Debug, PartialEq)]
pub enum Rival {
    /// What another hypothesis says.
    Mistake(Box<Mistake>),
    /// `right` is as it was meant, and the buffer is too small for it.
    TooSmall {
        buffer: AllocationId,
        right: Exonerated,
    },
    NeedsElements {
        buffer: AllocationId,
        elements: u64,
    },
    NeedsBytes {
        buffer: AllocationId,
        bytes: u64,
    },
    /// The pointer was meant to start some way into the buffer.
    NeedsBorder(AllocationId),
    SharedArrayTooSmall,
    /// The null pointer has nothing to do with the call that failed.
    UnrelatedNull,
    /// This call failed, and left the pointer null.
    FailedAllocation(Seq),
    /// The pointer is that of this freed buffer, which had the same address.
    StalePointer(AllocationId),
    IndexesTooLarge,
    /// This count is the buffer's size in bytes.
    CountInBytes(Product),
    /// The count, the grid or the bounds check allows too much.
    LooseBounds,
    /// The kernel appends to the buffer without testing for room.
    NoCapacityCheck,
}

/// What the hypothesis blames and its rival does not.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exonerated {
    Index,
    Limit,
    Offset,
    Stride,
    Input(InputId),
}

impl Rival {
    pub fn cause(&self) -> Cause {
        match self {
            Self::Mistake(mistake) => mistake.cause(),
            Self::TooSmall { .. }
            | Self::NeedsElements { .. }
            | Self::NeedsBytes { .. }
            | Self::NeedsBorder(_) => Cause::UndersizedAllocation,
            Self::SharedArrayTooSmall => Cause::SharedMemoryOverrun,
            Self::UnrelatedNull => Cause::NullPointer,
            Self::FailedAllocation(_) => Cause::IgnoredError,
            Self::StalePointer(_) => Cause::UseAfterFree,
            Self::IndexesTooLarge => Cause::BadIndex,
            Self::CountInBytes(_) | Self::LooseBounds | Self::NoCapacityCheck => {
                Cause::MissingBoundsCheck
            }
        }
    }
}

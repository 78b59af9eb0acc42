//! Mistakes that raise no error, and that a check has seen.

use std::ops::Range;

use super::subject::WorkId;
use crate::capsule::{Conflict, Leak};
use crate::finding::{Cause, Hazard};
use crate::trace::AllocationId;

#[derive(Clone, Debug, PartialEq)]
pub enum Silent {
    InKernel {
        hazard: Hazard,
        /// That of its spot, if that is in global memory.
        buffer: Option<AllocationId>,
        /// The bytes of the buffer around the spot that nothing has written.
        unwritten: Option<Range<u64>>,
        /// The latest work that may have written some of the buffer.
        writer: Option<WorkId>,
    },
    BetweenStreams {
        conflict: Conflict,
        buffer: Option<AllocationId>,
    },
    Leak(Leak),
}

impl Silent {
    pub fn cause(&self) -> Cause {
        match self {
            Self::InKernel { hazard, .. } => hazard.cause(),
            Self::BetweenStreams { .. } => Cause::StreamRace,
            Self::Leak(_) => Cause::MemoryLeak,
        }
    }
}

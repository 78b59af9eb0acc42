//! One launch or other call in a timeline.

use crate::cuda::DeviceAddr;
use crate::trace::{LaunchId, Position, Seq, StreamId};

#[derive(Clone, Copy, Debug)]
pub struct Entry {
    pub kind: EntryKind,
    pub status: Status,
    /// Counts the timeline's processes from 0.
    pub process: u32,
    pub stream: Option<StreamId>,
    pub seq: Seq,
    /// Nanoseconds since the Unix epoch, or 0 where a capsule does not say.
    pub time: u64,
    /// `None` in a capsule, which has no log.
    pub(super) position: Option<Position>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum EntryKind {
    /// `kernel` counts the timeline's kernel names. `node` is its place among a graph's kernels.
    Launch {
        id: LaunchId,
        kernel: u32,
        node: Option<u32>,
    },
    Graph {
        first: LaunchId,
        count: u32,
    },
    Allocation,
    Free,
    /// `size` is what it writes to device memory, at `to`.
    Copy {
        to: DeviceAddr,
        size: u64,
    },
    Fill {
        to: DeviceAddr,
        size: u64,
    },
    Wait,
    /// A failed call, a sticky error or a fault of the CPU.
    Error,
    Note,
}

/// From the least in need of attention to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Status {
    /// A call other than a launch, which is not known to have failed.
    Called,
    Finished,
    /// Nothing failed, but nothing shows that it finished.
    Queued,
    /// It was queued behind a launch that did not finish, or after the fault.
    NeverRan,
    /// It may have been running when the GPU faulted.
    Suspect,
    Failed,
    Refused,
    Faulted,
}

pub struct KernelName {
    pub name: String,
    /// The entries in which it ran to its end.
    pub(super) finished: Vec<u32>,
}

impl Status {
    pub fn is_problem(self) -> bool {
        self >= Self::Suspect
    }
}

impl Entry {
    pub fn launch(&self) -> Option<LaunchId> {
        match self.kind {
            EntryKind::Launch { id, .. } => Some(id),
            _ => None,
        }
    }
}

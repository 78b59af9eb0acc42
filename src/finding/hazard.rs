//! A mistake inside a kernel that raises no error, as the interpreter saw it happen.

use super::Cause;
use crate::code::CodeLoc;
use crate::code::ptx::{AccessKind, SourceLine, Space};
use crate::cuda::Dim3;
use crate::frameworks::is_library_source;

#[derive(Clone, Debug, PartialEq)]
pub struct Hazard {
    pub kind: HazardKind,
    pub site: Site,
    /// The second access of a race, the use of an undefined value, or where other threads are.
    pub other: Option<Site>,
    /// A change with which a second run did not show it.
    pub remedy: Option<Remedy>,
}

/// One thread at one instruction.
#[derive(Clone, Debug, PartialEq)]
pub struct Site {
    pub block: Dim3,
    pub thread: Dim3,
    pub at: CodeLoc,
    /// Innermost first.
    pub source: Vec<SourceLine>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum HazardKind {
    /// Nothing orders two accesses, of which at least one writes.
    Race {
        spot: Spot,
        first: AccessKind,
        second: AccessKind,
        among: Among,
        /// Both threads read the value, change it and write it back.
        is_update: bool,
    },
    /// A value is read that nothing wrote.
    Unwritten { spot: Spot, sink: Sink },
    /// A shuffle reads from a lane that its mask names, and that has ended.
    AbsentLane { lane: u32, sink: Sink },
    /// A lane runs a warp's instruction with a mask that leaves it out.
    OutsideMask { mask: u32 },
    /// Some threads go round a barrier, and on to the shared memory that it protects.
    SkippedBarrier { waiting: u32, left: u32 },
    /// Threads meet at different barriers.
    SplitBarrier { waiting: u32, elsewhere: u32 },
    /// Every thread that has not ended waits for another.
    Deadlock { waiting: u32, elsewhere: u32 },
    /// `site` is the loop's exit test, or its last branch if it has none.
    Endless { why: Endlessness, reads_memory: bool },
}

/// A place in memory.
#[derive(Clone, Debug, PartialEq)]
pub struct Spot {
    pub space: Space,
    /// In shared memory, from the start of `variable`.
    pub address: u64,
    pub size: u32,
    /// The shared array, unless it is dynamic.
    pub variable: Option<String>,
}

/// The smallest group that holds both threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Among {
    Warp,
    Block,
    Grid,
}

/// Where an undefined value comes to matter.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sink {
    Output,
    Address,
    Branch,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Endlessness {
    /// The compiler found that the test always holds, and left it out.
    NoExit,
    /// All that the test depends on is the same again after this many rounds.
    Repeats { rounds: u64, compared: Option<(String, String)> },
    /// The test is for equality, and the counter steps over the limit.
    StepsOver { counter: i64, limit: i64, step: i64 },
    /// It waits for memory to change, which only other work could do.
    Waits,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Remedy {
    /// Of the block, or of the warp, just before this instruction.
    Barrier {
        among: Among,
        at: CodeLoc,
        source: Vec<SourceLine>,
    },
    Atomic,
    Cleared,
}

impl Site {
    /// The user's own line. One in the toolkit's headers, such as atomicAdd's, is not the mistake.
    pub fn own_source(&self) -> Option<&SourceLine> {
        self.source.iter().find(|it| !is_library_source(&it.file)).or(self.source.first())
    }
}

impl Hazard {
    pub fn cause(&self) -> Cause {
        match self.kind {
            HazardKind::Race { .. } => Cause::DataRace,
            HazardKind::Unwritten { .. } => Cause::UninitializedMemory,
            HazardKind::Endless { .. } => Cause::EndlessLoop,
            _ => Cause::BarrierMisuse,
        }
    }

    pub fn sites(&self) -> impl Iterator<Item = &Site> {
        std::iter::once(&self.site).chain(&self.other)
    }

    pub fn spot(&self) -> Option<&Spot> {
        match &self.kind {
            HazardKind::Race { spot, .. } | HazardKind::Unwritten { spot, .. } => Some(spot),
            _ => None,
        }
    }

    /// Whether the launch would not end. Such a one is never run on a device.
    pub fn hangs(&self) -> bool {
        matches!(self.kind, HazardKind::Deadlock { .. } | HazardKind::Endless { .. })
    }
}

//! What replays showed. Every address here is one of the recorded program's.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Explanation, Hazard};
use crate::code::ptx::{FailedCheck, HeapUse};
use crate::cuda::CuResult;
use crate::trace::AllocationId;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Evidence {
    /// The device on which the replays ran, if any did.
    pub device: Option<String>,
    /// Whether the launch, unrepaired and unchecked, failed as it did in the program.
    pub reproduced: bool,
    /// The unrepaired launch with a check before each access, and the layout that it ran in.
    pub coverage: Option<(Layout, Coverage)>,
    pub explanation: Option<Explanation>,
    /// What the interpreter found in a launch that makes no bad access.
    pub hazard: Option<Hazard>,
    /// What moving the guard pages found, where there is only machine code.
    pub overrun: Option<Overrun>,
    /// Whether it fails as `--guard` aligned its buffers, and not as CUDA would have.
    pub needs_alignment: bool,
    /// What the driver printed of a failed assertion.
    pub assertion: Option<String>,
    /// What the driver's compiler says of a module that it refused.
    pub jit_log: Option<String>,
    /// Every replay, in the order in which they were asked for.
    pub trials: Vec<Trial>,
    /// Why there is no more evidence than this.
    pub limits: Vec<String>,
}

/// Where a replay puts the buffers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Layout {
    /// Where the program had them.
    Recorded,
    /// Each in its own slot, far from the others and against a guard page on this side.
    Guarded(Side),
    /// As `Guarded(Side::After)`, and each with the alignment that CUDA promises.
    Aligned,
    /// As `Guarded(Side::After)`, and each aligned only as the widest access needs. It shows a small
    /// overrun by code that cannot be checked.
    Tight,
}

impl Layout {
    pub const PROMISED_ALIGNMENT: u64 = 256;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Side {
    Before,
    After,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Trial {
    /// What was tried, as in "between guard pages, with stride = 1024".
    pub what: String,
    pub outcome: Outcome,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    Clean,
    /// The checks refused this many accesses.
    Strayed(u64),
    /// The driver refused the launch, or the kernel died.
    Failed(CuResult),
    TimedOut,
    NotRun(NotRun),
}

/// Why a replay could not be set up.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NotRun {
    pub why: String,
    /// The device had no memory to spare or was another process's, so a later try may work.
    pub device_busy: bool,
}

impl Outcome {
    pub fn is_failure(&self) -> bool {
        matches!(self, Self::Strayed(_) | Self::Failed(_))
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Clean => write!(f, "ran clean"),
            Self::Strayed(1) => write!(f, "failed 1 check"),
            Self::Strayed(count) => write!(f, "failed {count} checks"),
            Self::Failed(error) => write!(f, "ended in {error}"),
            Self::TimedOut => write!(f, "was stopped at the time limit"),
            Self::NotRun(NotRun { why, .. }) => write!(f, "could not run: {why}"),
        }
    }
}

/// What a checked replay saw.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Coverage {
    pub first: Option<FailedCheck>,
    /// How many accesses the checks refused.
    pub strays: u64,
    /// Some threads were ended early, so each `Usage` is a lower bound.
    pub partial: bool,
    pub buffers: BTreeMap<AllocationId, Usage>,
    /// If the module allocates. It takes in the launches that refilled the heap.
    pub heap: Option<HeapUse>,
}

impl Coverage {
    /// Whether it holds only the bad accesses that the interpreter met, for want of a checked replay.
    pub fn is_interpreted(&self) -> bool {
        self.partial && self.strays == 0 && self.first.is_some_and(|it| it.access.is_some())
    }
}

/// How a launch used one buffer, in offsets from its start.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    /// From the lowest byte touched inside it to just past the highest.
    pub touched: Option<Range<u64>>,
    pub written: bool,
    /// The same for the out-of-bounds accesses that were nearer to it than to any other buffer.
    pub strayed: Option<Range<i64>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Overrun {
    pub buffer: AllocationId,
    pub side: Side,
    /// The launch faults with `reach.start` bytes of room on that side, and not with `reach.end`.
    pub reach: Range<u64>,
}

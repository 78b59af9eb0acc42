//! The stored form of a hazard.

use super::case::SourceLine;
use super::checking::AccessKind;
use super::convert::{Stored, stored};
use super::explanation::{CodeLoc, Space};
use crate::cuda::Dim3;
use crate::finding;

stored! {
    struct Hazard for finding::Hazard {
        kind: HazardKind,
        site: Site,
        other: Option<Site>,
        remedy: Option<Remedy>,
    }

    struct Site for finding::Site { block: Dim3, thread: Dim3, at: CodeLoc, source: Vec<SourceLine> }

    enum HazardKind for finding::HazardKind {
        Race { spot: Spot, first: AccessKind, second: AccessKind, among: Among, is_update: bool },
        Unwritten { spot: Spot, sink: Sink },
        AbsentLane { lane: u32, sink: Sink },
        OutsideMask { mask: u32 },
        SkippedBarrier { waiting: u32, left: u32 },
        SplitBarrier { waiting: u32, elsewhere: u32 },
        Deadlock { waiting: u32, elsewhere: u32 },
        Endless { why: Endlessness, reads_memory: bool },
    }

    struct Spot for finding::Spot { space: Space, address: u64, size: u32, variable: Option<String> }

    enum Among for finding::Among { Warp, Block, Grid }

    enum Sink for finding::Sink { Output, Address, Branch }

    enum Endlessness for finding::Endlessness {
        NoExit,
        Repeats { rounds: u64, compared: Option<(String, String)> },
        StepsOver { counter: i64, limit: i64, step: i64 },
        Waits,
    }

    enum Remedy for finding::Remedy {
        Barrier { among: Among, at: CodeLoc, source: Vec<SourceLine> },
        Atomic,
        Cleared,
    }
}

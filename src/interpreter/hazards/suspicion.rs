//! A hazard while it is still being looked for, and the places that it names.

use crate::code::CodeLoc;
use crate::finding::{Hazard, HazardKind, Site};
use crate::interpreter::Launch;
use crate::interpreter::ir::Inst;
use crate::interpreter::tracker::At;

/// A thread at an instruction.
#[derive(Clone, Copy)]
pub struct Point<'p> {
    pub at: At<'p>,
    /// The kernel's own call that led there.
    pub call: Option<CodeLoc>,
}

/// An instruction of the decoded kernel, by its function's name and its place there.
#[derive(Clone, PartialEq)]
pub(super) struct Position(pub String, pub usize);

/// A hazard that no remedy has been tried for.
#[derive(Clone)]
pub struct Suspicion {
    pub hazard: Hazard,
    /// Of the hazard's sites.
    pub(super) positions: Vec<Position>,
}

/// Tells instructions apart.
pub fn identity(inst: &Inst) -> usize {
    std::ptr::from_ref(inst).addr()
}

impl Point<'_> {
    pub fn site(self, launch: &Launch) -> Site {
        let (at, size) = (self.at, launch.shape.block);
        let locs = std::iter::once(at.inst.loc).chain(self.call);
        Site {
            block: at.block,
            thread: size.position(at.thread as u64 % size.count()),
            at: at.inst.loc,
            source: locs.flat_map(|loc| launch.program.source(loc)).collect(),
        }
    }
}

impl Suspicion {
    pub(super) fn new(launch: &Launch, kind: HazardKind, at: Point, other: Option<Point>) -> Self {
        let position = |it: Point| Position(it.at.routine.name.clone(), it.at.pc);
        let (site, positions) = (at.site(launch), [at].into_iter().chain(other).map(position));
        let hazard = Hazard { kind, site, other: other.map(|it| it.site(launch)), remedy: None };
        Self { hazard, positions: positions.collect() }
    }

    /// Lower is earlier. A missing barrier also makes memory look unwritten, and a barrier that
    /// some threads skip also makes a race.
    pub(super) fn stage(&self) -> u8 {
        match self.hazard.kind {
            HazardKind::OutsideMask { .. } => 0,
            HazardKind::SkippedBarrier { .. } | HazardKind::SplitBarrier { .. } => 1,
            HazardKind::Deadlock { .. } => 2,
            HazardKind::Race { .. } => 3,
            HazardKind::AbsentLane { .. } | HazardKind::Unwritten { .. } => 4,
            HazardKind::Endless { .. } => 5,
        }
    }
}

//! A hypothesis together with what the replay of its repair showed.

use super::clue::Clue;
use super::hypothesis::Hypothesis;
use super::stage::Stage;
use crate::capsule::Case;
use crate::finding::{Cause, Confidence, Layout, Outcome};
use crate::trace::AllocationId;

#[derive(Clone, Debug, PartialEq)]
pub struct Candidate {
    pub hypothesis: Hypothesis,
    pub verdict: Verdict,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    /// The repair did as predicted.
    Proven(RepairProof),
    /// It ended in this way. A clean run that leaves the buffers uncovered refutes it too.
    Refuted(Outcome),
    Untested,
}

/// A replay in which a repair did as predicted.
#[derive(Clone, Debug, PartialEq)]
pub struct RepairProof {
    pub layout: Layout,
    /// The case with the repair made, in which an argument may point to another buffer.
    pub repaired: Box<Case>,
    /// How many allocations the launch touched.
    pub touched: usize,
    /// Those that it covered from their first byte to their last.
    pub covered: Vec<AllocationId>,
}

impl Candidate {
    pub fn untested(hypothesis: Hypothesis) -> Self {
        Self { hypothesis, verdict: Verdict::Untested }
    }

    pub fn cause(&self) -> Cause {
        self.hypothesis.cause()
    }

    pub fn stage(&self) -> Stage {
        Stage::of(&self.hypothesis.mistake)
    }

    /// Whether it says why, and not only where.
    pub fn names_a_cause(&self) -> bool {
        self.hypothesis.highest_confidence() > Confidence::Located
    }

    pub fn explains(&self, clue: &Clue) -> bool {
        self.hypothesis.clues().contains(clue)
    }

    pub fn witnesses(&self) -> impl Iterator<Item = &Clue> {
        self.hypothesis.clues().iter().filter(|clue| clue.is_witness())
    }

    pub fn weight(&self) -> i32 {
        self.hypothesis.weight()
    }
}

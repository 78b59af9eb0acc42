//! What the judge decides, before it is put into words.

use super::doubt::Doubt;
use super::hypothesis::Hypothesis;
use crate::capsule::Case;
use crate::finding::{Confidence, Layout};
use crate::trace::AllocationId;

#[derive(Clone, Debug, PartialEq)]
pub struct Conclusion {
    pub hypothesis: Hypothesis,
    pub confidence: Confidence,
    pub proof: Option<RepairProof>,
    pub doubts: Vec<Doubt>,
}

/// A replay in which the hypothesis's repair did as predicted.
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

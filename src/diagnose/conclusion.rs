//! What the judge decides, before it is put into words.

use super::doubt::Doubt;
use super::rank::Ranking;
use super::{Facts, Verdict};
use crate::finding::Confidence;

pub struct Conclusion<'a> {
    pub ranking: Ranking<'a>,
    /// The ranking's confidence, or less if there is a doubt.
    pub confidence: Confidence,
    pub doubt: Option<Doubt>,
}

impl<'a> Conclusion<'a> {
    pub fn new(facts: &Facts, ranking: Ranking<'a>) -> Self {
        let best = ranking.best;
        let doubt = match best.verdict {
            _ if best.hypothesis.standing.is_seen() => replay_doubt(facts),
            Verdict::Proven(_) => replay_doubt(facts),
            Verdict::Refuted(_) => Some(Doubt::RepairRefuted),
            Verdict::Untested => None,
        };
        let most = if doubt.is_some() { Confidence::Likely } else { Confidence::Confirmed };
        Self { confidence: ranking.confidence.min(most), ranking, doubt }
    }
}

/// Why what a replay shows may not be what happened in the program.
fn replay_doubt(facts: &Facts) -> Option<Doubt> {
    let has_opaque_calls = facts.case.symptom.ran() && !facts.case.opaque_calls.is_empty();
    facts
        .memory_doubt()
        .or((!facts.is_the_failure()).then_some(Doubt::NotReproduced))
        .or(has_opaque_calls.then_some(Doubt::OpaqueCalls))
}

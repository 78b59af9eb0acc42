//! The judge: puts all hypotheses in order, and says how sure the first is.
//!
//! The earliest mistake wins, since it explains the later ones as its consequences. Within one
//! stage, the hypothesis that explains the most wins. It is confirmed only if it was shown and
//! each rival leaves one of its witnesses unexplained, while it leaves none of theirs.

#[cfg(test)]
mod tests;

use std::cmp::Reverse;

use super::candidate::{Candidate, Verdict};
use super::clue::Clue;
use super::hypothesis::Standing;
use super::stage::Stage;
use crate::finding::{Cause, Confidence};

pub struct Ranking<'a> {
    pub best: &'a Candidate,
    pub confidence: Confidence,
    /// The best hypothesis of another cause that the evidence does not rule out.
    pub rival: Option<&'a Candidate>,
    /// For each other cause of the same stage, its best hypothesis, which is ruled out.
    pub ruled_out: Vec<&'a Candidate>,
}

/// `None` if there is nothing but conjectures that failed.
pub fn rank(candidates: &[Candidate]) -> Option<Ranking<'_>> {
    let mut ordered = Vec::from_iter(candidates);
    ordered.sort_by_key(|candidate| (!is_alive(candidate), place(candidate)));
    let best = *ordered.first().filter(|best| is_alive(best))?;
    ordered.retain(|other| other.cause() != best.cause());

    let is_open = |other: &&Candidate| is_alive(other) && !rules_out(best, other);
    let open = Vec::from_iter(ordered.iter().copied().filter(is_open));
    let rival = open.iter().find(|other| other.names_a_cause()).or(open.first()).copied();

    // A conjecture that could not be tried is not worth naming, but is not ruled out either.
    let is_pending = |other: &&Candidate| {
        !is_alive(other)
            && other.verdict == Verdict::Untested
            && (place(other) < place(best) || !rules_out(best, other))
    };
    let is_alone = open.is_empty() && !ordered.iter().any(is_pending);
    ordered.retain(|other| !is_pending(other));

    let mut ruled_out: Vec<&Candidate> = Vec::new();
    for other in ordered.into_iter().filter(|other| other.stage() == best.stage()) {
        if open.iter().chain(&ruled_out).all(|listed| listed.cause() != other.cause()) {
            ruled_out.push(other);
        }
    }

    let earned =
        if is_certain(best) && is_alone { Confidence::Confirmed } else { Confidence::Likely };
    let confidence = earned.min(best.hypothesis.highest_confidence());
    Some(Ranking { best, confidence, rival, ruled_out })
}

/// For the planner, which replays only the repairs that can change the ranking.
impl Ranking<'_> {
    /// Whether a conjecture would come first if its repair did as predicted.
    pub fn would_lose_to(&self, conjecture: &Candidate) -> bool {
        place(conjecture) < place(self.best)
    }

    /// Whether it would be a rival.
    pub fn would_admit(&self, conjecture: &Candidate) -> bool {
        conjecture.cause() != self.best.cause() && !rules_out(self.best, conjecture)
    }
}

/// Lower is better. Nothing here depends on the order in which the rules ran.
fn place(candidate: &Candidate) -> impl Ord + use<> {
    let failed = matches!(candidate.verdict, Verdict::Refuted(_)) && !is_shown(candidate);
    (
        // A cause whose repair failed still says more than a place alone.
        candidate.stage() >= Stage::Place,
        failed,
        candidate.stage(),
        Reverse(candidate.weight()),
        // A larger buffer stops any overrun and hides any bug, so it must win on evidence.
        candidate.cause() == Cause::UndersizedAllocation,
        !candidate.names_a_cause(),
        candidate.cause().name(),
        Reverse((is_shown(candidate), candidate.witnesses().count())),
    )
}

fn is_alive(candidate: &Candidate) -> bool {
    candidate.hypothesis.standing != Standing::Conjecture || is_shown(candidate)
}

/// Whether the mistake was seen, or its repair did as predicted.
fn is_shown(candidate: &Candidate) -> bool {
    candidate.hypothesis.standing.is_seen() || matches!(candidate.verdict, Verdict::Proven(_))
}

fn is_certain(candidate: &Candidate) -> bool {
    is_shown(candidate) && candidate.witnesses().any(Clue::is_enough)
}

fn rules_out(best: &Candidate, other: &Candidate) -> bool {
    let has_more = |a: &Candidate, b: &Candidate| a.witnesses().any(|clue| !b.explains(clue));
    if other.stage() == best.stage() {
        is_certain(best) && has_more(best, other) && !has_more(other, best)
    } else {
        // A later mistake follows from one that is certain. An earlier one has failed its repair.
        is_certain(best) || !other.names_a_cause()
    }
}

//! How the judge told a finding's cause from the others, in a few lines.

use super::clues::clue;
use super::names::Names;
use super::repair;
use super::text::Text;
use crate::diagnose::mistake::Mistake;
use crate::diagnose::{Candidate, Clue, Ranking, Verdict};
use crate::finding::{Cause, Outcome, Reason, ReasonKind};

/// The most clues that are named for the cause.
const MOST_CLUES: usize = 2;

pub fn reasons(names: &Names, ranking: &Ranking, text: impl Fn(&Mistake) -> Text) -> Vec<Reason> {
    let Ranking { best, rival, ruled_out, .. } = ranking;
    let mut reasons = Vec::new();
    let mut say = |kind, text: String| reasons.push(Reason { kind, text });

    // A clue that the runner-up explains too is no reason to prefer the cause.
    let is_telling = |clue: &&Clue| match rival {
        Some(rival) => !rival.explains(clue),
        None => {
            clue.is_witness()
                && (ruled_out.is_empty() || ruled_out.iter().any(|other| !other.explains(clue)))
        }
    };
    let mut telling = Vec::from_iter(best.hypothesis.clues().iter().filter(is_telling));
    telling.sort_by_key(|clue| -clue.weight());
    let worded = telling.into_iter().filter_map(|it| Some((it, clue(names, it)?)));
    for (it, sentence) in worded.take(MOST_CLUES) {
        say(if it.is_witness() { ReasonKind::Witness } else { ReasonKind::Hint }, sentence);
    }

    if let Some(rival) = rival {
        if let Some(tried) = tried(names, rival) {
            say(ReasonKind::Tried, format!("{}: {tried}", rival.cause()));
        }
        // Whether a buffer has the right size is what any such pair comes down to, so the other
        // one of the pair knows the sharper question.
        let mut pair = [best, rival];
        pair.sort_by_key(|it| it.cause() == Cause::UndersizedAllocation);
        let [first, second] = pair.map(|it| text(&it.hypothesis.mistake));
        let test = first.test.or(second.test).unwrap_or(format!("whether {}", first.summary));
        say(ReasonKind::ToDecide, format!("check {test}"));
    }
    let (mut untried, weaker) = (Vec::new(), "does not explain that evidence");
    for other in ruled_out.iter().filter(|other| other.names_a_cause()) {
        let why = match (tried(names, other), &other.verdict) {
            (Some(tried), Verdict::Proven(_)) => format!("{tried}, but {weaker}"),
            (Some(tried), _) => tried,
            (None, _) if other.cause() == Cause::UndersizedAllocation => {
                format!("a larger buffer would stop any overrun, but {weaker}")
            }
            (None, _) => {
                untried.push(other.cause().name());
                continue;
            }
        };
        say(ReasonKind::RuledOut, format!("{}: {why}", other.cause()));
    }
    if !untried.is_empty() {
        let subject = if untried.len() == 1 { "it does not explain" } else { "none explains" };
        say(ReasonKind::RuledOut, format!("{}: {subject} that evidence", untried.join(", ")));
    }
    reasons
}

/// What a candidate's repair did, if it was replayed.
fn tried(names: &Names, candidate: &Candidate) -> Option<String> {
    let with = repair::repair(names, &candidate.hypothesis.repair.as_ref()?.kind);
    let outcome = match &candidate.verdict {
        Verdict::Proven(_) => "runs clean too".into(),
        Verdict::Refuted(Outcome::Clean) => "runs clean, but no longer covers its buffers".into(),
        Verdict::Refuted(Outcome::Strayed(_)) => "still goes out of bounds".into(),
        Verdict::Refuted(outcome) => outcome.to_string(),
        Verdict::Untested => return None,
    };
    Some(format!("with {with} the launch {outcome}"))
}

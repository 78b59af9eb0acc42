//! Tables of what the judge makes of a failure, supposing that the repairs do as predicted.

use super::Scenario;
use crate::diagnose::{Candidate, Clue, Hypothesis, RepairProof, Standing, Verdict, rank};
use crate::finding::{Cause, Layout, Outcome};

/// What a row shows, the failure, and its outcome, as in "likely bad-index, or oversized-stride".
type Row = (&'static str, Scenario, &'static str);

/// Checks the rows, and that each `decisive` variant of `Clue` decides at least one of them. No row
/// may depend on the order of the rules, or on an argument that the kernel only stores.
#[track_caller]
pub fn judge<const N: usize>(decisive: &[&str], rows: [Row; N]) {
    let (mut wrong, mut idle) = (String::new(), decisive.to_vec());
    for (name, scenario, expected) in rows {
        let mut all = candidates(&scenario);
        let found = outcome(&all);
        if found != expected {
            wrong += &format!("\n{name}\n  expected {expected}\n     found {found}");
            wrong.extend(all.iter().filter(|it| it.names_a_cause()).map(describe));
        }
        idle.retain(|variant| outcome(&without(variant, &all)) == found);
        for turn in 0..2 * all.len() {
            if turn == all.len() {
                all.reverse()
            } else {
                all.rotate_left(1)
            }
            if outcome(&all) != found {
                wrong += &format!("\n{name}\n  in another order it is {}", outcome(&all));
                break;
            }
        }
        wrong.extend(swayed_by_a_stored_value(&scenario).map(|how| format!("\n{name}\n  {how}")));
    }
    assert!(wrong.is_empty() && idle.is_empty(), "{wrong}\nclues that decide no row: {idle:?}");
}

fn candidates(scenario: &Scenario) -> Vec<Candidate> {
    let judged = |hypothesis: Hypothesis| {
        let is_refuted = hypothesis.standing == Standing::Conjecture
            && scenario.refuted().contains(&hypothesis.cause());
        let verdict = match hypothesis.repair {
            None => Verdict::Untested,
            Some(_) if is_refuted => Verdict::Refuted(Outcome::Strayed(1)),
            Some(_) => Verdict::Proven(RepairProof {
                layout: Layout::Recorded,
                repaired: Box::new(scenario.case().clone()),
                touched: 0,
                covered: Vec::new(),
            }),
        };
        Candidate { hypothesis, verdict }
    };
    scenario.hypotheses().into_iter().map(judged).collect()
}

fn outcome(candidates: &[Candidate]) -> String {
    let ranking = rank(candidates).unwrap();
    let rival = ranking.rival.map(|rival| format!(", or {}", rival.cause()));
    format!("{} {}{}", ranking.confidence, ranking.best.cause(), rival.unwrap_or_default())
}

fn describe(candidate: &Candidate) -> String {
    let (cause, weight) = (candidate.cause(), candidate.weight());
    format!("\n    {weight:3} {cause}: {:?}", candidate.hypothesis.clues())
}

/// The candidates as they would be if no rule knew this variant of `Clue`.
fn without(variant: &str, candidates: &[Candidate]) -> Vec<Candidate> {
    let is_other = |clue: &&Clue| format!("{clue:?}").split([' ', '(']).next() != Some(variant);
    let poorer = |Candidate { hypothesis: old, verdict }: &Candidate| {
        // `Apparent` stands as `Seen` does, and brings no clue of its own.
        let standing = if old.standing.is_seen() { Standing::Apparent } else { old.standing };
        let hypothesis = Hypothesis::new(standing, old.mistake.clone())
            .prior(old.prior)
            .at_most(old.highest_confidence())
            .explaining(old.clues().iter().filter(is_other).cloned());
        Candidate { hypothesis, verdict: verdict.clone() }
    };
    candidates.iter().map(poorer).collect()
}

/// Gives the kernel one more argument to store, with each value that it could be mistaken for: a
/// buffer's size or another argument, as bytes, as floats and as rows.
fn swayed_by_a_stored_value(scenario: &Scenario) -> Option<String> {
    let (case, launch) = (scenario.case(), &scenario.case().suspects[0]);
    let sizes = case.buffers.iter().map(|buffer| buffer.size);
    let numbers = sizes.chain(launch.spans().map(|span| launch.value(span)));
    let rows = u64::from(launch.call.shape.grid.x);
    let values = numbers.flat_map(|it| [it, it / 4, it.saturating_mul(4), it / 4 / rows]);
    let with = |value| outcome(&candidates(&scenario.clone().stored("value", value)));
    let usual = with(7919);
    let mut values = values.filter_map(|value| i32::try_from(value).ok().map(i64::from));
    if let Some(value) = values.find(|value| with(*value) != usual) {
        return Some(format!("with a stored {value} it is {}", with(value)));
    }
    // That there is such an argument at all leaves open that it was exchanged with a count.
    let is_exchange = usual.ends_with(&format!(", or {}", Cause::ArgumentMismatch));
    (usual != outcome(&candidates(scenario)) && !is_exchange)
        .then(|| format!("with any stored value it is {usual}"))
}

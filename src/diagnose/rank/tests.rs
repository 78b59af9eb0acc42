use std::collections::HashSet;
use std::hash::Hash;

use Confidence::{Confirmed, Likely, Located};
use Standing::{Apparent, Conjecture, Fits, Seen};
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::RngSeed;

use super::*;
use crate::capsule::{Case, Symptom};
use crate::diagnose::mistake::{
    BoundsFlaw, GuardAlignment, MissingBoundsCheck, Mistake, OutOfBounds, OversizedStride,
    StackOverflow, UndersizedAllocation, Unexplained,
};
use crate::diagnose::{Clue, Hypothesis, RepairProof};
use crate::finding::{Layout, Outcome};
use crate::trace::AllocationId;

// In the order of their stages. The three in the middle share one.
const GUARD: Cause = Cause::GuardAlignment;
const STACK: Cause = Cause::StackOverflow;
const BOUNDS: Cause = Cause::MissingBoundsCheck;
const STRIDE: Cause = Cause::OversizedStride;
const SMALL: Cause = Cause::UndersizedAllocation;
const PLACE: Cause = Cause::OutOfBounds;
const UNKNOWN: Cause = Cause::Unexplained;

/// Two witnesses, and a clue that is none.
const A: Clue = Clue::GridForOther { count: 1 };
const B: Clue = Clue::GridForOther { count: 2 };
const HINT: Clue = Clue::NearMiss;
/// A prior that outweighs any clues.
const HEAVY: i32 = 1000;

fn untested(cause: Cause, standing: Standing, clues: &[Clue]) -> Candidate {
    let (buffer, flaw) = (AllocationId(0), BoundsFlaw::Unchecked { overrun: 4 });
    let mistake: Mistake = match cause {
        GUARD => GuardAlignment.into(),
        STACK => StackOverflow::Inferred { limit: 16 }.into(),
        BOUNDS => MissingBoundsCheck { buffer, flaw, stated: None }.into(),
        STRIDE => OversizedStride::Constant { value: 9, buffer, meant: 8, rows: 4 }.into(),
        SMALL => UndersizedAllocation::Untraced { buffer, needed: 8 }.into(),
        PLACE => OutOfBounds::LocalMemory.into(),
        _ => Unexplained::NoBadAccess.into(),
    };
    let most = if [PLACE, UNKNOWN].contains(&cause) { Located } else { Confirmed };
    Candidate::untested(Hypothesis::new(standing, mistake).at_most(most).explaining(clues.to_vec()))
}

fn proof() -> Verdict {
    let symptom = Symptom::BadSlot { parameter: 0, slot: 0 };
    let case = Case::new(Default::default(), Default::default(), symptom, Default::default(), 0);
    let (layout, repaired) = (Layout::Recorded, Box::new(case));
    Verdict::Proven(RepairProof { layout, repaired, touched: 0, covered: Vec::new() })
}

fn proven(cause: Cause, standing: Standing, clues: &[Clue]) -> Candidate {
    Candidate { verdict: proof(), ..untested(cause, standing, clues) }
}

fn refuted(cause: Cause, standing: Standing, clues: &[Clue]) -> Candidate {
    Candidate { verdict: Verdict::Refuted(Outcome::Strayed(1)), ..untested(cause, standing, clues) }
}

fn fits(cause: Cause, clues: &[Clue]) -> Candidate {
    proven(cause, Fits, clues)
}

fn place_only() -> Candidate {
    untested(PLACE, Fits, &[])
}

fn with_prior(prior: i32, candidate: Candidate) -> Candidate {
    Candidate { hypothesis: candidate.hypothesis.prior(prior), ..candidate }
}

/// The cause, the confidence and the runner-up's cause.
type Answer = (Cause, Confidence, Option<Cause>);

fn answer(candidates: &[Candidate]) -> Option<Answer> {
    rank(candidates).map(|it| (it.best.cause(), it.confidence, it.rival.map(Candidate::cause)))
}

/// Each row must hold backwards too.
#[track_caller]
fn check<const N: usize>(rows: [(&str, Vec<Candidate>, Answer); N]) {
    for (name, mut candidates, expected) in rows {
        assert_eq!(answer(&candidates), Some(expected), "{name}");
        candidates.reverse();
        assert_eq!(answer(&candidates), Some(expected), "{name}, backwards");
    }
}

#[test]
#[rustfmt::skip]
fn the_earliest_stage_wins_and_then_the_weight() {
    check([
        ("an earlier mistake explains a heavier one", vec![fits(STACK, &[A]), with_prior(HEAVY, fits(BOUNDS, &[A, B]))],
            (STACK, Confirmed, None)),
        ("with no witness it wins, and the later one stays open", vec![fits(STACK, &[]), fits(BOUNDS, &[A])],
            (STACK, Likely, Some(BOUNDS))),
        ("so it does untested", vec![untested(STACK, Fits, &[A]), fits(BOUNDS, &[A])], (STACK, Likely, Some(BOUNDS))),
        ("one clue more", vec![fits(STRIDE, &[HINT]), fits(BOUNDS, &[])], (STRIDE, Likely, Some(BOUNDS))),
        ("a higher prior", vec![with_prior(1, fits(STRIDE, &[])), fits(BOUNDS, &[])], (STRIDE, Likely, Some(BOUNDS))),
        ("a tie with a larger buffer", vec![fits(SMALL, &[A]), fits(STRIDE, &[A])], (STRIDE, Likely, Some(SMALL))),
        ("another", vec![fits(SMALL, &[]), untested(BOUNDS, Fits, &[])], (BOUNDS, Likely, Some(SMALL))),
        ("the larger buffer has a point more", vec![with_prior(1, fits(SMALL, &[A])), fits(STRIDE, &[A])],
            (SMALL, Likely, Some(STRIDE))),
    ]);
}

#[test]
#[rustfmt::skip]
fn what_a_verdict_does() {
    let beside = |other| vec![other, fits(BOUNDS, &[A]), place_only()];
    check([
        ("a proven conjecture", beside(proven(STACK, Conjecture, &[B])), (STACK, Confirmed, None)),
        ("a refuted one", beside(refuted(STACK, Conjecture, &[B])), (BOUNDS, Confirmed, None)),
        ("an untested one", beside(untested(STACK, Conjecture, &[B])), (BOUNDS, Likely, None)),
        ("nor is it a rival", beside(refuted(STRIDE, Conjecture, &[A, B])), (BOUNDS, Confirmed, None)),
        ("what only fits loses to a later cause if refuted", beside(refuted(STACK, Fits, &[B])), (BOUNDS, Confirmed, None)),
        ("it is the runner-up to one in doubt", vec![refuted(STACK, Fits, &[B]), fits(BOUNDS, &[])], (BOUNDS, Likely, Some(STACK))),
        ("it beats a place", vec![refuted(STACK, Fits, &[B]), place_only()], (STACK, Likely, None)),
        ("what was seen needs no repair", beside(refuted(STACK, Seen, &[])), (STACK, Confirmed, None)),
        ("a place beats nothing", vec![place_only(), untested(UNKNOWN, Fits, &[])], (PLACE, Located, None)),
    ]);
    assert_eq!(answer(&[refuted(STACK, Conjecture, &[A]), untested(BOUNDS, Conjecture, &[A])]), None);
    assert_eq!(answer(&[]), None);
}

#[test]
#[rustfmt::skip]
fn what_confirms() {
    let mut capped = fits(BOUNDS, &[A]);
    capped.hypothesis = capped.hypothesis.at_most(Likely);
    let against = |own, rivals| vec![with_prior(HEAVY, fits(BOUNDS, own)), fits(SMALL, rivals)];
    check([
        ("a proven repair and a witness", vec![fits(BOUNDS, &[A])], (BOUNDS, Confirmed, None)),
        ("only a sibling, which may be a workspace", vec![fits(BOUNDS, &[Clue::Sibling(AllocationId(1))])], (BOUNDS, Likely, None)),
        ("a conjecture that could not be tried", vec![with_prior(HEAVY, fits(BOUNDS, &[A])), untested(SMALL, Conjecture, &[A])],
            (BOUNDS, Likely, None)),
        ("no replay", vec![untested(BOUNDS, Fits, &[A])], (BOUNDS, Likely, None)),
        ("an apparent flaw needs none", vec![untested(BOUNDS, Apparent, &[A])], (BOUNDS, Confirmed, None)),
        ("it needs a witness", vec![untested(BOUNDS, Apparent, &[HINT])], (BOUNDS, Likely, None)),
        ("so does a proven repair", vec![fits(BOUNDS, &[HINT])], (BOUNDS, Likely, None)),
        ("the rule allows no more", vec![capped], (BOUNDS, Likely, None)),
        ("the rival lacks a witness", against(&[A, B], &[A]), (BOUNDS, Confirmed, None)),
        ("it lacks only a hint", against(&[A, HINT], &[A]), (BOUNDS, Likely, Some(SMALL))),
        ("it has a witness of its own", against(&[A], &[B]), (BOUNDS, Likely, Some(SMALL))),
        ("it has only a hint of its own", against(&[A], &[HINT]), (BOUNDS, Confirmed, None)),
        ("one rival of two is left", [against(&[A], &[]), vec![fits(STRIDE, &[A])]].concat(), (BOUNDS, Likely, Some(STRIDE))),
        ("the same cause is no rival", vec![fits(BOUNDS, &[A]), fits(BOUNDS, &[B])], (BOUNDS, Confirmed, None)),
    ]);
}

#[test]
fn the_runner_up_is_the_best_open_rival_and_each_other_cause_is_ruled_out_once() {
    let candidates = [
        with_prior(HEAVY, fits(BOUNDS, &[A])),
        fits(BOUNDS, &[]),
        with_prior(HEAVY / 2, fits(STRIDE, &[])),
        with_prior(HEAVY / 4, fits(STRIDE, &[A])),
        fits(STRIDE, &[B]),
        fits(SMALL, &[]),
        fits(SMALL, &[HINT]),
        refuted(GUARD, Conjecture, &[]),
        place_only(),
    ];
    let ranking = rank(&candidates).unwrap();
    assert_eq!(ranking.rival, Some(&candidates[3]));
    assert_eq!(ranking.ruled_out, [&candidates[6]]);

    let candidates = [fits(BOUNDS, &[A]), refuted(STRIDE, Conjecture, &[A, B]), fits(SMALL, &[])];
    let ranking = rank(&candidates).unwrap();
    assert_eq!((ranking.rival, ranking.ruled_out), (None, vec![&candidates[2], &candidates[1]]));
}

/// What a candidate is made from, so that it can be made again with less.
#[derive(Clone, Debug)]
struct Recipe {
    cause: Cause,
    standing: Standing,
    clues: Vec<Clue>,
    prior: i32,
    /// Whether its repair did as predicted, if it was replayed.
    held: Option<bool>,
}

fn made(recipes: &[Recipe]) -> Vec<Candidate> {
    let make = |it: &Recipe| {
        let judged = it.held.map_or(untested as fn(_, _, &[Clue]) -> _, |held| match held {
            true => proven,
            false => refuted,
        });
        with_prior(it.prior, judged(it.cause, it.standing, &it.clues))
    };
    recipes.iter().map(make).collect()
}

fn recipe() -> impl Strategy<Value = Recipe> {
    let cause = select(&[GUARD, STACK, BOUNDS, BOUNDS, STRIDE, STRIDE, SMALL, SMALL, PLACE][..]);
    let standing = select(&[Seen, Apparent, Fits, Fits, Conjecture][..]);
    let clues = subsequence(vec![A, B, HINT], 0..=3);
    (cause, standing, clues, -2..3, any::<Option<bool>>()).prop_map(
        |(cause, standing, clues, prior, held)| Recipe { cause, standing, clues, prior, held },
    )
}

fn recipes() -> impl Strategy<Value = Vec<Recipe>> {
    prop::collection::vec(recipe(), 1..7)
}

/// Leaves out each recipe that has the same key as an earlier one.
fn distinct<K: Eq + Hash>(key: fn(&Candidate) -> K) -> impl Strategy<Value = Vec<Recipe>> {
    recipes().prop_map(move |recipes| {
        let (candidates, mut keys) = (made(&recipes), HashSet::new());
        let kept = recipes.into_iter().zip(candidates).filter(|(_, it)| keys.insert(key(it)));
        kept.map(|(recipe, _)| recipe).collect()
    })
}

/// `None` if another cause comes first.
fn confidence_in(cause: Cause, recipes: &[Recipe]) -> Option<Confidence> {
    answer(&made(recipes)).filter(|it| it.0 == cause).map(|it| it.1)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2048,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    /// Different causes may tie here, but no two hypotheses of one cause.
    #[test]
    fn the_order_of_the_candidates_decides_nothing(
        (recipes, shuffled) in distinct(|it| (it.cause().name(), it.weight()))
            .prop_flat_map(|it| (Just(it.clone()), Just(it).prop_shuffle())),
    ) {
        prop_assert_eq!(answer(&made(&recipes)), answer(&made(&shuffled)));
    }

    /// Each cause has one hypothesis here.
    #[test]
    fn a_clue_less_never_raises_the_confidence(recipes in distinct(|it| it.cause().name())) {
        let candidates = made(&recipes);
        let Some(Ranking { best, confidence, .. }) = rank(&candidates) else { return Ok(()) };
        let winner = candidates.iter().position(|it| std::ptr::eq(it, best)).unwrap();
        for clue in 0..recipes[winner].clues.len() {
            let mut poorer = recipes.clone();
            poorer[winner].clues.remove(clue);
            prop_assert!(confidence_in(best.cause(), &poorer) <= Some(confidence));
        }
    }

    #[test]
    fn a_rival_more_never_raises_the_confidence(mut recipes in recipes(), rival in recipe()) {
        let Some((cause, confidence, _)) = answer(&made(&recipes)) else { return Ok(()) };
        recipes.extend(Some(rival).filter(|rival| rival.cause != cause));
        prop_assert!(confidence_in(cause, &recipes) <= Some(confidence));
    }
}

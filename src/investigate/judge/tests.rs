use std::cell::RefCell;

use Confidence::{Confirmed, Likely, Located};
use Ending::*;
use Standing::{Apparent, Conjecture, Fits, Seen};

use super::*;
use crate::capsule::{Reader, Symptom};
use crate::cuda::CuResult;
use crate::diagnose::Clue;
use crate::diagnose::mistake::{
    BoundsFlaw, MissingBoundsCheck, Mistake, OversizedStride, StackOverflow, UndersizedAllocation,
    Unexplained,
};
use crate::finding::{Cause, Evidence, NotRun};

/// How the fake ends a repair's replay.
#[derive(Clone, Copy, Debug)]
enum Ending {
    Clean,
    Fails,
    CannotRun,
    /// Clean, given more than a moment.
    Slow,
}

const ENDINGS: [Ending; 4] = [Clean, Fails, CannotRun, Slow];

// The first is of an earlier stage than the other three, which are rivals.
const STACK: Cause = Cause::StackOverflow;
const BOUNDS: Cause = Cause::MissingBoundsCheck;
const STRIDE: Cause = Cause::OversizedStride;
const SMALL: Cause = Cause::UndersizedAllocation;
const CAUSES: [Cause; 4] = [STACK, BOUNDS, STRIDE, SMALL];
const NONE: Cause = Cause::Unexplained;

/// How long a replay may take.
const BRIEF: bool = true;
const FULL: bool = false;

/// A repair's stack limit says which of `CAUSES` it is for, and which of `ENDINGS` its replay has.
struct Fake {
    capsule: Capsule,
    evidence: Evidence,
    can_replay: bool,
    caveats: Vec<String>,
    /// Of every clean replay.
    coverage: Coverage,
    /// For each replay so far, whose repair it was and whether it was brief.
    replays: RefCell<Vec<(Cause, bool)>>,
    repairs: Repairs,
    route: Option<Route>,
    /// How every replay as machine code ends.
    original: Outcome,
    /// Whose repairs were replayed as machine code, each with the number of checked replays before it.
    originals: RefCell<Vec<(Cause, usize)>>,
}

impl RepairRunner for Fake {
    fn replayable(&self) -> Option<&Capsule> {
        self.can_replay.then_some(&self.capsule)
    }

    fn replay(&self, repaired: &Capsule, _: &str, _: Layout, brief: bool) -> Replayed {
        let code = repaired.case.suspects[0].stack_limit as usize;
        self.replays.borrow_mut().push((CAUSES[code / ENDINGS.len()], brief));
        let outcome = match ENDINGS[code % ENDINGS.len()] {
            Slow if brief => Outcome::TimedOut,
            Clean | Slow => Outcome::Clean,
            Fails => Outcome::Strayed(1),
            CannotRun => Outcome::NotRun(NotRun { why: String::new(), device_busy: false }),
        };
        Replayed { coverage: Some(self.coverage.clone()), ..outcome.into() }
    }

    fn route(&self, _: &Repair) -> Option<Route> {
        self.route
    }

    fn replay_original(&self, repaired: &Capsule, _: &str, _: Layout) -> Replayed {
        let cause = CAUSES[repaired.case.suspects[0].stack_limit as usize / ENDINGS.len()];
        self.originals.borrow_mut().push((cause, self.replays.borrow().len()));
        self.original.clone().into()
    }

    fn caveats(&self) -> Vec<String> {
        self.caveats.clone()
    }
}

impl Fake {
    /// A fault that was reproduced, with nothing in doubt.
    fn new() -> Self {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/recorded/machine_code.capsule");
        Self {
            capsule: Capsule::open(path.as_ref()).unwrap(),
            evidence: Evidence { reproduced: true, ..Evidence::default() },
            can_replay: true,
            caveats: Vec::new(),
            coverage: Coverage::default(),
            replays: RefCell::default(),
            repairs: Repairs::default(),
            route: Some(Route::Checked),
            original: Outcome::Clean,
            originals: RefCell::default(),
        }
    }

    /// Judges these, followed by one that only locates the fault.
    fn decide(&self, hypotheses: &[Hypothesis]) -> (Finding, Vec<Trial>) {
        let last = Hypothesis::new(Fits, Unexplained::NoBadAccess).at_most(Located);
        let memory = Reader::new(&self.capsule, Default::default());
        let facts = Facts::new(&self.capsule.case, &self.evidence, &memory);
        decide(self, &self.repairs, &facts, &[hypotheses, &[last]].concat())
    }
}

/// A hypothesis with no witness.
fn bare(cause: Cause, standing: Standing, ending: Ending) -> Hypothesis {
    let (buffer, flaw) = (AllocationId(1), BoundsFlaw::Unchecked { overrun: 4 });
    let mistake: Mistake = match cause {
        STACK => StackOverflow::Inferred { limit: 16 }.into(),
        BOUNDS => MissingBoundsCheck { buffer, flaw, stated: None }.into(),
        STRIDE => OversizedStride::Constant { value: 9, buffer, meant: 8, rows: 4 }.into(),
        _ => UndersizedAllocation::Untraced { buffer, needed: 8 }.into(),
    };
    let number = CAUSES.iter().position(|it| *it == cause).unwrap();
    let kind = match cause {
        SMALL => RepairKind::Resize { size: 8, others_too: false },
        _ => RepairKind::Stack(1024 << number),
    };
    let code = number * ENDINGS.len() + ending as usize;
    let edits = vec![Edit::StackLimit(code as u64)];
    Hypothesis::new(standing, mistake).repair(kind, edits, Prediction::Clean)
}

/// All of these have the same witness.
fn witnessed(cause: Cause, standing: Standing, ending: Ending) -> Hypothesis {
    bare(cause, standing, ending).explaining([Clue::Recognised])
}

fn stack(standing: Standing, ending: Ending) -> Hypothesis {
    witnessed(STACK, standing, ending)
}

#[test]
fn each_standing_against_each_verdict() {
    // The last two: whether the repair is the proof, and whether a note says that it failed.
    for (standing, ending, expected) in [
        (Seen, Clean, (STACK, Confirmed, true, false)),
        (Seen, Fails, (STACK, Confirmed, false, false)),
        (Seen, CannotRun, (STACK, Confirmed, false, false)),
        (Apparent, Fails, (STACK, Confirmed, false, false)),
        (Fits, Clean, (STACK, Confirmed, true, false)),
        (Fits, Fails, (STACK, Likely, false, true)),
        (Fits, CannotRun, (STACK, Likely, false, false)),
        (Conjecture, Clean, (STACK, Confirmed, true, false)),
        (Conjecture, Fails, (NONE, Located, false, false)),
        (Conjecture, CannotRun, (NONE, Located, false, false)),
    ] {
        let (found, trials) = Fake::new().decide(&[stack(standing, ending)]);
        let is_proof = found.proof.starts_with("with a stack of 1 KiB the launch runs clean");
        let got = (found.cause, found.confidence, is_proof, !found.notes.is_empty());
        assert_eq!(got, expected, "{standing:?} {ending:?}");
        assert_eq!(
            Vec::from_iter(trials.iter().map(|it| &it.what)),
            ["between guard pages, with a stack of 1 KiB"]
        );
    }
}

/// What a row shows, its hypotheses, the cause with its confidence and runner-up, and the replays.
type Row = (&'static str, [Hypothesis; 2], (Cause, Confidence, Option<Cause>), Replays);
type Replays = &'static [(Cause, bool)];

/// Deciding again must give the same finding, and replay nothing.
#[track_caller]
fn check<const N: usize>(rows: [Row; N]) {
    for (name, hypotheses, expected, replays) in rows {
        let fake = Fake::new();
        let (found, _) = fake.decide(&hypotheses);
        let rival = found.runner_up.as_ref().map(|(cause, _)| *cause);
        assert_eq!((found.cause, found.confidence, rival), expected, "{name}");
        assert_eq!(fake.replays.take(), replays, "{name}");
        assert_eq!(fake.decide(&hypotheses).0, found, "{name}");
        assert_eq!(fake.replays.take(), [], "{name}");
    }
}

#[test]
#[rustfmt::skip]
fn only_the_repairs_that_the_finding_depends_on_are_replayed() {
    check([
        ("nothing of a later stage than a cause that stands", [stack(Fits, Clean), witnessed(STRIDE, Conjecture, Clean)],
            (STACK, Confirmed, None), &[(STACK, FULL)]),
        ("the later one, once the first has failed", [stack(Fits, Fails), witnessed(STRIDE, Conjecture, Clean)],
            (STRIDE, Confirmed, None), &[(STACK, FULL), (STRIDE, BRIEF)]),
        ("each leader in turn", [stack(Fits, Fails), witnessed(BOUNDS, Fits, Fails)],
            (STACK, Likely, Some(BOUNDS)), &[(STACK, FULL), (BOUNDS, FULL)]),
        ("a leader that cannot be tested keeps its place", [stack(Fits, CannotRun), witnessed(BOUNDS, Fits, Clean)],
            (STACK, Likely, Some(BOUNDS)), &[(STACK, FULL), (BOUNDS, BRIEF)]),
        ("a conjecture that would lead comes first", [witnessed(BOUNDS, Fits, Clean), witnessed(STRIDE, Conjecture, Fails).prior(1)],
            (BOUNDS, Confirmed, None), &[(STRIDE, BRIEF), (BOUNDS, FULL)]),
        ("one that would be a rival comes after", [witnessed(BOUNDS, Fits, Clean), witnessed(STRIDE, Conjecture, Fails).prior(-1)],
            (BOUNDS, Confirmed, None), &[(BOUNDS, FULL), (STRIDE, BRIEF)]),
        ("one that a witness rules out is left", [witnessed(BOUNDS, Fits, Clean), bare(STRIDE, Conjecture, Clean)],
            (BOUNDS, Confirmed, None), &[(BOUNDS, FULL)]),
        ("one that wins spares the leader", [witnessed(BOUNDS, Fits, Clean), stack(Conjecture, Clean)],
            (STACK, Confirmed, None), &[(STACK, BRIEF)]),
        ("the runner-up, for a moment", [witnessed(BOUNDS, Fits, Clean).prior(1), witnessed(STRIDE, Fits, Clean)],
            (BOUNDS, Likely, Some(STRIDE)), &[(BOUNDS, FULL), (STRIDE, BRIEF)]),
        ("a cause that is ruled out", [witnessed(BOUNDS, Fits, Clean), bare(STRIDE, Fits, Clean)],
            (BOUNDS, Confirmed, None), &[(BOUNDS, FULL), (STRIDE, BRIEF)]),
        ("not a runner-up's larger buffer", [witnessed(BOUNDS, Fits, Clean), witnessed(SMALL, Fits, Clean)],
            (BOUNDS, Likely, Some(SMALL)), &[(BOUNDS, FULL)]),
        ("nor one that is ruled out", [witnessed(BOUNDS, Fits, Clean), bare(SMALL, Fits, Clean)],
            (BOUNDS, Confirmed, None), &[(BOUNDS, FULL)]),
        ("but the leader's", [bare(BOUNDS, Fits, Clean), witnessed(SMALL, Fits, Clean)],
            (SMALL, Confirmed, None), &[(SMALL, FULL), (BOUNDS, BRIEF)]),
        ("the same edits only once", [stack(Conjecture, Fails), stack(Conjecture, Fails)],
            (NONE, Located, None), &[(STACK, BRIEF)]),
        ("a brief replay that ended answers for a full one", [stack(Conjecture, Fails).prior(1), stack(Fits, Fails)],
            (STACK, Likely, None), &[(STACK, BRIEF)]),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_slow_conjecture_gets_the_full_time_only_if_it_could_change_the_finding() {
    let slow = || bare(STRIDE, Conjecture, Slow);
    check([
        ("nothing else is left", [witnessed(STRIDE, Conjecture, Slow), witnessed(BOUNDS, Conjecture, Fails)],
            (STRIDE, Confirmed, None), &[(STRIDE, BRIEF), (BOUNDS, BRIEF), (STRIDE, FULL)]),
        ("it would win", [slow().prior(1), bare(BOUNDS, Fits, Clean)],
            (STRIDE, Likely, Some(BOUNDS)), &[(STRIDE, BRIEF), (STRIDE, FULL), (BOUNDS, BRIEF)]),
        ("it would be ruled out", [slow(), witnessed(BOUNDS, Fits, Clean)],
            (BOUNDS, Confirmed, None), &[(BOUNDS, FULL)]),
        ("it is lighter, and of an earlier stage", [bare(STACK, Conjecture, Slow).prior(-1), bare(BOUNDS, Fits, Clean)],
            (STACK, Likely, Some(BOUNDS)), &[(STACK, BRIEF), (STACK, FULL), (BOUNDS, BRIEF)]),
        ("it would keep the leader from being confirmed", [witnessed(STRIDE, Conjecture, Slow).prior(-1), witnessed(BOUNDS, Fits, Clean)],
            (BOUNDS, Likely, Some(STRIDE)), &[(BOUNDS, FULL), (STRIDE, BRIEF), (STRIDE, FULL)]),
    ]);
    let mut unreproduced = Fake::new();
    unreproduced.evidence.reproduced = false;
    assert_eq!(unreproduced.decide(&[slow()]).0.cause, NONE);
    assert_eq!(unreproduced.replays.take(), [(STRIDE, BRIEF)]);
}

#[test]
fn a_repair_that_ran_twice_is_listed_once_with_its_last_outcome() {
    let (_, trials) = Fake::new().decide(&[stack(Conjecture, Slow)]);
    assert_eq!(Vec::from_iter(trials.into_iter().map(|it| it.outcome)), [Outcome::Clean]);
}

#[test]
fn a_doubt_or_a_caveat_keeps_a_proven_finding_at_likely_and_hedges_it() {
    type Change = fn(&mut Fake);
    let table: [(Change, &str); 3] = [
        (|fake| fake.evidence.reproduced = false, "did not end in the program's own error"),
        (|fake| fake.capsule.case.opaque_calls.push("cuFoo".into()), "what cuFoo did"),
        (|fake| fake.caveats.push("other PTX".into()), "other PTX"),
    ];
    let (sure, _) = Fake::new().decide(&[stack(Fits, Clean)]);
    for (change, note) in table {
        let mut fake = Fake::new();
        change(&mut fake);
        let (found, _) = fake.decide(&[stack(Fits, Clean)]);
        assert_eq!(found.confidence, Likely, "{note}");
        assert_eq!(found.summary, format!("probably, {}", sure.summary));
        assert!(matches!(&found.notes[..], [only] if only.contains(note)), "{:?}", found.notes);
    }
}

#[test]
fn no_repair_runs_without_checks_or_for_a_kernel_that_never_started() {
    let unchecked = Fake { can_replay: false, ..Fake::new() };
    let mut unstarted = Fake::new();
    unstarted.capsule.case.symptom = Symptom::BadSlot { parameter: 0, slot: 0 };
    for fake in [unchecked, unstarted] {
        let (found, trials) = fake.decide(&[stack(Fits, Clean)]);
        assert_eq!((found.confidence, trials.len(), fake.replays.take().len()), (Likely, 0, 0));
    }
}

#[test]
fn a_clean_replay_must_fill_the_buffers_that_it_predicted() {
    let case = Fake::new().capsule.case;
    let [buffer, other] = [0, 1].map(|index| &case.buffers[index]);
    let coverage = |slack: u64, others_slack: u64| {
        let usage = |(buffer, slack): (&crate::capsule::Buffer, u64)| {
            (buffer.id, Usage { touched: Some(0..buffer.size - slack), ..Usage::default() })
        };
        Coverage {
            buffers: [(buffer, slack), (other, others_slack)].map(usage).into(),
            ..Coverage::default()
        }
    };
    for (others_slack_before, after, expected) in [
        (0, coverage(2, 0), Confirmed),
        (0, coverage(3, 0), Located),
        (0, coverage(0, 1), Located),
        // One that was used nearly to its end may lose about a row.
        (other.size / 16, coverage(0, other.size / 4), Confirmed),
        (other.size / 16, coverage(0, other.size / 4 + 1), Located),
        (other.size / 16 + 1, coverage(0, other.size / 4 + 1), Confirmed),
    ] {
        let mut fake = Fake { coverage: after, ..Fake::new() };
        fake.evidence.coverage = Some((Layout::Recorded, coverage(0, others_slack_before)));
        let mut hypothesis = stack(Conjecture, Clean);
        hypothesis.repair.as_mut().unwrap().prediction =
            Prediction::Fills { buffer: buffer.id, slack: 2 };
        assert_eq!(fake.decide(&[hypothesis]).0.confidence, expected, "{:?}", fake.coverage);
    }
}

#[test]
fn only_the_winner_of_lifted_replays_runs_as_machine_code_and_last() {
    let fake = Fake { route: Some(Route::Lifted), ..Fake::new() };
    let hypotheses = [witnessed(STRIDE, Conjecture, Clean), bare(BOUNDS, Fits, Fails)];
    let (finding, trials) = fake.decide(&hypotheses);
    assert_eq!((finding.cause, finding.confidence), (STRIDE, Confirmed));
    assert!(trials.last().unwrap().what.starts_with("as machine code"), "{trials:?}");
    fake.decide(&hypotheses);
    assert_eq!(*fake.originals.borrow(), [(STRIDE, fake.replays.borrow().len())]);
}

#[test]
fn a_lifted_repair_is_not_proven_unless_the_machine_code_runs_clean_too() {
    let cannot_run = Outcome::NotRun(NotRun { why: String::new(), device_busy: false });
    for original in [Outcome::Failed(CuResult::ILLEGAL_ADDRESS), Outcome::TimedOut, cannot_run] {
        let fake =
            || Fake { route: Some(Route::Lifted), original: original.clone(), ..Fake::new() };
        assert_eq!(fake().decide(&[witnessed(STRIDE, Conjecture, Clean)]).0.cause, NONE);
        assert_eq!(fake().decide(&[witnessed(STRIDE, Fits, Clean)]).0.confidence, Likely);
    }
}

#[test]
fn machine_code_alone_proves_only_what_needs_no_coverage() {
    let fills = Prediction::Fills { buffer: AllocationId(1), slack: 0 };
    let original = Some(Route::Original(Layout::Guarded(Side::After)));
    for (route, cause, prediction, expected) in [
        (original, STRIDE, Prediction::Clean, Confirmed),
        (original, STRIDE, fills, Likely),
        (original, SMALL, fills, Confirmed),
        (None, SMALL, Prediction::Clean, Likely),
    ] {
        let (fake, mut hypothesis) = (Fake { route, ..Fake::new() }, witnessed(cause, Fits, Clean));
        hypothesis.repair.as_mut().unwrap().prediction = prediction;
        assert_eq!(fake.decide(&[hypothesis]).0.confidence, expected, "{cause} {prediction:?}");
        assert_eq!(
            (fake.replays.borrow().len(), fake.originals.borrow().len()),
            (0, route.iter().len())
        );
    }
}

use std::cell::RefCell;

use Confidence::{Confirmed, Likely, Located};
use Ending::*;
use Standing::{Conjecture, Fits, Seen};

use super::*;
use crate::capsule::{Reader, Symptom};
use crate::diagnose::mistake::{GuardAlignment, Mistake, StackOverflow, Unexplained};
use crate::finding::NotRun;
use crate::finding::{Cause, Evidence, RepairKind, Usage};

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

/// A repair's stack limit says which of `ENDINGS` its replay has.
struct Fake {
    capsule: Capsule,
    evidence: Evidence,
    can_replay: bool,
    substitute: Option<String>,
    /// Of every clean replay.
    coverage: Coverage,
    /// For each replay so far, whether it was brief.
    replays: RefCell<Vec<bool>>,
    repairs: Repairs,
}

impl RepairRunner for Fake {
    fn replayable(&self) -> Option<&Capsule> {
        self.can_replay.then_some(&self.capsule)
    }

    fn replay(&self, runs: &[&RepairRun], _: Layout, brief: bool) -> Vec<Replayed> {
        let replay = |run: &&RepairRun| {
            self.replays.borrow_mut().push(brief);
            let outcome = match ENDINGS[run.capsule.case.suspects[0].stack_limit as usize] {
                Slow if brief => Outcome::TimedOut,
                Clean | Slow => Outcome::Clean,
                Fails => Outcome::Strayed(1),
                CannotRun => Outcome::NotRun(NotRun { why: String::new(), device_busy: false }),
            };
            Replayed { coverage: Some(self.coverage.clone()), ..outcome.into() }
        };
        runs.iter().map(replay).collect()
    }

    fn caveats(&self) -> Vec<String> {
        Vec::from_iter(self.substitute.clone())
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
            substitute: None,
            coverage: Coverage::default(),
            replays: RefCell::default(),
            repairs: Repairs::default(),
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

fn repaired(mistake: impl Into<Mistake>, standing: Standing, ending: Ending) -> Hypothesis {
    let (kind, edits) = (RepairKind::Stack(1024), vec![Edit::StackLimit(ending as u64)]);
    Hypothesis::new(standing, mistake).repair(kind, edits, Prediction::Clean)
}

const STACK: Cause = Cause::StackOverflow;
const ALIGNMENT: Cause = Cause::GuardAlignment;
const NONE: Cause = Cause::Unexplained;

fn stack(standing: Standing, ending: Ending) -> Hypothesis {
    repaired(StackOverflow::Inferred { limit: 16 }, standing, ending)
}

fn alignment(standing: Standing, ending: Ending) -> Hypothesis {
    repaired(GuardAlignment, standing, ending)
}

#[test]
fn each_standing_against_each_verdict() {
    // The last two: whether the repair is the proof, and whether a note says that it failed.
    for (standing, ending, expected) in [
        (Seen, Clean, (STACK, Confirmed, true, false)),
        (Seen, Fails, (STACK, Confirmed, false, false)),
        (Seen, CannotRun, (STACK, Confirmed, false, false)),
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

#[test]
fn rivals_and_fallbacks() {
    // The last is how many repairs are tried.
    let table = [
        (
            [stack(Conjecture, Clean), alignment(Conjecture, Clean)],
            (STACK, Likely, Some(ALIGNMENT), 2),
        ),
        ([stack(Conjecture, Clean), stack(Conjecture, Clean)], (STACK, Confirmed, None, 2)),
        ([stack(Conjecture, Clean), alignment(Conjecture, Fails)], (STACK, Confirmed, None, 2)),
        ([stack(Conjecture, Fails), alignment(Conjecture, Clean)], (ALIGNMENT, Confirmed, None, 2)),
        ([stack(Conjecture, Clean), alignment(Seen, Clean)], (STACK, Confirmed, None, 1)),
        ([stack(Fits, CannotRun), alignment(Fits, Clean)], (STACK, Likely, None, 1)),
        ([stack(Fits, Fails), alignment(Fits, Clean)], (ALIGNMENT, Confirmed, None, 2)),
        ([stack(Fits, Fails), alignment(Fits, CannotRun)], (ALIGNMENT, Likely, None, 2)),
        ([stack(Fits, Fails), alignment(Fits, Fails)], (STACK, Likely, None, 2)),
        (
            [stack(Seen, Clean), alignment(Fits, Clean)],
            (STACK, Likely, Some(Cause::BadIndex), 1),
        ),
    ];
    for (row, (hypotheses, expected)) in table.into_iter().enumerate() {
        let (found, trials) = Fake::new().decide(&hypotheses);
        let rival = found.runner_up.map(|(cause, _)| cause);
        assert_eq!((found.cause, found.confidence, rival, trials.len()), expected, "row {row}");
    }
}

#[test]
fn a_doubt_keeps_a_proven_finding_at_likely() {
    type Change = fn(&mut Fake);
    let table: [(Change, &str); 3] = [
        (|fake| fake.evidence.reproduced = false, "did not end in the program's own error"),
        (|fake| fake.capsule.case.opaque_calls.push("cuFoo".into()), "what cuFoo did"),
        (|fake| fake.substitute = Some("other PTX".into()), "other PTX"),
    ];
    for (change, note) in table {
        let mut fake = Fake::new();
        change(&mut fake);
        let (found, _) = fake.decide(&[stack(Fits, Clean)]);
        assert_eq!(found.confidence, Likely, "{note}");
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
fn a_slow_conjecture_gets_the_full_time_only_if_nothing_else_is_confirmed() {
    for (other, cause, briefness) in
        [(Clean, ALIGNMENT, &[true, true][..]), (Fails, STACK, &[true, true, false])]
    {
        let fake = Fake::new();
        let hypotheses = [stack(Conjecture, Slow), alignment(Conjecture, other)];
        let (found, _) = fake.decide(&hypotheses);
        assert_eq!((found.cause, found.confidence), (cause, Confirmed));
        assert_eq!(fake.replays.take(), briefness);
        assert_eq!(fake.decide(&hypotheses).0, found);
        assert!(fake.replays.take().is_empty(), "a repair was replayed again");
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
        (1, coverage(0, 2), Confirmed),
    ] {
        let mut fake = Fake { coverage: after, ..Fake::new() };
        fake.evidence.coverage = Some((Layout::Recorded, coverage(0, others_slack_before)));
        let mut hypothesis = stack(Conjecture, Clean);
        hypothesis.repair.as_mut().unwrap().prediction =
            Prediction::Fills { buffer: buffer.id, slack: 2 };
        assert_eq!(fake.decide(&[hypothesis]).0.confidence, expected, "{:?}", fake.coverage);
    }
}

//! The loop: replay, diagnose, try the repair.

mod again;
mod culprit;
mod gather;
mod guards;
mod judge;

use std::sync::Arc;
use std::thread;

pub use again::{Attempt, Rigour, attempt};

use crate::capsule::{Capsule, Diagnosis, Reader, Symptom};
use crate::code::Program;
use crate::diagnose::{Facts, hypotheses};
use crate::finding::{Confidence, Evidence, Finding, Layout, Trial};
use crate::replay::{Experiment, Interpreter, Replayed, Replayer, obstacle};
use crate::trace::LaunchId;
use crate::wording::earlier_refusals;

/// How many replays run side by side. Each has a process and a context of its own.
const SIDE_BY_SIDE: usize = 6;

/// Finds the launch that failed among a capsule's suspects, and why it did.
pub fn investigate(capsule: &Capsule, replayer: &Replayer) -> Capsule {
    let mut inquiry = match capsule.case.symptom {
        Symptom::Fault { .. } => culprit::of_fault(capsule, replayer),
        Symptom::Overwritten { .. } => culprit::of_overwrite(capsule, replayer),
        _ => Inquiry::new(capsule.narrowed(0), replayer),
    };
    let refused = inquiry.capsule.case.refused_module().and_then(|id| capsule.images.get(&id));
    inquiry.evidence.jit_log = refused.and_then(|image| replayer.compile(image));
    inquiry.concluded()
}

/// One launch under investigation.
struct Inquiry<'a> {
    capsule: Capsule,
    /// The launch's PTX, if it has any.
    code: Option<Arc<Program>>,
    /// Whether a replay would mean anything.
    can_run: bool,
    replayer: &'a Replayer<'a>,
    evidence: Evidence,
    repairs: judge::Repairs,
    /// An earlier suspect that no replay could clear or convict.
    rival: Option<LaunchId>,
}

impl<'a> Inquiry<'a> {
    fn new(capsule: Capsule, replayer: &'a Replayer<'a>) -> Self {
        let mut evidence = Evidence::default();
        let named = capsule.case.launch().is_some_and(|launch| !launch.kernel.name.is_empty());
        let parse = || capsule.program();
        let code = named.then(parse).transpose().unwrap_or_else(|error| {
            evidence.limits.push(format!("the kernel's PTX cannot be read: {error:#}"));
            None
        });
        let code = code.flatten();
        let reason = capsule
            .case
            .launch()
            .and_then(|launch| obstacle(launch, code.as_deref().map(Program::ptx)));
        let can_run = reason.is_none();
        evidence.limits.extend(reason.map(|reason| format!("it cannot be replayed: {reason}")));
        Self {
            code,
            can_run,
            capsule,
            replayer,
            evidence,
            repairs: Default::default(),
            rival: None,
        }
    }

    /// The finding that the evidence so far supports, and the repairs that were tried for it.
    fn decide(&self) -> (Finding, Vec<Trial>) {
        self.with_facts(|facts| judge::decide(self, &self.repairs, facts, &hypotheses(facts)))
    }

    fn with_facts<T>(&self, ask: impl FnOnce(&Facts) -> T) -> T {
        let Self { capsule, code, evidence, .. } = self;
        let memory = match (capsule.case.launch(), code) {
            (Some(launch), Some(code)) => Interpreter::new(capsule, launch, code.ptx()).reader(),
            _ => Reader::new(capsule, Default::default()),
        };
        ask(&Facts { code: code.as_deref(), ..Facts::new(&capsule.case, evidence, &memory) })
    }

    fn concluded(self) -> Capsule {
        let (mut finding, trials) = self.decide();
        let case = &self.capsule.case;
        let left_out = case.candidates.and_then(|all| all.first_left_out);
        let left_out = left_out.filter(|id| case.launch().is_some_and(|it| *id < it.id)).map(|id| {
            format!("too many launches were in flight to replay all: one from {id} on may have failed first")
        });
        let rival = self.rival.map(|id| {
            format!("launch {id} may have failed first: it uses memory that is not on record")
        });
        for doubt in left_out.into_iter().chain(rival).filter(|_| self.evidence.reproduced) {
            finding.confidence = finding.confidence.min(Confidence::Likely);
            finding.notes.push(doubt);
        }
        finding.notes.extend(earlier_refusals(case));
        let Self { mut capsule, mut evidence, .. } = self;
        evidence.trials.extend(trials);
        capsule.diagnosis = Some(Diagnosis { evidence, finding });
        capsule
    }

    fn experiment(&self, layout: Layout, checked: bool) -> Experiment<'_> {
        let ptx = self.code.as_ref().map(|code| code.ptx().text());
        Experiment { checked, ..Experiment::plain(layout, ptx) }
    }

    /// Says so if `code` is not the PTX that the launch's machine code came from.
    fn stand_in(&self) -> Option<String> {
        crate::replay::stand_in(&self.capsule, self.code.as_ref()?.ptx().text())
    }

    fn run(&self, layout: Layout, checked: bool) -> Replayed {
        self.replayer.run(&self.capsule, &self.experiment(layout, checked))
    }

    fn note(&mut self, what: impl Into<String>, replayed: &Replayed) {
        self.evidence.device = self.evidence.device.take().or(replayed.device.clone());
        self.evidence.trials.push(Trial { what: what.into(), outcome: replayed.outcome.clone() });
    }
}

impl judge::RepairRunner for Inquiry<'_> {
    fn replayable(&self) -> Option<&Capsule> {
        (self.can_run && self.code.is_some()).then_some(&self.capsule)
    }

    fn replay(&self, runs: &[&judge::RepairRun], layout: Layout, brief: bool) -> Vec<Replayed> {
        side_by_side(runs, |run| {
            self.replayer.announce(&run.announcement);
            self.replayer.run(&run.capsule, &Experiment { brief, ..self.experiment(layout, true) })
        })
    }

    fn substitute_ptx(&self) -> Option<String> {
        self.stand_in()
    }
}

fn describe(layout: Layout) -> &'static str {
    match layout {
        Layout::Recorded => "at the recorded addresses",
        Layout::Guarded(_) => "between guard pages",
        Layout::Aligned => "between guard pages, aligned as CUDA promises",
    }
}

/// Maps `items` in order, several at a time.
fn side_by_side<T: Sync, R: Send>(items: &[T], each: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let batch = |batch: &[T]| {
        thread::scope(|scope| {
            let running: Vec<_> = batch.iter().map(|item| scope.spawn(|| each(item))).collect();
            running
                .into_iter()
                .map(|one| one.join().expect("a replay does not panic"))
                .collect::<Vec<_>>()
        })
    };
    items.chunks(SIDE_BY_SIDE).flat_map(batch).collect()
}

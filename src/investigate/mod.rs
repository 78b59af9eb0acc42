//! The loop: replay, diagnose, try the repair.

mod again;
mod gather;
mod guards;
mod judge;

use std::thread;

pub use again::{Attempt, Rigour, attempt};

use crate::capsule::{Capsule, Diagnosis, Reader, Symptom};
use crate::diagnose::{Facts, hypotheses};
use crate::finding::{Evidence, Finding, Layout, Trial};
use crate::ptx;
use crate::replay::{Experiment, Interpreter, Replayed, Replayer, obstacle};

/// How many replays run side by side. Each has a process and a context of its own.
const SIDE_BY_SIDE: usize = 6;

/// Finds the launch that failed among a capsule's suspects, and why it did.
pub fn investigate(capsule: &Capsule, replayer: &Replayer) -> Capsule {
    let mut inquiry = match capsule.case.symptom {
        Symptom::Fault { .. } => gather::find_culprit(capsule, replayer),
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
    code: Option<ptx::Module>,
    /// Whether a replay would mean anything.
    can_run: bool,
    replayer: &'a Replayer<'a>,
    evidence: Evidence,
    repairs: judge::Repairs,
}

impl<'a> Inquiry<'a> {
    fn new(capsule: Capsule, replayer: &'a Replayer<'a>) -> Self {
        let mut evidence = Evidence::default();
        let named = capsule.case.launch().is_some_and(|launch| !launch.kernel.name.is_empty());
        let parse = || capsule.ptx()?.map(|text| ptx::Module::parse(&text)).transpose();
        let code = named.then(parse).transpose().unwrap_or_else(|error| {
            evidence.limits.push(format!("the kernel's PTX cannot be read: {error:#}"));
            None
        });
        let code = code.flatten();
        let reason = capsule.case.launch().and_then(|launch| obstacle(launch, code.as_ref()));
        let can_run = reason.is_none();
        evidence.limits.extend(reason.map(|reason| format!("it cannot be replayed: {reason}")));
        Self { code, can_run, capsule, replayer, evidence, repairs: Default::default() }
    }

    /// The finding that the evidence so far supports, and the repairs that were tried for it.
    fn decide(&self) -> (Finding, Vec<Trial>) {
        let Self { capsule, code, evidence, .. } = self;
        let memory = match (capsule.case.launch(), code) {
            (Some(launch), Some(code)) => Interpreter::new(capsule, launch, code).reader(),
            _ => Reader::new(capsule, Default::default()),
        };
        let facts = Facts { code: code.as_ref(), ..Facts::new(&capsule.case, evidence, &memory) };
        judge::decide(self, &facts, &hypotheses(&facts))
    }

    fn concluded(self) -> Capsule {
        let (finding, trials) = self.decide();
        let Self { mut capsule, mut evidence, .. } = self;
        evidence.trials.extend(trials);
        capsule.diagnosis = Some(Diagnosis { evidence, finding });
        capsule
    }

    fn experiment(&self, layout: Layout, checked: bool) -> Experiment<'_> {
        let ptx = self.code.as_ref().map(ptx::Module::text);
        Experiment { checked, ..Experiment::plain(layout, ptx) }
    }

    /// Says so if `code` is not the PTX that the launch's machine code came from.
    fn stand_in(&self) -> Option<String> {
        crate::replay::stand_in(&self.capsule, self.code.as_ref()?.text())
    }

    fn run(&self, layout: Layout, checked: bool) -> Replayed {
        self.replayer.run(&self.capsule, &self.experiment(layout, checked))
    }

    fn note(&mut self, what: impl Into<String>, replayed: &Replayed) {
        self.evidence.device = self.evidence.device.take().or(replayed.device.clone());
        self.evidence.trials.push(Trial { what: what.into(), outcome: replayed.outcome.clone() });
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

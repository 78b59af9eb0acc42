//! One launch under investigation, with the evidence gathered so far.

use std::sync::{Arc, OnceLock};

use super::judge;
use crate::capsule::{Capsule, Diagnosis, Reader};
use crate::checks::{CheckKind, Checks};
use crate::code::Program;
use crate::code::ptx::Uses;
use crate::diagnose::{Facts, hypotheses};
use crate::finding::{Evidence, Finding, Layout, Trial};
use crate::replay::{Experiment, Interpreter, Replayed, Replayer, obstacle};
use crate::trace::LaunchId;
use crate::wording::earlier_refusals;

pub struct Investigation<'a> {
    pub capsule: Capsule,
    /// The launch's PTX, if it has any.
    pub code: Option<Arc<Program>>,
    /// What the kernel does with its inputs, worked out when it is first asked for.
    pub uses: OnceLock<Option<Uses>>,
    /// Whether a replay would mean anything.
    pub can_run: bool,
    pub replayer: &'a Replayer<'a>,
    pub evidence: Evidence,
    pub repairs: judge::Repairs,
    /// An earlier suspect that no replay could show to be at fault or not.
    pub rival: Option<LaunchId>,
}

impl<'a> Investigation<'a> {
    pub fn new(capsule: Capsule, replayer: &'a Replayer<'a>) -> Self {
        let mut evidence = Evidence::default();
        let named = capsule.case.launch().is_some_and(|launch| !launch.kernel.name.is_empty());
        // A library's call is judged by its own arguments, and not by its kernel's private ones.
        let named = named && capsule.case.launch().is_some_and(|launch| launch.library.is_none());
        let parse = || capsule.program();
        let code = named.then(parse).transpose().unwrap_or_else(|error| {
            evidence.limits.push(format!("the kernel's PTX cannot be read: {error:#}"));
            None
        });
        let code = code.flatten();
        let reason = capsule.case.launch().and_then(|launch| obstacle(launch, code.as_deref()));
        let can_run = reason.is_none();
        evidence.limits.extend(reason.map(|reason| format!("it cannot be replayed: {reason}")));
        Self {
            code,
            uses: OnceLock::new(),
            can_run,
            capsule,
            replayer,
            evidence,
            repairs: Default::default(),
            rival: None,
        }
    }

    /// The finding that the evidence so far supports, and the repairs that were tried for it.
    pub fn decide(&self) -> (Finding, Vec<Trial>) {
        self.with_facts(|facts| judge::decide(self, &self.repairs, facts, &hypotheses(facts)))
    }

    pub fn with_facts<T>(&self, ask: impl FnOnce(&Facts) -> T) -> T {
        let Self { capsule, code, evidence, .. } = self;
        let memory = match (capsule.case.launch(), code) {
            (Some(launch), Some(code)) => Interpreter::new(capsule, launch, code).reader(),
            _ => Reader::new(capsule, Default::default()),
        };
        let uses =
            self.uses.get_or_init(|| code.as_ref()?.uses(&capsule.case.launch()?.kernel.name));
        let (code, uses) = (code.as_deref(), uses.as_ref());
        ask(&Facts { code, uses, ..Facts::new(&capsule.case, evidence, &memory) })
    }

    /// Why this launch may not be the one that failed first.
    fn culprit_doubts(&self) -> Vec<String> {
        let case = &self.capsule.case;
        let left_out = case.candidates.and_then(|all| all.first_left_out);
        let left_out = left_out.filter(|id| case.launch().is_some_and(|it| *id < it.id)).map(|id| {
            format!("too many launches were in flight to replay all: one from {id} on may have failed first")
        });
        let rival = self.rival.map(|id| {
            format!("launch {id} may have failed first: it uses memory that is not on record")
        });
        left_out.into_iter().chain(rival).filter(|_| self.evidence.reproduced).collect()
    }

    pub fn concluded(self) -> Capsule {
        let (mut finding, trials) = self.decide();
        let case = &self.capsule.case;
        finding.notes.extend(earlier_refusals(case));
        let Self { mut capsule, mut evidence, .. } = self;
        evidence.trials.extend(trials);
        capsule.diagnosis = Some(Diagnosis { evidence, finding });
        capsule
    }

    /// A replay of this launch with these checks.
    pub fn experiment(&self, layout: Layout, checks: &[CheckKind]) -> Experiment<'_> {
        let ptx = self.code.as_ref().map(|code| code.ptx().text());
        let checks = Checks::from_iter(checks.iter().copied());
        Experiment { checks, ..Experiment::plain(layout, ptx) }
    }

    /// Says so if `code` is not the PTX that the launch's machine code came from.
    pub fn stand_in(&self) -> Option<String> {
        crate::replay::stand_in(&self.capsule, self.code.as_ref()?)
    }

    pub fn run_checked(&self, layout: Layout) -> Replayed {
        self.replayer.run(&self.capsule, &self.experiment(layout, &[CheckKind::Bounds]))
    }

    pub fn run_plain(&self, layout: Layout) -> Replayed {
        self.replayer.run(&self.capsule, &self.experiment(layout, &[]))
    }

    pub fn note(&mut self, what: impl Into<String>, replayed: &Replayed) {
        self.evidence.device = self.evidence.device.take().or(replayed.device.clone());
        self.evidence.trials.push(Trial { what: what.into(), outcome: replayed.outcome.clone() });
    }
}

impl judge::RepairRunner for Investigation<'_> {
    fn replayable(&self) -> Option<&Capsule> {
        (self.can_run && self.code.is_some()).then_some(&self.capsule)
    }

    fn replay(
        &self,
        repaired: &Capsule,
        announcement: &str,
        layout: Layout,
        brief: bool,
    ) -> Replayed {
        self.replayer.announce(announcement);
        let checked = self.experiment(layout, &[CheckKind::Bounds]);
        self.replayer.run(repaired, &Experiment { brief, ..checked })
    }

    fn caveats(&self) -> Vec<String> {
        let stand_in = self.stand_in().filter(|_| self.capsule.case.symptom.ran());
        stand_in.into_iter().chain(self.culprit_doubts()).collect()
    }
}

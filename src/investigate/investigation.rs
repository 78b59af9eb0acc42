//! One launch under investigation, with the evidence gathered so far.

use std::sync::{Arc, OnceLock};

use super::route::{Route, cannot_lengthen};
use super::{inherited, judge, lifting};
use crate::capsule::{Capsule, Diagnosis, Launch, Reader, Symptom};
use crate::checks::{CheckKind, Checks};
use crate::code::Program;
use crate::code::ptx::Uses;
use crate::diagnose::{Facts, LateWrite, hypotheses};
use crate::finding::{Evidence, Finding, Layout, Repair, RepairKind, Side, Trial};
use crate::gpu::Backend;
use crate::replay::{
    Experiment, Interpreter, Replayed, Replayer, blind_spots, locate_virtual_tables, obstacle,
};
use crate::trace::LaunchId;
use crate::wording::children::origin;
use crate::wording::earlier_refusals;

pub struct Investigation<'a> {
    pub capsule: Capsule,
    /// The launch's PTX, if it has any or has been lifted.
    pub code: Option<Arc<Program>>,
    /// Whether machine code is still to be lifted, before its first checked replay.
    pub may_lift: bool,
    /// The device could not run the lifted code.
    pub lifted_refused: bool,
    /// Where its checked replays put the buffers.
    pub layout: Layout,
    /// Guard pages between which the unrepaired machine code faults, found when first asked for.
    pub faulting_layout: OnceLock<Option<Layout>>,
    /// What the kernel does with its inputs, worked out when it is first asked for.
    pub uses: OnceLock<Option<Uses>>,
    /// Whether `code` can launch kernels, which a checked replay leaves out.
    pub uses_device_runtime: bool,
    /// Whether a replay would mean anything.
    pub can_run: bool,
    pub replayer: &'a Replayer<'a>,
    pub evidence: Evidence,
    pub late_write: Option<LateWrite>,
    pub repairs: judge::Repairs,
    /// An earlier suspect that no replay could show to be at fault or not.
    pub rival: Option<LaunchId>,
}

impl<'a> Investigation<'a> {
    pub fn new(mut capsule: Capsule, replayer: &'a Replayer<'a>) -> Self {
        if replayer.backend() == Backend::Cpu {
            capsule.drop_lifted();
        }
        let mut evidence = Evidence::default();
        let named = capsule.case.launch().is_some_and(|launch| !launch.kernel.name.is_empty());
        // A library's call is judged by its own arguments, and not by its kernel's private ones.
        let is_own = capsule.case.launch().is_some_and(|launch| launch.library.is_none());
        let named = named && is_own;
        let parse = || capsule.program();
        let code = named.then(parse).transpose().unwrap_or_else(|error| {
            evidence.limits.push(format!("the kernel's PTX cannot be read: {error:#}"));
            None
        });
        let code = code.flatten();
        code.iter().for_each(|code| locate_virtual_tables(&mut capsule, code));
        let reason = capsule.case.launch().and_then(|launch| obstacle(launch, code.as_deref()));
        let can_run = reason.is_none();
        evidence.limits.extend(reason.map(|reason| format!("it cannot be replayed: {reason}")));
        let both = code.as_ref().zip(capsule.case.launch());
        let uses_device_runtime =
            both.is_some_and(|(code, launch)| code.ptx().uses_device_runtime(&launch.kernel.name));
        Self {
            code,
            uses_device_runtime,
            may_lift: is_own,
            lifted_refused: false,
            layout: Layout::Guarded(Side::After),
            faulting_layout: OnceLock::new(),
            uses: OnceLock::new(),
            can_run,
            capsule,
            replayer,
            evidence,
            late_write: None,
            repairs: Default::default(),
            rival: None,
        }
    }

    /// Lifts a kernel that has only machine code, and notes what of it is not lifted.
    pub fn lift(&mut self) {
        if !std::mem::take(&mut self.may_lift) || !self.can_run {
            return;
        }
        match lifting::lift(&self.capsule, self.replayer) {
            Ok(None) => {}
            Ok(Some(text)) => {
                self.capsule.set_lifted(text);
                (self.code, self.uses) = (self.capsule.program().ok().flatten(), OnceLock::new());
            }
            Err(error) => self.evidence.limits.push(error.to_string()),
        }
        let unlifted = self.code.as_ref().map(|code| code.unlifted().join(", "));
        self.evidence.limits.extend(unlifted.filter(|it| !it.is_empty()).map(|opcodes| {
            format!(
                "the launch's accesses cannot all be checked, since cufault does not lift {opcodes}"
            )
        }));
    }

    pub fn is_lifted(&self) -> bool {
        self.code.as_ref().is_some_and(|code| code.is_lifted())
    }

    /// Whether there is code that the device can run with checks.
    pub fn can_check(&self) -> bool {
        !self.lifted_refused
            && !self.follows_heap()
            && self.code.as_ref().is_some_and(|code| code.unlifted().is_empty())
    }

    fn follows_heap(&self) -> bool {
        self.capsule.case.launch().is_some_and(Launch::follows_heap)
    }

    /// The finding that the evidence so far supports, and the repairs that were tried for it.
    pub fn decide(&self) -> (Finding, Vec<Trial>) {
        self.with_facts(|facts| {
            let mut hypotheses = hypotheses(facts);
            inherited::drop_misled(facts, &mut hypotheses);
            judge::decide(self, &self.repairs, facts, &hypotheses)
        })
    }

    pub fn with_facts<T>(&self, ask: impl FnOnce(&Facts) -> T) -> T {
        let Self { capsule, code, evidence, .. } = self;
        let memory = match (capsule.case.launch(), code) {
            (Some(launch), Some(code)) => Interpreter::new(capsule, launch, code).reader(),
            _ => Reader::new(capsule, Default::default()),
        };
        let uses =
            self.uses.get_or_init(|| code.as_ref()?.uses(&capsule.case.launch()?.kernel.name));
        let is_telling = !self.may_fail_in_a_child() || evidence.explanation.is_some();
        let (code, uses) = if is_telling { (code.as_deref(), uses.as_ref()) } else { (None, None) };
        let late_write = self.late_write.as_ref();
        ask(&Facts { code, uses, late_write, ..Facts::new(&capsule.case, evidence, &memory) })
    }

    /// Whether the kernel may launch kernels, and no fault has been found in its own grid. Its PTX
    /// then says nothing about the failure.
    pub fn may_fail_in_a_child(&self) -> bool {
        let coverage = self.evidence.coverage.as_ref();
        self.uses_device_runtime && coverage.is_none_or(|(_, it)| it.first.is_none())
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
        finding.notes.splice(..0, origin(case));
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
        let has_heap = self.capsule.case.launch().is_some_and(|launch| launch.heap.is_some());
        (self.can_run && (self.code.is_some() || has_heap)).then_some(&self.capsule)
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

    fn route(&self, repair: &Repair) -> Option<Route> {
        // A checked replay that makes no launches would run clean whatever the repair.
        let code = self.code.as_ref().filter(|_| !self.may_fail_in_a_child());
        match code {
            Some(code) if !code.is_lifted() && self.can_check() => return Some(Route::Checked),
            // A larger heap changes no argument, so it needs no knowledge of the code.
            None if !matches!(repair.kind, RepairKind::Heap(_)) => return None,
            _ => {}
        }
        // Lifted code has a stack of its own, which no limit changes.
        if code.is_some() && self.can_check() && !matches!(repair.kind, RepairKind::Stack(_)) {
            return Some(Route::Lifted);
        }
        let launch = self.capsule.case.launch()?;
        (self.evidence.reproduced && cannot_lengthen(repair, launch)).then_some(())?;
        let faults = |layout: &Layout| self.reproduces(&self.run_plain(*layout).outcome);
        let find = || [Side::After, Side::Before].map(Layout::Guarded).into_iter().find(faults);
        self.faulting_layout.get_or_init(find).map(Route::Original)
    }

    fn replay_original(&self, repaired: &Capsule, announcement: &str, layout: Layout) -> Replayed {
        self.replayer.announce(announcement);
        self.replayer.run(repaired, &Experiment::plain(layout, None))
    }

    fn caveats(&self) -> Vec<String> {
        let is_alone = self.is_lifted()
            && !self.evidence.reproduced
            && self.evidence.hazard.is_none()
            && self.capsule.case.symptom == Symptom::Healthy;
        let alone = is_alone.then(|| {
            "only the lifted code fails its checks: the machine code raises no error".into()
        });
        let stand_in = self.stand_in().filter(|_| self.capsule.case.symptom.ran());
        // An access that the interpreter followed owes nothing to these.
        let is_untraced = self.evidence.explanation.is_none() && self.capsule.case.symptom.ran();
        let blind = is_untraced.then(|| blind_spots(&self.capsule, self.code.as_deref()));
        let is_child = self.capsule.case.launch().is_some_and(|launch| launch.parent.is_some());
        let rebuilt = self.follows_heap().then(|| {
            "the device's heap was rebuilt by repeating the launches that allocate, so it lacks what \
             other kernels wrote there"
                .into()
        });
        stand_in
            .into_iter()
            .chain(rebuilt)
            .chain(alone)
            .chain((self.is_lifted() && self.evidence.hazard.is_some()).then(|| {
                "this was seen in lifted machine code, which keeps no trace of `volatile` or `__syncwarp`".into()
            }))
            .chain(blind.into_iter().flatten())
            .chain(self.culprit_doubts())
            .chain(is_child.then(|| self.with_facts(inherited::doubts)).into_iter().flatten())
            .collect()
    }
}

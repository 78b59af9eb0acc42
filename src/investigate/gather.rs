//! Replays the unrepaired launch: whether it fails, at which access, and how it got there.

use super::investigation::Investigation;
use super::{blocks, guards};
use crate::capsule::Symptom;
use crate::code::ptx::AccessKind;
use crate::cuda::CuResult;
use crate::diagnose::lacks_memory;
use crate::finding::{Coverage, Explanation, Layout, Outcome, Side, ThreadFault};
use crate::interpreter::{Target, Unexplained};
use crate::replay::{Interpreter, Replayed, uses_texture};
use crate::wording::placement;

pub const GUARDED: Layout = Layout::Guarded(Side::After);

/// Whether one launch can end in either error. A wild address is often both unmapped and
/// misaligned, and whichever thread is first decides. An assertion does not always get its own code.
pub fn alike(one: CuResult, other: CuResult) -> bool {
    let is_bad = |error: CuResult| error.may_be_unmapped() || error == CuResult::MISALIGNED_ADDRESS;
    one == other
        || is_bad(one) && is_bad(other)
        || one.may_be_assertion() && other.may_be_assertion()
}

impl Investigation<'_> {
    /// Runs the launch with a check before each access, if it has PTX or can be lifted. Gives the
    /// replay that the evidence now rests on.
    pub fn check(&mut self) -> Option<Replayed> {
        self.lift();
        (self.can_run && self.can_check()).then_some(())?;
        self.replayer.announce("replaying with a check before each access");
        let replayed = self.try_checked(self.layout)?;
        Some(self.note_checked(self.layout, replayed))
    }

    /// `None` if the code is lifted and does not run to its end, which says nothing of the original.
    /// The same for a kernel that launches kernels, unless it fails a check.
    pub fn try_checked(&mut self, layout: Layout) -> Option<Replayed> {
        let replayed = self.run_checked(layout);
        // It makes no launches, so it can show a fault in the kernel's own grid, and nothing else.
        if self.uses_device_runtime && !matches!(replayed.outcome, Outcome::Strayed(_)) {
            return None;
        }
        let is_refused = match &replayed.outcome {
            Outcome::NotRun(not_run) => !not_run.device_busy,
            outcome => matches!(outcome, Outcome::Failed(_)),
        };
        if self.is_lifted() && is_refused {
            self.lifted_refused = true;
            self.evidence.limits.push(format!("with checks, the lifted code {}", replayed.outcome));
            return None;
        }
        Some(replayed)
    }

    /// What lifted code did counts only if the machine code fails as the program did.
    pub fn discount_lifted(&mut self) {
        let evidence = &self.evidence;
        let failed_a_check = evidence.coverage.as_ref().is_some_and(|(_, it)| it.first.is_some());
        if self.is_lifted() && failed_a_check && !evidence.reproduced {
            (self.evidence.coverage, self.evidence.explanation) = (None, None);
            self.evidence.limits.push(
                "the lifted code's failed checks are set aside, since the machine code did not fail again".into(),
            );
        }
    }

    /// Learns what more it can of a fault that has been reproduced.
    pub fn locate(&mut self) {
        self.realign();
        match self.evidence.explanation {
            None if self.code.is_some() && !self.can_check() => _ = self.search_blocks(),
            None => self.interpret_blocks(),
            Some(_) => {}
        }
        let coverage = self.evidence.coverage.as_ref();
        let failed_a_check = coverage.is_some_and(|(_, coverage)| coverage.first.is_some());
        if !failed_a_check && self.evidence.explanation.is_none() {
            guards::locate(self);
        }
    }

    /// Takes back a reproduction that may be owed to memory that the program had and a replay lacks.
    pub fn discount_unseen_memory(&mut self) {
        let may_lack_its_graph = |it: &Self| it.with_facts(|facts| facts.may_lack_its_graph());
        if self.evidence.reproduced && may_lack_its_graph(self) {
            self.interpret_blocks();
            if may_lack_its_graph(self) {
                self.evidence.reproduced = false;
                let why = "a kernel that sets a graph's condition faults in any replay, and this may be one";
                self.evidence.limits.push(why.into());
            }
        }
        self.evidence.reproduced = self.evidence.reproduced && !self.with_facts(lacks_memory);
    }

    /// Runs the launch between guard pages, to see it write where the padding was found changed.
    pub fn overwrite(&mut self) {
        let case = &self.capsule.case;
        let Symptom::Overwritten { buffer, address } = case.symptom else { return };
        let Some(damaged) = case.buffer(buffer).filter(|_| self.can_run) else { return };
        let (size, is_before) = (damaged.size as i64, damaged.offset_of(address.0) < 0);
        self.check();
        if let Some((_, coverage)) = &self.evidence.coverage {
            let first = coverage.first.and_then(|failed| failed.access);
            let writes = first.is_some_and(|access| access.kind != AccessKind::Read);
            let usage = coverage.buffers.get(&buffer).filter(|usage| writes || usage.written);
            let strayed = usage.and_then(|usage| usage.strayed.as_ref());
            self.evidence.reproduced =
                strayed.is_some_and(|it| if is_before { it.start < 0 } else { it.end > size });
            return;
        }
        let layout = Layout::Guarded(if is_before { Side::Before } else { Side::After });
        let plain = self.run_plain(layout);
        self.note(placement(layout), &plain);
        if matches!(plain.outcome, Outcome::Failed(error) if error.may_be_unmapped()) {
            guards::locate(self);
            self.evidence.overrun.take_if(|overrun| overrun.buffer != buffer);
            self.evidence.reproduced = self.evidence.overrun.is_some();
        }
    }

    /// Whether no replay of it could be set up.
    pub fn none_ran(&self) -> bool {
        self.evidence.trials.iter().all(|trial| matches!(trial.outcome, Outcome::NotRun(_)))
    }

    /// Sees whether the launch fails only because `--guard` aligns buffers less than CUDA does.
    fn realign(&mut self) {
        let (case, reachable) = (&self.capsule.case, self.capsule.reachable());
        let is_shifted = case.live().any(|buffer| {
            let is_aligned = buffer.address.0.is_multiple_of(Layout::PROMISED_ALIGNMENT);
            buffer.guarded && !is_aligned && reachable.contains(&buffer.id)
        });
        // Aligning a buffer leaves room after it, where only the checks still see an overrun.
        let checked = self.can_check();
        if is_shifted && (checked || case.symptom.error() != Some(CuResult::ILLEGAL_ADDRESS)) {
            let run =
                |layout| if checked { self.run_checked(layout) } else { self.run_plain(layout) };
            let aligned = run(Layout::Aligned);
            if aligned.outcome == Outcome::Clean && run(GUARDED).outcome.is_failure() {
                self.note(placement(Layout::Aligned), &aligned);
                self.evidence.needs_alignment = true;
            } else if self.refuses_less(&aligned) {
                // The program has a mistake of its own, which the misaligned accesses would hide.
                (self.evidence.explanation, self.repairs) = Default::default();
                self.note_checked(Layout::Aligned, aligned);
            }
        }
    }

    /// Whether a checked replay fails, but at fewer accesses than the one in the evidence.
    fn refuses_less(&self, replayed: &Replayed) -> bool {
        let both = replayed.coverage.as_ref().zip(self.evidence.coverage.as_ref());
        both.is_some_and(|(new, (_, old))| {
            new.first.is_some()
                && (new.first != old.first || !old.partial && new.strays < old.strays)
        })
    }

    /// Whether a plain replay failed as the program did.
    pub fn reproduces(&self, outcome: &Outcome) -> bool {
        let error = self.capsule.case.symptom.error();
        matches!(*outcome, Outcome::Failed(again) if error.is_some_and(|error| alike(error, again)))
    }

    pub fn note_plain(&mut self, layout: Layout, replayed: &Replayed) {
        self.note(placement(layout), replayed);
        self.evidence.reproduced = self.reproduces(&replayed.outcome);
        if replayed.outcome == Outcome::Failed(CuResult::ASSERT) {
            self.evidence.assertion = replayed.printed.clone();
        }
    }

    fn note_checked(&mut self, layout: Layout, replayed: Replayed) -> Replayed {
        self.note(format!("{}, with a check before each access", placement(layout)), &replayed);
        let Some(mut coverage) = replayed.coverage.clone() else { return replayed };
        let mut explained = coverage.first.and_then(|failed| {
            let block = self.interpreter_after(layout, &coverage)?;
            Some(block.explain(Target::FailedCheck(failed)).map(|it| block.with_failed_test(it)))
        });
        let only_when_moved =
            matches!(explained, Some(Err(Unexplained::NotReached))) || self.left_behind(&coverage);
        if layout == Layout::Aligned && only_when_moved {
            explained = self.explain_realigned(&mut coverage).or(explained);
        } else if layout != Layout::Recorded && only_when_moved {
            // Which buffer some pointer belongs to was unclear, so the buffers stay where they were.
            let again = self.run_checked(Layout::Recorded);
            if again.coverage.as_ref().is_some_and(|again| again.first.is_some())
                || self.left_behind(&coverage)
            {
                return self.note_checked(Layout::Recorded, again);
            }
        }
        self.evidence.coverage = Some((layout, coverage));
        match explained {
            Some(Ok(explanation)) => self.evidence.explanation = Some(explanation),
            Some(Err(Unexplained::Unknown(why))) => {
                self.evidence.limits.push(format!("the access cannot be traced: {why}"))
            }
            Some(Err(Unexplained::NotReached)) => {
                self.evidence.limits.push(
                    "the access depends on what other blocks do, so it cannot be traced".into(),
                );
            }
            None => {}
        }
        replayed
    }

    /// An access that lands far from every buffer is put down to the wrong one, or to none. A replay at
    /// the recorded addresses would be misaligned again, but the interpreter can be both at those and
    /// aligned.
    fn explain_realigned(
        &self,
        coverage: &mut Coverage,
    ) -> Option<Result<Explanation, Unexplained>> {
        let interpreter = self.interpreter_after(Layout::Aligned, coverage)?;
        let failed = coverage.first.as_mut()?;
        let found = interpreter.explain(Target::FirstIn(failed.block)).ok()?;
        let ThreadFault::Access { access, .. } = found.fault else { return None };
        (failed.thread, failed.at, failed.access) = (found.thread, found.at, Some(access));
        coverage.buffers.values_mut().for_each(|usage| usage.strayed = None);
        Some(Ok(found))
    }

    /// Whether the first failed check is a good access through a pointer that did not move with its buffer.
    fn left_behind(&self, coverage: &Coverage) -> bool {
        let Some(access) = coverage.first.and_then(|failed| failed.access) else { return false };
        let unattributed = self.capsule.case.live().all(|buffer| {
            let strayed = coverage.buffers.get(&buffer.id).and_then(|usage| usage.strayed.as_ref());
            strayed.is_none_or(|strayed| !strayed.contains(&buffer.offset_of(access.address)))
        });
        let last = access.address.saturating_add(u64::from(access.size)).saturating_sub(1);
        let inside =
            self.capsule.case.live().any(|buffer| {
                [access.address, last].iter().all(|byte| buffer.range().contains(byte))
            });
        unattributed && inside && access.address % u64::from(access.size.max(1)) == 0
    }

    /// The checks do not see a thread's stack or its local arrays, but the interpreter does. It also
    /// needs no device.
    pub fn interpret_blocks(&mut self) {
        // Nor do they see a texture or a surface, which any block may be the first to fail on.
        let launch = self.capsule.case.launch().filter(|it| !it.textures.is_empty());
        if self.evidence.coverage.is_none()
            && launch.is_some_and(|launch| uses_texture(launch, self.code.as_deref()))
            && !self.is_lifted()
        {
            self.search_blocks();
            return;
        }
        let Some(grid) = self.capsule.case.launch().map(|launch| launch.call.shape.grid) else {
            return;
        };
        let mut blocks = vec![0, grid.count().saturating_sub(1)];
        blocks.dedup();
        let explain = |block| {
            let interpreter = self.interpreter()?;
            let found = interpreter.explain(Target::FirstIn(grid.position(block))).ok()?;
            Some(interpreter.with_failed_test(found))
        };
        self.evidence.explanation = blocks.into_iter().find_map(explain);
    }

    /// Stands in for the checked replay of code that can have none. `None` if no block fails.
    pub fn search_blocks(&mut self) -> Option<()> {
        self.replayer.announce("looking for the failing block in the interpreter");
        let shape = self.capsule.case.launch()?.call.shape;
        let searched = blocks::search(&self.capsule, &self.interpreter()?, shape);
        let found = searched
            .map_err(|why| {
                self.evidence
                    .limits
                    .extend(why.map(|why| format!("the access cannot be traced: {why}")))
            })
            .ok()?;
        self.evidence.explanation = Some(self.interpreter()?.with_failed_test(found.first.clone()));
        let coverage = self.with_facts(|facts| found.coverage(&self.capsule, facts.bad?.owner?));
        self.evidence.coverage = coverage.map(|coverage| (GUARDED, coverage));
        Some(())
    }

    /// One that meets the alignment and the heap that a checked replay did.
    fn interpreter_after(&self, layout: Layout, coverage: &Coverage) -> Option<Interpreter<'_>> {
        let mut interpreter = self.interpreter()?;
        interpreter.realigned = layout == Layout::Aligned;
        interpreter.heap_is_full.set(coverage.heap.is_some_and(|heap| heap.refused > 0));
        Some(interpreter)
    }

    pub fn interpreter(&self) -> Option<Interpreter<'_>> {
        Some(Interpreter::new(&self.capsule, self.capsule.case.launch()?, self.code.as_ref()?))
    }
}

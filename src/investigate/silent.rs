//! Looks for a mistake in a launch that raised no error.
//!
//! The interpreter runs the blocks at the edges of the grid, and as many more as its budget allows.
//! The device is asked only to confirm an overrun, or where data decides how far other blocks reach.

use std::collections::HashSet;

use super::investigation::Investigation;
use crate::capsule::{Buffer, Capsule, Checking, Symptom};
use crate::checks::CheckKind;
use crate::code::ptx::{FailedCheck, Space};
use crate::cuda::Dim3;
use crate::finding::{Endlessness, Hazard, HazardKind, Layout, Outcome, Side};
use crate::frameworks::is_library_kernel;
use crate::interpreter::{Search, Searched, Target, Unexplained};
use crate::record::{Checker, Flag, Screened};
use crate::replay::{Experiment, Replayed, Replayer};
use crate::trace::link::UNWRITTEN;
use crate::trace::{Checked, Event};

/// The instructions that are interpreted of one launch, for `--check` and for bounds alone.
const THOROUGH_BUDGET: u64 = 4_000_000;
const QUICK_BUDGET: u64 = 1_000_000;
const MOST_BLOCKS: u64 = 1024;
/// How far from a buffer an access is taken for its overrun, where no formula says whose it is.
const NEAR: i64 = 4096;

/// What one examination came to.
pub struct Examined {
    pub screened: Screened,
    /// Why some block could not be followed, other than for its length.
    pub doubt: Option<String>,
}

impl Checker for Replayer<'_> {
    fn check(&self, capsule: &Capsule) -> Screened {
        screen(capsule, self)
    }

    fn rest(&self) {
        self.dismiss();
    }
}

/// Says whether the launch is worth a finding. Its capsule has `checking`.
fn screen(capsule: &Capsule, replayer: &Replayer) -> Screened {
    let mut investigation = Investigation::new(capsule.clone(), replayer);
    let mut screened = investigation.examine(false).screened;
    let rules = capsule.case.checking.as_ref().map_or(&[][..], |it| &it.ignored);
    if screened.flag == Some(Flag::Overrun) && !rules.is_empty() {
        let cause = investigation.decide().0.cause;
        let lines =
            Vec::from_iter(investigation.evidence.explanation.iter().flat_map(|it| &it.source));
        screened.flag.take_if(|_| capsule.case.is_ignored(rules, cause, &lines));
    }
    screened
}

/// The first of the launches in flight that can be shown to hang, if it is among the first few.
pub fn hanging(in_flight: &Capsule, replayer: &Replayer) -> Option<Capsule> {
    const MOST_TRIED: usize = 4;
    (0..in_flight.case.suspects.len().min(MOST_TRIED)).find_map(|suspect| {
        let mut capsule = in_flight.narrowed(suspect);
        let Capsule { case, memory, .. } = &mut capsule;
        // Its memory is only rebuilt from copies, which says nothing once a kernel may have written it.
        memory.retain(|id, _| {
            let mut writers =
                case.buffer(*id).into_iter().flat_map(|it| case.writers(it, it.range()));
            !writers.any(|record| matches!(record.event, Event::Launch(_)))
        });
        case.symptom = Symptom::Interrupted;
        case.checking = Some(Checking { is_thorough: true, ..Checking::default() });
        screen(&capsule, replayer).flag.map(|_| capsule)
    })
}

impl Investigation<'_> {
    /// Puts what it finds in the evidence. With `proves`, it also tries to remove a hazard.
    pub fn examine(&mut self, proves: bool) -> Examined {
        let checking = self.capsule.case.checking.clone().unwrap_or_default();
        self.lift();
        self.forget_stale_variables();
        let search = self.plan(&checking);
        let searched = self.interpreter().map(|it| it.search(&search));
        let mut searched = match searched {
            Some(Ok(searched)) => searched,
            Some(Err(Unexplained::Unknown(why))) => {
                Searched { doubt: Some(why), ..Searched::default() }
            }
            _ => Searched {
                doubt: Some("it has no code to interpret".into()),
                ..Searched::default()
            },
        };
        let blocks = match &self.capsule.case.blocks[..] {
            [] => self.capsule.case.launch().map_or(0, |it| it.call.shape.grid.count()),
            some => some.len() as u64,
        };
        let mut checked = match searched.finished {
            all if all >= blocks => Checked::Whole,
            0 if !searched.ran_too_long => {
                Checked::Skipped("that the interpreter could not follow")
            }
            _ => Checked::Partly,
        };
        let suspicion = searched.suspicions.iter().find(|it| self.counts(&checking, &it.hazard));
        let may_replay = self.capsule.case.symptom != Symptom::Interrupted
            && !searched.suspicions.iter().any(|it| it.hazard.hangs());
        // An overrun into a pool's next region looks like a race to the interpreter.
        let seeks_overrun = may_replay && (suspicion.is_none() || self.is_pooled());
        let flag = if seeks_overrun && self.find_overrun(&checking, &searched, &mut checked) {
            Some(Flag::Overrun)
        } else if let Some(suspicion) = suspicion {
            let interpreter = self.interpreter().filter(|_| proves);
            let hazard = interpreter
                .map_or(suspicion.hazard.clone(), |it| it.with_remedy(&search, suspicion));
            let flag = match hazard.kind {
                HazardKind::Unwritten { .. } => Flag::Unwritten,
                _ if hazard.hangs() => Flag::Hang,
                _ => Flag::Other,
            };
            self.evidence.hazard = Some(hazard);
            Some(flag)
        } else {
            None
        };
        if flag.is_some() && checked != Checked::Whole {
            checked = Checked::Partly;
        }
        let doubt = searched.doubt.take().filter(|_| !searched.ran_too_long || searched.polls);
        Examined { screened: Screened { flag, checked, footprint: searched.footprint }, doubt }
    }

    /// A variable whose address the program never asked for is not in the snapshot. An earlier
    /// kernel may have written it, unless it is constant.
    fn forget_stale_variables(&mut self) {
        let Capsule { case, memory, .. } = &mut self.capsule;
        let is_constant = |name| {
            let variable = self.code.as_ref().and_then(|code| code.ptx().variable(name));
            variable.is_some_and(|it| it.space == Space::Const)
        };
        if case.launch().is_some_and(|launch| launch.follows_sibling) {
            let unread = case.buffers.iter().filter(|it| it.has_synthetic_address());
            unread
                .filter(|it| !it.variable().is_some_and(is_constant))
                .for_each(|it| _ = memory.remove(&it.id));
        }
    }

    fn plan(&self, checking: &Checking) -> Search {
        let case = &self.capsule.case;
        let grid = case.launch().map(|launch| launch.call.shape.grid).unwrap_or_default();
        let (mut blocks, required) = match &case.blocks[..] {
            [] => (telling_first(grid), 2),
            some => (some.to_vec(), some.len()),
        };
        if checking.is_installed {
            blocks.truncate(required);
        }
        let is_thorough = checking.is_thorough;
        let budget =
            if is_thorough && !checking.is_installed { THOROUGH_BUDGET } else { QUICK_BUDGET };
        Search {
            blocks,
            required,
            budget,
            is_thorough,
            unwritten: is_thorough.then_some(UNWRITTEN),
        }
    }

    /// A library's own races and padding are its authors' intent, and not the user's to mend. What
    /// it reads of the user's memory is.
    fn counts(&self, checking: &Checking, hazard: &Hazard) -> bool {
        let case = &self.capsule.case;
        let lines = Vec::from_iter(hazard.sites().flat_map(|site| &site.source));
        let is_interrupted = case.symptom == Symptom::Interrupted;
        let is_wanted = match &hazard.kind {
            // In a program that goes on, other work may well end the wait.
            HazardKind::Endless { why: Endlessness::Waits, .. } => is_interrupted,
            _ if is_interrupted => hazard.hangs(),
            HazardKind::Unwritten { spot, .. } if spot.space == Space::Global => true,
            _ => !self.is_library(checking, hazard.site.source.first().map(|it| it.file.as_str())),
        };
        is_wanted && !case.is_ignored(&checking.ignored, hazard.cause(), &lines)
    }

    fn is_library(&self, checking: &Checking, file: Option<&str>) -> bool {
        let name = self.capsule.case.launch().map_or("", |launch| &launch.signature.name);
        checking.is_installed || is_library_kernel(name, file.into_iter())
    }

    fn find_overrun(
        &mut self,
        checking: &Checking,
        searched: &Searched,
        checked: &mut Checked,
    ) -> bool {
        let is_global = |it: &FailedCheck| it.access.is_some_and(|it| it.space == Space::Global);
        let on_device = if checking.is_thorough { Checked::Partly } else { Checked::Whole };
        if self.code.is_none() {
            return self.finds_overrun_blindly(checked);
        }
        if let Some(failed) = searched.overrun.filter(|it| !is_global(it)) {
            let is_on_chip = failed.access.is_some_and(|it| it.space != Space::Const);
            return !(is_on_chip && self.is_library(checking, None)) && self.explains(failed);
        }
        // The interpreter cannot tell a pool's region from its neighbour, and a replay moves them apart.
        let may_reach_further = (self.is_pooled()
            || *checked != Checked::Whole && (searched.is_indirect || searched.doubt.is_some()))
            && !searched.polls
            && self.has_all_memory();
        if searched.overrun.is_none() && !may_reach_further {
            return false;
        }
        // A block that the interpreter could not finish may be waiting for the rest of the program.
        let checks = Experiment {
            brief: searched.doubt.is_some(),
            ..self.experiment(self.layout, &[CheckKind::Bounds])
        };
        let replayed =
            (self.can_run && self.can_check()).then(|| self.replayer.run(&self.capsule, &checks));
        let first = replayed.as_ref().and_then(|it| it.coverage.as_ref()?.first);
        let is_found = match (replayed.map(|it| it.outcome), searched.overrun) {
            (Some(Outcome::Clean), None) => {
                *checked = if *checked == Checked::Whole { Checked::Whole } else { on_device };
                false
            }
            // A variable's neighbours are no guard against it, but the checks allow them.
            (Some(Outcome::Clean), Some(failed)) => {
                self.explains(failed) && self.strays_from_a_variable()
            }
            (Some(Outcome::Strayed(_)), _) if first.as_ref().is_some_and(is_global) => {
                if self.is_lifted() {
                    self.faults_when_tight();
                }
                self.check();
                self.evidence.explanation.is_some() || self.has_all_memory()
            }
            (_, Some(failed)) => self.explains(failed),
            (_, None) => !self.can_check() && self.finds_overrun_blindly(checked),
        };
        if is_found && self.strays_from_its_buffer() {
            let is_thorough = checking.is_thorough && self.strays_from_a_variable();
            self.capsule.case.checking = Some(Checking { is_thorough, ..checking.clone() });
            return true;
        }
        false
    }

    fn is_pooled(&self) -> bool {
        !self.capsule.case.pool.segments.is_empty()
    }

    fn explains(&mut self, failed: FailedCheck) -> bool {
        let explanation =
            self.interpreter().and_then(|it| it.explain(Target::FailedCheck(failed)).ok());
        self.evidence.explanation = explanation;
        self.evidence.explanation.is_some()
    }

    /// A pointer that leads to no buffer is to memory that no hook saw, or else it faults by itself.
    fn strays_from_its_buffer(&self) -> bool {
        self.evidence.overrun.is_some()
            || self.with_facts(|facts| match facts.bad {
                Some(bad) => bad.base.is_some_and(|base| {
                    let is_near = |it: &Buffer| {
                        (-NEAR..it.size as i64 + NEAR).contains(&it.offset_of(base.value as u64))
                    };
                    // No other memory ever takes a guarded address.
                    let freed = facts.case.freed_at(base.value as u64);
                    bad.owner.is_some_and(is_near) || freed.is_some_and(|it| it.guarded)
                }),
                None => facts.strayed_from().is_some_and(|(buffer, strayed)| {
                    strayed.end > -NEAR && strayed.start < buffer.size as i64 + NEAR
                }),
            })
    }

    fn strays_from_a_variable(&self) -> bool {
        self.with_facts(|facts| {
            facts.bad.and_then(|bad| bad.owner).is_some_and(|it| it.variable().is_some())
        })
    }

    /// With no code to check: a library's call is judged by its arguments, and any other kernel by
    /// whether it faults once its buffers end right at their guard pages.
    fn finds_overrun_blindly(&mut self, checked: &mut Checked) -> bool {
        if self.capsule.case.launch().is_some_and(|launch| launch.library.is_some()) {
            *checked = Checked::Partly;
            let is_bad = self.with_facts(|facts| facts.has_bad_operand());
            if is_bad && self.can_run {
                self.faults_when_tight();
            }
            return is_bad;
        }
        if self.code.is_none() {
            *checked =
                Checked::Skipped("of machine code that could be neither lifted nor replayed");
        }
        if !self.can_run || !self.has_all_memory() {
            return false;
        }
        if !self.faults_when_tight() {
            if self.evidence.trials.last().is_some_and(|it| it.outcome == Outcome::Clean) {
                *checked = Checked::Partly;
            }
            return false;
        }
        // What fails with room to spare too needs something that the snapshot lacks.
        if self.briefly(Layout::Guarded(Side::Before)).outcome != Outcome::Clean {
            return false;
        }
        *checked = Checked::Partly;
        super::guards::locate(self).is_some()
    }

    /// If the program's own code faults there, that stands in for the fault that the program lacked.
    fn faults_when_tight(&mut self) -> bool {
        let replayed = self.briefly(Layout::Tight);
        self.note(crate::wording::placement(Layout::Tight), &replayed);
        self.evidence.reproduced =
            matches!(replayed.outcome, Outcome::Failed(it) if it.may_be_unmapped());
        if self.evidence.reproduced {
            self.layout = Layout::Tight;
        }
        self.evidence.reproduced
    }

    fn briefly(&self, layout: Layout) -> Replayed {
        self.replayer
            .run(&self.capsule, &Experiment { brief: true, ..self.experiment(layout, &[]) })
    }

    fn has_all_memory(&self) -> bool {
        let (Capsule { case, memory, .. }, reachable) = (&self.capsule, self.capsule.reachable());
        let mut buffers =
            case.live().filter(|it| reachable.contains(&it.id) && it.variable().is_none());
        let is_whole = |it: &Buffer| {
            memory.get(&it.id).is_some_and(|known| !known.rebuilt && known.known_bytes() >= it.size)
        };
        buffers.all(is_whole)
    }
}

/// The first and the last block, their neighbours and the corners; and then, by turns, the next
/// from the start and one from further on.
fn telling_first(grid: Dim3) -> Vec<u64> {
    let count = grid.count();
    let last = count.saturating_sub(1);
    let ends = |size: u32| [0, size.saturating_sub(1), 1.min(size.saturating_sub(1))];
    let corners = ends(grid.z).into_iter().flat_map(|z| {
        ends(grid.y)
            .into_iter()
            .flat_map(move |y| ends(grid.x).map(|x| grid.index(Dim3::new(x, y, z))))
    });
    let spread = |step: u64| ((u128::from(step.reverse_bits()) * u128::from(count)) >> 64) as u64;
    let rest = (0..count.min(MOST_BLOCKS)).flat_map(|step| [step, spread(step)]);
    let mut seen = HashSet::new();
    let all = [0, last, last.saturating_sub(1)].into_iter().chain(corners).chain(rest);
    all.filter(|&block| block < count && seen.insert(block)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_edges_come_first_and_a_small_grid_is_covered() {
        let mut blocks = telling_first(Dim3::new(5, 4, 1));
        assert_eq!(blocks[..6], [0, 19, 18, 4, 1, 15]);
        blocks.sort_unstable();
        assert_eq!(blocks, Vec::from_iter(0..20));
        assert_eq!(telling_first(Dim3::new(1, 1, 1)), [0]);
        assert!(telling_first(Dim3::new(1 << 30, 1, 1))[..16].contains(&(1 << 29)));
    }
}

//! Replays the unrepaired launch: which suspect fails, at which access, and how it got there.

use super::{Inquiry, describe, guards};
use crate::capsule::{Capsule, count};
use crate::cuda::CuResult;
use crate::emulate::{Target, Unexplained};
use crate::finding::{Coverage, Layout, Outcome, Side};
use crate::replay::{Interpreter, Replayed, Replayer};

pub const GUARDED: Layout = Layout::Guarded(Side::After);

/// The first suspect that fails as the program did; or else the first that fails a check; or else
/// the first that no replay could clear.
pub fn find_culprit<'a>(capsule: &Capsule, replayer: &'a Replayer<'a>) -> Inquiry<'a> {
    let suspects = &capsule.case.suspects;
    // The same call on the same memory would end the same way.
    let distinct: Vec<_> = (0..suspects.len())
        .filter(|&n| suspects[..n].iter().all(|earlier| earlier.call != suspects[n].call))
        .collect();
    let inquiries = || distinct.iter().map(|&n| Inquiry::new(capsule.narrowed(n), replayer));
    let fails_as_it_is = |mut inquiry: Inquiry<'a>| {
        inquiry.reproduce();
        inquiry.evidence.reproduced.then(|| inquiry.check())?;
        Some(inquiry)
    };
    // Checks take time to compile, so several suspects are first run without them.
    let quickly = (distinct.len() > 1).then(|| inquiries().find_map(fails_as_it_is));
    let best = quickly.flatten().or_else(|| check_each(inquiries()));
    let mut inquiry = best.unwrap_or_else(|| Inquiry::new(capsule.clone(), replayer));
    let trials = &inquiry.evidence.trials;
    let none_ran = trials.iter().all(|trial| matches!(trial.outcome, Outcome::NotRun(_)));
    if none_ran && inquiry.can_run && suspects.len() > 1 {
        // They all stay in the capsule, for a later diagnosis to choose from.
        inquiry.capsule = capsule.clone();
    }
    if let ([first, .., last], false) = (&suspects[..], inquiry.evidence.reproduced) {
        let all = count(suspects.len() as u64, "launch");
        let limit = format!(
            "any of {all} from {} to {} may be the one: none failed again alone",
            first.id, last.id
        );
        inquiry.evidence.limits.push(limit);
    }
    if inquiry.evidence.reproduced {
        inquiry.locate();
    } else if none_ran {
        inquiry.interpret_blocks();
    }
    inquiry
}

fn check_each<'a>(inquiries: impl Iterator<Item = Inquiry<'a>>) -> Option<Inquiry<'a>> {
    let suspicion = |inquiry: &Inquiry| {
        let outcomes = || inquiry.evidence.trials.iter().map(|trial| &trial.outcome);
        (outcomes().any(Outcome::is_failure), outcomes().all(|outcome| *outcome != Outcome::Clean))
    };
    let mut best: Option<Inquiry> = None;
    for mut inquiry in inquiries {
        inquiry.check();
        // A real fault kills the worker, and a new one takes longer to start than most replays take
        // to run. So the repairs, whose results are remembered, go first.
        if inquiry.evidence.explanation.is_some() {
            inquiry.decide();
        }
        inquiry.reproduce();
        if inquiry.evidence.reproduced {
            return Some(inquiry);
        }
        if best.as_ref().is_none_or(|best| suspicion(&inquiry) > suspicion(best)) {
            best = Some(inquiry);
        }
    }
    best
}

/// Whether one launch can end in either error. A wild address is often both unmapped and
/// misaligned, and whichever thread is first decides.
pub fn alike(one: CuResult, other: CuResult) -> bool {
    let is_bad = |error: CuResult| error.may_be_unmapped() || error == CuResult::MISALIGNED_ADDRESS;
    one == other || is_bad(one) && is_bad(other)
}

impl Inquiry<'_> {
    /// Runs the launch with a check before each access, if it has PTX.
    pub fn check(&mut self) {
        if self.can_run && self.code.is_some() {
            self.replayer.announce("replaying with a check before each access");
            self.note_checked(GUARDED, self.run(GUARDED, true));
        }
    }

    /// Learns what more it can of a fault that has been reproduced.
    pub fn locate(&mut self) {
        self.realign();
        if self.evidence.explanation.is_none() {
            self.interpret_blocks();
        }
        let coverage = self.evidence.coverage.as_ref();
        let strayed = coverage.is_some_and(|(_, coverage)| coverage.first.is_some());
        if !strayed && self.evidence.explanation.is_none() {
            guards::locate(self);
        }
    }

    /// Runs the launch as it is, to see it fail as the program did.
    fn reproduce(&mut self) {
        if !self.can_run {
            return;
        }
        self.replayer.announce("reproducing the fault");
        let checked = std::mem::take(&mut self.evidence.trials);
        let plain = self.run(Layout::Recorded, false);
        self.note_plain(Layout::Recorded, &plain);
        self.evidence.trials.extend(checked);
        // The program's neighbours may have been what it faulted on, or its addresses taken.
        let strayed = self.evidence.explanation.is_some();
        if !self.evidence.reproduced && (strayed || matches!(plain.outcome, Outcome::NotRun(_))) {
            self.note_plain(GUARDED, &self.run(GUARDED, false));
        }
    }

    /// Sees whether the launch fails only because `--guard` aligns buffers less than CUDA does.
    fn realign(&mut self) {
        let (case, reachable) = (&self.capsule.case, self.capsule.reachable());
        let is_shifted = case.live().any(|buffer| {
            let is_aligned = buffer.address.0.is_multiple_of(Layout::PROMISED_ALIGNMENT);
            buffer.guarded && !is_aligned && reachable.contains(&buffer.id)
        });
        // Aligning a buffer leaves room after it, where only the checks still see an overrun.
        let checked = self.code.is_some();
        if is_shifted && (checked || case.symptom.error() != Some(CuResult::ILLEGAL_ADDRESS)) {
            let aligned = self.run(Layout::Aligned, checked);
            if aligned.outcome == Outcome::Clean && self.run(GUARDED, checked).outcome.is_failure()
            {
                self.note(describe(Layout::Aligned), &aligned);
                self.evidence.needs_alignment = true;
            }
        }
    }

    pub fn note_plain(&mut self, layout: Layout, replayed: &Replayed) {
        self.note(describe(layout), replayed);
        let error = self.capsule.case.symptom.error();
        self.evidence.reproduced = matches!(replayed.outcome,
            Outcome::Failed(again) if error.is_some_and(|error| alike(error, again)));
        if replayed.outcome == Outcome::Failed(CuResult::ASSERT) {
            self.evidence.assertion = replayed.printed.clone();
        }
    }

    fn note_checked(&mut self, layout: Layout, replayed: Replayed) {
        self.note(format!("{}, with a check before each access", describe(layout)), &replayed);
        let Some(coverage) = replayed.coverage else { return };
        let explained = coverage
            .first
            .and_then(|stray| self.interpreter().map(|block| block.explain(Target::Stray(stray))));
        let only_when_moved =
            matches!(explained, Some(Err(Unexplained::NotReached))) || self.left_behind(&coverage);
        if layout != Layout::Recorded && only_when_moved {
            // Which buffer some pointer belongs to was unclear, so the buffers stay where they were.
            let again = self.run(Layout::Recorded, true);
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
    }

    /// Whether the first stray is a good access through a pointer that did not move with its buffer.
    fn left_behind(&self, coverage: &Coverage) -> bool {
        let Some(access) = coverage.first.and_then(|stray| stray.access) else { return false };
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
    fn interpret_blocks(&mut self) {
        let Some(grid) = self.capsule.case.launch().map(|launch| launch.call.shape.grid) else {
            return;
        };
        let mut blocks = vec![0, grid.count().saturating_sub(1)];
        blocks.dedup();
        let explain =
            |block| self.interpreter()?.explain(Target::FirstIn(grid.position(block))).ok();
        self.evidence.explanation = blocks.into_iter().find_map(explain);
    }

    fn interpreter(&self) -> Option<Interpreter<'_>> {
        Some(Interpreter::new(&self.capsule, self.capsule.case.launch()?, self.code.as_ref()?))
    }
}

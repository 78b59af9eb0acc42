//! A thread's stack ran out.

use crate::code::Program;
use crate::code::ptx::Space;
use crate::diagnose::mistake::StackOverflow;
use crate::diagnose::{Clue, Facts, Hypothesis, Standing};
use crate::finding::{Edit, Prediction, RepairKind, ThreadFault};

/// The driver allows no more for one thread.
const LARGEST_STACK: u64 = 256 << 10;

/// No single frame takes a thread further than this below its stack.
const LARGEST_FRAME: u64 = 64 << 10;

pub fn examine(facts: &Facts, found: &mut Vec<Hypothesis>) -> Option<()> {
    let limit = facts.case.launch()?.stack_limit;
    let hypothesis = |standing, mistake: StackOverflow, needed: u64| {
        let larger = needed.min(LARGEST_STACK).next_power_of_two();
        Hypothesis::new(standing, mistake).repair(
            RepairKind::Stack(larger),
            vec![Edit::StackLimit(larger)],
            Prediction::Clean,
        )
    };
    let may_recurse = facts.lifted().is_none_or(Program::has_machine_calls);
    match facts.fault() {
        // Machine code has no frames to count: its stack is one array, and it runs off the bottom.
        Some(ThreadFault::Access { access, within, .. }) if access.space == Space::Local => {
            let bottom = within.as_ref().map_or(0, |stack| stack.start);
            let below = u64::from(bottom.wrapping_sub(access.address) as u32);
            (facts.lifted().is_some() && may_recurse && (1..=LARGEST_FRAME).contains(&below))
                .then_some(())?;
            found.extend([16, 64].map(|times| {
                let mistake = StackOverflow::Inferred { limit };
                hypothesis(Standing::Conjecture, mistake, limit.saturating_mul(times))
                    .explaining([Clue::Seen])
            }));
        }
        Some(ThreadFault::StackOverflow { depth, deepest, .. }) => {
            let mistake = StackOverflow::Counted { depth: *depth, needed: *deepest, limit };
            // The interpreter sees a frame's arrays, but not the registers that the compiler saves.
            let margins = [4, 16].map(|margin| deepest.saturating_mul(margin));
            let counted = margins.map(|needed| hypothesis(Standing::Fits, mistake.clone(), needed));
            found.extend(counted.map(|hypothesis| hypothesis.explaining([Clue::Seen])));
        }
        // Even with every access checked, the kernel died.
        None if facts.evidence.reproduced && may_recurse && is_unseen_by_checks(facts) => {
            let mistake = StackOverflow::Inferred { limit };
            found.push(hypothesis(Standing::Conjecture, mistake, limit.saturating_mul(16)));
        }
        _ => {}
    }
    Some(())
}

/// Lifted code has a stack of its own, so it may run to its end where the original cannot.
fn is_unseen_by_checks(facts: &Facts) -> bool {
    let coverage = facts.evidence.coverage.as_ref();
    coverage.is_none_or(|(_, coverage)| facts.lifted().is_some() && coverage.first.is_none())
}

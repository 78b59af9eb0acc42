//! A thread's stack ran out.

use crate::diagnose::mistake::StackOverflow;
use crate::diagnose::{Clue, Facts, Hypothesis, Standing};
use crate::finding::{Edit, Prediction, RepairKind, ThreadFault};

/// The driver allows no more for one thread.
const LARGEST_STACK: u64 = 256 << 10;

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
    match facts.fault() {
        Some(ThreadFault::StackOverflow { depth, deepest, .. }) => {
            let mistake = StackOverflow::Counted { depth: *depth, needed: *deepest, limit };
            // The interpreter sees a frame's arrays, but not the registers that the compiler saves.
            let margins = [4, 16].map(|margin| deepest.saturating_mul(margin));
            let counted = margins.map(|needed| hypothesis(Standing::Fits, mistake.clone(), needed));
            found.extend(counted.map(|hypothesis| hypothesis.explaining([Clue::Seen])));
        }
        // A library's kernel gets no repair, so a conjecture about it could never be tried.
        None if facts.case.launch()?.library.is_some() => {}
        // Even with every access checked, the kernel died.
        None if facts.evidence.reproduced && facts.evidence.coverage.is_none() => {
            let mistake = StackOverflow::Inferred { limit };
            found.push(hypothesis(Standing::Conjecture, mistake, limit.saturating_mul(16)));
        }
        _ => {}
    }
    Some(())
}

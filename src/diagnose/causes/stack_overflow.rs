//! A thread's stack ran out.

use crate::code::Program;
use crate::code::ptx::Space;
use crate::diagnose::mistake::StackOverflow;
use crate::diagnose::{Clue, Facts, Hypothesis, Standing};
use crate::finding::{Atom, Edit, Factor, Prediction, RepairKind, ThreadFault};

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
    let has_frames = facts.lifted().is_some() && may_recurse;
    match facts.fault() {
        // Machine code has no frames to count: its stack is one array, and it runs off the bottom.
        Some(ThreadFault::Access { .. }) if has_frames && is_below_the_stack(facts) => {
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
        // A library's kernel gets no repair, so a conjecture about it could never be tried.
        None if facts.case.launch()?.library.is_some() => {}
        // Even with every access checked, the kernel died.
        None if facts.evidence.reproduced && may_recurse && is_unseen_by_checks(facts) => {
            let mistake = StackOverflow::Inferred { limit };
            found.push(hypothesis(Standing::Conjecture, mistake, limit.saturating_mul(16)));
        }
        _ => {}
    }
    Some(())
}

fn is_below_the_stack(facts: &Facts) -> bool {
    let is_local = |it: &Factor| matches!(it.atom, Atom::Variable { space: Space::Local, .. });
    match (facts.fault(), facts.bad.and_then(|bad| bad.base).filter(|base| is_local(base))) {
        (Some(ThreadFault::Access { access, within, .. }), _) if access.space == Space::Local => {
            let bottom = within.as_ref().map_or(0, |stack| stack.start);
            (1..=LARGEST_FRAME).contains(&u64::from(bottom.wrapping_sub(access.address) as u32))
        }
        // A generic address is made from 32 bits, so one in a frame that begins too low is 4 GiB off.
        (Some(ThreadFault::Access { access, .. }), Some(stack)) => {
            let distance = access.address.wrapping_sub(stack.value as u64) as i32;
            u64::from(distance.unsigned_abs()) <= LARGEST_FRAME
        }
        _ => false,
    }
}

/// Lifted code has a stack of its own, so it may run to its end where the original cannot.
fn is_unseen_by_checks(facts: &Facts) -> bool {
    let coverage = facts.evidence.coverage.as_ref();
    coverage.is_none_or(|(_, coverage)| facts.lifted().is_some() && coverage.first.is_none())
}

//! An earlier call failed, and the launch uses what that call never made.

mod query;

use crate::capsule::{Action, Symptom};
use crate::cuda::DeviceAddr;
use crate::diagnose::facts::{NEAR_NULL, Pointer};
use crate::diagnose::hypothesis::set;
use crate::diagnose::mistake::IgnoredError;
use crate::diagnose::{CallRole, Clue, Facts, Hypothesis, Standing};
use crate::finding::{Edit, Prediction, RepairKind};
use crate::trace::{Attempt, Moment};

/// The largest buffer that a repair makes in place of one that the driver refused.
const LARGEST_STAND_IN: u64 = 1 << 30;
/// Where it goes: an address that no program has.
const STAND_IN: u64 = 0x1c00_0000_0000;

pub fn examine(facts: &Facts, found: &mut Vec<Hypothesis>) -> Option<()> {
    found.extend(missing_kernel(facts));
    found.extend(facts.pointers().iter().find_map(|pointer| missing_memory(facts, pointer)));
    found.extend(facts.pointers().iter().find_map(|pointer| query::examine(facts, pointer)));
    Some(())
}

fn missing_kernel(facts: &Facts) -> Option<Hypothesis> {
    let (case, launch) = (facts.case, facts.case.launch()?);
    if !matches!(case.symptom, Symptom::Refused { .. }) || !launch.kernel.name.is_empty() {
        return None;
    }
    let mut lookups = case.failures().rev().filter_map(|(made, failure)| match &failure.attempt {
        Attempt::LookUp { module, name, left } if *left == launch.kernel.handle => {
            Some((made, *module, name))
        }
        _ => None,
    });
    let (lookup, module, name) = lookups.next()?;
    // Every failed lookup leaves the same null, so any of them may be the one.
    let other_lookup = lookups.find(|(.., other)| *other != name).map(|(made, ..)| made.seq);
    let mut earlier = case.failures().rev().filter(|(made, _)| made.seq < lookup.seq);
    let load = earlier
        .find(
            |(_, failure)| matches!(failure.attempt, Attempt::Load { left, .. } if left == module),
        )
        .map(|(made, _)| made);
    let other_lookup = other_lookup.filter(|_| load.is_none());
    let mistake = IgnoredError::MissingKernel {
        load: load.map(|load| load.seq),
        lookup: lookup.seq,
        other_lookup,
    };
    // No line is blamed where it could be either.
    let stack = load.unwrap_or(lookup).stack.filter(|_| other_lookup.is_none());
    Some(Hypothesis::new(Standing::Seen, mistake).blame(CallRole::Failed, stack))
}

fn missing_memory(facts: &Facts, pointer: &Pointer) -> Option<Hypothesis> {
    let case = facts.case;
    if case.live_at(pointer.value).or(case.freed_at(pointer.value)).is_some() {
        return None;
    }
    let candidates = case.failures().rev().filter_map(|(made, failure)| {
        let Attempt::Allocate { size, left } = failure.attempt else { return None };
        let is_status = pointer.value == u64::from(failure.error.0);
        // A runtime leaves null in the program's variable, whatever its own held.
        let from = [left, 0].into_iter().map(|start| pointer.value.wrapping_sub(start));
        let offset = if is_status { 0 } else { from.min().filter(|offset| *offset < size)? };
        // The same call succeeding later means that the program tried again, unless it went on
        // to a copy that failed in between.
        let others = case.failures().filter(|(_, it)| matches!(it.attempt, Attempt::Work(_)));
        let next_failure = others.map(|(later, _)| later.seq).find(|seq| *seq > made.seq);
        let again = |later: Moment| {
            later.seq > made.seq
                && later.stack == made.stack
                && next_failure.is_none_or(|seq| later.seq < seq)
        };
        let retried = case.buffers.iter().any(|buffer| again(buffer.made) && buffer.size <= size);
        // A loop that allocates several buffers looks like one that tries again, so it may still be
        // what left a null.
        let retried = retried && !is_status && used_at_once(facts, made).is_none();
        // A negative size is a mistake, and no attempt to see how much there is.
        let retried = retried && size.cast_signed() >= -1;
        (!retried || pointer.value < NEAR_NULL).then_some((made, is_status, size, offset, retried))
    });
    let (made, is_status, size, offset, retried) =
        candidates.min_by_key(|(.., retried)| *retried)?;
    let mistake = IgnoredError::MissingMemory {
        allocation: made.seq,
        size,
        pointer: pointer.id(),
        value: pointer.value,
        is_status,
        retried,
        evidence: facts.pointer_evidence(),
    };
    // Null does not say which call left it so, and is therefore no witness.
    let standing = match Standing::of_pointer(facts) {
        Standing::Seen if !is_status && !retried => Standing::Apparent,
        standing => standing,
    };
    let hypothesis = Hypothesis::new(standing, mistake)
        .prior(if retried { -1 } else { 0 })
        .explaining(is_status.then_some(Clue::Recognised))
        .explaining(used_at_once(facts, made).filter(|_| pointer.value == offset))
        .argument(pointer.argument)
        .blame(CallRole::Failed, made.stack);
    let Some(span) = pointer.argument.filter(|_| pointer.cell.is_none()) else {
        return Some(hypothesis);
    };
    let allocate =
        Edit::Allocate { address: DeviceAddr(STAND_IN), size: size.min(LARGEST_STAND_IN) };
    let edits = vec![allocate, set(span, STAND_IN.wrapping_add(offset))];
    Some(hypothesis.repair(RepairKind::Allocate, edits, Prediction::Clean))
}

/// The program went on to copy to null before it allocated anything else, so it did not notice.
fn used_at_once(facts: &Facts, failed: Moment) -> Option<Clue> {
    let made = facts.case.buffers.iter().map(|buffer| buffer.made.seq);
    let next = made.filter(|seq| *seq > failed.seq).min().unwrap_or(facts.case.now());
    let bad = facts.case.bad_calls.iter().find(|bad| {
        let is_copy = bad.operand.action != Action::Free;
        is_copy && bad.operand.address == 0 && (failed.seq..next).contains(&bad.made.seq)
    })?;
    Some(Clue::CopyToNull { call: bad.made.seq })
}

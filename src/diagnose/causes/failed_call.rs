//! The driver refused a copy, a fill or a free for its range or its pointer.

use crate::capsule::{Action, BadCall, Flaw, Symptom};
use crate::diagnose::mistake::{CallDoubt, FailedCall};
use crate::diagnose::{CallRole, Facts, Hypothesis, Standing};
use crate::trace::Attempt;

pub fn examine(facts: &Facts, found: &mut Vec<Hypothesis>) -> Option<()> {
    let case = facts.case;
    let Symptom::FailedCall(bad) = &case.symptom else { return None };
    let doubt = match (bad.flaw, bad.operand.action) {
        (Flaw::Unallocated, _) if bad.operand.address != 0 => Some(CallDoubt::Probe),
        (Flaw::TooLong, Action::Read) if BadCall::is_strided(&bad.call) => {
            Some(CallDoubt::SourcePitchUnknown)
        }
        _ => None,
    };
    let failed_allocation = case
        .failures()
        .rfind(|(_, failure)| matches!(failure.attempt, Attempt::Allocate { .. }))
        .filter(|_| bad.flaw == Flaw::Unallocated)
        .map(|(made, _)| made.seq);
    let standing = if doubt.is_some() { Standing::Fits } else { Standing::Seen };
    let hypothesis =
        Hypothesis::new(standing, FailedCall { call: bad.clone(), failed_allocation, doubt });
    found.push(match bad.buffer.as_ref().map(|buffer| (buffer.made, buffer.freed)) {
        Some((_, Some(freed))) => hypothesis.blame(CallRole::Freed, freed.stack),
        Some((made, None)) => hypothesis.blame(CallRole::Allocated, made.stack),
        None => hypothesis,
    });
    Some(())
}

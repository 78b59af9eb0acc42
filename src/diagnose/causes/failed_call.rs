//! The driver refused a copy, a fill or a free for its range or its pointer.

use crate::capsule::{Action, BadCall, Case, Flaw, Operand, Symptom, bytes};
use crate::diagnose::{Facts, Hypothesis, Standing};
use crate::finding::Cause;
use crate::trace::Attempt;

pub fn examine(facts: &Facts, found: &mut Vec<Hypothesis>) -> Option<()> {
    let case = facts.case;
    let Symptom::FailedCall(bad) = &case.symptom else { return None };
    let action = bad.operand.action;
    let (standing, doubt) = match (bad.flaw, action) {
        (Flaw::Unallocated, _) if !is_null(bad) => (
            Standing::Fits,
            Some(
                "a program that tries the call to learn what kind of pointer it has would do this too",
            ),
        ),
        (Flaw::TooLong, Action::Read) if BadCall::is_strided(&bad.call) => (
            Standing::Fits,
            Some("that length is the destination's: the source's own pitch is not on record"),
        ),
        _ => (Standing::Seen, None),
    };
    let help = match (bad.flaw, action) {
        (Flaw::TooLong, _) => "give the call and the allocation the same size, in bytes",
        (Flaw::Freed, Action::Free) => "free each buffer once, and set its pointer to null",
        (Flaw::Freed, _) => "free the buffer only after its last use",
        (Flaw::Interior, _) => "free the pointer that the allocation returned",
        (Flaw::OtherKind, _) => "free it with the call that matches the one that allocated it",
        (Flaw::Unallocated, Action::Free) => "free only what CUDA allocated",
        (Flaw::Unallocated, _) => "check that the pointer is set, and the direction of a copy",
    };
    let outcome = if action == Action::Free { "freed nothing" } else { "wrote nothing" };
    let hypothesis = Hypothesis::new(Cause::FailedCall, standing, summary(case, bad))
        .because(format!("the driver returned {}, and the call {outcome}", bad.error))
        .note((bad.times > 1).then(|| format!("this call was refused {} times", bad.times)))
        .note(failed_allocation(case).filter(|_| bad.flaw == Flaw::Unallocated))
        .note(doubt.map(String::from))
        .help(help);
    found.push(match bad.buffer.as_ref().map(|buffer| (buffer.made, buffer.freed)) {
        Some((_, Some(freed))) => hypothesis.blame("freed here", freed.stack),
        Some((made, None)) => hypothesis.blame("allocated here", made.stack),
        None => hypothesis,
    });
    Some(())
}

/// For the finding of another failure, which the refusals before it may explain.
pub fn earlier_refusals(case: &Case) -> impl Iterator<Item = String> {
    case.bad_calls.iter().map(|bad| {
        format!(
            "the driver refused an earlier call{}: {}",
            case.at(bad.made.stack),
            summary(case, bad)
        )
    })
}

fn is_null(bad: &BadCall) -> bool {
    bad.operand.address == 0
}

fn summary(case: &Case, bad: &BadCall) -> String {
    let (call, Operand { action, address, size }) = (&bad.call, bad.operand);
    let deed = match action {
        Action::Read => format!("{call} reads {} from", bytes(size)),
        Action::Write => format!("{call} writes {} to", bytes(size)),
        Action::Free => format!("{call} is given"),
    };
    let Some(buffer) = &bad.buffer else {
        return match is_null(bad) {
            true => format!("{deed} a null pointer"),
            false => format!("{deed} {address:#x}, which is in no allocation"),
        };
    };
    let (name, offset) =
        (format!("{} {}", buffer.name(), case.particulars(buffer)), buffer.offset_of(address));
    let target = if offset == 0 { name } else { format!("byte {offset} of {name}") };
    match bad.flaw {
        Flaw::TooLong => {
            let excess = size.saturating_sub(buffer.range().end.saturating_sub(address));
            format!("{deed} {target}, which goes {} past its end", bytes(excess))
        }
        Flaw::Freed => {
            let at = case.at(buffer.freed.and_then(|freed| freed.stack));
            format!("{deed} {target}, which was already freed{at}")
        }
        Flaw::Interior => format!("{deed} {target}, not its start"),
        Flaw::OtherKind => format!("{deed} {target}, a kind of memory that it does not free"),
        Flaw::Unallocated => format!("{deed} {target}"),
    }
}

fn failed_allocation(case: &Case) -> Option<String> {
    let (made, failure) = case
        .failures()
        .rfind(|(_, failure)| matches!(failure.attempt, Attempt::Allocate { .. }))?;
    Some(format!("{}{} had failed with {}", failure.call, case.at(made.stack), failure.error))
}

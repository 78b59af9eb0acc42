//! A call that was to give the address of existing memory failed, and the launch has what it left.
//!
//! Such calls also fail in correct programs, so each must be tied to the launch in some way.

use crate::capsule::{Buffer, Launch};
use crate::cuda::CuResult;
use crate::diagnose::facts::{NEAR_NULL, Pointer};
use crate::diagnose::mistake::IgnoredError;
use crate::diagnose::{CallRole, Clue, Facts, Hypothesis, Standing};
use crate::trace::{Attempt, Failure, Moment};

/// What speaks for a query being the source of a pointer, weakest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Tie {
    /// It may as well have been a question, to which the error was an answer.
    Routine,
    /// The program wanted the address, and shows no sign of having got it another way.
    Wanted,
    /// In the kernel's last good launch, this argument pointed to the memory that it asked about.
    SameArgument,
}

pub fn examine(facts: &Facts, pointer: &Pointer) -> Option<Hypothesis> {
    let (case, launch) = (facts.case, facts.case.launch()?);
    if facts.is_known_address(pointer.value) {
        return None;
    }
    let tied = case.failures().filter_map(|(made, failure)| {
        let (about, left) = match failure.attempt {
            Attempt::Resolve { about, left } => (about, left),
            Attempt::LookUp { left, .. } if is_of_variable(failure) => (0, left),
            _ => return None,
        };
        // A runtime leaves null in the program's variable, whatever its own held.
        (pointer.value == left || pointer.value < NEAR_NULL).then_some(())?;
        let about = case.live().find(|buffer| buffer.range().contains(&about));
        Some((tie(facts, launch, pointer, (made, failure), about)?, made, about))
    });
    let (tie, made, about) = tied.max_by_key(|(tie, ..)| *tie)?;
    let mistake = IgnoredError::FailedQuery {
        query: made.seq,
        about: about.map(|buffer| buffer.id),
        pointer: pointer.id(),
        value: pointer.value,
        is_routine: tie == Tie::Routine,
        evidence: facts.pointer_evidence(),
    };
    // Null does not say which call left it so, and is therefore no witness.
    let standing = match Standing::of_pointer(facts) {
        Standing::Seen if tie == Tie::Wanted => Standing::Apparent,
        standing => standing,
    };
    Some(
        Hypothesis::new(standing, mistake)
            .prior(if tie == Tie::Routine { -1 } else { 0 })
            .explaining((tie == Tie::SameArgument).then_some(Clue::Recognised))
            .argument(pointer.argument)
            .blame(CallRole::Failed, made.stack),
    )
}

fn is_of_variable(failure: &Failure) -> bool {
    failure.call.ends_with("GetGlobal") || failure.call.ends_with("GetManaged")
}

fn tie(
    facts: &Facts,
    launch: &Launch,
    pointer: &Pointer,
    (made, failure): (Moment, &Failure),
    about: Option<&Buffer>,
) -> Option<Tie> {
    // A graph's kernel got its arguments at a time that is not on record.
    let is_recent = launch.node.is_none() && made.seq > launch.previous;
    let is_retried =
        |buffer: &Buffer| buffer.made.seq > made.seq && buffer.made.stack == made.stack;
    let is_given = about.is_some_and(|buffer| facts.argument_into(buffer).is_some());
    if is_given || facts.case.buffers.iter().any(is_retried) {
        return None;
    }
    let own = pointer.argument.filter(|_| pointer.cell.is_none());
    let before = own.and_then(|span| launch.good.as_ref()?.target(span.offset));
    if let Some((before, about)) = before.zip(about)
        && before.buffer == about.id
        && is_recent
    {
        return Some(Tie::SameArgument);
    }
    let asks_what_it_is =
        matches!(&*failure.call, "cuPointerGetAttribute" | "cuMemGetAddressRange");
    Some(match failure.error {
        // The runtime gives the thread a context and asks again, which leaves no record.
        CuResult::INVALID_CONTEXT if !is_recent => return None,
        _ if asks_what_it_is && about.is_none() => is_recent.then_some(Tie::Routine)?,
        _ if is_of_variable(failure) && !is_recent => Tie::Routine,
        _ => Tie::Wanted,
    })
}

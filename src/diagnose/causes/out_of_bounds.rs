//! A bad access was located, and no cause is shown.

use crate::capsule::bytes;
use crate::code::ptx::Space;
use crate::diagnose::extent::Extent;
use crate::diagnose::{Facts, Hypothesis, Standing};
use crate::finding::{Cause, Confidence, Side, ThreadFault};

pub fn examine(facts: &Facts, found: &mut Vec<Hypothesis>) -> Option<()> {
    let case = facts.case;
    case.launch()?;
    let located = |summary: String| {
        Hypothesis::new(Cause::OutOfBounds, Standing::Fits, summary).at_most(Confidence::Located)
    };
    let checked = match facts.evidence.coverage {
        Some(_) => "a replay with a check before each access found it",
        None => "the interpreter found it",
    };
    let in_buffer = "a buffer that is too small, a count, stride or index that is too large, or a missing guard would each do this";
    let stray = facts.evidence.coverage.as_ref().and_then(|(_, coverage)| coverage.first?.access);
    found.push(if let Some(extent) = Extent::of(facts) {
        let (distance, side) = match extent.overrun() {
            0 => (extent.wanted.start.unsigned_abs(), "before the start"),
            overrun => (overrun, "past the end"),
        };
        let note = extent.stated_size().map_or(in_buffer.to_owned(), |length| {
            format!("{} has just the length that the launch is given ({}), so look at the index", extent.name, length.words)
        });
        located(format!("the launch goes {} {side} of {}", bytes(distance), extent.name)).argument(extent.argument).because(checked).note(note)
    } else if let Some((buffer, strayed)) = facts.strayed_from().filter(|_| facts.explanation().is_none()) {
        let (distance, side) = match strayed.end.saturating_sub(buffer.size as i64) {
            ..=0 => (strayed.start.unsigned_abs(), "before the start"),
            overrun => (overrun as u64, "past the end"),
        };
        located(format!("the launch goes {} {side} of {}", bytes(distance), case.buffer_name(buffer))).argument(facts.argument_into(buffer)).because(checked).note(in_buffer.to_owned())
    } else if let Some(overrun) = &facts.evidence.overrun {
        let buffer = case.buffer(overrun.buffer)?;
        let side = if overrun.side == Side::After { "past the end" } else { "before the start" };
        let reach = match overrun.reach.start {
            0 => format!("up to {}", bytes(overrun.reach.end)),
            least => format!("between {} and {}", bytes(least), bytes(overrun.reach.end)),
        };
        located(format!("the launch goes {reach} {side} of {} {}", case.buffer_name(buffer), case.particulars(buffer)))
            .argument(facts.argument_into(buffer))
            .because("it faults with that buffer's guard page any nearer, and runs clean with it further away")
            .blame("allocated here", buffer.made.stack)
            .note(in_buffer.to_owned())
    } else if let Some(pointer) = facts.pointers().first().filter(|_| facts.bad.is_some()) {
        located(format!("{} is {:#x}, which points to no allocation", facts.name(pointer), pointer.value))
            .argument(pointer.argument)
            .because(checked)
            .note("a variable that was never set, an offset added on the host, or another context's pointer would each do this".to_owned())
    } else if let Some(ThreadFault::Access { access, within, .. }) = facts.fault().filter(|_| facts.bad.is_none()) {
        let summary = match within {
            // The compiler keeps only the size of all of a function's arrays together.
            Some(arrays) if access.space == Space::Local => format!(
                "a thread accesses byte {} of its local arrays, which have {} in all",
                access.address.wrapping_sub(arrays.start) as i64,
                bytes(arrays.size)
            ),
            _ if access.space == Space::Local => "a thread indexes outside a local array".into(),
            _ => "a thread indexes outside its arguments".into(),
        };
        located(summary).because("the interpreter found it")
    } else {
        let address = facts.bad.map(|bad| bad.access).or(stray)?.address;
        located(format!("the kernel accesses {address:#x}, which is in no allocation")).because(checked)
    });
    Some(())
}

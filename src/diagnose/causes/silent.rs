//! A check saw a race, an undefined value, a misused barrier, an endless loop or a leak.

use std::ops::Range;

use crate::capsule::{Buffer, Symptom};
use crate::code::ptx::Space;
use crate::diagnose::mistake::Silent;
use crate::diagnose::{CallRole, Facts, Hypothesis, Standing};
use crate::finding::{Confidence, Endlessness, Hazard, HazardKind};
use crate::trace::link::UNWRITTEN;

/// How far on each side of a spot memory is searched for what has been written.
const MOST_SCANNED: u64 = 16 << 20;

pub fn examine(facts: &Facts, found: &mut Vec<Hypothesis>) -> Option<()> {
    found.push(match &facts.case.symptom {
        Symptom::Leak(leak) => Hypothesis::new(Standing::Seen, Silent::Leak(leak.clone())),
        Symptom::Unordered(conflict) => {
            let buffer = facts.case.live_at(conflict.address.0);
            let mistake = Silent::BetweenStreams {
                conflict: (**conflict).clone(),
                buffer: buffer.map(|it| it.id),
            };
            Hypothesis::new(Standing::Seen, mistake)
                .argument(buffer.and_then(|buffer| facts.argument_into(buffer)))
                .blame(CallRole::UsedFromOtherStream, conflict.made.stack)
        }
        _ => in_kernel(facts, facts.evidence.hazard.as_ref()?),
    });
    Some(())
}

fn in_kernel(facts: &Facts, hazard: &Hazard) -> Hypothesis {
    let spot = hazard.spot().filter(|spot| spot.space == Space::Global);
    let buffer = spot.and_then(|spot| facts.case.live_at(spot.address));
    let read = buffer.zip(spot).filter(|_| matches!(hazard.kind, HazardKind::Unwritten { .. }));
    let unwritten = read.and_then(|(buffer, spot)| unwritten(facts, buffer, spot.address));
    let is_all = |(buffer, _): &(&Buffer, _)| unwritten == Some(0..buffer.size);
    let writer =
        read.filter(|it| !is_all(it)).and_then(|(it, _)| facts.case.writers(it, it.range()).next());
    // After an interruption, memory is only what the record says that it was.
    let is_inferred = match &hazard.kind {
        HazardKind::Endless { why, reads_memory } => {
            *why == Endlessness::Waits
                || *reads_memory && facts.case.symptom == Symptom::Interrupted
        }
        _ => false,
    };
    let mistake = Silent::InKernel {
        hazard: hazard.clone(),
        buffer: buffer.map(|it| it.id),
        unwritten,
        writer: writer.map(|it| facts.work_id(it)),
    };
    let hypothesis = Hypothesis::new(Standing::Seen, mistake)
        .argument(buffer.and_then(|buffer| facts.argument_into(buffer)))
        .at_most(if is_inferred { Confidence::Likely } else { Confidence::Confirmed });
    match (writer, read) {
        (Some(writer), _) => hypothesis.blame(CallRole::WroteLast, writer.stack),
        (None, Some((buffer, _))) => hypothesis.blame(CallRole::Allocated, buffer.made.stack),
        _ => hypothesis,
    }
}

/// The offsets of the run of marked words that `address` is in.
fn unwritten(facts: &Facts, buffer: &Buffer, address: u64) -> Option<Range<u64>> {
    let at = (address & !3).checked_sub(buffer.address.0)?;
    let is_marked =
        |offset: &u64| facts.memory.number(buffer.id, *offset, 4) == Some(UNWRITTEN.into());
    let before = (1..=at.min(MOST_SCANNED) / 4).map(|n| at - 4 * n).take_while(is_marked).last();
    let after = (at..buffer.size.min(at + MOST_SCANNED)).step_by(4).take_while(is_marked).last();
    let start = before.unwrap_or(at + if after.is_some() { 0 } else { 4 });
    // The mark is of whole words, so the last few bytes of a buffer have none.
    let end = after.map(|last| if last + 8 > buffer.size { buffer.size } else { last + 4 })?;
    Some(start..end)
}

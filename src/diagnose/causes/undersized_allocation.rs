//! The buffer is smaller than the kernel's correct work needs.

use crate::capsule::Buffer;
use crate::diagnose::extent::Extent;
use crate::diagnose::mistake::{SizeSlip, SizeWitness, UndersizedAllocation};
use crate::diagnose::{CallRole, Facts, Hypothesis, Rival, Standing};
use crate::finding::{Cause, Edit, Prediction, RepairKind};

/// A launch that wants more than this many times the buffer has lost its way.
const MOST_TIMES: u64 = 4096;

pub fn examine(facts: &Facts, found: &mut Vec<Hypothesis>) -> Option<()> {
    let hypothesis = if facts.explanation().is_some() { traced(facts) } else { untraced(facts) }?;
    // Gaps between the rows speak for the stride, even where no repair of it could be proven.
    let stride = found.iter().find(|earlier| earlier.cause() == Cause::OversizedStride);
    found.push(match stride {
        Some(stride) => hypothesis.with_rival(Rival::Mistake(Box::new(stride.mistake.clone()))),
        None => hypothesis,
    });
    Some(())
}

fn traced(facts: &Facts) -> Option<Hypothesis> {
    let extent = Extent::of(facts).filter(|extent| extent.wanted.start >= 0)?;
    let buffer = extent.buffer;
    let reached = (extent.wanted.end as u64).next_multiple_of(extent.unit);
    let need = extent.stated_need();
    let in_bytes = extent.counted_as_bytes();
    let stated = need
        .filter(|need| !need.of_grid)
        .map(|need| need.bytes().saturating_add_signed(extent.start));
    let suits =
        |stated: &u64| (extent.wanted.end as u64..=reached.saturating_mul(2)).contains(stated);
    let needed = stated.filter(suits).unwrap_or(reached);
    let wrapped = needed > buffer.size && needed as u32 == buffer.size as u32;
    // A launch that does not even start in the buffer was not meant for it.
    let near = wrapped
        || needed / buffer.size.max(1) <= MOST_TIMES
        || stated.is_some() && buffer.size <= 16;
    facts.usage(buffer)?.touched.as_ref().filter(|_| near)?;
    let fitting = extent.others_that_fit(facts);
    let twin = extent.twin(facts);
    // The buffer is as the arguments or the other buffers say, and nothing speaks for more.
    if (extent.stated_size().is_some() || fitting.iter().any(|other| other.size == buffer.size))
        && stated.is_none()
        && twin.is_none()
        && in_bytes.is_none()
        && !facts.is_indirect()
        && extent.overrun() > extent.unit
    {
        return None;
    }

    let others = extent.others_overrun(facts);
    let resize = |(buffer, size): (&Buffer, u64)| Edit::Resize { buffer: buffer.id, size };
    let modest =
        others.iter().copied().filter(|(other, size)| size / other.size.max(1) <= MOST_TIMES);
    let edits = modest.chain([(buffer, needed)]).map(resize).collect();
    let slack = needed - extent.wanted.end as u64;
    let mistake = UndersizedAllocation::Traced {
        buffer: buffer.id,
        needed,
        at_least: extent.partial && stated.is_none(),
        element: extent.unit,
        slip: in_bytes
            .map(|element| SizeSlip::CountAsBytes { element })
            .or(wrapped.then_some(SizeSlip::CutTo32Bits)),
        witness: match (twin, need) {
            (Some(other), _) => SizeWitness::Sibling(other.id),
            (None, Some(need)) => SizeWitness::Stated(need.product.clone()),
            (None, None) => SizeWitness::Accesses,
        },
        others: others.iter().map(|(other, _)| other.id).collect(),
    };
    let kind = RepairKind::Resize { size: needed, others_too: !others.is_empty() };
    let hypothesis = Hypothesis::new(Standing::Fits, mistake)
        .argument(extent.argument)
        .blame(CallRole::Allocated, buffer.made.stack)
        .repair(kind, edits, Prediction::Fills { buffer: buffer.id, slack });

    // A larger buffer cures any overrun, so something else has to show that this size is the slip.
    let gridded = extent.grid_covers(reached / extent.unit);
    let alone = others.is_empty() && extent.stated_size().is_none() && extent.start == 0;
    let vouches = |other: &&Buffer| need.is_some_and(|need| other.size.is_multiple_of(need.count));
    let odd_one_out = alone && (twin.is_some() || stated.is_some() && fitting.iter().any(vouches));
    let by_a_factor = in_bytes.is_some() && (gridded || !fitting.is_empty());
    Some(if let Some(earlier) = predecessor(facts, &extent, needed) {
        hypothesis.with_rival(Rival::StalePointer(earlier.id))
    } else if facts.is_indirect() && stated.is_none() && in_bytes.is_none() {
        hypothesis.with_rival(Rival::IndexesTooLarge)
    } else if odd_one_out || by_a_factor || wrapped {
        hypothesis
    } else if let Some(need) = need.filter(|need| in_bytes.is_some() && need.count == buffer.size) {
        hypothesis.with_rival(Rival::CountInBytes(need.product.clone()))
    } else {
        hypothesis.with_rival(Rival::LooseBounds)
    })
}

/// A freed buffer of the size that is needed, whose address the driver has given out again.
fn predecessor<'a>(facts: &Facts<'a>, extent: &Extent, needed: u64) -> Option<&'a Buffer> {
    let pointer = extent.bad.base?.value as u64;
    facts.case.buffers.iter().find(|earlier| {
        earlier.address.0 == pointer
            && earlier.size == needed.saturating_add_signed(extent.start.saturating_neg())
            && earlier.freed.is_some_and(|freed| freed.seq < extent.buffer.made.seq)
    })
}

/// The address could not be traced, as when it comes from a counter that all blocks share. But the
/// launch fills a buffer and carries straight on.
fn untraced(facts: &Facts) -> Option<Hypothesis> {
    let (buffer, strayed) = facts.strayed_from()?;
    let end = buffer.size as i64;
    let filled = facts.usage(buffer)?.touched == Some(0..buffer.size);
    (filled && strayed.start == end && strayed.end / end.max(1) <= MOST_TIMES as i64)
        .then_some(())?;
    let mistake = UndersizedAllocation::Untraced { buffer: buffer.id, needed: strayed.end as u64 };
    Some(
        Hypothesis::new(Standing::Fits, mistake)
            .argument(facts.argument_into(buffer))
            .blame(CallRole::Allocated, buffer.made.stack)
            .with_rival(Rival::NoCapacityCheck),
    )
}

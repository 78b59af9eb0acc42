//! The buffer is smaller than the kernel's correct work needs.

use crate::capsule::{Buffer, bytes, count};
use crate::diagnose::extent::Extent;
use crate::diagnose::{Facts, Hypothesis, Standing};
use crate::finding::{Cause, Edit, Prediction};

/// A launch that wants more than this many times the buffer has lost its way.
const MOST_TIMES: u64 = 4096;

pub fn examine(facts: &Facts, found: &mut Vec<Hypothesis>) -> Option<()> {
    let hypothesis = if facts.explanation().is_some() { traced(facts) } else { untraced(facts) }?;
    // Gaps between the rows speak for the stride, even where no repair of it could be proven.
    let stride = found.iter().find(|earlier| earlier.finding.cause == Cause::OversizedStride);
    found.push(match stride {
        Some(stride) => hypothesis.or_else(Cause::OversizedStride, &stride.finding.summary),
        None => hypothesis,
    });
    Some(())
}

fn traced(facts: &Facts) -> Option<Hypothesis> {
    let extent = Extent::of(facts).filter(|extent| extent.wanted.start >= 0)?;
    let (buffer, name) = (extent.buffer, &extent.name);
    let reached = (extent.wanted.end as u64).next_multiple_of(extent.unit);
    let need = extent.stated_need();
    let in_bytes = extent.counted_as_bytes();
    let stated = need
        .filter(|need| !need.of_grid)
        .map(|need| need.bytes().saturating_add_signed(extent.start));
    let suits = |stated: &u64| (extent.wanted.end as u64..=2 * reached).contains(stated);
    let needed = stated.filter(suits).unwrap_or(reached);
    let wrapped = needed > buffer.size && needed as u32 == buffer.size as u32;
    // A launch that does not even start in the buffer was not meant for it.
    let near = wrapped
        || needed / buffer.size.max(1) <= MOST_TIMES
        || stated.is_some() && buffer.size <= 16;
    facts.usage(buffer)?.touched.as_ref().filter(|_| near)?;
    let fitting = extent.others_that_fit(facts);
    let twin = extent.twin(facts);
    // The buffer is as the arguments or its fellows say, and nothing says that it should be larger.
    if (extent.stated_size().is_some() || fitting.iter().any(|other| other.size == buffer.size))
        && stated.is_none()
        && twin.is_none()
        && in_bytes.is_none()
        && !facts.is_indirect()
        && extent.overrun() > extent.unit
    {
        return None;
    }

    let at_least = if extent.partial && stated.is_none() { "at least " } else { "" };
    let mut summary = format!(
        "{name} has {}, but the launch needs {at_least}{}",
        bytes(buffer.size),
        bytes(needed)
    );
    let mut help = format!("allocate {}", count(needed / extent.unit, "element"));
    if let Some(size) = in_bytes {
        summary += &format!(": a count of {size}-byte elements is used as a size in bytes");
        help = "multiply the count by sizeof the element".into();
    } else if wrapped {
        summary += ": the size was cut to 32 bits";
        help = "compute the size as a size_t, from its first factor on".into();
    }
    let others = extent.others_overrun(facts);
    let resize = |(buffer, size): (&Buffer, u64)| Edit::Resize { buffer: buffer.id, size };
    let modest =
        others.iter().copied().filter(|(other, size)| size / other.size.max(1) <= MOST_TIMES);
    let edits = modest.chain([(buffer, needed)]).map(resize).collect();
    let slack = needed - extent.wanted.end as u64;
    let also = (!others.is_empty()).then(|| {
        let names: Vec<_> =
            others.iter().take(4).map(|(other, _)| facts.case.buffer_name(other)).collect();
        format!("the launch also goes past the end of {}", names.join(", "))
    });
    let because = match (need, twin) {
        (_, Some(other)) => {
            format!("the same launch fits {}", facts.case.buffer_name(other))
        }
        (Some(need), None) => {
            format!("that is the length that the launch is given ({})", need.words)
        }
        (None, None) => "the launch covers it and carries on".into(),
    };
    let with = format!(
        "{} for it{}",
        bytes(needed),
        if also.is_some() { ", and more for the others," } else { "" }
    );
    let hypothesis = Hypothesis::new(Cause::UndersizedAllocation, Standing::Fits, summary)
        .argument(extent.argument)
        .because(because)
        .blame("allocated here", buffer.made.stack)
        .note(also)
        .help(help)
        .repair(with, edits, Prediction::Fills { buffer: buffer.id, slack });

    // A larger buffer cures any overrun, so something else has to show that this size is the slip.
    let gridded = extent.grid_covers(reached / extent.unit);
    let alone = others.is_empty() && extent.stated_size().is_none() && extent.start == 0;
    let vouches = |other: &&Buffer| need.is_some_and(|need| other.size.is_multiple_of(need.count));
    let odd_one_out = alone && (twin.is_some() || stated.is_some() && fitting.iter().any(vouches));
    let by_a_factor = in_bytes.is_some() && (gridded || !fitting.is_empty());
    Some(if let Some(earlier) = predecessor(facts, &extent, needed) {
        let how = format!(
            "the pointer is left over from {} {}, which was at the same address",
            earlier.name(),
            facts.case.particulars(earlier)
        );
        hypothesis.or_else(Cause::UseAfterFree, how)
    } else if facts.is_indirect() && stated.is_none() && in_bytes.is_none() {
        hypothesis.or_else(Cause::BadIndex, "the buffer is right, and the indexes are too large")
    } else if odd_one_out || by_a_factor || wrapped {
        hypothesis
    } else if let Some(need) = need.filter(|need| in_bytes.is_some() && need.count == buffer.size) {
        let how =
            format!("the buffer is right, and {} is its size in bytes, not a count", need.words);
        hypothesis.or_else(Cause::MissingBoundsCheck, how)
    } else {
        hypothesis.or_else(
            Cause::MissingBoundsCheck,
            "the buffer is right, and the count, the grid or the guard is too generous",
        )
    })
}

/// A freed buffer of the size that is needed, whose address the driver has given out again.
fn predecessor<'a>(facts: &Facts<'a>, extent: &Extent, needed: u64) -> Option<&'a Buffer> {
    let pointer = extent.bad.base?.value as u64;
    facts.case.buffers.iter().find(|earlier| {
        earlier.address.0 == pointer
            && earlier.size == needed.saturating_add_signed(-extent.start)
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
    let name = facts.case.buffer_name(buffer);
    let summary = format!(
        "{name} has {}, but the launch needs {}",
        bytes(buffer.size),
        bytes(strayed.end as u64)
    );
    Some(
        Hypothesis::new(Cause::UndersizedAllocation, Standing::Fits, summary)
            .argument(facts.argument_into(buffer))
            .because("the launch covers it and carries on")
            .blame("allocated here", buffer.made.stack)
            .help("allocate for the most that the kernel can write, or have it test against the capacity")
            .or_else(Cause::MissingBoundsCheck, "the buffer is right, and the kernel should stop at its end"),
    )
}

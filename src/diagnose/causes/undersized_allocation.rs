//! The buffer is smaller than the kernel's correct work needs.

use crate::capsule::Buffer;
use crate::code::ptx::{InputPlace, Use};
use crate::diagnose::extent::Extent;
use crate::diagnose::index::DataIndex;
use crate::diagnose::length::{Length, Role};
use crate::diagnose::mistake::{SizeSlip, UndersizedAllocation};
use crate::diagnose::{CallRole, Clue, Facts, Hypothesis, Standing};
use crate::finding::{Edit, Prediction, RepairKind};

/// A launch that wants more than this many times the buffer has lost its way.
const MOST_TIMES: u64 = 4096;
/// The most that `sizeof` gives for the wrong thing, such as a container in place of its elements.
const LARGEST_OBJECT: u64 = 64;
/// A type that is mistaken for another is at most this many times narrower.
const MOST_NARROWER: u64 = 8;
/// A smaller block divides a length by chance.
const SMALLEST_TELLING_BLOCK: u64 = 16;
/// How many entries are read to tell an array of offsets from data.
const OFFSETS_READ: u64 = 64;

pub fn examine(facts: &Facts, found: &mut Vec<Hypothesis>) -> Option<()> {
    found.extend(match Extent::of(facts) {
        Some(extent) if extent.bad.base.is_some_and(|base| base.texture().is_some()) => {
            behind_texture(facts, &extent)
        }
        Some(extent) if extent.wanted.start < 0 => no_border(facts, &extent),
        Some(extent) => too_short(facts, &extent),
        None => untraced(facts),
    });
    Some(())
}

fn too_short<'a>(facts: &Facts<'a>, extent: &Extent<'a>) -> Option<Hypothesis> {
    let buffer = extent.buffer;
    let (end, copied) = (extent.wanted.end as u64, extent.longer_call(facts));
    let reached = end.checked_next_multiple_of(extent.unit)?;
    let index = DataIndex::into_buffer(facts, extent);
    let table = index.as_ref().and_then(|index| extent.stated_table(facts, index));
    let stated = match copied {
        Some(Clue::RefusedCall { size, .. } | Clue::LongerDownload { size, .. }) => Some(size),
        _ => table.or(extent.asked_for()).map(|it| it.bytes().saturating_add_signed(extent.start)),
    };
    let needed = stated.filter(|it| (end..=reached.saturating_mul(2)).contains(it));
    let needed = needed.unwrap_or(reached);
    let wrapped = needed > buffer.size && needed as u32 == buffer.size as u32;
    // The size of one element, a pointer or a container is smaller by any factor.
    let is_near = needed / buffer.size.max(1) <= MOST_TIMES
        || stated.is_some() && buffer.size <= LARGEST_OBJECT
        || copied.is_some()
        || !extent.siblings(facts).is_empty();
    // A launch that does not even start in the buffer was not meant for it.
    let starts_inside = facts.usage(buffer)?.touched.is_some() || index.is_some();
    let is_steady = extent.grows_steadily() || index.is_some();
    (starts_inside && is_steady && (is_near || wrapped)).then_some(())?;

    let slip = slip(extent, needed, wrapped);
    let others = extent.others_overrun(facts);
    let mistake = UndersizedAllocation::Traced {
        buffer: buffer.id,
        needed,
        at_least: stated != Some(needed) && (extent.partial || index.is_some()),
        element: extent.record,
        slip,
        stated: table.or(extent.stated_need()).map(|need| need.product.clone()),
        others: others.iter().map(|(other, _)| other.id).collect(),
    };
    let resize = |(buffer, size): (&Buffer, u64)| Edit::Resize { buffer: buffer.id, size };
    let modest =
        others.iter().copied().filter(|(other, size)| size / other.size.max(1) <= MOST_TIMES);
    let edits = modest.chain([(buffer, needed)]).map(resize).collect();
    let kind = RepairKind::Resize { size: needed, others_too: !others.is_empty() };

    // One variable often gives several buffers their size.
    let mut fellows = extent.fellows(facts);
    let is_shared = |other: &&Buffer| other.size == buffer.size || copied.is_some();
    let all_fellows = fellows.len();
    fellows.retain(is_shared);
    // Otherwise the slip would have been made in each of their allocations.
    let prior = if fellows.len() < all_fellows { -2 } else { -i32::from(all_fellows > 0) };
    // It may have been sized by another of the kernel's dimensions.
    let is_other_dimension = |size: &&Length| size.role != Role::Unused;
    let other_dimension = extent.asked_for().and(extent.stated_size()).filter(is_other_dimension);
    let is_near_miss = matches!(
        slip,
        Some(SizeSlip::NarrowerType { .. } | SizeSlip::OneShort | SizeSlip::WholeBlocks { .. })
    );
    let short_copy = copy_with_same_slip(facts, extent);
    // That buffer's own allocation has the right size, so the slip was made in some places only.
    let prior = prior - if short_copy.is_some() { 4 } else { 0 };
    let hypothesis = Hypothesis::new(Standing::Fits, mistake)
        .argument(extent.argument)
        .blame(CallRole::Allocated, buffer.made.stack)
        .repair(kind, edits, Prediction::Fills { buffer: buffer.id, slack: needed - end })
        .prior(prior)
        .explaining(copied)
        .explaining(extent.partial_element(facts))
        .explaining(extent.size_is_count(facts))
        .explaining(short_copy)
        .explaining(wrapped.then_some(Clue::SizeWrapped))
        .explaining(facts.buffer_change(extent))
        .explaining(extent.count_is_right(facts))
        .explaining(fellows.iter().map(|other| Clue::FellowOverrun(other.id)))
        .explaining(other_dimension.and(extent.stated()));
    Some(match index {
        Some(index) => {
            let is_highest = index.all(facts).is_some_and(|all| all.end_at_the_length());
            hypothesis
                .explaining(extent.indexes_are_right(facts, &index))
                .explaining(is_highest.then_some(Clue::NearMiss))
        }
        None => hypothesis
            .explaining(is_near_miss.then_some(Clue::NearMiss))
            .explaining(holds_offsets(facts, extent).then_some(Clue::HoldsOffsets)),
    })
}

/// The buffer is smaller than the texture that was made over it says.
fn behind_texture<'a>(facts: &Facts<'a>, extent: &Extent<'a>) -> Option<Hypothesis> {
    let (buffer, described) = (extent.buffer, facts.texture_behind(extent.bad.base?)?);
    let needed = described.end.checked_sub(buffer.address.0)?;
    let (kind, edit) = (
        RepairKind::Resize { size: needed, others_too: false },
        Edit::Resize { buffer: buffer.id, size: needed },
    );
    Some(
        Hypothesis::new(
            Standing::Fits,
            UndersizedAllocation::Described { buffer: buffer.id, needed },
        )
        .argument(extent.argument)
        .blame(CallRole::Allocated, buffer.made.stack)
        .repair(kind, vec![edit], Prediction::Clean)
        .explaining(extent.longer_call(facts)),
    )
}

/// A count that is used as one size in bytes may well be used as that of a copy too.
fn copy_with_same_slip<'a>(facts: &Facts<'a>, extent: &Extent<'a>) -> Option<Clue> {
    let need = extent.counted_as_bytes().and(extent.stated_need())?;
    extent.shorter_copy(facts, extent.room() / need.step.max(1), need.count)
}

fn slip(extent: &Extent, needed: u64, wrapped: bool) -> Option<SizeSlip> {
    let size = extent.buffer.size;
    let times = needed.checked_div(size).filter(|times| times * size == needed);
    let step = extent.stated_need().map_or(extent.record, |need| need.step);
    if let Some(element) = extent.counted_as_bytes() {
        Some(SizeSlip::CountAsBytes { element })
    } else if wrapped {
        Some(SizeSlip::CutTo32Bits)
    } else if extent.overrun() <= step {
        Some(SizeSlip::OneShort)
    } else {
        let is_a_type =
            |times: &u64| *times <= MOST_NARROWER && extent.record.is_multiple_of(*times);
        let narrower = times.filter(is_a_type).map(|times| SizeSlip::NarrowerType { times });
        narrower.or_else(|| whole_blocks(extent))
    }
}

/// The buffer has room for the count's whole blocks, as from `n / threads * threads`.
fn whole_blocks(extent: &Extent) -> Option<SizeSlip> {
    let need = extent.asked_for()?;
    let is_rounded_down = |&(_, blocks, threads): &(char, u64, u64)| {
        threads >= SMALLEST_TELLING_BLOCK
            && need.count.div_ceil(threads) == blocks
            && (need.count / threads * threads).checked_mul(need.step) == Some(extent.room())
    };
    let (.., threads) = extent.bad.grid().into_iter().find(is_rounded_down)?;
    Some(SizeSlip::WholeBlocks { threads })
}

/// Whether the kernel goes by the buffer's integers, and they rise from 0 as the starts of rows do.
fn holds_offsets(facts: &Facts, extent: &Extent) -> bool {
    let (buffer, size) = (extent.buffer, extent.bad.access.element);
    let steers = facts
        .uses
        .zip(facts.explanation())
        .is_some_and(|(uses, found)| uses.of(&InputPlace::Loaded(found.at), size) == Use::Steers);
    let offsets = (0..buffer.size).step_by(size.max(1) as usize).take(OFFSETS_READ as usize);
    let entries = Vec::from_iter(offsets.map_while(|at| facts.memory.number(buffer.id, at, size)));
    let rises = entries.first() == Some(&0) && entries.last() > Some(&0) && entries.is_sorted();
    steers && rises && extent.stated_size().is_some() && extent.overrun() == u64::from(size)
}

/// The kernel looks before its pointer, which may be meant to start after a border.
fn no_border(facts: &Facts, extent: &Extent) -> Option<Hypothesis> {
    let distance = extent.wanted.start.unsigned_abs();
    (distance <= extent.buffer.size && !facts.is_indirect()).then_some(())?;
    let mistake = UndersizedAllocation::NoBorder { buffer: extent.buffer.id, distance };
    Some(
        Hypothesis::new(Standing::Fits, mistake)
            .prior(-2)
            .argument(extent.argument)
            .blame(CallRole::Allocated, extent.buffer.made.stack),
    )
}

/// The address could not be traced, as when it comes from a counter that all blocks share. But the
/// launch fills a buffer and carries straight on.
fn untraced(facts: &Facts) -> Option<Hypothesis> {
    let (buffer, needed) = facts.carries_on_untraced()?;
    let mistake = UndersizedAllocation::Untraced { buffer: buffer.id, needed };
    Some(
        Hypothesis::new(Standing::Fits, mistake)
            .prior(1)
            .argument(facts.argument_into(buffer))
            .blame(CallRole::Allocated, buffer.made.stack),
    )
}

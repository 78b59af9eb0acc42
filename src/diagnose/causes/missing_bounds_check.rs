//! Threads beyond the data touch memory: the bounds check is missing or wrong, or it is given too
//! large a count.

mod edges;
mod flaw;
mod grid;

use flaw::flawed;

use crate::diagnose::count::{Count, Slip};
use crate::diagnose::extent::Extent;
use crate::diagnose::index::DataIndex;
use crate::diagnose::length::Role;
use crate::diagnose::mistake::{BoundsFlaw, MissingBoundsCheck};
use crate::diagnose::{Clue, Facts, Hypothesis, Standing};
use crate::finding::{Prediction, RepairKind};
use crate::frameworks::is_library_kernel;

/// The most entries of an array of offsets that are read.
const MOST_OFFSETS: u64 = 1 << 22;

pub fn examine(facts: &Facts, found: &mut Vec<Hypothesis>) -> Option<()> {
    let Some(extent) = Extent::of(facts) else {
        let (buffer, needed) = facts.carries_on_untraced().or(facts.overrun_beside_the_heap())?;
        let flaw = BoundsFlaw::Unchecked { overrun: needed.saturating_sub(buffer.size) };
        let mistake = MissingBoundsCheck { buffer: buffer.id, flaw, stated: None };
        found.push(Hypothesis::new(Standing::Fits, mistake).argument(facts.argument_into(buffer)));
        return Some(());
    };
    if let Some(index) = DataIndex::into_buffer(facts, &extent) {
        found.extend(empty_row(facts, &extent, &index));
        return Some(());
    }
    // Thrust and CUB keep to the ranges that they are given.
    let (kernel, source) = (&extent.bad.launch.signature.name, &facts.explanation()?.source);
    if !is_library_kernel(kernel, source.iter().map(|line| line.file.as_str())) {
        found.extend(edges::hypotheses(facts, &extent));
        found.extend(grid::hypotheses(facts, &extent));
    }
    found.extend(Count::all(facts, &extent).iter().flat_map(|it| long_count(facts, &extent, it)));
    found.extend(unchecked(facts, &extent));
    Some(())
}

/// The kernel keeps to the count that it is given, and the count is too large.
fn long_count<'a>(facts: &Facts<'a>, extent: &Extent<'a>, count: &Count) -> Vec<Hypothesis> {
    let (value, meant) = (count.value, count.meant);
    let by = |Slip { excess, prior, clues }| {
        let flaw = BoundsFlaw::LongCount { limit: count.limit.clone(), value, meant, excess };
        let hypothesis = flawed(facts, extent, Standing::Fits, flaw)
            .prior(prior)
            .explaining(clues)
            .explaining(count.is_too_large(facts, extent));
        let Some(input) = &count.input else { return hypothesis };
        let kind = RepairKind::SetInputs(vec![(input.id, meant)]);
        hypothesis.repair(kind, vec![input.set(meant)], Prediction::Clean)
    };
    count.slips(facts, extent).into_iter().map(by).collect()
}

/// Whatever lets the launch go so far is not recognised. A launch that ends at another buffer's end
/// may always have its length from there.
fn unchecked<'a>(facts: &Facts<'a>, extent: &Extent<'a>) -> Option<Hypothesis> {
    // A kernel that tests against the buffer's own length has its check, and a wrong index.
    let is_checked = extent.stated_size().is_some_and(|length| length.role == Role::Tested);
    (extent.overrun() > 0 && !is_checked && extent.grows_steadily()).then_some(())?;
    facts.usage(extent.buffer)?.touched.as_ref()?;
    let flaw = BoundsFlaw::Unchecked { overrun: extent.overrun() };
    let hypothesis = flawed(facts, extent, Standing::Fits, flaw);
    Some(hypothesis.prior(-2).explaining(extent.count_is_a_capacity(facts)))
}

/// The index is where an empty row of a sparse matrix starts, which is where the data ends.
fn empty_row<'a>(
    facts: &Facts<'a>,
    extent: &Extent<'a>,
    index: &DataIndex<'a>,
) -> Option<Hypothesis> {
    let (offsets, size) = (index.cell.buffer, index.cell.load.size.max(1));
    let count = Some(offsets.size / u64::from(size)).filter(|count| *count <= MOST_OFFSETS)?;
    let entry = |row: u64| facts.memory.number(offsets.id, row.checked_mul(size.into())?, size);
    let entries: Vec<_> = (0..count).map(entry).collect::<Option<_>>()?;
    let is_valid = entries.first() == Some(&0)
        && entries.last() == Some(&(extent.room() / index.scale))
        && entries.is_sorted();
    // Sorted indexes look the same, but have no entry more than there are rows.
    let read = facts.usage(offsets)?.touched.as_ref()?;
    let has_one_more = read.end.abs_diff(read.start).checked_add(size.into()) == Some(offsets.size)
        || facts
            .counts()
            .iter()
            .any(|rows| facts.is_limit(rows) && Some(rows.value) == count.checked_sub(1));
    let at = (index.cell.offset / u64::from(size)) as usize;
    let is_empty =
        |row: &usize| entries.get(*row).is_some_and(|it| entries.get(row + 1) == Some(it));
    let row = [at, at.wrapping_sub(1)].into_iter().find(is_empty)?;
    (is_valid && has_one_more && index.factor == index.source).then_some(())?;
    let flaw = BoundsFlaw::EmptyRow { offsets: offsets.id, row: row as u64 };
    Some(
        flawed(facts, extent, Standing::Apparent, flaw)
            .explaining([Clue::ValidOffsets(offsets.id)])
            .explaining(extent.count_is_right(facts)),
    )
}

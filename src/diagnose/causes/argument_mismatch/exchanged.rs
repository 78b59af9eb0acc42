//! Two sizes, or two buffers, such that exchanging them makes the launch fit exactly.

use crate::capsule::Buffer;
use crate::code::ptx::Use;
use crate::diagnose::address::{Bound, indexes_of_grid};
use crate::diagnose::count::Count;
use crate::diagnose::extent::Extent;
use crate::diagnose::hypothesis::set;
use crate::diagnose::index::DataIndex;
use crate::diagnose::input::Input;
use crate::diagnose::mistake::{ArgumentMismatch, Excess};
use crate::diagnose::size_clues::filled;
use crate::diagnose::{Clue, Facts, Hypothesis, Standing};
use crate::finding::{Prediction, RepairKind, Usage};
use crate::trace::Span;

/// The most exchanges that are replayed.
const MOST_TRIED: usize = 4;

pub fn hypotheses(facts: &Facts) -> Vec<Hypothesis> {
    let Some(extent) = Extent::of(facts) else { return Vec::new() };
    let mut all = numbers(facts, &extent);
    all.extend(buffers(facts, &extent).unwrap_or_default());
    all.sort_by_key(|it| -it.weight());
    all.truncate(MOST_TRIED);
    all.extend(
        Count::all(facts, &extent).iter().find_map(|it| count_and_value(facts, &extent, it)),
    );
    all
}

fn exchange<'a>(
    facts: &Facts<'a>,
    extent: &Extent<'a>,
    a: Span,
    b: Span,
    expect: Prediction,
) -> Hypothesis {
    let launch = extent.bad.launch;
    let edits = vec![set(a, launch.value(b)), set(b, launch.value(a))];
    Hypothesis::new(Standing::Conjecture, ArgumentMismatch::Exchanged(a, b))
        .argument(a)
        .explaining(extent.buffer_is_right(facts))
        .explaining(extent.count_is_right(facts))
        .explaining(extent.stated())
        .explaining(
            DataIndex::into_buffer(facts, extent)
                .into_iter()
                .flat_map(|index| extent.indexes_are_right(facts, &index)),
        )
        .repair(RepairKind::ExchangeArguments(a, b), edits, expect)
}

/// Both must steer the kernel: where it ignores one, the kernel is at fault and not the call.
fn numbers<'a>(facts: &Facts<'a>, extent: &Extent<'a>) -> Vec<Hypothesis> {
    let spans = extent.bad.launch.spans().filter(|span| facts.is_pointer(*span) != Some(true));
    let mut numbers = Vec::from_iter(spans.filter_map(|span| Some((span, facts.argument(span)?))));
    numbers.retain(|(_, it)| facts.use_of(it) == Use::Steers && facts.pointer_around(it).is_none());
    // A limit that is the buffer's own length, or that the grid was sized for, is in its place.
    let is_length = |input: &Input| {
        facts.is_limit(input) && extent.stated_size().is_some_and(|it| it.product.is(input.id))
    };
    // The larger of two numbers is the one that takes the kernel too far.
    let is_suspect = |it: &Input| facts.is_involved(it) && !is_length(it);
    let mut found = Vec::new();
    for (a, large) in numbers.iter().filter(|(_, it)| is_suspect(it)) {
        let is_smaller = |it: &Input| {
            (1..large.value).contains(&it.value)
                && !is_gridded(facts, extent, it, it.value, large.value)
        };
        for (b, small) in numbers.iter().filter(|(b, it)| b.size == a.size && is_smaller(it)) {
            // The buffer must be made of whole rows of one or the other.
            let divides = |count: u64| extent.room().is_multiple_of(count);
            if !(divides(small.value) || small.is_in(&extent.exact) && divides(large.value)) {
                continue;
            }
            let repair = [(large, small.value), (small, large.value)];
            let expect = extent.fills(extent.row(&repair).saturating_sub(1));
            let grid = [(large, small), (small, large)].into_iter().find_map(|(limit, other)| {
                is_gridded(facts, extent, limit, other.value, limit.value)
                    .then_some(Clue::GridForOther { count: other.value })
            });
            let is_completed = |(other, usage): &(&Buffer, &Usage)| {
                let (step, touched) = (other.size / large.value, usage.touched.as_ref());
                other.size.is_multiple_of(large.value)
                    && step > 0
                    && touched.is_some_and(|it| it.end.div_ceil(step) <= small.value)
            };
            let completed = extent.others(facts).find(is_completed);
            // The grid alone speaks as well for a count that is simply too long.
            let both = (grid.is_some() && completed.is_some()).then_some(Clue::Recognised);
            found.push(
                exchange(facts, extent, *a, *b, expect)
                    // A count is sooner taken for another count than for a stride.
                    .prior(-i32::from(large.is_in(&extent.exact) != small.is_in(&extent.exact)))
                    .explaining(grid.into_iter().chain(both))
                    .explaining(extent.shorter_copy(facts, small.value, large.value))
                    .explaining(completed.map(|(other, _)| Clue::Completed(other.id)))
                    .explaining(facts.undoes(&repair)),
            );
        }
    }
    found
}

/// A count that follows from nothing may be in the place of a value that the kernel only stores or
/// computes with. No size is read from such a value, so there is no repair to try.
fn count_and_value<'a>(
    facts: &Facts<'a>,
    extent: &Extent<'a>,
    count: &Count,
) -> Option<Hypothesis> {
    let launch = extent.bad.launch;
    let own = count.input.as_ref()?.argument.filter(|own| launch.spans().any(|it| it == *own))?;
    count.slips(facts, extent).iter().all(|slip| slip.excess == Excess::Unknown).then_some(())?;
    let is_value =
        |it: Input| facts.use_of(&it) == Use::Data && facts.pointer_around(&it).is_none();
    let (other, _) = launch.spans().zip(&launch.signature.params).find(|(span, param)| {
        let is_float = param.ptx_type.as_ref().is_some_and(|kind| kind.starts_with(".f"))
            || param
                .source_type
                .as_ref()
                .is_some_and(|kind| ["float", "double"].contains(&&**kind));
        span.size == own.size && !is_float && facts.argument(*span).is_some_and(is_value)
    })?;
    let clues = count.is_too_large(facts, extent);
    // Unless something shows that the count is too large, there are likelier mistakes.
    clues.iter().any(Clue::is_witness).then_some(())?;
    Some(
        Hypothesis::new(Standing::Fits, ArgumentMismatch::Exchanged(own, other))
            .prior(-3)
            .argument(own)
            .explaining(extent.buffer_is_right(facts))
            .explaining(extent.stated())
            .explaining(clues),
    )
}

/// Whether the axis that `limit` bounds has the blocks for `count`, and not those for `instead`.
fn is_gridded(facts: &Facts, extent: &Extent, limit: &Input, count: u64, instead: u64) -> bool {
    let stops_grid = |bound: Bound| {
        let axes = extent.bad.grid().into_iter();
        axes.filter_map(|axis| indexes_of_grid(bound.index, axis)).any(|(blocks, indexes)| {
            let covers = |count: u64| count.div_ceil(indexes.max(1)) == blocks;
            covers(count) && !covers(instead)
        })
    };
    facts.bounds().filter(|bound| limit.is_in(bound.limit)).any(stops_grid)
}

/// Each is used as far as the other's end, give or take a row's padding.
fn buffers<'a>(facts: &Facts<'a>, extent: &Extent<'a>) -> Option<Vec<Hypothesis>> {
    let (launch, own) = (extent.bad.launch, extent.buffer);
    let is_whole = |span: &Span| launch.spans().any(|param| param == *span);
    let a =
        extent.argument.filter(|span| is_whole(span) && launch.value(*span) == own.address.0)?;
    // Data need not lead to the last elements at all.
    let unreached = if facts.is_indirect() { extent.reach() / 8 } else { 0 };
    let slack = extent.row(&[]).saturating_sub(1).max(unreached);
    let with = |b: Span| {
        let other = facts.case.live_at(launch.value(b)).filter(|other| other.id != own.id)?;
        other.size.checked_sub(extent.reach()).filter(|spare| *spare <= slack)?;
        // An atomic on a narrow element touches the whole word around it.
        let used = facts.usage(other)?.touched.as_ref()?.end;
        let used = if used == own.size.next_multiple_of(4) { own.size } else { used };
        (used <= own.size && used.saturating_mul(2) > own.size).then_some(())?;
        let is_written = |buffer| facts.usage(buffer).is_some_and(|usage| usage.written);
        let backwards = [(own, other), (other, own)].into_iter().find(|&(output, input)| {
            let is_unset = facts.case.writers(input, input.range()).next().is_none();
            is_written(output) && filled(facts, output).is_some() && !is_written(input) && is_unset
        });
        let backwards = backwards
            .map(|(output, input)| Clue::CopiedToOutput { output: output.id, input: input.id });
        Some(
            exchange(facts, extent, a, b, Prediction::Clean)
                .prior(if used == own.size { 1 } else { -1 })
                .explaining([Clue::Completed(other.id)])
                .explaining(extent.size_is_count(facts))
                .explaining(facts.rooms_exchanged(a, b))
                .explaining(backwards),
        )
    };
    Some(launch.spans().filter(|span| span.size == 8).filter_map(with).collect())
}

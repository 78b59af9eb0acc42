//! The kernel has a bounds check, and still goes a step too far at an edge of the data.

use super::flaw::flawed;
use crate::diagnose::address::{Bound, factors, lone, step, varies};
use crate::diagnose::extent::Extent;
use crate::diagnose::length::{Role, step_of};
use crate::diagnose::mistake::{BoundsFlaw, Quantity};
use crate::diagnose::{Clue, Facts, Hypothesis, Standing};
use crate::finding::{Atom, ThreadFault};

pub fn hypotheses<'a>(facts: &Facts<'a>, extent: &Extent<'a>) -> Vec<Hypothesis> {
    let all = [before_the_start, off_by_one, beyond_the_check];
    all.into_iter().filter_map(|flaw| flaw(facts, extent)).collect()
}

/// That the kernel itself goes by the length which the buffer has.
fn agreed(extent: &Extent) -> Option<Clue> {
    // An array of edges or offsets has one entry more than the count.
    let length = extent.stated_size().or(extent
        .stated_sizes(1)
        .first()
        .copied()
        .filter(|_| shift(extent) > 0));
    let length = length.filter(|length| length.role == Role::Tested)?;
    Some(Clue::AgreedSize(length.product.clone()))
}

/// One more step of each index: how far a slip at the edge of the data can take the address.
fn edge(extent: &Extent) -> u64 {
    let mut steps: Vec<_> = extent.moving_terms().map(|term| step_of(term).0).collect();
    steps.sort_unstable();
    steps.dedup();
    steps.into_iter().fold(0, u64::saturating_add).max(extent.bad.access.size.into())
}

/// What the address adds to its pointer in every thread.
fn shift(extent: &Extent) -> i64 {
    let offsets = extent.exact.terms.iter().filter(|term| lone(term) != extent.bad.base);
    let steady = offsets.filter(|term| !term.factors.iter().any(varies));
    steady.map(|term| term.value()).fold(0, i64::wrapping_add)
}

/// The first elements read a neighbour that they do not have. With an unsigned index that is far
/// past the end instead.
fn before_the_start<'a>(facts: &Facts<'a>, extent: &Extent<'a>) -> Option<Hypothesis> {
    let offset = extent.buffer.offset_of(extent.exact.value() as u64);
    let allowed = shift(extent).min(0).unsigned_abs().max(edge(extent));
    let inside = (0..=extent.buffer.size as i64).contains(&extent.start);
    (inside && offset < 0 && offset.unsigned_abs() <= allowed.min(extent.buffer.size))
        .then_some(())?;
    let flaw = BoundsFlaw::BelowZero { distance: offset.unsigned_abs() };
    // A kernel that leaves the buffer at both ends may be written for a border that is not there.
    let ends_inside = facts
        .usage(extent.buffer)?
        .strayed
        .as_ref()
        .is_none_or(|strayed| strayed.start >= 0 || strayed.end <= extent.buffer.size as i64);
    let hypothesis = flawed(facts, extent, Standing::Apparent, flaw).prior(1);
    Some(
        hypothesis
            .explaining(extent.count_is_right(facts))
            .explaining(agreed(extent).filter(|_| ends_inside)),
    )
}

/// A bounds check lets the index equal its limit, or a loop makes one round more than a count says.
fn off_by_one<'a>(facts: &Facts<'a>, extent: &Extent<'a>) -> Option<Hypothesis> {
    let overrun = Some(extent.overrun()).filter(|overrun| *overrun > 0)?;
    let is_at_limit = |bound: &Bound| {
        let is_input = matches!(&bound.limit.terms[..], [term] if lone(term).is_some());
        bound.inclusive && is_input && bound.index.value() == bound.limit.value()
    };
    let flaw = match (facts.bounds().find(is_at_limit), facts.fault()?) {
        (Some(bound), _) => {
            let limit = facts.input(lone(&bound.limit.terms[0])?);
            let limit = limit.map_or_else(
                || Quantity::Formula(bound.limit.clone()),
                |input| Quantity::Input(input.id),
            );
            BoundsFlaw::Inclusive { limit, overrun }
        }
        (None, ThreadFault::Access { iterations, .. }) => {
            let length = extent.stated_size().filter(|_| extent.asked_for().is_none())?;
            // An unrolled loop over the grid hides its test, but adds no constant to the address.
            let strides = factors(&extent.exact).iter().any(|it| it.is_builtin("gridDim", 'x'));
            let is_plain =
                strides && extent.exact.terms.iter().all(|term| !term.factors.is_empty());
            let is_one_more =
                iterations.is_some_and(|rounds| rounds == length.count.wrapping_add(1));
            ((is_one_more || is_plain) && overrun <= length.step).then_some(())?;
            BoundsFlaw::ExtraIteration { overrun }
        }
        _ => return None,
    };
    // One buffer may be meant to have an entry more than the count, but hardly two.
    let has_company = !extent.others_overrun(facts).is_empty();
    let hypothesis = flawed(facts, extent, Standing::Apparent, flaw).prior(2);
    Some(hypothesis.explaining(agreed(extent).filter(|_| has_company)))
}

/// The index passes its bounds check, but the access is further on: a neighbour, the rest of a
/// vector, or an index that counts down from the length.
fn beyond_the_check<'a>(facts: &Facts<'a>, extent: &Extent<'a>) -> Option<Hypothesis> {
    let length = extent.stated_size().filter(|length| length.role == Role::Tested)?;
    let unrolled = match facts.fault()? {
        ThreadFault::Access { iterations: Some(rounds), address, .. } => {
            step(address, |factor| factor.atom == Atom::Iteration)
                .unsigned_abs()
                .saturating_mul(*rounds)
        }
        _ => 0,
    };
    let allowed = edge(extent).saturating_add(shift(extent).max(0) as u64).max(unrolled);
    let is_near = (1..=allowed.min(length.bytes() / 2)).contains(&extent.overrun());
    (is_near && extent.asked_for().is_none()).then_some(())?;
    let flaw = BoundsFlaw::Partial { overrun: extent.overrun() };
    Some(flawed(facts, extent, Standing::Apparent, flaw).prior(1))
}

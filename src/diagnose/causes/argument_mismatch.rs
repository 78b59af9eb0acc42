//! Arguments are missing, surplus or in the wrong order.

use crate::capsule::{Buffer, Launch, Symptom};
use crate::diagnose::address::{Bound, factors, span_of};
use crate::diagnose::extent::Extent;
use crate::diagnose::hypothesis::set;
use crate::diagnose::input::Input;
use crate::diagnose::mistake::ArgumentMismatch;
use crate::diagnose::{Facts, Hypothesis, Standing};
use crate::finding::{Prediction, RepairKind};
use crate::trace::{Packing, Span};

/// The most exchanges of two arguments that are replayed.
const MOST_SWAPS: usize = 4;

pub fn examine(facts: &Facts, found: &mut Vec<Hypothesis>) -> Option<()> {
    let launch = facts.case.launch()?;
    found.extend(bad_slot(facts, launch));
    found.extend(wrong_length(facts, launch));
    found.extend(pointer_elsewhere(facts, launch));
    found.extend(pointer_for_number(facts));
    found.extend(exchanged_numbers(facts, launch));
    Some(())
}

fn bad_slot(facts: &Facts, launch: &Launch) -> Option<Hypothesis> {
    let Symptom::BadSlot { parameter, slot } = facts.case.symptom else { return None };
    let span = launch.spans().nth(parameter as usize)?;
    let parameters = launch.signature.params.len() as u64;
    let mistake = match facts.case.live_at(slot) {
        Some(buffer) => ArgumentMismatch::PointerInSlot { argument: span, buffer: buffer.id },
        None => ArgumentMismatch::UnreadableSlot { argument: span, slot, parameters },
    };
    Some(Hypothesis::new(Standing::Seen, mistake).argument(span))
}

fn wrong_length(facts: &Facts, launch: &Launch) -> Option<Hypothesis> {
    if !matches!(launch.call.packing, Packing::Extra | Packing::Legacy(_))
        || launch.kernel.name.is_empty()
    {
        return None;
    }
    let (given, expected) = (launch.call.buffer.len() as u32, launch.signature.size());
    if given > expected && matches!(facts.case.symptom, Symptom::Refused { .. }) {
        return Some(Hypothesis::new(
            Standing::Seen,
            ArgumentMismatch::TooLong { given, expected },
        ));
    }
    let unwritten = |span: &Span| match &launch.call.packing {
        _ if span.offset >= given => true,
        Packing::Legacy(writes) => writes
            .iter()
            .all(|write| span.offset.wrapping_sub(write.span.offset) >= write.span.size),
        _ => false,
    };
    let (missing, standing) = match facts.bad {
        Some(_) => (facts.involved().filter_map(span_of).find(unwritten)?, Standing::Seen),
        None => {
            (launch.spans().find(unwritten).filter(|_| facts.evidence.reproduced)?, Standing::Fits)
        }
    };
    let mistake = ArgumentMismatch::Missing { argument: missing, given, expected };
    Some(Hypothesis::new(standing, mistake).argument(missing))
}

/// The parameter that the kernel uses as a pointer holds a number, and one for a number holds a
/// pointer, or the lower half of one.
fn pointer_elsewhere(facts: &Facts, launch: &Launch) -> Option<Hypothesis> {
    // The pointer may take a loop astray as its limit before the number is ever followed.
    let leads_nowhere = |span: &Span| !facts.is_known_address(launch.value(*span));
    let span = match facts.bad?.owner {
        None => {
            facts.pointers().first().filter(|it| it.cell.is_none())?.argument.filter(leads_nowhere)
        }
        Some(_) => launch.spans().filter(leads_nowhere).find(|span| {
            facts.is_pointer(*span) == Some(true) && (1..1 << 32).contains(&launch.value(*span))
        }),
    }?;
    let others =
        launch.spans().filter(|other| *other != span && facts.is_pointer(*other) != Some(true));
    others.into_iter().find_map(|other| {
        let (value, is_number) = (launch.value(other), facts.is_pointer(other) == Some(false));
        let whole = match other.size {
            8 if is_number
                || facts.bounds().any(|bound| {
                    factors(bound.limit).into_iter().any(|it| span_of(it) == Some(other))
                }) =>
            {
                facts.case.live_at(value).map(|_| value)
            }
            4 if value != 0 => facts
                .widen(value as u32)
                .filter(|(buffer, whole)| buffer.address.0 == *whole)
                .map(|(_, whole)| whole),
            _ => None,
        }?;
        let mistake = ArgumentMismatch::PointerExchanged { for_pointer: span, for_number: other };
        let edits = vec![set(span, whole), set(other, launch.value(span))];
        let hypothesis = Hypothesis::new(Standing::Fits, mistake).argument(span);
        Some(hypothesis.repair(
            RepairKind::ExchangeArguments(span, other),
            edits,
            Prediction::Clean,
        ))
    })
}

/// The kernel's pointer leads nowhere, and one of its numbers is half of a good one: the two sides
/// disagree about what is passed.
fn pointer_for_number(facts: &Facts) -> Option<Hypothesis> {
    let base = facts.input(facts.bad.filter(|bad| bad.owner.is_none())?.base?)?;
    (!facts.is_known_address(base.value)).then_some(())?;
    let numbers = facts.involved().filter_map(|factor| facts.input(factor));
    let (number, buffer) = numbers
        .filter(|it| it.size < 8)
        .find_map(|it| Some((it.clone(), facts.pointer_around(&it)?)))?;
    let mistake = ArgumentMismatch::PointerReadAsNumber {
        number: number.id,
        buffer: buffer.id,
        base: base.id,
    };
    Some(Hypothesis::new(Standing::Fits, mistake).argument(number.argument))
}

/// Two sizes, or two buffers, such that exchanging them makes the launch fit exactly.
fn exchanged_numbers(facts: &Facts, launch: &Launch) -> Vec<Hypothesis> {
    let Some(extent) = Extent::of(facts) else { return Vec::new() };
    let whole = |span: &Span| launch.spans().any(|param| param == *span);
    let numbers = launch.spans().filter(|span| facts.is_pointer(*span) != Some(true));
    let numbers: Vec<_> = numbers.filter_map(|span| Some((span, facts.argument(span)?))).collect();
    let mut pairs = Vec::new();
    // A limit that is the buffer's own length, or that the grid was sized for, is in its place.
    let is_length = |input: &Input| {
        facts.is_limit(input) && extent.stated_size().is_some_and(|it| it.product.is(input.id))
    };
    let is_gridded = |input: &Input, instead: &Input| {
        let stops_grid = |bound: &Bound| {
            extent.bad.grid().into_iter().any(|(axis, blocks, threads)| {
                let covers = |count: u64| count.div_ceil(threads.max(1)) == blocks;
                factors(bound.index).iter().any(|it| it.is_builtin("threadIdx", axis))
                    && covers(input.value)
                    && !covers(instead.value)
            })
        };
        facts.bounds().filter(|bound| input.is_in(bound.limit)).any(|bound| stops_grid(&bound))
    };
    // The larger of two numbers is the one that takes the kernel too far.
    let is_suspect = |it: &Input| facts.involved().any(|factor| it.is(factor)) && !is_length(it);
    for (a, large) in numbers.iter().filter(|(_, it)| is_suspect(it)) {
        let smaller = |it: &Input| (1..large.value).contains(&it.value) && !is_gridded(it, large);
        for (b, small) in numbers.iter().filter(|(b, it)| b.size == a.size && smaller(it)) {
            // The buffer must be made of whole rows of one or the other.
            let divides = |count: u64| extent.room().is_multiple_of(count);
            if divides(small.value) || small.is_in(&extent.exact) && divides(large.value) {
                let row = extent.row(&[(large, small.value), (small, large.value)]);
                pairs.push((*a, *b, extent.fills(row.saturating_sub(1))));
            }
        }
    }
    if let Some(a) =
        extent.argument.filter(|span| whole(span) && launch.value(*span) == extent.buffer.address.0)
    {
        // Each is used as far as the other's end, give or take a row's padding.
        let slack = extent.row(&[]).saturating_sub(1);
        let suits = |other: &Buffer| {
            let used = facts.usage(other).and_then(|usage| usage.touched.clone());
            other.size.checked_sub(extent.reach()).is_some_and(|spare| spare <= slack)
                && used.is_some_and(|used| {
                    used.end <= extent.buffer.size
                        && used.end.saturating_mul(2) > extent.buffer.size
                })
        };
        let is_other =
            |b: &Span| b.size == 8 && facts.case.live_at(launch.value(*b)).is_some_and(suits);
        pairs.extend(launch.spans().filter(is_other).map(|b| (a, b, Prediction::Clean)));
    }
    // First the count that the launch goes by with the one that the buffer is sized for.
    let is_need_and_size = |a: Span, b: Span| {
        extent.stated_need().is_some_and(|need| need.count == launch.value(a))
            && extent.stated_size().is_some_and(|size| size.count == launch.value(b))
    };
    pairs.sort_by_key(|(a, b, _)| (!is_need_and_size(*a, *b), a.offset.abs_diff(b.offset)));
    pairs.truncate(MOST_SWAPS);
    let exchange =
        |(a, b, prediction)| {
            let edits = vec![set(a, launch.value(b)), set(b, launch.value(a))];
            Hypothesis::new(Standing::Conjecture, ArgumentMismatch::Exchanged(a, b))
                .argument(a)
                .repair(RepairKind::ExchangeArguments(a, b), edits, prediction)
        };
    pairs.into_iter().map(exchange).collect()
}

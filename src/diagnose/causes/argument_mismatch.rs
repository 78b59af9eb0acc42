//! Arguments are missing, surplus or in the wrong order.

mod exchanged;

use crate::capsule::{Launch, Symptom};
use crate::diagnose::address::{factors, span_of};
use crate::diagnose::hypothesis::set;
use crate::diagnose::mistake::ArgumentMismatch;
use crate::diagnose::{Clue, Facts, Hypothesis, Standing};
use crate::finding::{Prediction, RepairKind};
use crate::trace::{Packing, Span};

pub fn examine(facts: &Facts, found: &mut Vec<Hypothesis>) -> Option<()> {
    let launch = facts.case.launch()?;
    found.extend(bad_slot(facts, launch));
    found.extend(wrong_length(facts, launch));
    found.extend(pointer_elsewhere(facts, launch));
    found.extend(pointer_for_number(facts));
    found.extend(exchanged::hypotheses(facts));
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
        let hypothesis =
            Hypothesis::new(Standing::Fits, mistake).explaining([Clue::Recognised]).argument(span);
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

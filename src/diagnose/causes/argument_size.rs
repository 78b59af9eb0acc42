//! An argument has the wrong width or type.

use crate::capsule::{Launch, Symptom};
use crate::cuda::DeviceAddr;
use crate::diagnose::address::{Bound, lone};
use crate::diagnose::extent::Extent;
use crate::diagnose::input::{Input, Storage};
use crate::diagnose::mistake::{ArgumentSize, Narrowing};
use crate::diagnose::{CallRole, Clue, Facts, Hypothesis, Standing};
use crate::finding::{Atom, Prediction, RepairKind};
use crate::trace::{Packing, Span, StackId};

/// The low half of a double is 0 or looks random, so it is hardly ever below this.
const SMALL_INTEGER: u32 = 1 << 22;

pub fn examine(facts: &Facts, found: &mut Vec<Hypothesis>) -> Option<()> {
    let launch = facts.case.launch()?;
    found.extend(host_type(facts, launch));
    found.extend(packed_double(launch));
    found.extend(narrow_parameter(facts, launch));
    found.extend(truncated_pointer(facts, launch));
    let extent = Extent::of(facts)?;
    let involved = |count: &Input| facts.involved().any(|factor| count.is(factor));
    let counts = facts.counts().into_iter().filter(involved);
    found.extend(counts.filter_map(|count| {
        negative_limit(facts, &count).or_else(|| wrong_number(facts, &count, &extent))
    }));
    Some(())
}

fn host_type(facts: &Facts, launch: &Launch) -> Option<Hypothesis> {
    let Symptom::Mistyped { parameter, given, declared } = facts.case.symptom else { return None };
    let argument = launch.spans().nth(parameter as usize)?;
    let mistake =
        ArgumentSize::HostType { argument, given, declared, read: launch.value(argument) };
    Some(Hypothesis::new(Standing::Seen, mistake).argument(argument))
}

/// A packed buffer that is too long may as well have a surplus argument, so this has no witness.
fn packed_double(launch: &Launch) -> Option<Hypothesis> {
    let given = launch.call.buffer.len() as u32;
    (launch.call.packing == Packing::Extra && given > launch.signature.size()).then_some(())?;
    let is_usual = |float: f64| (1e-12..1e12).contains(&float.abs());
    let as_double = |argument: Span| {
        let put = Span { offset: argument.offset.checked_next_multiple_of(8)?, size: 8 };
        let mut later = launch.spans().filter(|span| span.offset > argument.offset);
        let end = later.try_fold(put.offset.checked_add(8)?, |end, span| {
            end.checked_next_multiple_of(span.size.clamp(1, 8))?.checked_add(span.size)
        })?;
        // What the kernel finds there is padding, or the last digits of the double.
        let (double, read) = (f64::from_bits(launch.value(put)), launch.value(argument) as u32);
        let is_usual_value = read < SMALL_INTEGER || is_usual(f32::from_bits(read).into());
        let is_noise = read == 0 || put.offset == argument.offset && !is_usual_value;
        (end == given && is_usual(double) && is_noise).then_some((argument, double))
    };
    let (argument, double) = launch.spans().filter(|span| span.size == 4).find_map(as_double)?;
    let mistake = ArgumentSize::PackedDouble { argument, double };
    Some(Hypothesis::new(Standing::Fits, mistake).argument(argument))
}

/// The `cuParamSet` call that wrote from this offset.
fn write_at(launch: &Launch, offset: u32) -> Option<(u32, Option<StackId>)> {
    let Packing::Legacy(writes) = &launch.call.packing else { return None };
    writes
        .iter()
        .find(|write| write.span.offset == offset)
        .map(|write| (write.span.size, write.stack))
}

/// The kernel keeps only 32 bits of a pointer.
fn narrow_parameter(facts: &Facts, launch: &Launch) -> Option<Hypothesis> {
    let as_pointer = |span: Span| launch.value(Span { size: 8, ..span });
    let (span, traced) = match facts.bad.and_then(|bad| bad.base.filter(|_| bad.owner.is_none())) {
        Some(base)
            if matches!(
                &base.atom,
                Atom::Op { .. } | Atom::Wrapped(_) | Atom::Param { size: 4, .. }
            ) =>
        {
            facts.widen(base.value as u32)?;
            (facts.argument_behind(base)?, true)
        }
        None if matches!(facts.case.symptom, Symptom::Refused { .. })
            || facts.evidence.reproduced =>
        {
            let overwritten = |span: &Span| {
                span.size == 4 && write_at(launch, span.offset).is_some_and(|(size, _)| size == 8)
            };
            (launch.spans().find(overwritten)?, false)
        }
        _ => return None,
    };
    let host_wrote_all = facts.case.live_at(as_pointer(span)).is_some();
    let narrowing = match launch.spans().find(|param| param.offset == span.offset) {
        Some(Span { size: 4, .. }) if host_wrote_all => Narrowing::PointerPassed,
        Some(Span { size: 4, .. }) if facts.bad.is_none() => Narrowing::EightBytesPassed,
        Some(Span { size: 4, .. }) => Narrowing::BothNarrow,
        _ => Narrowing::Cast,
    };
    let mistake = ArgumentSize::NarrowParameter { argument: span, narrowing, traced };
    let writer = write_at(launch, span.offset).and_then(|(_, stack)| stack);
    Some(Hypothesis::new(Standing::Seen, mistake).argument(span).blame(CallRole::Wrote, writer))
}

/// The call that set an argument of a legacy launch.
fn setter(launch: &Launch, input: &Input) -> Option<StackId> {
    let Storage::Argument(span) = input.storage else { return None };
    write_at(launch, span.offset)?.1
}

/// The host passes only 32 bits of a pointer.
fn truncated_pointer(facts: &Facts, launch: &Launch) -> Option<Hypothesis> {
    let inputs = match facts.bad {
        Some(bad) => vec![facts.input(bad.base?)?],
        None => facts.pointers().iter().filter_map(|it| facts.argument(it.argument?)).collect(),
    };
    let widened = |value: u64| {
        let (buffer, whole) =
            facts.widen(value as u32).filter(|_| !facts.is_known_address(value) && value != 0)?;
        // The upper half is what a cast leaves; or it is junk, and the match is too exact for luck.
        let cast = matches!(value >> 32, 0 | 0xffff_ffff);
        (whole == buffer.address.0 || (cast && buffer.size < 1 << 30)).then_some((buffer, whole))
    };
    let (input, (buffer, whole)) = inputs
        .iter()
        .filter(|input| input.size == 8)
        .find_map(|input| Some((input, widened(input.value)?)))?;
    // Where the next entry is as bad, the table is to blame.
    if let Storage::Memory(at) = input.storage {
        let table = facts.case.live_at(at.0)?;
        let next = |step, size| {
            facts.memory.number(table.id, (at.0 - table.address.0).checked_add(step)?, size)
        };
        if [4, 8].into_iter().filter_map(|step| next(step, 4)).any(|next| widened(next).is_some())
            && facts.case.live_at(next(8, 8).unwrap_or(0)).is_none()
        {
            return None;
        }
    }
    let mistake = ArgumentSize::TruncatedPointer {
        input: input.id,
        buffer: buffer.id,
        whole: DeviceAddr(whole),
    };
    Some(
        Hypothesis::new(Standing::Fits, mistake)
            .explaining([Clue::Recognised])
            .argument(input.argument)
            .blame(CallRole::Wrote, setter(launch, input))
            .repair(RepairKind::RestoreUpperHalf, vec![input.set(whole)], Prediction::Clean),
    )
}

/// A count is huge because its bytes are those of a narrower integer or of a float.
fn wrong_number(facts: &Facts, count: &Input, extent: &Extent) -> Option<Hypothesis> {
    let Input { id: input, value, size, .. } = *count;
    let float = match size {
        4 => f64::from(f32::from_bits(value as u32)),
        8 => f64::from_bits(value),
        _ => return None,
    };
    let (meant, mistake) = if float.fract() == 0.0 && (1.0..1e12).contains(&float) {
        (float as u64, ArgumentSize::FloatBits { input, size, float, value })
    } else if size == 8 && !matches!(value >> 32, 0 | 0xffff_ffff) && value as u32 != 0 {
        (u64::from(value as u32), ArgumentSize::UpperHalfUnset { input, value })
    } else {
        return None;
    };
    // The last row may have padding, and data may not lead to it at all.
    let expect = match facts.is_indirect() {
        true => Prediction::Clean,
        false => extent.fills(extent.row(&[(count, meant)]).saturating_sub(1)),
    };
    Some(
        Hypothesis::new(Standing::Conjecture, mistake)
            .explaining([Clue::Recognised])
            .argument(count.argument)
            .blame(CallRole::Wrote, setter(extent.bad.launch, count))
            .repair(RepairKind::SetInputs(vec![(input, meant)]), vec![count.set(meant)], expect),
    )
}

/// A negative number is the limit of an unsigned index, which it therefore never stops.
fn negative_limit(facts: &Facts, count: &Input) -> Option<Hypothesis> {
    let unused = 64 - 8 * count.size.clamp(1, 8);
    let signed = (count.value << unused) as i64 >> unused;
    let passed = |bound: &Bound| {
        let is_alone =
            matches!(&bound.limit.terms[..], [term] if lone(term).is_some_and(|it| count.is(it)));
        is_alone && bound.index.value() >= 0
    };
    // A large buffer's length may well have the top bit of 32 set.
    let least = if count.size == 8 { i32::MIN.into() } else { -(1 << 20) };
    facts.bounds().find(passed).filter(|_| (least..0).contains(&signed))?;
    let mistake = ArgumentSize::NegativeLimit { input: count.id, signed, value: count.value };
    Some(Hypothesis::new(Standing::Seen, mistake).argument(count.argument))
}

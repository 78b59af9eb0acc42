//! An argument has the wrong width or type.

use crate::capsule::{Launch, Symptom};
use crate::diagnose::address::{Bound, lone};
use crate::diagnose::extent::Extent;
use crate::diagnose::input::{Home, Input};
use crate::diagnose::{Facts, Hypothesis, Standing};
use crate::finding::{Atom, Cause, Prediction};
use crate::trace::{Packing, Span, StackId};

pub fn examine(facts: &Facts, found: &mut Vec<Hypothesis>) -> Option<()> {
    let launch = facts.case.launch()?;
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
    let (span, how) = match facts.bad.and_then(|bad| bad.base.filter(|_| bad.owner.is_none())) {
        Some(base)
            if matches!(
                &base.atom,
                Atom::Op { .. } | Atom::Wrapped(_) | Atom::Param { size: 4, .. }
            ) =>
        {
            facts.widen(base.value as u32)?;
            (
                facts.argument_behind(base)?,
                "the replay's first bad address is the lower half of that pointer",
            )
        }
        None if matches!(facts.case.symptom, Symptom::Refused { .. })
            || facts.evidence.reproduced =>
        {
            let overwritten = |span: &Span| {
                span.size == 4 && write_at(launch, span.offset).is_some_and(|(size, _)| size == 8)
            };
            (launch.spans().find(overwritten)?, "the cuParamSet call's size is on record")
        }
        _ => return None,
    };
    let name = launch.argument(span);
    let host_wrote_all = facts.case.live_at(as_pointer(span)).is_some();
    let summary = match launch.spans().find(|param| param.offset == span.offset) {
        Some(Span { size: 4, .. }) if host_wrote_all => {
            format!(
                "the host passes an 8-byte pointer, but the kernel declares {name} as 4 bytes and loses the upper half"
            )
        }
        Some(Span { size: 4, .. }) if facts.bad.is_none() => {
            format!("the host passes 8 bytes, but the kernel declares {name} as 4")
        }
        Some(Span { size: 4, .. }) => {
            format!("{name} is 4 bytes wide, too narrow for the pointer that it carries")
        }
        _ => format!("the kernel cuts the pointer in {name} to 32 bits"),
    };
    Some(
        Hypothesis::new(Cause::ArgumentSize, Standing::Seen, summary)
            .argument(span)
            .because(how)
            .blame("written here", write_at(launch, span.offset).and_then(|(_, stack)| stack))
            .help("keep a pointer in 64 bits throughout: a pointer type, uintptr_t or .u64"),
    )
}

/// The call that set an argument of a legacy launch.
fn setter(launch: &Launch, input: &Input) -> Option<StackId> {
    let Home::Argument(span) = input.home else { return None };
    write_at(launch, span.offset)?.1
}

/// The host passes only 32 bits of a pointer.
fn truncated_pointer(facts: &Facts, launch: &Launch) -> Option<Hypothesis> {
    let inputs = match facts.bad {
        Some(bad) => vec![facts.input(bad.base?)?],
        None => facts.pointers().iter().filter_map(|it| facts.argument(it.argument?)).collect(),
    };
    let widened = |value: u64| {
        let (buffer, whole) = facts
            .widen(value as u32)
            .filter(|_| facts.case.resolve(value).is_none() && value != 0)?;
        // The upper half is what a cast leaves; or it is junk, and the match is too exact for luck.
        let cast = matches!(value >> 32, 0 | 0xffff_ffff);
        (whole == buffer.address.0 || (cast && buffer.size < 1 << 30)).then_some((buffer, whole))
    };
    let (input, (buffer, whole)) = inputs
        .iter()
        .filter(|input| input.size == 8)
        .find_map(|input| Some((input, widened(input.value)?)))?;
    // Where the next entry is as bad, the table is to blame.
    if let Home::Memory(at) = input.home {
        let table = facts.case.live_at(at.0)?;
        let next = |step| facts.memory.number(table.id, at.0 - table.address.0 + step, 4);
        if [4, 8].into_iter().filter_map(next).any(|next| widened(next).is_some())
            && facts
                .case
                .live_at(facts.memory.number(table.id, at.0 - table.address.0 + 8, 8).unwrap_or(0))
                .is_none()
        {
            return None;
        }
    }
    let summary =
        format!("{} holds only the lower 4 bytes of a pointer to {}", input.name, buffer.name());
    Some(
        Hypothesis::new(Cause::ArgumentSize, Standing::Fits, summary)
            .argument(input.argument)
            .because(format!("those bytes are the lower half of {whole:#x}"))
            .blame("written here", setter(launch, input))
            .help("pass all 8 bytes: the pointer went through a 32-bit variable, or was set with cuParamSeti")
            .repair("the upper half restored", vec![input.set(whole)], Prediction::Clean),
    )
}

/// A count is huge because its bytes are those of a narrower integer or of a float.
fn wrong_number(facts: &Facts, count: &Input, extent: &Extent) -> Option<Hypothesis> {
    let Input { value, name, size, .. } = count;
    let (float, kind) = match size {
        4 => (f64::from(f32::from_bits(*value as u32)), "float"),
        8 => (f64::from_bits(*value), "double"),
        _ => return None,
    };
    let (meant, summary, help) = if float.fract() == 0.0 && (1.0..1e12).contains(&float) {
        let summary = format!(
            "{name} is an integer, but the host passes the {kind} {float:.1}, which reads as {value}"
        );
        (float as u64, summary, "pass a value of the parameter's own type")
    } else if *size == 8 && !matches!(value >> 32, 0 | 0xffff_ffff) && *value as u32 != 0 {
        let low = u64::from(*value as u32);
        let summary = format!(
            "{name} is 8 bytes wide, but the host gave it 4: the next 4 turn {low} into {value}"
        );
        (low, summary, "pass the address of a 64-bit variable, or narrow the parameter")
    } else {
        return None;
    };
    // The last row may have padding, and data may not lead to it at all.
    let expect = match facts.is_indirect() {
        true => Prediction::Clean,
        false => extent.fills(extent.row(&[(count, meant)]).saturating_sub(1)),
    };
    Some(
        Hypothesis::new(Cause::ArgumentSize, Standing::Conjecture, summary)
            .argument(count.argument)
            .blame("written here", setter(extent.bad.launch, count))
            .help(help)
            .repair(format!("{} = {meant}", count.label), vec![count.set(meant)], expect),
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
    let summary = format!(
        "{} is unsigned, but the host passes {signed}, which reads as {}",
        count.name, count.value
    );
    Some(
        Hypothesis::new(Cause::ArgumentSize, Standing::Fits, summary)
            .argument(count.argument)
            .because("the replay's first bad access is within that limit")
            .help("look for a subtraction that went below zero on the host, or a product that overflowed an int"),
    )
}

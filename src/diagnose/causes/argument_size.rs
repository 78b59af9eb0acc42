//! An argument has the wrong width or type.

use crate::capsule::{Launch, Symptom};
use crate::diagnose::address::span_of;
use crate::diagnose::extent::Extent;
use crate::diagnose::hypothesis::set;
use crate::diagnose::{Facts, Hypothesis, Standing};
use crate::finding::{Atom, Cause, Prediction};
use crate::trace::{Packing, Span, StackId};

pub fn examine(facts: &Facts, found: &mut Vec<Hypothesis>) -> Option<()> {
    let launch = facts.case.launch()?;
    found.extend(narrow_parameter(facts, launch));
    found.extend(truncated_pointer(facts, launch));
    let extent = Extent::of(facts)?;
    for span in facts
        .arguments_involved()
        .into_iter()
        .filter(|&span| facts.counts().iter().any(|count| count.0 == span))
    {
        found.extend(wrong_number(launch, span, &extent));
    }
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

/// The host passes only 32 bits of a pointer.
fn truncated_pointer(facts: &Facts, launch: &Launch) -> Option<Hypothesis> {
    let (span, buffer, whole) = facts.pointers().iter().find_map(|pointer| {
        let span = pointer.argument.filter(|span| span.size == 8 && pointer.cell.is_none())?;
        let (case, value) = (facts.case, launch.value(span));
        let resolves =
            case.live_at(value).or(case.freed_at(value)).is_some() || case.host_at(value).is_some();
        let (buffer, whole) = facts.widen(value as u32).filter(|_| !resolves && value != 0)?;
        // The upper half is what a cast leaves; or it is junk, and the match is too exact for luck.
        let cast = matches!(value >> 32, 0 | 0xffff_ffff);
        (whole == buffer.address.0 || (cast && buffer.size < 1 << 30))
            .then_some((span, buffer, whole))
    })?;
    let is_base = facts.bad.and_then(|bad| span_of(bad.base?)).is_none_or(|base| base == span);
    let summary = format!(
        "{} holds only the lower 4 bytes of a pointer to {}",
        launch.argument(span),
        buffer.name()
    );
    is_base.then(|| {
        Hypothesis::new(Cause::ArgumentSize, Standing::Fits, summary)
            .argument(span)
            .because(format!("those bytes are the lower half of {whole:#x}"))
            .blame("written here", write_at(launch, span.offset).and_then(|(_, stack)| stack))
            .help("pass all 8 bytes: the pointer went through a 32-bit variable, or was set with cuParamSeti")
            .repair("the upper half restored", vec![set(span, whole)], Prediction::Clean)
    })
}

/// A count is huge because its bytes are those of a narrower integer or of a float.
fn wrong_number(launch: &Launch, span: Span, extent: &Extent) -> Option<Hypothesis> {
    let (value, name) = (launch.value(span), launch.argument(span));
    let (float, kind) = match span.size {
        4 => (f64::from(f32::from_bits(value as u32)), "float"),
        8 => (f64::from_bits(value), "double"),
        _ => return None,
    };
    let (meant, summary, help) = if float.fract() == 0.0 && (1.0..1e12).contains(&float) {
        let summary = format!(
            "{name} is an integer, but the host passes the {kind} {float:.1}, which reads as {value}"
        );
        (float as u64, summary, "pass a value of the parameter's own type")
    } else if span.size == 8 && value >> 32 != 0 && value as u32 != 0 {
        let low = u64::from(value as u32);
        let summary = format!(
            "{name} is 8 bytes wide, but the host gave it 4: the next 4 turn {low} into {value}"
        );
        (low, summary, "pass the address of a 64-bit variable, or narrow the parameter")
    } else {
        return None;
    };
    Some(
        Hypothesis::new(Cause::ArgumentSize, Standing::Conjecture, summary)
            .argument(span)
            .blame("written here", write_at(launch, span.offset).and_then(|(_, stack)| stack))
            .help(help)
            // A stride leaves up to one step unused.
            .repair(
                format!("{} = {meant}", launch.label(span)),
                vec![set(span, meant)],
                extent.fills(extent.stride_slack(span, meant)),
            ),
    )
}

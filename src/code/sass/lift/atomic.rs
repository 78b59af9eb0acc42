//! Atomic operations and reductions in memory, and fences.

use super::address::Space;
use super::emitter::{Emitter, Value, Width};
use super::operands::{leading_predicates, vector};
use super::real::Modifiers;
use crate::code::sass::parse::{Instruction, Operand};

/// The modifier of each type, what PTX calls it, and how many registers it takes.
const TYPES: [(&str, &str, u8); 16] = [
    ("32", "u32", 1),
    ("S32", "s32", 1),
    ("64", "u64", 2),
    ("S64", "s64", 2),
    ("U32", "u32", 1),
    ("U64", "u64", 2),
    ("F32", "f32", 1),
    ("F64", "f64", 2),
    ("F32x2", "v2.f32", 2),
    ("F32x4", "v4.f32", 4),
    ("F16x2", "noftz.f16x2", 1),
    ("F16x4", "noftz.v2.f16x2", 2),
    ("F16x8", "noftz.v4.f16x2", 4),
    ("BF16x2", "noftz.bf16x2", 1),
    ("BF16x4", "noftz.v2.bf16x2", 2),
    ("BF16x8", "noftz.v4.bf16x2", 4),
];

pub fn lift(e: &mut Emitter, i: &Instruction) -> Option<()> {
    match (i.opcode, &i.modifiers[..], &i.operands[..]) {
        ("ATOMS", ["POPC", "INC", "32"], [unused, at]) if unused.register()?.number.is_none() => {
            let address = e.address(at, Space::Shared)?;
            e.emit(format!("red.shared.add.u32 {address}, 1"));
        }
        ("ATOMS", ["CAST", "SPIN", size @ ..], operands) => {
            compare_and_store(e, Space::Shared, size, operands)?
        }
        ("ATOM", ["E", "CAST", "SPIN", size @ ..], [done, operands @ ..])
            if done.truth() == Some(true) =>
        {
            compare_and_store(e, Space::Generic, size, operands)?
        }
        ("ATOMS", ..) => atomic(e, i, Space::Shared)?,
        ("ATOM", ..) => atomic(e, i, Space::Generic)?,
        ("ATOMG" | "REDG" | "RED", ..) => atomic(e, i, Space::Global)?,
        ("MEMBAR", [order @ ("SC" | "ALL"), within], []) => {
            let order = if *order == "SC" { "sc" } else { "acq_rel" };
            e.emit(format!("fence.{order}.{}", scope(within)?));
        }
        // Emptying the first cache is what makes the access before it acquire.
        ("CCTL", ["IVALL"], []) => e.emit("fence.acq_rel.gpu"),
        // A prefetch never faults, and the others wait for the errors of earlier accesses.
        ("CCTL", ["E", "PF1" | "PF2"], [_]) | ("ERRBAR" | "CGAERRBAR", [], []) => {}
        ("ACQBULK", [], []) => e.emit("griddepcontrol.wait"),
        ("PREEXIT", [], []) => e.emit("griddepcontrol.launch_dependents"),
        _ => return None,
    }
    Some(())
}

fn scope(modifier: &str) -> Option<&'static str> {
    match modifier {
        "CTA" | "SM" => Some("cta"),
        "GPU" => Some("gpu"),
        // Debug code ends in a fence of scope `VC`, for which the widest will do.
        "SYS" | "VC" => Some("sys"),
        _ => None,
    }
}

/// The PTX modifiers that follow `atom` or `red`, and the registers that a value takes.
fn operation(i: &Instruction, space: Space) -> Option<(String, u8)> {
    let mut modifiers = Modifiers::of(i);
    (modifiers.flag("E") == (space != Space::Shared)).then_some(())?;
    let scope = if modifiers.flag("STRONG") { modifiers.take(scope)? } else { "cta" };
    let name =
        modifiers.suffix(&["add", "min", "max", "inc", "dec", "and", "or", "xor", "exch", "cas"]);
    let ty = modifiers.take(|found| TYPES.into_iter().find(|(name, ..)| *name == found));
    let (_, ty, count) = ty.unwrap_or(TYPES[0]);
    let is_float = ty.contains('f');
    if is_float {
        // As in PTX, singles are flushed and the others are not.
        (modifiers.flag("RN") && modifiers.flag("FTZ") == ty.ends_with("f32")).then_some(())?;
    }
    modifiers.finish()?;
    let ty = match name.as_str() {
        ".add" if is_float => ty.to_owned(),
        _ if is_float => return None,
        ".add" => ty.replace('s', "u"),
        ".min" | ".max" => ty.to_owned(),
        ".inc" | ".dec" if ty == "u32" => ty.to_owned(),
        ".and" | ".or" | ".xor" | ".exch" | ".cas" => ty.replace(['s', 'u'], "b"),
        _ => return None,
    };
    Some((format!(".{scope}{}{name}.{ty}", space.suffix()), count))
}

fn atomic(e: &mut Emitter, i: &Instruction, space: Space) -> Option<()> {
    let (operation, count) = operation(i, space)?;
    let is_wide = operation.ends_with("64");
    let (done, to, at, inputs) = match leading_predicates(&i.operands) {
        ([], [at, inputs @ ..]) if i.opcode.starts_with("RED") => (None, None, at, inputs),
        (done @ ([] | [_]), [to, at, inputs @ ..]) => (done.first(), Some(to), at, inputs),
        _ => return None,
    };
    (inputs.len() == 1 + usize::from(i.has("CAS"))).then_some(())?;
    let mut operands = e.address(at, space)?;
    for input in inputs {
        let (width, values) = match is_wide {
            true => (Width::B64, vec![e.source64(input)?]),
            false => (Width::B32, e.sources(input, count)?),
        };
        let values: Vec<_> = values.iter().map(|value| e.in_register(width, value)).collect();
        operands += &format!(", {}", vector(&values));
    }
    match to {
        None if i.has("CAS") || i.has("EXCH") => return None,
        None => e.emit(format!("red{operation} {operands}")),
        Some(to) if is_wide => {
            let old = e.temporary(Width::B64);
            e.emit(format!("atom{operation} {old}, {operands}"));
            e.assign64(to, &old)?;
        }
        Some(to) => {
            let old = vector(&e.destinations(to, count)?);
            e.emit(format!("atom{operation} {old}, {operands}"));
        }
    }
    // The machine leaves some generic addresses to a loop that follows. PTX takes them all.
    done.map_or(Some(()), |done| e.assign(done, &Value::Number(1)))
}

/// Gives 1 or true if it stored, and not the old value.
fn compare_and_store(
    e: &mut Emitter,
    space: Space,
    size: &[&str],
    operands: &[Operand],
) -> Option<()> {
    let [to, at, expected, new] = operands else { return None };
    let (width, expected, new) = match size {
        [] => (Width::B32, e.source(expected)?, e.source(new)?),
        ["64"] => (Width::B64, e.source64(expected)?, e.source64(new)?),
        _ => return None,
    };
    let (address, old, ty) = (e.address(at, space)?, e.temporary(width), width.name());
    e.emit(format!("atom{}.cas.{ty} {old}, {address}, {expected}, {new}", space.suffix()));
    let stored = e.compute(Width::Pred, &format!("setp.eq.{ty}"), &[&old, &expected]);
    if to.predicate().is_some() {
        return e.assign(to, &stored);
    }
    let stored = e.select(width, &stored, &Value::Number(1), &Value::ZERO);
    e.assign_sized(to, width, &stored)
}

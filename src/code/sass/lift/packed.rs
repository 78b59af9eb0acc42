//! Instructions on the two halves of a register: `f16`, `bf16` and 16-bit integers.

use super::emitter::{Emitter, Value, Width};
use super::real::{Comparison, Format, Modifiers};
use crate::code::sass::parse::{Instruction, Kind, Operand};

pub fn lift(e: &mut Emitter, i: &Instruction) -> Option<()> {
    let lift = match i.family() {
        "HADD2" if i.has("F32") => return widen(e, i),
        "VIMNMX" | "VIMNMX3" => return integer_extreme(e, i),
        "HADD2" | "HMUL2" | "HFMA2" => arithmetic,
        "HMNMX2" => extreme,
        "HSETP2" | "HSET2" => compare,
        _ => return None,
    };
    let mut modifiers = Modifiers::of(i);
    let format = if modifiers.flag("BF16_V2") { Format::Brain } else { Format::Half };
    lift(e, i, modifiers, format)
}

/// Exactly `count` pairs. An immediate takes two operands, the high half first.
fn pairs(
    e: &mut Emitter,
    i: &Instruction,
    mut operands: &[Operand],
    format: Format,
    count: usize,
) -> Option<Vec<Value>> {
    let mut pairs = Vec::new();
    while let [first, rest @ ..] = operands {
        operands = rest;
        pairs.push(match first.kind {
            Kind::Float(high) => {
                let Kind::Float(low) = operands.split_off_first()?.kind else { return None };
                Value::word(match high.is_nan() || low.is_nan() {
                    true => e.nan_bits(i)?,
                    false => (format.encode(high) << 16 | format.encode(low)) as u32,
                })
            }
            _ => swizzled(e, first)?,
        });
    }
    (pairs.len() == count).then_some(pairs)
}

fn swizzled(e: &mut Emitter, operand: &Operand) -> Option<Value> {
    let selector = match operand.suffixes[..] {
        [] | ["H1_H0"] => None,
        ["H0_H0"] => Some("0x1010"),
        ["H1_H1"] => Some("0x3232"),
        _ => return None,
    };
    let mut word = e.bits(operand).filter(|_| operand.integer().is_none())?;
    if let Some(selector) = selector.filter(|_| word != Value::ZERO) {
        word = e.word("prmt.b32", &[&word, &0, &selector]);
    }
    e.with_signs(operand, word, 0x8000_8000)
}

/// PTX has no literal for a pair.
fn in_registers(e: &mut Emitter, pairs: &[Value]) -> Vec<Value> {
    pairs.iter().map(|pair| e.in_register(Width::B32, pair)).collect()
}

/// `bf16` has no mode that flushes.
fn flush(modifiers: &mut Modifiers, format: Format) -> String {
    if format == Format::Half { modifiers.suffix(&["ftz"]) } else { String::new() }
}

fn arithmetic(
    e: &mut Emitter,
    i: &Instruction,
    mut modifiers: Modifiers,
    format: Format,
) -> Option<()> {
    let (name, count, clamps): (_, _, &[&str]) = match (i.family(), format) {
        ("HFMA2", Format::Half) => ("fma", 3, &["sat", "relu"]),
        ("HFMA2", _) => ("fma", 3, &["relu"]),
        (family, _) => {
            let name = if family == "HADD2" { "add" } else { "mul" };
            (name, 2, if format == Format::Half { &["sat"] } else { &[] })
        }
    };
    // It only says which unit does the work.
    modifiers.flag("MMA");
    let style = flush(&mut modifiers, format) + &modifiers.suffix(clamps);
    modifiers.finish()?;
    let (to, operands) = i.operands.split_first()?;
    let pairs = pairs(e, i, operands, format, count)?;
    let result = match &pairs[..] {
        // The compiler's way to load an integer, here with a half that reads as a NaN.
        [a, Value::Number(0), number @ Value::Number(_)]
            if *a == Value::word(0x8000_8000) && style.is_empty() =>
        {
            number.clone()
        }
        _ => {
            let pairs = in_registers(e, &pairs);
            e.apply(Width::B32, &format!("{name}.rn{style}.{}x2", format.name()), &pairs)
        }
    };
    e.assign_sized(to, Width::B32, &result)
}

/// The compiler turns a half into a single by adding -0 to it.
fn widen(e: &mut Emitter, i: &Instruction) -> Option<()> {
    let (["F32"], [to, a, b]) = (&i.modifiers[..], &i.operands[..]) else { return None };
    let is_nothing = |it: &Operand| it.negated && it.register().is_some_and(|r| r.number.is_none());
    let half = e.half(if is_nothing(a) { b } else { is_nothing(b).then_some(a)? })?;
    let single = e.word("cvt.f32.f16", &[&half]);
    e.assign_sized(to, Width::B32, &single)
}

fn extreme(
    e: &mut Emitter,
    i: &Instruction,
    mut modifiers: Modifiers,
    format: Format,
) -> Option<()> {
    let style = flush(&mut modifiers, format) + &modifiers.suffix(&["NaN"]);
    modifiers.finish()?;
    let [to, operands @ .., wants_least] = &i.operands[..] else { return None };
    let pairs = pairs(e, i, operands, format, 2)?;
    let pairs = in_registers(e, &pairs);
    let result = e.extreme(wants_least, &format!("{style}.{}x2", format.name()), &pairs)?;
    e.assign_sized(to, Width::B32, &result)
}

fn integer_extreme(e: &mut Emitter, i: &Instruction) -> Option<()> {
    let ["S16x2" | "U16x2"] = i.modifiers[..] else { return None };
    let [to, operands @ .., wants_least] = &i.operands[..] else { return None };
    (operands.len() == if i.family() == "VIMNMX" { 2 } else { 3 }).then_some(())?;
    let pairs: Vec<_> = operands.iter().map(|operand| e.source(operand)).collect::<Option<_>>()?;
    let pairs = in_registers(e, &pairs);
    let result = e.extreme(wants_least, &format!(".{}", i.modifiers[0].to_lowercase()), &pairs)?;
    e.assign_sized(to, Width::B32, &result)
}

fn compare(
    e: &mut Emitter,
    i: &Instruction,
    mut modifiers: Modifiers,
    format: Format,
) -> Option<()> {
    let sets_predicates = i.family() == "HSETP2";
    let comparison = Comparison::take(&mut modifiers)?;
    let style = flush(&mut modifiers, format);
    let truth = if !sets_predicates && modifiers.flag("BF") { format.encode(1.0) } else { 0xffff };
    modifiers.finish()?;
    let (results, [operands @ .., other]) =
        i.operands.split_at_checked(1 + usize::from(sets_predicates))?
    else {
        return None;
    };
    let pairs = pairs(e, i, operands, format, 2)?;
    let (pairs, other) = (in_registers(e, &pairs), e.condition(other)?);
    let lanes = [e.temporary(Width::Pred), e.temporary(Width::Pred)];
    let opcode = format!("{}{style}.{}x2", comparison.setp, format.name());
    e.unguarded(format!("{opcode} {}|{}, {}, {}", lanes[0], lanes[1], pairs[0], pairs[1]));
    let [low, high] = lanes.map(|lane| comparison.joined(e, lane, &other));
    if let [first, second] = results {
        first.predicate().and(second.predicate())?;
        e.assign(first, &low)?;
        return e.assign(second, &high);
    }
    let [low, high] = [(low, truth), (high, truth << 16)]
        .map(|(holds, bits)| e.select(Width::B32, &holds, &Value::word(bits as u32), &Value::ZERO));
    let result = e.word("or.b32", &[&low, &high]);
    e.assign_sized(&results[0], Width::B32, &result)
}

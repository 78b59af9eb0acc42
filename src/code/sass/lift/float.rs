//! Arithmetic and comparisons of 32- and 64-bit floats.

use std::f32::consts::TAU;

use super::emitter::{Emitter, Value, Width};
use super::real::{Comparison, Format, Modifiers};
use crate::code::sass::parse::{Instruction, Kind, Operand};

pub fn lift(e: &mut Emitter, i: &Instruction) -> Option<()> {
    let format = if i.opcode.starts_with('D') { Format::Double } else { Format::Single };
    match i.family() {
        "FADD" | "DADD" => arithmetic(e, i, "add", format),
        "FMUL" if let Some(scale) = scale(i) => scaled_product(e, i, scale),
        "FMUL" | "DMUL" => arithmetic(e, i, "mul", format),
        "FFMA" | "DFMA" => arithmetic(e, i, "fma", format),
        "DSETP" if i.has("MIN") || i.has("MAX") => choose_extreme(e, i),
        "FSETP" | "DSETP" | "FSET" => compare(e, i, format),
        "FSEL" => select(e, i),
        "FMNMX" | "FMNMX3" => extreme(e, i),
        "FCHK" => check_division(e, i),
        "MUFU" => special_function(e, i),
        _ => None,
    }
}

fn reals(e: &mut Emitter, i: &Instruction, from: &[Operand], format: Format) -> Option<Vec<Value>> {
    from.iter().map(|operand| e.real(i, operand, format)).collect()
}

fn arithmetic(e: &mut Emitter, i: &Instruction, name: &str, format: Format) -> Option<()> {
    let mut modifiers = Modifiers::of(i);
    let mut opcode = name.to_owned() + &modifiers.rounding();
    if format == Format::Single {
        opcode += &(modifiers.suffix(&["ftz"]) + &modifiers.suffix(&["sat"]));
    }
    modifiers.finish()?;
    let (to, operands) = i.operands.split_first()?;
    (operands.len() == if name == "fma" { 3 } else { 2 }).then_some(())?;
    let values = reals(e, i, operands, format)?;
    let result = e.apply(format.width(), &format!("{opcode}.{}", format.name()), &values);
    e.assign_sized(to, format.width(), &result)
}

fn scale(i: &Instruction) -> Option<f32> {
    let scales = [("D8", 0.125), ("D4", 0.25), ("D2", 0.5), ("M2", 2.0), ("M4", 4.0), ("M8", 8.0)];
    scales.into_iter().find(|(name, _)| i.modifiers == [*name]).map(|(_, scale)| scale)
}

/// The two products that ptxas folds into one, with no rounding mode so that it may do so again.
fn scaled_product(e: &mut Emitter, i: &Instruction, scale: f32) -> Option<()> {
    let [to, operands @ ..] = <&[_; 3]>::try_from(&i.operands[..]).ok()?;
    let values = reals(e, i, operands, Format::Single)?;
    let product = e.apply(Width::B32, "mul.f32", &values);
    let result = e.word("mul.f32", &[&product, &literal(scale)]);
    e.assign_sized(to, Width::B32, &result)
}

fn literal(value: f32) -> Value {
    Value::Name(format!("0f{:08X}", value.to_bits()))
}

fn compare(e: &mut Emitter, i: &Instruction, format: Format) -> Option<()> {
    let mut modifiers = Modifiers::of(i);
    let comparison = Comparison::take(&mut modifiers)?;
    let flush = if format == Format::Single { modifiers.suffix(&["ftz"]) } else { String::new() };
    let gives_float = i.family() == "FSET" && modifiers.flag("BF");
    modifiers.finish()?;
    let (results, [operands @ .., other]) = i.operands.split_last_chunk::<3>()?;
    let values = reals(e, i, operands, format)?;
    let other = e.condition(other)?;
    let opcode = format!("{}{flush}.{}", comparison.setp, format.name());
    let holds = e.apply(Width::Pred, &opcode, &values);
    let fails = e.not(Width::Pred, &holds);
    let [second, first] = [fails, holds].map(|outcome| comparison.joined(e, outcome, &other));
    match results {
        [to] if gives_float => {
            let one = Value::word(1f32.to_bits());
            let result = e.select(Width::B32, &first, &one, &Value::ZERO);
            e.assign_sized(to, Width::B32, &result)
        }
        [to, opposite] if i.family() != "FSET" => {
            to.predicate().and(opposite.predicate())?;
            e.assign(to, &first)?;
            e.assign(opposite, &second)
        }
        _ => None,
    }
}

/// Says whether the first operand is the one to pick, and whether both are NaNs.
fn choose_extreme(e: &mut Emitter, i: &Instruction) -> Option<()> {
    let ([name, "AND"], [to, neither, a, b, other]) = (&i.modifiers[..], &i.operands[..]) else {
        return None;
    };
    to.predicate().and(neither.predicate()).and(other.truth().filter(|&truth| truth))?;
    let values = [e.real(i, a, Format::Double)?, e.real(i, b, Format::Double)?];
    let [a, b] = values.map(|value| e.compute(Width::B64, "mov.f64", &[&value]));
    let picked = e.compute(Width::B64, &format!("{}.f64", name.to_lowercase()), &[&a, &b]);
    let is_nan = e.compute(Width::Pred, "setp.nan.f64", &[&picked, &picked]);
    let is_first = e.compute(Width::Pred, "setp.eq.b64", &[&picked, &a]);
    e.assign(to, &is_first)?;
    e.assign(neither, &is_nan)
}

/// It also picks among the halves of doubles, so it must keep every bit.
fn select(e: &mut Emitter, i: &Instruction) -> Option<()> {
    let ([], [to, a, b, condition]) = (&i.modifiers[..], &i.operands[..]) else { return None };
    let mut word = |operand: &Operand| {
        let word = match operand.kind {
            Kind::Float(value) if value.is_nan() => Value::word(e.nan_bits(i)?),
            Kind::Float(value) => Value::word((value as f32).to_bits()),
            _ => e.bits(operand).filter(|_| operand.suffixes.is_empty())?,
        };
        e.with_signs(operand, word, 1 << 31)
    };
    let (a, b, condition) = (word(a)?, word(b)?, e.condition(condition)?);
    let result = e.select(Width::B32, &condition, &a, &b);
    e.assign_sized(to, Width::B32, &result)
}

fn extreme(e: &mut Emitter, i: &Instruction) -> Option<()> {
    let mut modifiers = Modifiers::of(i);
    let ty = modifiers.suffix(&["ftz"]) + &modifiers.suffix(&["NaN"]) + ".f32";
    modifiers.finish()?;
    let [to, operands @ .., wants_least] = &i.operands[..] else { return None };
    (operands.len() == if i.family() == "FMNMX" { 2 } else { 3 }).then_some(())?;
    let values = reals(e, i, operands, Format::Single)?;
    let result = e.extreme(wants_least, &ty, &values)?;
    e.assign_sized(to, Width::B32, &result)
}

/// Says whether a division needs its slow path. That path is right for all operands, and the fast one
/// is right for these, where nothing on the way overflows or is subnormal.
fn check_division(e: &mut Emitter, i: &Instruction) -> Option<()> {
    const LIMIT: f32 = (1u64 << 60) as f32;
    let ([], [to, operands @ ..]) = (&i.modifiers[..], &i.operands[..]) else { return None };
    to.predicate().filter(|_| operands.len() == 2)?;
    let mut is_slow = None;
    for value in reals(e, i, operands, Format::Single)? {
        let size = e.word("abs.f32", &[&value]);
        for (relation, limit) in [("ltu", LIMIT.recip()), ("gtu", LIMIT)] {
            let mut values = vec![size.clone(), literal(limit)];
            let join = if is_slow.is_some() { ".or" } else { "" };
            values.extend(is_slow);
            is_slow = Some(e.apply(Width::Pred, &format!("setp.{relation}{join}.f32"), &values));
        }
    }
    e.assign(to, &is_slow?)
}

fn special_function(e: &mut Emitter, i: &Instruction) -> Option<()> {
    let [to, from] = &i.operands[..] else { return None };
    let (opcode, format) = match i.modifiers[..] {
        ["RCP64H"] => return of_high_word(e, i, "rcp", to, from),
        ["RSQ64H"] => return of_high_word(e, i, "rsqrt", to, from),
        ["RCP"] => ("rcp.approx.ftz.f32", Format::Single),
        ["RSQ"] => ("rsqrt.approx.ftz.f32", Format::Single),
        ["SQRT"] => ("sqrt.approx.ftz.f32", Format::Single),
        ["EX2"] => ("ex2.approx.ftz.f32", Format::Single),
        ["LG2"] => ("lg2.approx.ftz.f32", Format::Single),
        ["SIN"] => ("sin.approx.ftz.f32", Format::Single),
        ["COS"] => ("cos.approx.ftz.f32", Format::Single),
        ["TANH"] => ("tanh.approx.f32", Format::Single),
        ["EX2", "F16"] => ("ex2.approx.f16", Format::Half),
        ["TANH", "F16"] => ("tanh.approx.f16", Format::Half),
        _ => return None,
    };
    let mut value = e.real(i, from, format)?;
    // The machine's angles are in turns.
    if i.has("SIN") || i.has("COS") {
        value = e.word("mul.rn.f32", &[&value, &literal(TAU)]);
    }
    let result = e.compute(format.width(), opcode, &[&value]);
    e.assign_sized(to, format.width(), &result)
}

/// The operand and the result are the high words of doubles.
fn of_high_word(
    e: &mut Emitter,
    i: &Instruction,
    name: &str,
    to: &Operand,
    from: &Operand,
) -> Option<()> {
    let value = if let Kind::Float(_) = from.kind {
        e.real(i, from, Format::Double)?
    } else {
        let high = e.bits(from).filter(|_| from.suffixes.is_empty())?;
        let high = e.with_signs(from, high, 1 << 31)?;
        let whole = e.pack(&Value::ZERO, &high);
        e.in_register(Width::B64, &whole)
    };
    let result = e.compute(Width::B64, &format!("{name}.approx.ftz.f64"), &[&value]);
    let [_, high] = e.unpack(&result);
    e.assign_sized(to, Width::B32, &high)
}

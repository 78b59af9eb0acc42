//! Integer comparisons, minima and maxima.

use super::emitter::{Emitter, LowHalf, Value, Width};
use super::operands::leading_predicates;
use crate::code::sass::parse::{Instruction, Operand};

pub fn lift(e: &mut Emitter, i: &Instruction) -> Option<()> {
    match i.family() {
        "ISETP" => compare(e, i),
        "IMNMX" | "VIMNMX" | "VIMNMX3" | "VIADDMNMX" => extreme(e, i),
        _ => None,
    }
}

/// The modifier that gives the type, its PTX name, and its width.
fn integer_type(i: &Instruction) -> (&'static str, &'static str, Width) {
    [("U32", "u32", Width::B32), ("U64", "u64", Width::B64), ("S64", "s64", Width::B64)]
        .into_iter()
        .find(|(name, ..)| i.has(name))
        .unwrap_or(("S32", "s32", Width::B32))
}

fn source(e: &mut Emitter, operand: &Operand, width: Width) -> Option<Value> {
    if width == Width::B64 { e.source64(operand) } else { e.source(operand) }
}

fn compare(e: &mut Emitter, i: &Instruction) -> Option<()> {
    let named = |names: &[&'static str]| {
        names.iter().find_map(|&name| {
            Some((name, *i.modifiers.iter().find(|found| found.eq_ignore_ascii_case(name))?))
        })
    };
    let (relation, relation_modifier) = named(&["eq", "ne", "lt", "le", "gt", "ge"])?;
    let (join, join_modifier) = named(&["and", "or", "xor"])?;
    let (type_modifier, ty, width) = integer_type(i);
    i.only(&[relation_modifier, join_modifier, type_modifier, "EX"])?;
    let ([to, opposite], [a, b, other, low @ ..]) = leading_predicates(&i.operands) else {
        return None;
    };
    let operands = [source(e, a, width)?, source(e, b, width)?];
    let other = e.condition(other)?;

    // The low half of a 64-bit comparison is unsigned, and is joined with nothing.
    let may_be_low = (ty == "u32" || ty == "s32" && ["eq", "ne"].contains(&relation))
        && low.is_empty()
        && other == Value::Number((join == "and").into());
    let kept = may_be_low.then(|| operands.each_ref().map(|operand| e.keep(operand)));
    let holds = match (low, i.has("EX")) {
        ([], false) => setp(e, relation, ty, &operands),
        ([low], true) if width == Width::B32 => high_half(e, relation, ty, &operands, low)?,
        _ => return None,
    };
    let fails = e.not(Width::Pred, &holds);
    let [second, first] = [fails, holds].map(|value| joined(e, join, value, &other));
    e.assign(to, &first)?;
    e.assign(opposite, &second)?;
    if let Some(operands) = kept.filter(|_| to != opposite) {
        e.remember(to.predicate()?, LowHalf::Comparison { relation, operands });
    }
    Some(())
}

fn setp(e: &mut Emitter, relation: &str, ty: &str, [a, b]: &[Value; 2]) -> Value {
    e.compute(Width::Pred, &format!("setp.{relation}.{ty}"), &[a, b])
}

fn joined(e: &mut Emitter, join: &str, value: Value, other: &Value) -> Value {
    match other.number() {
        Some(truth) if (truth == 1) == (join == "and") => value,
        _ => e.compute(Width::Pred, &format!("{join}.pred"), &[&value, other]),
    }
}

/// The low halves decide only where the high ones are equal.
fn high_half(
    e: &mut Emitter,
    relation: &str,
    ty: &str,
    highs: &[Value; 2],
    low: &Operand,
) -> Option<Value> {
    if let Some(LowHalf::Comparison { relation: same, operands }) = e.recall(low.predicate()?)
        && same == relation
    {
        let wholes = [0, 1].map(|side| e.pack(&operands[side], &highs[side]));
        return Some(setp(e, relation, &ty.replace("32", "64"), &wholes));
    }
    let (low, are_equal) = (e.condition(low)?, setp(e, "eq", ty, highs));
    let by_low = e.compute(Width::Pred, "and.pred", &[&are_equal, &low]);
    let strict = match relation {
        "eq" => return Some(by_low),
        "le" => "lt",
        "ge" => "gt",
        strict => strict,
    };
    let by_high = setp(e, strict, ty, highs);
    Some(e.compute(Width::Pred, "or.pred", &[&by_high, &by_low]))
}

/// The minimum where the predicate holds, and the maximum elsewhere.
fn extreme(e: &mut Emitter, i: &Instruction) -> Option<()> {
    let (type_modifier, ty, width) = integer_type(i);
    i.only(&[type_modifier, if ty == "s32" { "RELU" } else { type_modifier }])?;
    // Newer architectures print predicates that say which operand won, before or after the result.
    let (before, rest) = leading_predicates(&i.operands);
    let (to, rest) = rest.split_first()?;
    let (after, rest) = leading_predicates(rest);
    before.iter().chain(after).all(|unused| unused.truth() == Some(true)).then_some(())?;
    let count = if matches!(i.family(), "IMNMX" | "VIMNMX") { 2 } else { 3 };
    let (operands, [wants_least, unused @ ..]) = rest.split_at_checked(count)? else { return None };
    unused.iter().all(|unused| unused.truth() == Some(false)).then_some(())?;

    let mut values = Vec::new();
    if i.family() == "VIADDMNMX" && width == Width::B32 {
        let (a, b) = (e.integer(&operands[0])?, e.integer(&operands[1])?);
        values = vec![e.plus(&a, &b), e.source(&operands[2])?];
    } else {
        (count == 2 || width == Width::B32).then_some(())?;
        for operand in operands {
            values.push(source(e, operand, width)?);
        }
    }
    let wants_least = e.condition(wants_least)?;
    let [least, greatest] = ["min", "max"].map(|name| {
        let pick = |a: Value, b: &Value| e.compute(width, &format!("{name}.{ty}"), &[&a, b]);
        values[1..].iter().fold(values[0].clone(), pick)
    });
    let mut result = e.select(width, &wants_least, &least, &greatest);
    if i.has("RELU") {
        result = e.word("max.s32", &[&result, &0]);
    }
    if width == Width::B64 { e.assign64(to, &result) } else { e.assign(to, &result) }
}

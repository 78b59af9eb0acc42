//! Moves and selections, and moves between a register and the predicates.

use super::emitter::{Emitter, Value, Width, predicate_value};
use crate::code::sass::parse::{Instruction, Kind, Operand, Predicate};

pub fn lift(e: &mut Emitter, i: &Instruction) -> Option<()> {
    let (to, operands) = i.operands.split_first()?;
    if matches!(i.family(), "R2P" | "R2UP") {
        return to_predicates(e, i);
    }
    to.register()?;
    let value = match (i.family(), &i.modifiers[..], operands) {
        ("MOV" | "R2UR", [] | ["32"], [from]) => e.source(from)?,
        ("MOV", ["64"], [from]) if from.is_plain() => {
            let halves = e.halves(from)?;
            return e.assign_halves(to, &halves);
        }
        ("SEL", [], [a, b, condition]) => {
            select(e, condition, |e| Some([e.source(a)?, e.source(b)?]))?
        }
        ("SEL", ["64"], [a, b, condition]) if a.is_plain() && b.is_plain() => {
            let (a, b) = (e.halves(a)?, e.halves(b)?);
            let mut half = |n: usize| select(e, condition, |_| Some([a[n].clone(), b[n].clone()]));
            let halves = [half(0)?, half(1)?];
            return e.assign_halves(to, &halves);
        }
        ("HFMA2", [] | ["MMA"], [a, b, high, low]) if is_zero(a, true) && is_zero(b, false) => {
            Value::word(half_bits(high)? << 16 | half_bits(low)?)
        }
        ("P2R" | "P2UR", _, [file, rest, mask]) => from_predicates(e, i, file, rest, mask)?,
        _ => return None,
    };
    e.assign(to, &value)
}

fn select(
    e: &mut Emitter,
    condition: &Operand,
    choices: impl FnOnce(&mut Emitter) -> Option<[Value; 2]>,
) -> Option<Value> {
    let (predicate, [a, b]) = (condition.predicate()?, choices(e)?);
    let (yes, no) = if predicate.negated { (b, a) } else { (a, b) };
    Some(e.select(Width::B32, &predicate_value(predicate), &yes, &no))
}

/// `-0 * 0 + x` is exactly `x`, so the compiler loads an integer as two halves that way.
fn is_zero(operand: &Operand, negated: bool) -> bool {
    operand.register().is_some_and(|register| register.number.is_none())
        && operand.negated == negated
        && Operand { negated: false, ..operand.clone() }.is_plain()
}

/// The bits of a 16-bit float. Those of a NaN are not printed.
fn half_bits(operand: &Operand) -> Option<u32> {
    let Kind::Float(value) = operand.kind else { return None };
    let sign = u32::from(value.is_sign_negative()) << 15;
    if value.is_infinite() {
        return Some(sign | 0x7c00);
    }
    // Counted in the smallest subnormal, a half is 11 bits shifted left.
    let units =
        Some((value.abs() * f64::from(1 << 24)).round()).filter(|_| value.abs() <= 65504.0)?;
    let shift = (units as u64).checked_ilog2().unwrap_or(0).saturating_sub(10);
    Some(sign | ((shift << 10) + (units / f64::from(1 << shift)).round() as u32))
}

/// The predicates that a mask picks from `PR` or `UPR`.
fn picked(file: &Operand, mask: &Operand) -> Option<Vec<(u32, Predicate)>> {
    let uniform = ["PR", "UPR"].iter().position(|&name| file.name() == Some(name))? == 1;
    let mask = u8::try_from(mask.integer()?).ok()?;
    let predicate =
        |bit: u8| (bit.into(), Predicate { uniform, number: Some(bit), negated: false });
    Some((0..7).filter(|bit| mask >> bit & 1 == 1).map(predicate).collect())
}

/// The first bit of the byte that `.B1` and the like name.
fn first_bit(names: &[&str]) -> Option<u32> {
    match names {
        [] | ["B0"] => Some(0),
        ["B1"] => Some(8),
        ["B2"] => Some(16),
        ["B3"] => Some(24),
        _ => None,
    }
}

fn from_predicates(
    e: &mut Emitter,
    i: &Instruction,
    file: &Operand,
    rest: &Operand,
    mask: &Operand,
) -> Option<Value> {
    let (first, picked) = (first_bit(&i.modifiers)?, picked(file, mask)?);
    let mask = u32::try_from(mask.integer()?).ok().filter(|&mask| mask < 0x80)?;
    let mut word = e.source(rest)?;
    if word != Value::ZERO {
        word = e.word("and.b32", &[&word, &Value::word(!(mask << first))]);
    }
    for (bit, predicate) in picked {
        let set = Value::word(1 << (first + bit));
        let bit = e.select(Width::B32, &predicate_value(predicate), &set, &Value::ZERO);
        word = if word == Value::ZERO { bit } else { e.word("or.b32", &[&word, &bit]) };
    }
    Some(word)
}

fn to_predicates(e: &mut Emitter, i: &Instruction) -> Option<()> {
    i.only(&[])?;
    let [file, from, mask] = &i.operands[..] else { return None };
    let first = first_bit(&from.suffixes)?;
    let word = e.source(&Operand { suffixes: Vec::new(), ..from.clone() })?;
    for (bit, predicate) in picked(file, mask)? {
        let bit = e.word("and.b32", &[&word, &Value::word(1 << (first + bit))]);
        let is_set = e.compute(Width::Pred, "setp.ne.u32", &[&bit, &0]);
        e.set_predicate(predicate, &is_set);
    }
    Some(())
}

//! `IMAD`, which the compiler also uses to move, add and shift, and the dot products.

use super::add::{Sum, term};
use super::emitter::{Emitter, Term, Value, Width};
use super::operands::leading_predicates;
use crate::code::sass::parse::{Instruction, Operand};

pub fn lift(e: &mut Emitter, i: &Instruction) -> Option<()> {
    match i.family() {
        "IMAD" if i.has("WIDE") || i.has("HI") => wide(e, i),
        "IMAD" => narrow(e, i),
        "IDP" => dot_product(e, i),
        _ => None,
    }
}

fn narrow(e: &mut Emitter, i: &Instruction) -> Option<()> {
    i.only(&["MOV", "IADD", "SHL", "U32", "X"])?;
    let [to, a, b, c, carries_in @ ..] = &i.operands[..] else { return None };
    let extended = i.has("X");
    let (a, b, c) = (e.source(a)?, e.source(b)?, term(e, c, extended)?);
    let product = match (a.number(), b.number()) {
        (Some(0), _) | (_, Some(0)) => Value::ZERO,
        (_, Some(1)) => a,
        (_, Some(factor)) if i.has("SHL") && (factor as u32).is_power_of_two() => {
            e.shifted_left(&a, factor.trailing_zeros())
        }
        _ if extended || c.subtracted || c.value == Value::ZERO => e.word("mul.lo.s32", &[&a, &b]),
        _ => {
            (carries_in.is_empty() && to.register().is_some()).then_some(())?;
            let result = e.word("mad.lo.s32", &[&a, &b, &c.value]);
            return e.assign(to, &result);
        }
    };
    let terms = vec![Term { value: product, subtracted: false }, c];
    Sum { to, terms, carries_out: &[], carries_in, extended, shifted: None }.emit(e)
}

/// A 64-bit product plus a pair. `.HI` keeps only the high half.
fn wide(e: &mut Emitter, i: &Instruction) -> Option<()> {
    i.only(&[if i.has("HI") { "HI" } else { "WIDE" }, "U32", "X"])?;
    let (to, rest) = i.operands.split_first()?;
    let (carry_out, [a, b, c, carry_in @ ..]) = leading_predicates(rest) else { return None };
    (carry_out.len() <= 1 && carry_in.len() == usize::from(i.has("X"))).then_some(())?;
    (to.register().is_some() && c.integer().is_none()).then_some(())?;
    let carry_out = carry_out.first().filter(|carry| carry.truth().is_none());
    let ty = if i.has("U32") { "u32" } else { "s32" };
    let (a, b) = (e.source(a)?, e.source(b)?);

    // With a low half of 0 to add, nothing carries into the high one.
    let adds_no_low = c.is_plain() && c.register().and_then(|low| e.number_in(low)) == Some(0);
    if i.has("HI") && adds_no_low && carry_out.is_none() && carry_in.is_empty() {
        let ([_, high], product) = (e.halves(c)?, e.word(&format!("mul.hi.{ty}"), &[&a, &b]));
        let result = e.plus(&product, &high);
        return e.assign(to, &result);
    }

    let (addend, carry_in) = addend(e, c, carry_in.first())?;
    let mut sum = match addend {
        Value::Number(0) => e.compute(Width::B64, &format!("mul.wide.{ty}"), &[&a, &b]),
        _ => e.compute(Width::B64, &format!("mad.wide.{ty}"), &[&a, &b, &addend]),
    };
    let mut carried = e.compute(Width::Pred, "setp.lt.u64", &[&sum, &addend]);
    if carry_in != Value::ZERO {
        let (before, one) = (sum, e.select(Width::B64, &carry_in, &Value::Number(1), &Value::ZERO));
        sum = e.compute(Width::B64, "add.s64", &[&before, &one]);
        carried = e.compute(Width::Pred, "setp.lt.or.u64", &[&sum, &before, &carried]);
    }
    if let Some(carry) = carry_out {
        (!c.negated).then(|| e.assign(carry, &carried))??;
    }
    if i.has("WIDE") {
        return e.assign64(to, &sum);
    }
    let [_, high] = e.unpack(&sum);
    e.assign(to, &high)
}

/// The pair to add, and the carry.
fn addend(e: &mut Emitter, c: &Operand, carry: Option<&Operand>) -> Option<(Value, Value)> {
    (!c.absolute && c.suffixes.is_empty()).then_some(())?;
    let pair = e.bits64(c)?;
    let pair = match (c.negated, c.inverted, carry) {
        (false, false, _) => pair,
        (true, false, None) => e.compute(Width::B64, "neg.s64", &[&pair]),
        (false, true, Some(_)) => e.not(Width::B64, &pair),
        _ => return None,
    };
    Some((pair, carry.map_or(Some(Value::ZERO), |carry| e.condition(carry))?))
}

fn dot_product(e: &mut Emitter, i: &Instruction) -> Option<()> {
    let (opcode, left, right) = match i.modifiers[..] {
        ["4A", left @ ("U8" | "S8"), right] => ("dp4a", left, right),
        ["2A", "LO", left @ ("U16" | "S16"), right] => ("dp2a.lo", left, right),
        ["2A", "HI", left @ ("U16" | "S16"), right] => ("dp2a.hi", left, right),
        _ => return None,
    };
    let [to, a, b, c] = &i.operands[..] else { return None };
    (["U8", "S8"].contains(&right) && to.register().is_some()).then_some(())?;
    let [left, right] = [left, right].map(|ty| if ty.starts_with('U') { "u32" } else { "s32" });
    let (a, b, c) = (e.source(a)?, e.source(b)?, e.source(c)?);
    let result = e.word(&format!("{opcode}.{left}.{right}"), &[&a, &b, &c]);
    e.assign(to, &result)
}

//! Integer arithmetic.

use super::decoder::{Decoder, lanewise, only, sole_type};
use crate::code::ptx::{Instruction, Type};
use crate::interpreter::ir::{Meaning, Reduction, Src, mask};

pub fn decode(d: &mut Decoder, i: &Instruction) -> Option<()> {
    match i.opcode() {
        "dp4a" | "dp2a" => return dot_product(d, i),
        "addc" | "subc" | "madc" => return with_carry(d, i),
        _ if i.has("cc") => return with_carry(d, i),
        "mul" | "mad" | "mul24" | "mad24" => return multiply(d, i),
        _ => {}
    }
    let ty = sole_type(i)?;
    let number = move |value| ty.number(value);
    let means = |meaning| if ty.lanes == 1 { meaning } else { Meaning::Opaque };
    if matches!(i.opcode(), "add" | "sub") && i.has("sat") {
        only(i, &["sat"])?;
        let sign = if i.opcode() == "add" { 1 } else { -1 };
        let eval = move |[a, b, ..]: [u64; 4]| saturate(ty, number(a) + sign * number(b));
        return d.compute(i, &[ty; 2], Meaning::Opaque, eval);
    }
    if let Some(pick @ (Reduction::Min | Reduction::Max)) = Reduction::parse(i.opcode()) {
        only(i, &["relu"])?;
        let floor = if i.has("relu") { 0 } else { i128::MIN };
        let name = if pick == Reduction::Min { "min" } else { "max" };
        let meaning = if i.has("relu") { Meaning::Opaque } else { means(Meaning::Named(name)) };
        let eval = lanewise(ty, move |[a, b, ..]| number(pick.apply(ty, a, b)).max(floor) as u64);
        return d.compute(i, &[ty; 2], meaning, eval);
    }
    only(i, &[])?;
    if i.opcode() == "add" {
        let eval = lanewise(ty, |[a, b, ..]| a.wrapping_add(b));
        return d.compute(i, &[ty; 2], means(Meaning::Add), eval);
    }
    (ty.lanes == 1).then_some(())?;
    match i.opcode() {
        "sub" => d.compute(i, &[ty; 2], Meaning::Sub, |[a, b, ..]| a.wrapping_sub(b)),
        "neg" => d.compute(i, &[ty], Meaning::Neg, |[a, ..]| a.wrapping_neg()),
        "abs" => d.compute(i, &[ty], Meaning::Named("abs"), move |[a, ..]| {
            number(a).unsigned_abs() as u64
        }),
        // Division by zero does not fault; PTX leaves its result open.
        "div" => d.compute(i, &[ty; 2], Meaning::Named("/"), move |[a, b, ..]| {
            number(a).checked_div(number(b)).unwrap_or(-1) as u64
        }),
        "rem" => d.compute(i, &[ty; 2], Meaning::Named("%"), move |[a, b, ..]| {
            number(a).checked_rem(number(b)).unwrap_or(-1) as u64
        }),
        "sad" => d.compute(i, &[ty; 3], Meaning::Named("sad"), move |[a, b, c, _]| {
            c.wrapping_add(number(a).abs_diff(number(b)) as u64)
        }),
        _ => None,
    }
}

/// The nearest value that `ty` can hold.
pub fn saturate(ty: Type, value: i128) -> u64 {
    let highest = i128::from(mask(ty.bits - u8::from(ty.is_signed())));
    value.clamp(if ty.is_signed() { !highest } else { 0 }, highest) as u64
}

fn multiply(d: &mut Decoder, i: &Instruction) -> Option<()> {
    only(i, &["lo", "hi", "wide"])?;
    let ty = sole_type(i)?;
    let types = &[ty; 3][..if i.opcode().starts_with("mad") { 3 } else { 2 }];
    let short = i.opcode().ends_with("24");
    let factor = if short { Type { bits: 24, ..ty } } else { ty };
    if i.has("hi") {
        let shift = if short { 16 } else { ty.bits };
        let meaning =
            if types.len() == 2 && !short { Meaning::Named("mulhi") } else { Meaning::Opaque };
        return d.compute(i, types, meaning, move |[a, b, c, _]| {
            c.wrapping_add((factor.number(a).wrapping_mul(factor.number(b)) >> shift) as u64)
        });
    }
    let (dst, srcs) = d.operands(i, types)?;
    let meaning = Meaning::Multiply { wide: short || i.has("wide") };
    d.assign((factor, meaning), dst, srcs, move |[a, b, c, _]| {
        factor.extend(a).wrapping_mul(factor.extend(b)).wrapping_add(c)
    });
    Some(())
}

/// Extended precision. The carry flag is one more register.
fn with_carry(d: &mut Decoder, i: &Instruction) -> Option<()> {
    only(i, &["cc", "lo", "hi"])?;
    let ty = sole_type(i)?;
    let operation = i.opcode().strip_suffix('c').unwrap_or(i.opcode());
    ["add", "sub", "mad"].contains(&operation).then_some(())?;
    let (subtracts, multiplies) = (operation == "sub", operation == "mad");
    let shift = if i.has("hi") { ty.bits } else { 0 };
    let low = move |value: u64| i128::from(value & mask(ty.bits));
    let total = move |[carry, a, b, c]: [u64; 4]| {
        if multiplies {
            low((ty.number(a).wrapping_mul(ty.number(b)) >> shift) as u64) + low(c) + low(carry)
        } else if subtracts {
            low(a) - low(b) - low(carry)
        } else {
            low(a) + low(b) + low(carry)
        }
    };

    let (dst, mut srcs) = d.operands(i, &[ty; 3][..if multiplies { 3 } else { 2 }])?;
    let carry = d.carry.unwrap_or_else(|| d.temporary(1));
    d.carry = Some(carry);
    srcs.insert(0, if operation == i.opcode() { Src::Constant(0) } else { carry.into() });
    let result = d.temporary(ty.bits);
    d.assign((ty, Meaning::Opaque), result, srcs.clone(), move |args| total(args) as u64);
    if i.has("cc") {
        d.assign((ty, Meaning::Opaque), carry, srcs, move |args| (total(args) >> ty.bits) as u64);
    }
    d.copy(ty, dst, result.into());
    Some(())
}

fn dot_product(d: &mut Decoder, i: &Instruction) -> Option<()> {
    only(i, &["lo", "hi"])?;
    let [left, right] = i.types().collect::<Vec<_>>()[..] else { return None };
    let count = if i.opcode() == "dp4a" { 4 } else { 2 };
    let skipped = if i.has("hi") { 16 } else { 0 };
    let (left, right) = (Type { bits: 32 / count, ..left }, Type { bits: 8, ..right });
    d.compute(i, &[Type::U32; 3], Meaning::Opaque, move |[a, b, c, _]| {
        let product = |k| left.number(a >> (k * left.bits)) * right.number(b >> (skipped + 8 * k));
        c.wrapping_add((0..count).map(product).sum::<i128>() as u64)
    })
}

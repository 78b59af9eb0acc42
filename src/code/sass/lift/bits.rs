//! Shifts, permutations, bit fields and absolute values.

use super::emitter::{Emitter, Value, Width};
use crate::code::sass::parse::{Instruction, Operand};

pub fn lift(e: &mut Emitter, i: &Instruction) -> Option<()> {
    let (to, operands) = i.operands.split_first()?;
    to.register()?;
    let mode = if i.has("W") { "wrap" } else { "clamp" };
    let ty = if i.has("U32") { "u32" } else { "s32" };
    let result = match (i.family(), operands) {
        ("SHF", [low, amount, high]) => funnel_shift(e, i, [low, amount, high])?,
        ("PRMT", [a, selector, b]) => permute(e, i, [a, selector, b])?,
        ("SGXT", [value, length]) => {
            i.only(&["U32", "W"])?;
            match (e.source(value)?, e.source(length)?) {
                (value, Value::Number(length @ 1..32)) if i.has("U32") => {
                    e.word("and.b32", &[&value, &((1i64 << length) - 1)])
                }
                (value, Value::Number(length @ (8 | 16))) => e.sign_extended(&value, length as u32),
                (value, length) => e.word(&format!("szext.{mode}.{ty}"), &[&value, &length]),
            }
        }
        ("VABSDIFF", [a, b, c]) => {
            i.only(&["U32"])?;
            let (a, b, c) = (e.source(a)?, e.source(b)?, e.source(c)?);
            e.word(&format!("sad.{ty}"), &[&a, &b, &c])
        }
        ("BMSK", [start, length]) => {
            i.only(&["W"])?;
            let (start, length) = (e.source(start)?, e.source(length)?);
            e.word(&format!("bmsk.{mode}.b32"), &[&start, &length])
        }
        ("FLO", [unused @ .., value]) if unused.iter().all(|found| found.truth() == Some(true)) => {
            i.only(&["U32", "SH"])?;
            let (value, form) = (e.integer(value)?, if i.has("SH") { ".shiftamt" } else { "" });
            e.word(&format!("bfind{form}.{ty}"), &[&value])
        }
        (family @ ("POPC" | "BREV" | "IABS"), [value]) => {
            i.only(&[])?;
            let opcode = match family {
                "POPC" => "popc.b32",
                "BREV" => "brev.b32",
                _ => "abs.s32",
            };
            let value = e.integer(value)?;
            e.word(opcode, &[&value])
        }
        _ => return None,
    };
    e.assign(to, &result)
}

/// Shifts a pair, and keeps one half. The type says how far it can shift, and what comes in at the top.
fn funnel_shift(e: &mut Emitter, i: &Instruction, operands: [&Operand; 3]) -> Option<Value> {
    let direction = ["L", "R"].into_iter().find(|found| i.has(found))?;
    let ty = ["U32", "S32", "U64", "S64"].into_iter().find(|found| i.has(found))?;
    i.only(&[direction, ty, "W", "HI"])?;
    let [low, mut amount, high] =
        [e.source(operands[0])?, e.source(operands[1])?, e.source(operands[2])?];
    let (is_wide, sign) = (ty.ends_with("64"), if ty.starts_with('S') { 's' } else { 'u' });
    if i.has("W") {
        let mask = if is_wide { 63 } else { 31 };
        amount = match amount {
            Value::Number(amount) => Value::Number(amount & mask),
            _ => e.word("and.b32", &[&amount, &mask]),
        };
    }
    Some(match (direction, i.has("HI")) {
        ("L", false) => e.word("shl.b32", &[&low, &amount]),
        ("R", true) => e.word(&format!("shr.{sign}32"), &[&high, &amount]),
        (_, keeps_high) if is_wide => {
            let opcode = if keeps_high { "shl.b64".to_owned() } else { format!("shr.{sign}64") };
            let pair = e.pack(&low, &high);
            let shifted = e.compute(Width::B64, &opcode, &[&pair, &amount]);
            e.unpack(&shifted)[usize::from(keeps_high)].clone()
        }
        ("L", _) if low == Value::ZERO => e.word("shl.b32", &[&high, &amount]),
        ("L", _) => e.word("shf.l.clamp.b32", &[&low, &high, &amount]),
        _ if high == Value::ZERO => e.word("shr.u32", &[&low, &amount]),
        _ => e.word("shf.r.clamp.b32", &[&low, &high, &amount]),
    })
}

fn permute(e: &mut Emitter, i: &Instruction, [a, selector, b]: [&Operand; 3]) -> Option<Value> {
    let mode = match i.modifiers[..] {
        [] => String::new(),
        [mode @ ("F4E" | "B4E" | "RC8" | "ECL" | "ECR" | "RC16")] => {
            format!(".{}", mode.to_lowercase())
        }
        _ => return None,
    };
    let (a, selector, b) = (e.source(a)?, e.source(selector)?, e.source(b)?);
    // Any byte of a `b` that is 0 is the same as its first.
    let plain = selector.number().filter(|_| mode.is_empty()).map(|selector| {
        let from_b = if b == Value::ZERO { selector & 0x4444 } else { 0 };
        selector & 0xffff & !(from_b << 1 | from_b >> 1 | from_b >> 2)
    });
    // The compiler's ways to copy and widen a narrow integer.
    Some(match plain {
        Some(0x3210) => a,
        Some(0x8880) => e.sign_extended(&a, 8),
        Some(0x9910) => e.sign_extended(&a, 16),
        Some(0x4440) if b == Value::ZERO => e.word("and.b32", &[&a, &0xff]),
        Some(0x4410) if b == Value::ZERO => e.word("and.b32", &[&a, &0xffff]),
        Some(0x4432) if b == Value::ZERO => e.word("shr.u32", &[&a, &16]),
        _ => e.word(&format!("prmt.b32{mode}"), &[&a, &b, &selector]),
    })
}

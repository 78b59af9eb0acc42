//! Logic, shifts and bit fields.

use super::decoder::{Decoder, only, sole_type};
use crate::code::ptx::{Instruction, Type};
use crate::interpreter::ir::{Meaning, mask};

const U32: Type = Type::U32;

pub fn decode(d: &mut Decoder, i: &Instruction) -> Option<()> {
    let ty = sole_type(i)?;
    let width = u32::from(ty.bits);
    let clamps = i.has("clamp");
    let named = Meaning::Named;
    only(
        i,
        match i.opcode() {
            "shf" => &["l", "r", "clamp", "wrap"],
            "bmsk" | "szext" => &["clamp", "wrap"],
            "bfind" => &["shiftamt"],
            "prmt" => &["f4e", "b4e", "rc8", "ecl", "ecr", "rc16"],
            _ => &[],
        },
    )?;
    let amount = move |n: u64| if clamps { (n as u32).min(32) } else { n as u32 % 32 };
    match i.opcode() {
        "and" => d.compute(i, &[ty; 2], Meaning::And, |[a, b, ..]| a & b),
        "or" => d.compute(i, &[ty; 2], Meaning::Or, |[a, b, ..]| a | b),
        "xor" => d.compute(i, &[ty; 2], Meaning::Xor, |[a, b, ..]| a ^ b),
        "not" => d.compute(i, &[ty], Meaning::Not, |[a, ..]| !a),
        "cnot" => d.compute(i, &[ty], named("!"), move |[a, ..]| (ty.extend(a) == 0).into()),
        "shl" => d.compute(i, &[ty, U32], Meaning::Shl, |[a, n, ..]| a.unbounded_shl(n as u32)),
        "shr" => d.compute(i, &[ty, U32], Meaning::Shr, move |[a, n, ..]| {
            (ty.number(a) >> (n as u32).min(64)) as u64
        }),
        "shf" if i.has("l") => d.compute(i, &[ty; 3], named("shf.l"), move |[a, b, n, _]| {
            join(a, b) << amount(n) >> 32
        }),
        "shf" => {
            d.compute(i, &[ty; 3], named("shf.r"), move |[a, b, n, _]| join(a, b) >> amount(n))
        }
        "lop3" => d.compute(i, &[ty; 4], named("lop3"), look_up),
        "prmt" => {
            let selectors = permutations(i);
            d.compute(i, &[ty; 3], named("prmt"), move |[a, b, c, _]| {
                permute(join(a, b), selectors.map_or(c, |table| table[c as usize % 4]))
            })
        }
        "bfe" => d.compute(i, &[ty, U32, U32], named("bfe"), move |[a, start, length, _]| {
            let field = Type { bits: (length as u8).min(ty.bits), ..ty };
            let shifted = (ty.number(a) >> (start as u8).min(64)) as u64;
            if field.bits == 0 { 0 } else { field.extend(shifted) }
        }),
        "bfi" => d.compute(i, &[ty, ty, U32, U32], named("bfi"), |[a, b, start, length]| {
            let start = u32::from(start as u8);
            let field = mask(length as u8).unbounded_shl(start);
            b & !field | a.unbounded_shl(start) & field
        }),
        "bfind" => {
            let from_top = i.has("shiftamt");
            d.compute(i, &[ty], named("bfind"), move |[a, ..]| {
                let number = ty.number(a);
                let highest = number.max(!number).checked_ilog2();
                highest.map_or(u64::MAX, |bit| if from_top { width - 1 - bit } else { bit }.into())
            })
        }
        "brev" => {
            d.compute(i, &[ty], named("brev"), move |[a, ..]| a.reverse_bits() >> (64 - width))
        }
        "clz" => d.compute(i, &[ty], named("clz"), move |[a, ..]| {
            ((a & mask(width)).leading_zeros() + width - 64).into()
        }),
        "popc" => {
            d.compute(i, &[ty], named("popc"), move |[a, ..]| ty.extend(a).count_ones().into())
        }
        "bmsk" => d.compute(i, &[ty; 2], named("bmsk"), move |[start, length, ..]| {
            mask(amount(length)) << amount(start)
        }),
        "szext" => d.compute(i, &[ty; 2], named("szext"), move |[a, n, ..]| match amount(n) {
            0 => 0,
            bits => Type { bits: bits as u8, ..ty }.extend(a),
        }),
        "fns" => d.compute(i, &[ty; 3], named("fns"), nth_set_bit),
        _ => None,
    }
}

fn join(low: u64, high: u64) -> u64 {
    low & mask(32u8) | high << 32
}

fn look_up([a, b, c, table]: [u64; 4]) -> u64 {
    let pick = |value: u64, wanted: u64| if wanted == 0 { !value } else { value };
    let rows = (0..8).filter(|row| table >> row & 1 == 1);
    rows.fold(0, |result, row| result | pick(a, row & 4) & pick(b, row & 2) & pick(c, row & 1))
}

/// For each of `prmt`'s named modes, the plain selector that each of its four cases amounts to.
fn permutations(i: &Instruction) -> Option<[u64; 4]> {
    i.modifiers().find_map(|mode| match mode {
        "f4e" => Some([0x3210, 0x4321, 0x5432, 0x6543]),
        "b4e" => Some([0x5670, 0x6701, 0x7012, 0x0123]),
        "rc8" => Some([0x0000, 0x1111, 0x2222, 0x3333]),
        "ecl" => Some([0x3210, 0x3211, 0x3222, 0x3333]),
        "ecr" => Some([0x0000, 0x1110, 0x2210, 0x3210]),
        "rc16" => Some([0x1010, 0x3232, 0x1010, 0x3232]),
        _ => None,
    })
}

fn permute(bytes: u64, selectors: u64) -> u64 {
    let byte = |place: usize| {
        let selector = selectors >> (4 * place);
        let byte = (bytes >> (8 * (selector & 7))) as u8;
        if selector & 8 == 0 { byte } else { (byte as i8 >> 7) as u8 }
    };
    u32::from_le_bytes(std::array::from_fn(byte)).into()
}

fn nth_set_bit([bits, base, offset, _]: [u64; 4]) -> u64 {
    let (base, offset) = (base % 32, offset as i32);
    let is_set = |bit: &u64| bits >> bit & 1 == 1;
    let skipped = offset.unsigned_abs().saturating_sub(1) as usize;
    let found = match offset {
        0 => Some(base).filter(is_set),
        1.. => (base..32).filter(is_set).nth(skipped),
        _ => (0..=base).rev().filter(is_set).nth(skipped),
    };
    found.unwrap_or(u64::MAX)
}

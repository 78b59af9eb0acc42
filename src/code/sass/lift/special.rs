//! Special registers.

use super::emitter::{Emitter, Value, Width};
use super::operands::leading_predicates;
use super::unlifted::result_registers;
use crate::code::sass::parse::{Instruction, Kind, Operand, Register};

const WORDS: [(&str, &str); 16] = [
    ("SR_TID.X", "%tid.x"),
    ("SR_TID.Y", "%tid.y"),
    ("SR_TID.Z", "%tid.z"),
    ("SR_CTAID.X", "%ctaid.x"),
    ("SR_CTAID.Y", "%ctaid.y"),
    ("SR_CTAID.Z", "%ctaid.z"),
    ("SR_LANEID", "%laneid"),
    ("SR_EQMASK", "%lanemask_eq"),
    ("SR_LTMASK", "%lanemask_lt"),
    ("SR_LEMASK", "%lanemask_le"),
    ("SR_GTMASK", "%lanemask_gt"),
    ("SR_GEMASK", "%lanemask_ge"),
    ("SR_VIRTUALSMID", "%smid"),
    ("SR_CLOCKLO", "%clock"),
    ("SR_GLOBALTIMERLO", "%globaltimer_lo"),
    ("SR_GLOBALTIMERHI", "%globaltimer_hi"),
];

/// How far the uses of a block's rank are looked for.
const FARTHEST_USE: usize = 4096;

pub fn lift(e: &mut Emitter, i: &Instruction) -> Option<()> {
    let [to, from] = &i.operands[..] else { return None };
    let (register, name) = (to.register()?, from.name()?);
    match (i.opcode, &i.modifiers[..]) {
        ("S2R" | "S2UR", []) | ("CS2R" | "CS2UR", ["32"]) => {}
        ("CS2R" | "CS2UR", []) => return pair(e, to, name),
        _ => return None,
    }
    let value = match name {
        "SRZ" => Value::ZERO,
        // Debug code traps if the stack pointer is below this. An overflow shows at the next access.
        "SR_LMEMHIOFF" => Value::ZERO,
        "SR_SWINHI" => {
            let start = e.generic_shared_start();
            e.unpack(&start)[1].clone()
        }
        // Shared addresses are lifted as those of a cluster's first block, which is also its only one.
        "SR_CgaCtaId" if all_uses(e, i, register, makes_shared_address) => Value::ZERO,
        "SR_CgaSize" if all_uses(e, i, register, indexes_bank) => Value::Number(1),
        _ => e.word("mov.u32", &[&WORDS.iter().find(|(found, _)| *found == name)?.1]),
    };
    e.assign(to, &value)
}

fn pair(e: &mut Emitter, to: &Operand, name: &str) -> Option<()> {
    let value = match name {
        "SRZ" => Value::ZERO,
        "SR_CLOCKLO" => e.compute(Width::B64, "mov.u64", &[&"%clock64"]),
        "SR_GLOBALTIMERLO" => e.compute(Width::B64, "mov.u64", &[&"%globaltimer"]),
        _ => return None,
    };
    e.assign64(to, &value)
}

/// Whether every instruction that reads what `i` writes is of one kind, as far as the next jump.
fn all_uses(
    e: &Emitter,
    i: &Instruction,
    register: Register,
    is: fn(&Instruction) -> bool,
) -> bool {
    let later = &e.code[e.code.partition_point(|found| found.offset <= i.offset)..];
    let names_it = |operand: &Operand| match operand.kind {
        Kind::Register(found) => found == register,
        Kind::Constant(constant) => constant.index == Some(register),
        Kind::Address(address) => [address.base, address.uniform].contains(&Some(register)),
        _ => false,
    };
    for next in later.iter().take(FARTHEST_USE) {
        // Predicates that are set may come before the result, but a comparison sets nothing else.
        let skipped = if next.opcode.contains("SETP") {
            0
        } else {
            leading_predicates(&next.operands).0.len()
        };
        let Some((first, rest)) = next.operands[skipped..].split_first() else { continue };
        if rest.iter().any(names_it) && !is(next) {
            return false;
        }
        let jumps = next.opcode == "BRA" && next.guard.is_none() && next.operands.len() == 1;
        let mut written =
            (0..result_registers(next)).filter_map(|place| first.register()?.plus(place));
        if jumps || written.any(|found| found == register) {
            break;
        }
    }
    true
}

/// The rank goes in the top byte.
fn makes_shared_address(i: &Instruction) -> bool {
    let has = |number| i.operands.iter().any(|operand| operand.integer() == Some(number));
    match i.family() {
        "LEA" | "SHF" => has(24),
        "IMAD" => has(1 << 24),
        "PRMT" => has(0x654),
        _ => false,
    }
}

fn indexes_bank(i: &Instruction) -> bool {
    matches!(i.family(), "IMAD" | "LEA" | "SHF" | "LDC" | "LDCU")
}

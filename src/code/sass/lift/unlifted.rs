//! What stands for an instruction that no family lifts: unknown results, or the end of the thread.

use super::emitter::Emitter;
use super::operands::leading_predicates;
use crate::code::sass::parse::{Instruction, Kind, Operand, Predicate};

/// These do nothing but set the registers and predicates at the start of their operands. Uniform twins
/// count too.
const COMPUTING: &str = "B2R BMMA BMSK BREV CS2R CS2UR DADD DFMA DMMA DMNMX DMUL DSETP F2F F2FP F2I \
    F2IP FADD FADD2 FCHK FFMA FFMA2 FLO FMNMX FMNMX3 FMUL FMUL2 FRND FSEL FSET FSETP FSWZADD HADD2 \
    HFMA2 HMMA HMNMX2 HMUL2 HSET2 HSETP2 I2F I2FP I2I I2IP IABS IADD IADD3 IDP IMAD IMMA IMNMX ISETP \
    LDC LDCU LEA LEPC LOP3 MATCH MOV MOVM MUFU OMMA P2R P2UR PLOP3 POPC PRMT QMMA QSPC R2P R2UP R2UR \
    REDUX S2R S2UR SEL SGXT SHF SHFL VABSDIFF VABSDIFF4 VIADD VIADDMNMX VIMNMX VIMNMX3 VOTE VOTEU";

pub fn lift(e: &mut Emitter, i: &Instruction) -> Option<()> {
    let word = |text: &str| text.replace(|found: char| !found.is_ascii_alphanumeric(), "_");
    let opcode = if i.opcode.is_empty() { "_".to_owned() } else { word(i.opcode) };
    let modifiers: String = i.modifiers.iter().map(|found| format!(".{}", word(found))).collect();
    e.note(format!("// unlifted: {opcode}{modifiers}"));

    let is_it = |name| name == i.opcode || Some(name) == i.opcode.strip_prefix('U');
    if i.malformed || !COMPUTING.split_whitespace().any(is_it) {
        e.emit(format!("unlifted.stop.{opcode}"));
    }
    let mut results = Vec::new();
    for operand in written(i) {
        match operand.kind {
            Kind::Register(first) if first.number.is_some() => {
                let registers = (0..result_registers(i)).filter_map(|place| first.plus(place));
                results.extend(registers.map(|register| e.written(register)));
            }
            Kind::Predicate(found) if found.number.is_some() => {
                results.push(e.written_predicate(found));
            }
            Kind::Name(file @ ("PR" | "UPR")) => results.extend((0..7).map(|number| {
                let (uniform, number) = (file == "UPR", Some(number));
                e.written_predicate(Predicate { uniform, number, negated: false })
            })),
            _ => {}
        }
    }
    results.iter().for_each(|result| e.emit(format!("unlifted.{opcode} {result}")));
    Some(())
}

/// Results come first: at most one register, with predicates before or after it.
fn written<'o>(i: &'o Instruction) -> &'o [Operand<'o>] {
    let (before, rest) = leading_predicates(&i.operands);
    let sets_only_predicates = i.opcode.contains("SETP") || ["PLOP3", "FCHK"].contains(&i.family());
    let count = match rest {
        _ if sets_only_predicates => before.len().min(2),
        [first, rest @ ..] if first.register().is_some() => {
            // The last operand of a vote is its input.
            let after = leading_predicates(rest).0.len();
            before.len() + 1 + after
                - usize::from(after > 0 && after == rest.len() && i.opcode.starts_with("VOTE"))
        }
        [first, ..] if first.name().is_some() => before.len() + 1,
        _ => before.len(),
    };
    &i.operands[..count]
}

/// At the most.
pub fn result_registers(i: &Instruction) -> u8 {
    let is_wide = |found: &&str| found.ends_with("64") || *found == "WIDE";
    if i.opcode == "DMMA" {
        if i.has("884") || i.has("8x8x4") { 4 } else { 8 }
    } else if i.opcode.ends_with("MMA") || i.has("128") || i.opcode == "LDSM" && i.has("4") {
        4
    } else if i.modifiers.iter().any(is_wide)
        || i.opcode == "LDSM" && i.has("2")
        || i.opcode.starts_with('D')
        || i.opcode.starts_with("CS2") && !i.has("32")
        || ["FADD2", "FMUL2", "FFMA2", "LEPC"].contains(&i.opcode)
    {
        2
    } else {
        1
    }
}

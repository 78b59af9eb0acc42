//! Asynchronous copies from global to shared memory.

use super::address::Space;
use super::emitter::{Emitter, Value, Width};
use super::real::Modifiers;
use crate::code::sass::parse::{Instruction, Kind, Operand};

pub fn lift(e: &mut Emitter, i: &Instruction) -> Option<()> {
    match (i.opcode, &i.modifiers[..], &i.operands[..]) {
        ("LDGSTS", _, [to, from, reads @ ..]) => copy(e, i, to, from, reads)?,
        ("LDGDEPBAR", [], []) => e.emit("cp.async.commit_group"),
        ("DEPBAR", ["LE"], [board, pending]) if board.name() == Some("SB0") => {
            e.emit(format!("cp.async.wait_group {}", u8::try_from(pending.integer()?).ok()?));
        }
        _ => return None,
    }
    Some(())
}

/// What is not read is filled with zeros.
fn copy(
    e: &mut Emitter,
    i: &Instruction,
    to: &Operand,
    from: &Operand,
    reads: &[Operand],
) -> Option<()> {
    let mut modifiers = Modifiers::of(i);
    let size = [("64", 8), ("128", 16)].into_iter().find(|(name, _)| modifiers.flag(name));
    let size: u32 = size.map_or(4, |(_, size)| size);
    let cache = if size == 16 && modifiers.flag("BYPASS") { "cg" } else { "ca" };
    let is_partial = modifiers.flag("ZFILL");
    modifiers.suffix(&["LTC64B", "LTC128B", "LTC256B"]);
    modifiers.flag("E").then(|| modifiers.finish())??;

    let (to, whole) = (e.address(to, Space::Shared)?, Value::word(size));
    let (from, mut length) = match from.kind {
        // The address's low bits say how many bytes at the end are left out.
        Kind::Address(address) if is_partial && from.is_plain() => {
            let base = e.wide_base(address)?;
            let marked = e.compute(Width::B64, "add.s64", &[&base, &address.offset]);
            let left_out = e.compute(Width::B64, "and.b64", &[&marked, &(size - 1)]);
            let start = e.compute(Width::B64, "sub.s64", &[&marked, &left_out]);
            let [left_out, _] = e.unpack(&left_out);
            (format!("[{start}]"), e.word("sub.s32", &[&size, &left_out]))
        }
        _ => (e.address(from, Space::Global)?, whole.clone()),
    };
    match reads {
        [] => {}
        [reads] => {
            let reads = e.condition(reads)?;
            length = e.select(Width::B32, &reads, &length, &Value::ZERO);
        }
        _ => return None,
    }
    let length = if length == whole { String::new() } else { format!(", {length}") };
    e.emit(format!("cp.async.{cache}.shared.global {to}, {from}, {size}{length}"));
    Some(())
}

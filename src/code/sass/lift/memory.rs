//! Loads and stores.

use super::address::Space;
use super::emitter::{Emitter, Value, Width};
use super::operands::vector;
use crate::code::sass::parse::{Constant, Instruction, Kind, Operand};

/// The modifier of each size, its PTX type, and how many registers it takes.
const SIZES: [(&str, &str, u8); 7] = [
    ("32", "u32", 1),
    ("U8", "u8", 1),
    ("S8", "s8", 1),
    ("U16", "u16", 1),
    ("S16", "s16", 1),
    ("64", "u64", 2),
    ("128", "v4.u32", 4),
];

/// These set the scope, or only tune caching.
const HINTS: [&str; 18] = [
    "E", "U", "CONSTANT", "STRONG", "MMIO", "PRIVATE", "CTA", "SM", "GPU", "SYS", "EF", "EL", "EU",
    "LU", "NA", "LTC64B", "LTC128B", "LTC256B",
];

pub fn lift(e: &mut Emitter, i: &Instruction) -> Option<()> {
    let space = match i.family() {
        "LDC" | "LDCU" => return load_constant(e, i),
        "QSPC" => return is_in_space(e, i),
        "LD" | "ST" => Space::Generic,
        "LDG" | "STG" => Space::Global,
        "LDS" | "STS" => Space::Shared,
        "LDL" | "STL" => Space::Local,
        _ => return None,
    };
    (i.has("E") == matches!(space, Space::Generic | Space::Global)).then_some(())?;
    let (_, ty, count) = size(i, &HINTS)?;
    let (order, suffix) = (order(i, space), space.suffix());
    let [first, second] = &i.operands[..] else { return None };
    if i.opcode.starts_with("ST") {
        let address = e.address(first, space)?;
        let values = match count {
            2 => vec![e.source64(second)?],
            _ => e.sources(second, count)?,
        };
        e.emit(format!("st{order}{suffix}.{ty} {address}, {}", vector(&values)));
        return Some(());
    }
    let address = e.address(second, space)?;
    let results = match count {
        2 => vec![e.temporary(Width::B64)],
        _ => e.destinations(first, count)?,
    };
    let cache = if space == Space::Global && i.has("CONSTANT") { ".nc" } else { "" };
    e.emit(format!("ld{order}{suffix}{cache}.{ty} {}, {address}", vector(&results)));
    if count == 2 { e.assign64(first, &results[0]) } else { Some(()) }
}

fn size(i: &Instruction, hints: &[&str]) -> Option<(&'static str, &'static str, u8)> {
    let size = SIZES.into_iter().find(|(name, ..)| i.has(name)).unwrap_or(SIZES[0]);
    i.modifiers.iter().all(|found| *found == size.0 || hints.contains(found)).then_some(size)
}

fn order(i: &Instruction, space: Space) -> &'static str {
    match space {
        // Where a warp is converged, `__syncwarp` and `volatile` leave no trace but the order of accesses.
        Space::Shared => ".volatile",
        Space::Local => "",
        _ if i.has("CONSTANT") || !i.has("STRONG") && !i.has("MMIO") => "",
        _ if i.has("GPU") => ".relaxed.gpu",
        _ if i.has("SM") || i.has("CTA") => ".relaxed.cta",
        _ => ".volatile",
    }
}

fn load_constant(e: &mut Emitter, i: &Instruction) -> Option<()> {
    let [to, from @ Operand { kind: Kind::Constant(constant), .. }] = &i.operands[..] else {
        return None;
    };
    from.is_plain().then_some(())?;
    let (_, ty, count) = size(i, &[])?;
    if count == 1 {
        let bits: u32 = ty[1..].parse().ok()?;
        let mut value = e.constant(*constant, bits / 8)?;
        if ty.starts_with('s') {
            value = e.sign_extended(&value, bits);
        }
        return e.assign(to, &value);
    }
    let mut words: Vec<Value> = Vec::new();
    for pair in 0..i32::from(count / 2) {
        let offset = constant.offset.checked_add(8 * pair)?;
        words.extend(e.constant_halves(Constant { offset, ..*constant })?);
    }
    let first = to.register().filter(|_| to.is_plain())?;
    for (place, word) in (0..).zip(&words) {
        e.set_register(first.plus(place)?, word);
    }
    Some(())
}

fn is_in_space(e: &mut Emitter, i: &Instruction) -> Option<()> {
    let space = match i.modifiers[..] {
        ["E", "G"] => Space::Global,
        // A cluster is lifted as one block, so all its shared memory is that block's.
        ["E", "S" | "D"] => Space::Shared,
        ["E", "L"] => Space::Local,
        _ => return None,
    };
    let [to, unused, Operand { kind: Kind::Address(address), .. }] = &i.operands[..] else {
        return None;
    };
    (to.predicate().is_some() && unused.register()?.number.is_none()).then_some(())?;
    let base = e.wide_base(*address)?;
    let address = e.compute(Width::B64, "add.s64", &[&base, &address.offset]);
    let holds = e.compute(Width::Pred, &format!("isspacep{}", space.suffix()), &[&address]);
    e.assign(to, &holds)
}

//! Loads, stores and asynchronous copies.

use super::decoder::{Decoder, only};
use crate::code::ptx::{
    AccessKind, AsyncCopy, Class, Instruction, MemoryEffect, Operand, Space, Type, memory_effects,
};
use crate::interpreter::ir::{Meaning, Op, Ordering, Src, WarpKind};

/// Whether a modifier only names the space or the shape, or tunes caching and ordering, which mean
/// nothing where one thread runs at a time.
pub fn is_plain(modifier: &str) -> bool {
    const PLAIN: [&str; 22] = [
        "weak", "volatile", "relaxed", "acquire", "release", "acq_rel", "mmio", "cta", "cluster",
        "gpu", "sys", "nc", "ca", "cg", "cs", "lu", "cv", "wb", "wt", "v2", "v4", "v8",
    ];
    PLAIN.contains(&modifier)
        || modifier.starts_with("L1::")
        || modifier.starts_with("L2::")
        || Type::parse(modifier).is_some()
        || Space::parse(modifier).is_some() && modifier != "shared::cluster"
}

pub fn ordering(i: &Instruction) -> Ordering {
    let has_any = |modifiers: &[&str]| modifiers.iter().any(|it| i.has(it));
    if has_any(&["release", "acq_rel"]) {
        Ordering::Release
    } else if has_any(&["volatile", "relaxed", "acquire", "cv", "mmio"]) {
        Ordering::Strong
    } else {
        Ordering::Weak
    }
}

pub fn decode(d: &mut Decoder, i: &Instruction) -> Option<()> {
    match i.opcode() {
        "prefetch" | "prefetchu" => return Some(()),
        "createpolicy" => {
            let policy = d.dst(i.operands.first()?)?;
            d.copy(Type::U64, policy, Src::Constant(0));
            return Some(());
        }
        "cp" => return copy(d, i),
        _ => i.modifiers().all(is_plain).then_some(())?,
    }
    let Some(MemoryEffect::Single(access)) = memory_effects(i) else { return None };
    let whole = i.types().next()?;
    let ty = if whole.bits > 64 { Type::new(Class::Bits, 64) } else { whole };
    let count = (access.size() / ty.size()) as usize;
    (count <= 8 && count * ty.size() as usize <= 32).then_some(())?;
    let in_frame = !d.function.header.is_kernel && !i.has("param::entry");
    let space = access.space.map(|s| if s == Space::Param && in_frame { Space::Local } else { s });
    if access.kind == AccessKind::Write {
        let srcs = d.srcs(access.inputs.first()?, ty).filter(|srcs| srcs.len() == count)?;
        let to = d.address(access.address, space)?;
        d.emit(Op::Store { to, volatile: i.has("volatile") }, ty, [], srcs);
    } else {
        let dsts = d.dsts(access.result?).filter(|dsts| dsts.len() == count)?;
        let from = d.address(access.address, space)?;
        let polls = ["volatile", "relaxed", "acquire", "cv", "cg"].iter().any(|order| i.has(order));
        d.emit(Op::Load { from, polls }, ty, dsts, []);
    }
    Some(())
}

/// A copy is done at once, so there is never one to wait for.
fn copy(d: &mut Decoder, i: &Instruction) -> Option<()> {
    if ["commit_group", "wait_group", "wait_all"].iter().any(|wait| i.has(wait)) {
        return Some(());
    }
    if i.has("bulk") && i.has("prefetch") {
        return Some(());
    }
    i.modifiers().all(|modifier| modifier == "async" || is_plain(modifier)).then_some(())?;
    let Some(MemoryEffect::AsyncCopy(AsyncCopy { to, from, size, limit })) = memory_effects(i)
    else {
        return None;
    };
    let (to, from) = (d.address(to, Some(Space::Shared))?, d.address(from, Some(Space::Global))?);
    let size = u64::from(size);
    let mut length = Src::Constant(size);
    if let Some(limit) = limit {
        length = d.src(limit, Type::U32)?;
        let register = limit.name().and_then(|name| d.scopes.register(name));
        if matches!(limit, Operand::Not(_)) || register == Some((Type::PREDICATE, 1)) {
            let chosen = d.temporary(32);
            let srcs = [Src::Constant(0), Src::Constant(size), length];
            d.assign((Type::U32, Meaning::Select), chosen, srcs, |[_, size, ignores, _]| {
                if ignores == 0 { size } else { 0 }
            });
            length = chosen.into();
        }
    }
    let ty = Type::new(Class::Bits, 8 * size.min(8) as u8);
    d.emit(Op::Copy { to, from, size: size as u32 }, ty, [], [length]);
    Some(())
}

pub fn matrices(d: &mut Decoder, i: &Instruction) -> Option<()> {
    only(i, &["sync", "aligned", "m8n8", "x1", "x2", "x4", "trans", "shared", "shared::cta"])?;
    let Some(MemoryEffect::Matrices(access)) = memory_effects(i) else { return None };
    let (dsts, stored) = match access.kind {
        AccessKind::Read => (d.dsts(access.registers)?, Vec::new()),
        _ => (Vec::new(), d.srcs(access.registers, Type::U32)?),
    };
    (1..=4).contains(&(dsts.len() + stored.len())).then_some(())?;
    let (address, row) = (d.address(access.address, access.space)?, d.temporary(64));
    let srcs = [address.base, Src::Constant(address.offset as u64)];
    d.assign((Type::U64, Meaning::Add), row, srcs, |[a, b, ..]| a.wrapping_add(b));
    let op = Op::Warp { kind: WarpKind::Matrices { transposed: i.has("trans") }, unmasked: true };
    d.emit(op, Type::U32, dsts, [vec![row.into()], stored].concat());
    Some(())
}

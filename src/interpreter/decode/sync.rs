//! Barriers, and the instructions that a warp's lanes run together.

use super::decoder::{Decoder, only, sole_type};
use crate::code::ptx::{Instruction, Type};
use crate::interpreter::ir::{BarrierKind, Op, Reduction, Src, WarpKind};

pub fn decode(d: &mut Decoder, i: &Instruction) -> Option<()> {
    let (kind, inputs) = match i.opcode() {
        "membar" | "fence" if !i.has("proxy") && !i.has("mbarrier_init") => {
            d.emit(Op::Fence, Type::U32, [], []);
            return Some(());
        }
        // Every write is seen at once, and launches never overlap.
        "membar" | "fence" | "griddepcontrol" => return Some(()),
        // A thread has as many registers as it names.
        "setmaxnreg" => return Some(()),
        "bar" if i.has("warp") => {
            let mask = d.typed(&i.operands, &[Type::U32])?;
            d.emit(Op::Warp { kind: WarpKind::Sync, unmasked: false }, Type::U32, [], mask);
            return Some(());
        }
        "bar" | "barrier" => return barrier(d, i),
        "activemask" => (WarpKind::ActiveMask, 0),
        "elect" => (WarpKind::Elect, 0),
        opcode => i.modifiers().find_map(|mode| warp_kind(opcode, mode))?,
    };
    let ty = if kind == WarpKind::Elect { Type::U32 } else { sole_type(i)? };
    let unmasked = !i.has("sync");
    let (results, operands) = i.operands.split_first().filter(|_| !ty.is_float())?;
    let srcs = d.typed(operands, &[ty; 4][..inputs + usize::from(!unmasked)])?;
    let dsts = d.dsts(results)?;
    d.emit(Op::Warp { kind, unmasked }, ty, dsts, srcs);
    Some(())
}

/// With the number of its operands, less the mask.
fn warp_kind(opcode: &str, mode: &str) -> Option<(WarpKind, usize)> {
    Some(match (opcode, mode) {
        ("shfl", "up") => (WarpKind::ShuffleUp, 3),
        ("shfl", "down") => (WarpKind::ShuffleDown, 3),
        ("shfl", "bfly") => (WarpKind::ShuffleXor, 3),
        ("shfl", "idx") => (WarpKind::ShuffleIndex, 3),
        ("vote", "all") => (WarpKind::All, 1),
        ("vote", "any") => (WarpKind::Any, 1),
        ("vote", "uni") => (WarpKind::Uniform, 1),
        ("vote", "ballot") => (WarpKind::Ballot, 1),
        ("match", "any") => (WarpKind::MatchAny, 1),
        ("match", "all") => (WarpKind::MatchAll, 1),
        ("redux", _) => (WarpKind::Reduce(Reduction::parse(mode)?), 1),
        _ => return None,
    })
}

fn barrier(d: &mut Decoder, i: &Instruction) -> Option<()> {
    only(i, &["cta", "sync", "arrive", "red", "aligned", "popc", "and", "or"])?;
    let kind = i.modifiers().find_map(|modifier| match modifier {
        "sync" => Some(BarrierKind::Sync),
        "arrive" => Some(BarrierKind::Arrive),
        "popc" => Some(BarrierKind::Count),
        "and" => Some(BarrierKind::All),
        "or" => Some(BarrierKind::Any),
        _ => None,
    })?;
    let (dsts, operands, vote) = match &i.operands[..] {
        [result, between @ .., vote] if i.has("red") => {
            (d.dsts(result)?, between, d.src(vote, Type::PREDICATE)?)
        }
        operands => (Vec::new(), operands, Src::Constant(0)),
    };
    let number = d.src(operands.first()?, Type::U32)?;
    let count = operands.get(1).map_or(Some(Src::Constant(0)), |count| d.src(count, Type::U32))?;
    d.emit(Op::Barrier(kind), Type::U32, dsts, [number, count, vote]);
    Some(())
}

//! The accesses of a `wmma` tile or a bulk copy, whose data the interpreter does not move.

use super::Decoder;
use crate::emulate::code::{Address, Meaning, Op, Special, Src};
use crate::ptx::{AccessKind, Bulk, Class, Instruction, Space, Type};

/// Emits what the checked kernel checks, so that a stray of either kind can be explained.
pub fn probe(d: &mut Decoder, i: &Instruction) -> Option<()> {
    let wide = (Type::U32, Meaning::Multiply { wide: true });
    let multiply_add =
        |[a, b, c, _]: [u64; 4]| (u64::from(a as u32) * u64::from(b as u32)).wrapping_add(c);
    let moved = d.temporary(64);
    if let Some(tile) = i.tile() {
        let first = d.address(tile.address, i.space())?;
        let stride = tile
            .stride
            .map_or(Some(Src::Constant(tile.length.into())), |it| d.src(it, Type::U32))?;
        let row = d.temporary(32);
        let lane = [Src::Special(Special::Lane), Src::Constant((tile.rows - 1).into())];
        d.assign((Type::U32, Meaning::And), row, lane, |[a, b, ..]| a & b);
        let scaled = [row.into(), Src::Constant(tile.element.into())];
        d.assign((Type::U32, Meaning::Multiply { wide: false }), row, scaled, multiply_add);
        d.assign(wide, moved, [row.into(), stride, first.base], multiply_add);
        for column in [0, tile.length - 1] {
            let offset = first.offset.wrapping_add((column * tile.element).into());
            touch(d, Address { base: moved.into(), offset, ..first }, tile.kind, tile.element);
        }
    } else {
        let bulk = i.bulk()?;
        let first = d.address(bulk.address, Some(Space::Global))?;
        let size = d.src(bulk.size, Type::U32)?;
        touch(d, first, bulk.kind, Bulk::UNIT);
        d.assign(wide, moved, [size, Src::Constant(1), first.base], multiply_add);
        let offset = first.offset.wrapping_sub(Bulk::UNIT.into());
        touch(d, Address { base: moved.into(), offset, ..first }, bulk.kind, Bulk::UNIT);
    }
    Some(())
}

fn touch(d: &mut Decoder, at: Address, kind: AccessKind, size: u32) {
    let ty = Type::new(Class::Bits, 8 * size.min(8) as u8);
    let dsts: Vec<_> = (0..size.div_ceil(8)).map(|_| d.temporary(ty.bits)).collect();
    d.emit(Op::Probe { at, kind }, ty, dsts, []);
}

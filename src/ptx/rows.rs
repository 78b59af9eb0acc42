//! Instructions that move whole rows of memory: a warp's `wmma` tile, and a bulk copy.
//!
//! The checks and the interpreter both stand in for such a move with an access to each end of a row.

use super::{AccessKind, Instruction, Operand, Space, Type};

/// A tile in memory. Each lane answers for one row: its own number modulo `rows`.
pub struct Tile<'a> {
    pub address: &'a Operand<'a>,
    pub kind: AccessKind,
    /// A power of two.
    pub rows: u32,
    /// The elements in a row, and from one row to the next if that is more.
    pub length: u32,
    pub stride: Option<&'a Operand<'a>>,
    pub element: u32,
}

/// The side of a bulk copy that is in global memory.
pub struct Bulk<'a> {
    pub address: &'a Operand<'a>,
    pub kind: AccessKind,
    pub size: &'a Operand<'a>,
    /// The barrier that counts the bytes as they arrive.
    pub barrier: Option<&'a Operand<'a>>,
}

impl Bulk<'_> {
    /// Its address and its size are multiples of this.
    pub const UNIT: u32 = 16;
}

impl Instruction<'_> {
    pub fn tile(&self) -> Option<Tile<'_>> {
        let (address, kind) = match (self.opcode(), self.modifiers().next()?) {
            ("wmma", "load") => (self.operands.get(1)?, AccessKind::Read),
            ("wmma", "store") => (self.operands.first()?, AccessKind::Write),
            _ => return None,
        };
        let [m, n, k] = self.modifiers().find_map(|shape| {
            let sizes = shape.strip_prefix('m')?.split(['n', 'k']).map(|size| size.parse().ok());
            <[u32; 3]>::try_from(sizes.collect::<Option<Vec<_>>>()?).ok()
        })?;
        let (rows, columns) = match self.modifiers().nth(1)? {
            "a" => (m, k),
            "b" => (k, n),
            _ => (m, n),
        };
        let (rows, length) = if self.has("col") { (columns, rows) } else { (rows, columns) };
        let element = if self.has("tf32") { 4 } else { self.types().next().map(Type::size)? };
        let stride = self.operands.get(2);
        (rows.is_power_of_two()
            && rows <= 32
            && (1..=32).contains(&length)
            && (1..=8).contains(&element))
        .then_some(Tile { address, kind, rows, length, stride, element })
    }

    /// A copy by a tensor map needs none, since the hardware keeps it within the tensor.
    pub fn bulk(&self) -> Option<Bulk<'_>> {
        let [to, from, size, rest @ ..] = &self.operands[..] else { return None };
        let plain = self.opcode() == "cp" && !self.has("tensor") && !self.has("multicast::cluster");
        (plain && self.has("bulk") && self.has("global") && !self.has("prefetch")).then_some(())?;
        Some(match self.space()? {
            Space::Global => Bulk { address: to, kind: AccessKind::Write, size, barrier: None },
            _ => Bulk { address: from, kind: AccessKind::Read, size, barrier: rest.first() },
        })
    }
}

//! Parameters and loads, which machine code reads a word at a time whatever their size.

use std::rc::Rc;

use crate::code::ptx::Signature;
use crate::interpreter::Launch;
use crate::interpreter::ir::{Meaning, mask};
use crate::interpreter::origin::arithmetic::Computation;
use crate::interpreter::origin::poly::{Kind, Leaf};
use crate::interpreter::origin::trail::Trail;
use crate::interpreter::origin::value::{Node, Origin, Words, leaf};

pub struct Params<'p> {
    signature: Signature,
    bytes: &'p [u8],
}

/// Whether a leaf is a word of the parameters, and its address there or in memory.
pub fn place(word: &Leaf) -> Option<(bool, i64)> {
    match &word.kind {
        &Kind::Param { offset, size: 4 } => Some((true, offset.into())),
        Kind::Load { address, size: 4, .. } => Some((false, address.value())),
        _ => None,
    }
}

/// The input of `size` bytes that starts `start` bytes into another.
fn resized(input: &Leaf, start: u32, size: u32) -> Kind {
    match &input.kind {
        Kind::Param { offset, .. } => Kind::Param { offset: offset.wrapping_add(start), size },
        Kind::Load { address, loc, .. } => {
            Kind::Load { address: address.plus(&i64::from(start).into()), size, loc: *loc }
        }
        other => other.clone(),
    }
}

/// The 8 bytes of which these are the halves.
pub fn whole(low: &Leaf, high: &Leaf) -> Leaf {
    leaf(resized(low, 0, 8), (high.value as u64) << 32 | low.value as u64 & mask(32u8), 64)
}

impl<'p> Params<'p> {
    pub fn new(launch: &Launch<'p>) -> Self {
        let signature = launch.program.ptx().signature(launch.kernel).unwrap_or_default();
        Self { signature, bytes: launch.params }
    }

    fn size_at(&self, offset: u32) -> Option<u32> {
        let params = &self.signature.params;
        Some(params[params.binary_search_by_key(&offset, |param| param.offset).ok()?].size)
    }

    /// The parameter of 8 bytes whose first word this is.
    fn around(&self, word: &Leaf) -> Option<Leaf> {
        let Kind::Param { offset, size: 4 } = word.kind else { return None };
        (self.size_at(offset)? == 8).then_some(())?;
        let bytes = self.bytes.get(offset as usize..)?.first_chunk()?;
        Some(leaf(resized(word, 0, 8), u64::from_le_bytes(*bytes), 64))
    }

    /// The value of a parameter or a load.
    pub fn input(&self, input: Leaf) -> Node {
        let is_high = place(&input).is_some_and(|(in_params, address)| {
            address % 8 == 4 && !(in_params && self.size_at(address as u32).is_some())
        });
        self.word(input, is_high)
    }

    fn word(&self, input: Leaf, is_high: bool) -> Node {
        let highs = is_high.then(|| [Rc::new(input.clone())].into());
        // Code that has found a high word to be 0 goes on with the low one alone.
        let poly = self.around(&input).filter(|whole| whole.value == input.value).unwrap_or(input);
        Node { poly: poly.into(), words: Words { highs, suspects: None }, ..Node::default() }
    }

    /// If `c` takes half of 8 bytes that were read at once: that word, since they may be two fields.
    pub fn half(&self, c: &Computation) -> Option<Origin> {
        let (Meaning::Part { start, of: 8 }, 32, [both]) = (c.meaning, c.ty.bits, c.args) else {
            return None;
        };
        let input = both.node()?.poly.leaf()?;
        matches!(input.kind, Kind::Param { size: 8, .. } | Kind::Load { size: 8, .. })
            .then_some(())?;
        let word = leaf(resized(input, start, 4), c.mark.value, 32);
        let word = match input.kind {
            // A buffer against its guard page may start at any address, so that does not tell the half.
            Kind::Load { .. } => self.word(word, start == 4),
            _ => self.input(word),
        };
        let trail = Trail::new(c.mark.clone(), [both.trail()]);
        Some(Origin::Traced(Rc::new(Node { trail, ..word })))
    }
}

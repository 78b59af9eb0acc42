//! Takes values apart and puts them together, as memory and `mov` with a vector do.

use std::rc::Rc;

use super::poly::{Kind, Leaf, Poly};
use super::value::{Misfit, Node, Origin, Value, leaf, operation, unsigned};
use crate::interpreter::ir::mask;

/// A byte of shared or local memory: which byte it is of which value.
#[derive(Clone, Default)]
pub struct Byte {
    whole: Value,
    /// The size of `whole`; 0 if nothing has been written here.
    size: u8,
    index: u8,
}

pub fn split(value: &Value, into: &mut [Byte]) {
    let size = into.len() as u8;
    for (index, byte) in (0..).zip(into) {
        *byte = Byte { whole: value.clone(), size, index };
    }
}

/// `None` if nothing has written some of them.
pub fn join(bytes: &[Byte]) -> Option<Value> {
    bytes.iter().all(|byte| byte.size != 0).then_some(())?;
    let follows = |a: &Byte, b: &Byte| a.index + 1 == b.index && is_same(&a.whole, &b.whole);
    let pieces = bytes.chunk_by(follows).map(|run| {
        let (Byte { whole, size, index }, length) = (&run[0], run.len() as u32);
        (piece(whole, (*size).into(), (*index).into(), length), length)
    });
    Some(pack(&pieces.collect::<Vec<_>>()))
}

fn is_same(a: &Value, b: &Value) -> bool {
    a.bits == b.bits
        && std::mem::discriminant(&a.origin) == std::mem::discriminant(&b.origin)
        && a.node().map(std::ptr::from_ref) == b.node().map(std::ptr::from_ref)
}

/// `length` bytes from byte `start` of a value of `size` bytes.
pub fn piece(whole: &Value, size: u32, start: u32, length: u32) -> Value {
    let bits = whole.bits >> (8 * start) & mask(8 * length);
    let Some(node) = whole.node().filter(|_| length < size) else {
        return Value { bits, origin: whole.origin.clone() };
    };
    // A field of a struct that was loaded together with its neighbour is a load of its own. The low
    // half of eight bytes is left as it is, since it may be a pointer that is being cut short.
    let field =
        node.poly.leaf().filter(|_| start > 0 || size < 8).and_then(|leaf| match &leaf.kind {
            &Kind::Param { offset, size: had } if had == size => {
                Some(Kind::Param { offset: offset.wrapping_add(start), size: length })
            }
            Kind::Load { address, size: had, loc } if *had == size => Some(Kind::Load {
                address: address.plus(&i64::from(start).into()),
                size: length,
                loc: *loc,
            }),
            _ => None,
        });
    let poly = match field {
        Some(kind) => leaf(kind, bits, 8 * length as u8).into(),
        None if start == 0 => node.poly.clone(),
        None => {
            let shifted = whole.exactly(unsigned(8 * size as u8), Misfit::Casts);
            let kind = operation(">>", vec![shifted, i64::from(8 * start).into()]);
            leaf(kind, whole.bits >> (8 * start), 8 * (size - start) as u8).into()
        }
    };
    // Only one level is kept, so that no chain of pieces grows without bound.
    let piece_of = node.piece_of.clone().map(|(outer, size, at)| (outer, size, at + start));
    let piece_of = piece_of.or_else(|| Some((whole.clone(), size, start)));
    let node = Node { poly, trail: node.trail.clone(), piece_of, ..Node::default() };
    Value { bits, origin: Origin::Traced(Rc::new(node)) }
}

/// Joins values of the given sizes, lowest first.
pub fn pack(pieces: &[(Value, u32)]) -> Value {
    let values = || pieces.iter().map(|(value, _)| value);
    let bits = (pieces.iter().rev()).fold(0, |bits: u64, (value, size)| {
        bits.unbounded_shl(8 * size) | value.bits & mask(8 * size)
    });
    let origin = match pieces {
        [(only, _)] => only.origin.clone(),
        _ if values().all(Value::is_constant) => Origin::Constant,
        _ => match mixed(values().map(|value| value.origin.clone())) {
            Origin::Opaque | Origin::Computed(_)
                if values().any(|value| value.node().is_some()) =>
            {
                reunited(pieces).unwrap_or_else(|| summed(pieces))
            }
            origin => origin,
        },
    };
    Value { bits, origin }
}

/// Of the loads behind the inputs it keeps the one with the largest formula: data, not a constant.
pub fn mixed(inputs: impl Iterator<Item = Origin>) -> Origin {
    let mut source: Option<Rc<Leaf>> = None;
    for input in inputs {
        let load = match &input {
            Origin::Unknown(_) => return input,
            Origin::Computed(load) => Some(load),
            Origin::Traced(node) => {
                node.poly.leaves().find(|leaf| matches!(leaf.kind, Kind::Load { .. }))
            }
            _ => None,
        };
        if let Some(load) =
            load.filter(|load| source.as_ref().is_none_or(|kept| kept.weight < load.weight))
        {
            source = Some(load.clone());
        }
    }
    source.map_or(Origin::Opaque, Origin::Computed)
}

/// The value that these are all the pieces of, in order.
pub fn reunited(pieces: &[(Value, u32)]) -> Option<Origin> {
    let (whole, whole_size, _) = pieces.first()?.0.node()?.piece_of.as_ref()?;
    let end = pieces.iter().try_fold(0, |next, (value, size)| {
        let (from, _, start) = value.node()?.piece_of.as_ref()?;
        let intact = (value.bits ^ whole.bits >> (8 * start)) & mask(8 * size) == 0;
        (intact && is_same(from, whole) && *start == next).then_some(next + size)
    })?;
    (end == *whole_size).then(|| whole.origin.clone())
}

fn summed(pieces: &[(Value, u32)]) -> Origin {
    let poly = pieces.iter().rev().fold(Poly::default(), |high, (value, size)| {
        let low = value.exactly(unsigned(8 * *size as u8), Misfit::Casts);
        high.scaled(1i64.unbounded_shl(8 * size)).plus(&low)
    });
    let trail = pieces.iter().find_map(|(value, _)| Some(value.node()?.trail.clone()));
    Origin::Traced(Rc::new(Node { poly, trail: trail.unwrap_or_default(), ..Node::default() }))
}

//! What a 32-bit value remembers for the moment when it becomes half of a 64-bit one.

use std::rc::Rc;

use crate::interpreter::ir::Meaning;
use crate::interpreter::origin::arithmetic::Computation;
use crate::interpreter::origin::poly::{Kind, Leaf, Poly};
use crate::interpreter::origin::value::{Node, Origin, Suspect, Value};

/// How many high halves of inputs a value remembers, and how many suspects.
const MOST_HIGHS: usize = 12;
const MOST_SUSPECTS: usize = 8;

pub fn highs(value: &Value) -> &[Rc<Leaf>] {
    value.node().and_then(|node| node.words.highs.as_deref()).unwrap_or_default()
}

pub fn suspects(value: &Value) -> &[Suspect] {
    value.node().and_then(|node| node.words.suspects.as_deref()).unwrap_or_default()
}

/// Gives the result of `c` what its operands remember.
pub fn annotated(c: &Computation, mut origin: Origin) -> Origin {
    let Origin::Traced(node) = &mut origin else { return origin };
    let is_low = matches!(c.meaning, Meaning::Part { start: 0, .. });
    let highs = if is_low { None } else { merged_highs(c.args) };
    let suspects = inherited(c, &node.poly);
    if highs.is_some() || suspects.is_some() || node.words.highs.is_some() {
        let words = &mut Rc::make_mut(node).words;
        (words.highs, words.suspects) = (highs, suspects);
    }
    origin
}

/// The shortest list goes first: it is the pointer's, and a long one is the index's.
fn merged_highs(args: &[Value]) -> Option<Rc<[Rc<Leaf>]>> {
    let mut lists: Vec<_> =
        args.iter().filter_map(|arg| arg.node()?.words.highs.as_ref()).collect();
    if lists.len() < 2 {
        return lists.pop().cloned();
    }
    lists.sort_by_key(|list| list.len());
    let mut all: Vec<Rc<Leaf>> = Vec::new();
    for leaf in lists.into_iter().flat_map(|list| list.iter()) {
        if all.len() < MOST_HIGHS && all.iter().all(|known| known.id != leaf.id) {
            all.push(leaf.clone());
        }
    }
    Some(all.into())
}

/// Whether a 32-bit value is the same number however it is widened.
fn is_safe(value: &Value) -> bool {
    let is_plain = |poly: &Poly| poly.is_constant() || poly.leaf().is_some_and(|it| it.bits == 32);
    let fits = |poly: &Poly| (0..=i32::MAX.into()).contains(&poly.value());
    value.node().is_none_or(|node| is_plain(&node.poly) || fits(&node.poly))
}

/// The suspects of the operands, and the operands that are suspect themselves, oldest first.
fn inherited(c: &Computation, result: &Poly) -> Option<Rc<[Suspect]>> {
    let widens = match c.meaning {
        Meaning::Multiply { wide } => wide,
        Meaning::Convert { from } => from.bits == 32 && c.ty.bits == 64,
        _ => false,
    };
    let is_copy = matches!(c.meaning, Meaning::Move | Meaning::Part { .. });
    let is_suspect = |number: usize| {
        let is_narrow = if widens { number < 2 } else { c.ty.bits == 32 && !is_copy };
        is_narrow && !is_safe(&c.args[number])
    };
    let mut all = Vec::new();
    for (number, arg) in c.args.iter().enumerate() {
        if suspects(arg).is_empty() && !is_suspect(number) {
            continue;
        }
        let Some((times, node)) = multiplier(c, number, result).zip(arg.node()) else { continue };
        let scaled = |it: &Suspect| Suspect { times: it.times.times(&times), ..it.clone() };
        all.extend(suspects(arg).iter().map(scaled));
        if is_suspect(number) {
            let stands_as = match c.meaning {
                _ if !widens => node.poly.clone(),
                Meaning::Convert { from } => arg.exactly(from, c.wraps()),
                _ => c.factor(number),
            };
            // Without its own suspects, so that no chain of them grows without bound.
            let (poly, overflows) = (node.poly.clone(), node.overflows.clone());
            let origin = Origin::Traced(Rc::new(Node { poly, overflows, ..Node::default() }));
            all.push(Suspect { value: Value { bits: arg.bits, origin }, stands_as, times });
        }
    }
    // A loop adds one on each trip, and what was widened is either its start or its latest sum.
    let excess = all.len().saturating_sub(MOST_SUSPECTS);
    all.drain((MOST_SUSPECTS / 2).min(all.len())..(MOST_SUSPECTS / 2 + excess).min(all.len()));
    (!all.is_empty()).then(|| all.into())
}

/// What an operand is multiplied by in the result, if that is linear in it.
fn multiplier(c: &Computation, number: usize, result: &Poly) -> Option<Poly> {
    let is_folded = |leaf: &Rc<Leaf>| matches!(leaf.kind, Kind::Op { .. } | Kind::Opaque);
    let widens = matches!(c.meaning, Meaning::Multiply { wide: true } | Meaning::Convert { .. });
    if !widens && result.leaf().is_some_and(is_folded) {
        return None;
    }
    Some(match (c.meaning, number) {
        (Meaning::Sub, 1) | (Meaning::Neg | Meaning::Not, 0) => (-1).into(),
        (Meaning::Add | Meaning::Sub | Meaning::Or | Meaning::Move, _)
        | (Meaning::Part { start: 0, .. } | Meaning::Convert { .. }, 0)
        | (Meaning::Multiply { .. }, 2) => 1.into(),
        (Meaning::Multiply { .. }, _) => c.factor(1 - number),
        (Meaning::Shl, 0) => 1i64.unbounded_shl(c.constant(1)? as u32).into(),
        _ => return None,
    })
}

//! 64-bit values in pairs of registers.
//!
//! The low word carries the whole polynomial, and the high word is a bare number. When the two are
//! joined, the polynomial stands if it evaluates to the 64 bits. If it does not, some 32-bit value
//! within it was widened in a way that only the high word shows, and each such reading is tried.

use std::rc::Rc;

use super::inputs::{self, place};
use super::words::{highs, suspects};
use crate::code::CodeLoc;
use crate::code::ptx::Type;
use crate::interpreter::origin::pieces;
use crate::interpreter::origin::poly::{Kind, Leaf, Poly};
use crate::interpreter::origin::value::{
    Misfit, Node, Origin, Suspect, Value, Words, leaf, operation, with_sign,
};

/// How many changes of reading are also tried in pairs.
const MOST_PAIRED: usize = 8;

/// The result of `mov.b64 whole, {low, high}` at `loc`.
pub fn joined(low: &Value, high: &Value, loc: CodeLoc) -> Origin {
    if low.node().is_none() && high.node().is_none() || !low.is_constant() && low.node().is_none() {
        return match low.is_constant() && high.is_constant() {
            true => Origin::Constant,
            false => pieces::mixed([low, high].into_iter().map(|half| half.origin.clone())),
        };
    }
    let highs = high.node().and_then(|node| node.words.highs.clone());
    if let Some(Origin::Traced(mut whole)) =
        pieces::reunited(&[(low.clone(), 4), (high.clone(), 4)])
    {
        Rc::make_mut(&mut whole).words.highs = highs;
        return Origin::Traced(whole);
    }
    let wanted = (high.bits << 32 | Type::U32.extend(low.bits)) as i64;
    let poly = match low.is_constant() {
        // What is added to the high half of a product.
        true if low.bits == 0 && is_number(high) => high.poly(32).scaled(1 << 32),
        true => wanted.into(),
        false => Halves { low, high, loc }.read_as(wanted),
    };
    let words = Words { highs, suspects: None };
    Origin::Traced(Rc::new(Node { poly, trail: low.trail(), words, ..Node::default() }))
}

/// A low word that is an operand of `&` is cut to 32 bits, but the high word makes up for that.
fn uncut(operand: &Poly) -> &Poly {
    match operand.leaf().map(|leaf| &leaf.kind) {
        Some(Kind::Op { name: "(u32)", operands }) => &operands[0],
        _ => operand,
    }
}

/// Whether a high word is a number of its own, and not what was left over from a low one.
fn is_number(high: &Value) -> bool {
    let is_left_over =
        |it: &Rc<Leaf>| matches!(it.kind, Kind::Opaque | Kind::Op { name: ">>", .. });
    high.node().is_some_and(|node| !node.poly.leaves().any(is_left_over))
}

struct Halves<'a> {
    low: &'a Value,
    high: &'a Value,
    loc: CodeLoc,
}

/// Another way to read a part of a polynomial.
enum Change {
    /// Adds this.
    By(Poly),
    /// Puts a leaf in place of the one with this id.
    Leaf(u64, Leaf),
}

impl Change {
    fn apply(&self, poly: &Poly) -> Poly {
        match self {
            Self::By(difference) => poly.plus(difference),
            Self::Leaf(id, other) => poly.replacing(|it| (it.id == *id).then(|| other.clone())),
        }
    }
}

impl Halves<'_> {
    /// A polynomial with this value.
    fn read_as(&self, wanted: i64) -> Poly {
        let narrow = self.low.poly(32);
        let fitting = |poly: &Poly| Some(self.widened(poly)).filter(|it| it.value() == wanted);
        if let Some(poly) = fitting(&narrow) {
            return poly;
        }
        let changes = self.changes(&narrow);
        let changed: Vec<_> = changes.iter().map(|change| change.apply(&narrow)).collect();
        let mut pairs = changed.iter().enumerate().take(MOST_PAIRED).flat_map(|(first, poly)| {
            changes.iter().take(MOST_PAIRED).skip(first + 1).map(|change| change.apply(poly))
        });
        let found = changed.iter().find_map(fitting);
        found.or_else(|| pairs.find_map(|poly| fitting(&poly))).unwrap_or_else(|| {
            let poly = self.widened(&narrow);
            let gap = wanted.wrapping_sub(poly.value());
            let high = self.high.poly(32);
            if self.high.is_constant() {
                poly.plus(&gap.into())
            } else if high.leaf().is_some() && is_number(self.high) {
                // Two numbers that only travel together.
                high.scaled(1 << 32).plus(&self.low.exactly(Type::U32, Misfit::Casts))
            } else {
                poly.plus(&Leaf::new(Kind::Opaque, gap).into())
            }
        })
    }

    /// The whole of the input of which `leaf` is the low half, if its high half went into `high`.
    fn whole(&self, leaf: &Leaf) -> Option<Leaf> {
        let (in_params, address) = place(leaf)?;
        let next = Some((in_params, address.wrapping_add(4)));
        let upper = highs(self.high).iter().find(|other| place(other) == next)?;
        Some(inputs::whole(leaf, upper))
    }

    /// A word that also went into the low half is a field of its own, and no high half.
    fn is_field(&self, leaf: &Leaf) -> bool {
        let next = place(leaf).map(|(in_params, address)| (in_params, address.wrapping_add(4)));
        highs(self.low).iter().any(|other| place(other) == next)
    }

    fn widened(&self, poly: &Poly) -> Poly {
        if highs(self.high).is_empty() {
            return poly.clone();
        }
        poly.replacing(|leaf| match &leaf.kind {
            Kind::Op { name: name @ ("&" | "|" | "^"), operands } if leaf.bits == 32 => {
                let wider: Vec<_> = operands.iter().map(|it| self.widened(uncut(it))).collect();
                let is_input = |it: &Rc<Leaf>| it.bits == 64;
                wider.iter().flat_map(Poly::leaves).any(is_input).then_some(())?;
                let [a, b] = [wider.first()?, wider.get(1)?].map(Poly::value);
                let value = match *name {
                    "&" => a & b,
                    "|" => a | b,
                    _ => a ^ b,
                };
                (value != leaf.value).then(|| self::leaf(operation(name, wider), value as u64, 64))
            }
            _ => self.whole(leaf).filter(|_| !self.is_field(leaf)),
        })
    }

    /// The plainest come first, and of two wraps the later, which is the source's whole index.
    fn changes(&self, poly: &Poly) -> Vec<Change> {
        let mut changes = Vec::new();
        for leaf in poly.leaves().filter(|leaf| leaf.bits == 32) {
            let whole = self.whole(leaf).filter(|_| self.is_field(leaf));
            let flipped = [Type::S32, Type::U32].map(|ty| ty.extend(leaf.value as u64) as i64);
            let flipped = flipped.into_iter().find(|&value| value != leaf.value);
            let others = whole.into_iter().chain(flipped.map(|value| leaf.revalued(value)));
            changes.extend(others.map(|other| Change::Leaf(leaf.id, other)));
        }
        let unsigned = with_sign(poly, Type::U32);
        changes.extend((changes.len() > 2).then(|| Change::By(unsigned.minus(poly))));
        if poly.coefficient(0) < i64::from(i32::MIN / 2) {
            changes.push(Change::By((1i64 << 32).into()));
        }
        let all = Suspect { value: self.low.clone(), stands_as: poly.clone(), times: 1.into() };
        let own = suspects(self.low).iter().rev();
        let exact = own.clone().map(|suspect| (suspect, suspect.value.poly(32)));
        let wrapped = [&all].into_iter().chain(own).flat_map(|suspect| {
            [Type::S32, Type::U32]
                .map(|ty| (suspect, suspect.value.exactly(ty, Misfit::Wraps(self.loc))))
        });
        let differences =
            exact.chain(wrapped).map(|(it, read)| read.minus(&it.stands_as).times(&it.times));
        changes.extend(differences.filter(|it| !it.terms().is_empty()).map(Change::By));
        changes
    }
}

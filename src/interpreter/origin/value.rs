//! Where a value came from, and how to read it as a number of a given width and sign.

use std::rc::Rc;

use super::poly::{HEAVIEST, Kind, Leaf, Overflow, Poly, Term};
use super::trail::Trail;
use crate::code::CodeLoc;
use crate::code::ptx::{Class, Type};
use crate::finding::{Atom, Relation};
use crate::interpreter::ir::mask;
use crate::interpreter::tracker;

pub type Value = tracker::Value<Origin>;

#[derive(Clone, Default)]
pub enum Origin {
    #[default]
    Constant,
    /// Its bits are right, but how it came by them is not followed.
    Opaque,
    /// As `Opaque`, but it is known to depend on this load.
    Computed(Rc<Leaf>),
    /// Its bits mean nothing, for this reason.
    Unknown(Rc<String>),
    /// A predicate, or a constant chosen by one, and the comparisons that made it what it is.
    Truth(Rc<Vec<Comparison>>),
    /// As `Opaque`: in lifted code, a step on the way to a quotient.
    Dividing(Rc<Division>),
    Traced(Rc<Node>),
}

#[derive(Clone, Default)]
pub struct Node {
    /// Equal to the register in as many bits as that has; above them, what exact arithmetic gives.
    pub poly: Poly,
    /// If it does not fit as an unsigned number, or as a signed one, where that began.
    pub overflows: [Option<Rc<Overflow>>; 2],
    pub trail: Trail,
    /// The value of which it is a piece, that value's size, and the byte at which the piece starts.
    pub piece_of: Option<(Value, u32, u32)>,
    pub words: Words,
}

/// In lifted code, what tells how a 32-bit value is to be read as half of a 64-bit one.
#[derive(Clone, Default)]
pub struct Words {
    /// The inputs that went into it and could be the high half of 8 bytes.
    pub highs: Option<Rc<[Rc<Leaf>]>>,
    pub suspects: Option<Rc<[Suspect]>>,
}

/// A 32-bit value within a polynomial, which is another number if it was widened at that point.
#[derive(Clone)]
pub struct Suspect {
    pub value: Value,
    /// The polynomial has the product of these two for it.
    pub stands_as: Poly,
    pub times: Poly,
}

#[derive(Clone)]
pub struct Division {
    pub divisor: Value,
    pub bits: u8,
    /// What the reciprocal has been multiplied by: the divisor and then the dividend.
    pub factors: Vec<Value>,
    /// Whether the dividend has also been added.
    pub is_remainder: bool,
}

/// One that held.
#[derive(Clone)]
pub struct Comparison {
    pub left: Poly,
    pub relation: Relation,
    pub right: Poly,
    pub loc: CodeLoc,
    pub time: u64,
}

/// What to call a value that does not fit the type that it is read as.
#[derive(Clone, Copy, PartialEq)]
pub enum Misfit {
    /// An overflow, noticed at this instruction.
    Wraps(CodeLoc),
    /// Arithmetic that is meant to be modular, as in a hash.
    Casts,
}

pub fn signed(bits: u8) -> Type {
    Type::new(Class::Signed, bits)
}

pub fn unsigned(bits: u8) -> Type {
    Type::new(Class::Unsigned, bits)
}

/// A leaf of `bits` bits, taken to be signed until its use says otherwise.
pub fn leaf(kind: Kind, value: u64, bits: u8) -> Leaf {
    let mut leaf = Leaf::new(kind, signed(bits).extend(value) as i64);
    leaf.bits = bits;
    leaf
}

/// An `Op`, unless its operands are too much to keep.
pub fn operation(name: &'static str, operands: Vec<Poly>) -> Kind {
    let weight: u32 = operands.iter().map(Poly::weight).sum();
    if weight < HEAVIEST { Kind::Op { name, operands } } else { Kind::Opaque }
}

impl Value {
    pub fn node(&self) -> Option<&Node> {
        match &self.origin {
            Origin::Traced(node) => Some(node),
            _ => None,
        }
    }

    pub fn trail(&self) -> Trail {
        self.node().map(|node| node.trail.clone()).unwrap_or_default()
    }

    pub fn is_constant(&self) -> bool {
        matches!(self.origin, Origin::Constant | Origin::Truth(_))
    }

    /// A polynomial that is right in its low `bits` bits.
    pub fn poly(&self, bits: u8) -> Poly {
        match self.node() {
            Some(node) => node.poly.clone(),
            None if self.is_constant() => (signed(bits).extend(self.bits) as i64).into(),
            None => {
                let kind = match &self.origin {
                    Origin::Computed(load) => {
                        operation(Atom::COMPUTED, vec![Leaf::clone(load).into()])
                    }
                    _ => Kind::Opaque,
                };
                leaf(kind, self.bits, bits).into()
            }
        }
    }

    /// A polynomial that is exactly the value read as `ty`.
    pub fn exactly(&self, ty: Type, misfit: Misfit) -> Poly {
        let wanted = ty.extend(self.bits) as i64;
        let poly = self.poly(ty.bits);
        if poly.value() == wanted {
            return poly;
        }
        if poly.is_constant() {
            return wanted.into();
        }
        let reread = with_sign(&poly, ty);
        if reread.value() == wanted {
            return reread;
        }
        // A constant with its top bit set may be meant either way.
        let (constant, gap) = (reread.coefficient(0), wanted.wrapping_sub(reread.value()));
        if constant.unsigned_abs() > mask(ty.bits) / 4
            && constant.wrapping_add(gap) == ty.extend(constant as u64) as i64
        {
            return reread.plus(&gap.into());
        }

        let is_wide = |term: &Term| term.value().unsigned_abs() > mask(ty.bits);
        let cuts_pointer = poly.terms().iter().any(|term| term.is_base() && is_wide(term));
        let kind = match misfit {
            _ if poly.leaves().all(|leaf| matches!(leaf.kind, Kind::Opaque)) => Kind::Opaque,
            Misfit::Wraps(loc) if !cuts_pointer && poly.weight() < HEAVIEST => {
                let known = self
                    .node()
                    .and_then(|node| node.overflows[usize::from(ty.is_signed())].clone());
                let overflow = known.unwrap_or_else(|| {
                    Overflow { loc, operands: vec![poly.value()], operator: None }.into()
                });
                Kind::Wrapped { exact: poly, bits: ty.bits, overflow }
            }
            _ => operation(cast(ty.bits, ty.is_signed() && !cuts_pointer), vec![poly]),
        };
        Leaf::new(kind, wanted).into()
    }
}

fn cast(bits: u8, signed: bool) -> &'static str {
    let names = match bits {
        8 => ["(u8)", "(s8)"],
        16 => ["(u16)", "(s16)"],
        24 => ["(u24)", "(s24)"],
        _ => ["(u32)", "(s32)"],
    };
    names[usize::from(signed)]
}

/// With each leaf of the same width as `ty` read as `ty`.
pub fn with_sign(poly: &Poly, ty: Type) -> Poly {
    let reread = |leaf: &Rc<Leaf>| {
        let value = ty.extend(leaf.value as u64) as i64;
        if leaf.bits == ty.bits && value != leaf.value {
            leaf.revalued(value).into()
        } else {
            leaf.clone()
        }
    };
    Poly::sum(
        poly.terms()
            .iter()
            .map(|term| Term::new(term.coefficient, term.factors.iter().map(reread))),
    )
}

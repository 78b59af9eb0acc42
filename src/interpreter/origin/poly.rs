//! Polynomials over the things that a kernel is given, kept normalised and of bounded size.
//!
//! Leaves are shared, and compared by a hash of their structure and value.

use std::cmp::Reverse;
use std::hash::{Hash, Hasher};
use std::rc::Rc;

use xxhash_rust::xxh3::Xxh3Default;

use super::loop_range::Loop;
use crate::code::CodeLoc;
use crate::code::ptx::Space;
use crate::finding::{self, Atom, Factor, Formula, Load, Window, Wrap};
use crate::interpreter::ir::mask;

const MOST_TERMS: usize = 24;
const MOST_FACTORS: usize = 6;

/// The most leaves that a leaf may have within it, written out in full.
pub const HEAVIEST: u32 = 96;

#[derive(Clone)]
pub struct Leaf {
    pub kind: Kind,
    pub value: i64,
    /// Its width, if only its use can tell whether it is signed. Otherwise 0.
    pub bits: u8,
    /// The bits that it could have set in any thread.
    pub possible: u64,
    pub id: u64,
    pub weight: u32,
}

#[derive(Clone, Hash)]
pub enum Kind {
    Param { offset: u32, size: u32 },
    Builtin(String),
    Variable { name: Rc<str>, space: Space, size: u64, dynamic: bool },
    Iteration(Loop),
    Load { address: Poly, size: u32, loc: UnhashedLoc },
    Op { name: &'static str, operands: Vec<Poly> },
    Wrapped { exact: Poly, bits: u8, overflow: Rc<Overflow> },
    Opaque,
}

/// A location that plays no part in identity: a value loaded twice is one value.
#[derive(Clone, Copy)]
pub struct UnhashedLoc(pub CodeLoc);

impl Hash for UnhashedLoc {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

/// An instruction whose result did not fit.
#[derive(Hash)]
pub struct Overflow {
    pub loc: CodeLoc,
    pub operands: Vec<i64>,
    pub operator: Option<char>,
}

impl Leaf {
    pub fn new(kind: Kind, value: i64) -> Self {
        let weight = 1 + kind.inner().iter().map(Poly::weight).sum::<u32>();
        let mut hasher = Xxh3Default::new();
        (&kind, value).hash(&mut hasher);
        Self { kind, value, bits: 0, possible: u64::MAX, id: hasher.finish(), weight }
    }

    /// The same leaf, read with the other sign.
    pub fn revalued(&self, value: i64) -> Self {
        Self { bits: self.bits, possible: self.possible, ..Self::new(self.kind.clone(), value) }
    }

    pub fn iterates(&self) -> Option<Loop> {
        match self.kind {
            Kind::Iteration(within) => Some(within),
            _ => None,
        }
    }

    fn atom(&self) -> Atom {
        match &self.kind {
            &Kind::Param { offset, size } => Atom::Param { offset, size },
            Kind::Builtin(name) => Atom::Builtin(name.clone()),
            Kind::Variable { name, space, .. } => {
                Atom::Variable { name: name.to_string(), space: *space }
            }
            Kind::Iteration(_) => Atom::Iteration,
            Kind::Load { address, size, loc } => {
                Atom::Load(Load { address: address.formula(), size: *size, at: loc.0 }.into())
            }
            Kind::Op { name, operands } => Atom::Op {
                name: (*name).to_owned(),
                operands: operands.iter().map(Poly::formula).collect(),
            },
            Kind::Wrapped { exact, bits, overflow } => Atom::Wrapped(Box::new(Wrap {
                exact: exact.formula(),
                bits: (*bits).into(),
                at: overflow.loc,
                operands: overflow.operands.clone(),
                operator: overflow.operator,
            })),
            Kind::Opaque => Atom::Opaque,
        }
    }

    /// Its place among the factors of a term.
    fn rank(&self) -> (u8, u32, &str) {
        match &self.kind {
            Kind::Param { offset, .. } => (0, *offset, ""),
            Kind::Builtin(name) => (1, 0, name),
            Kind::Iteration(_) => (3, 0, ""),
            _ => (2, 0, ""),
        }
    }
}

impl Kind {
    pub fn inner(&self) -> &[Poly] {
        match self {
            Self::Load { address: inner, .. } | Self::Wrapped { exact: inner, .. } => {
                std::slice::from_ref(inner)
            }
            Self::Op { operands, .. } => operands,
            _ => &[],
        }
    }
}

#[derive(Clone)]
pub struct Term {
    pub coefficient: i64,
    pub factors: Rc<[Rc<Leaf>]>,
    /// The sum of the factors' ids, which like terms share. 0 for the constant.
    pub key: u64,
}

impl Term {
    pub fn new(coefficient: i64, factors: impl IntoIterator<Item = Rc<Leaf>>) -> Self {
        let factors: Rc<[_]> = factors.into_iter().collect();
        let key = factors.iter().map(|leaf| leaf.id).fold(0, u64::wrapping_add);
        Self { coefficient, factors, key }
    }

    pub fn value(&self) -> i64 {
        self.factors.iter().map(|leaf| leaf.value).fold(self.coefficient, i64::wrapping_mul)
    }

    /// Its one factor, if it is nothing but that.
    pub fn leaf(&self) -> Option<&Rc<Leaf>> {
        self.factors.first().filter(|_| self.coefficient == 1 && self.factors.len() == 1)
    }

    /// Whether it could be the pointer that an address starts from.
    pub fn is_base(&self) -> bool {
        self.leaf().is_some_and(|leaf| {
            matches!(
                leaf.kind,
                Kind::Variable { .. } | Kind::Param { size: 8, .. } | Kind::Load { size: 8, .. }
            )
        })
    }

    fn possible(&self) -> u64 {
        let product = |a: u64, b: u64| match a.checked_mul(b) {
            Some(product) if product == 0 || a.is_power_of_two() || b.is_power_of_two() => product,
            product => span(a.trailing_zeros() + b.trailing_zeros(), product),
        };
        self.factors.iter().map(|leaf| leaf.possible).fold(self.coefficient as u64, product)
    }
}

/// The bits that a number up to `most` can have set, if its low `zeros` bits are clear.
fn span(zeros: u32, most: Option<u64>) -> u64 {
    mask(64 - most.map_or(0, u64::leading_zeros)) & !mask(zeros)
}

#[derive(Clone, Default)]
pub struct Poly(Rc<[Term]>);

impl Hash for Poly {
    /// Does not depend on the order of the terms.
    fn hash<H: Hasher>(&self, state: &mut H) {
        let each = self.0.iter().map(|term| (term.key | 1).wrapping_mul(term.coefficient as u64));
        each.fold(0, u64::wrapping_add).hash(state);
    }
}

impl From<Leaf> for Poly {
    fn from(leaf: Leaf) -> Self {
        Self([Term::new(1, [Rc::new(leaf)])].into())
    }
}

impl From<i64> for Poly {
    fn from(constant: i64) -> Self {
        Self::sum([Term::new(constant, [])])
    }
}

impl Poly {
    /// Merges like terms. If that leaves too much, all but the base pointer becomes opaque.
    pub fn sum(terms: impl IntoIterator<Item = Term>) -> Self {
        let mut merged: Vec<Term> = Vec::with_capacity(8);
        for term in terms {
            match merged.iter_mut().find(|like| like.key == term.key) {
                Some(like) => like.coefficient = like.coefficient.wrapping_add(term.coefficient),
                None => merged.push(term),
            }
        }
        merged.retain(|term| term.coefficient != 0);
        if merged.len() > MOST_TERMS || merged.iter().any(|term| term.factors.len() > MOST_FACTORS)
        {
            return Self(merged.into()).blurred();
        }
        Self(merged.into())
    }

    /// The base pointer, if there is one, and an opaque rest.
    pub fn blurred(&self) -> Self {
        let base = self.0.iter().filter(|term| term.is_base()).max_by_key(|term| term.value());
        let base = base.filter(|term| term.factors[0].weight < HEAVIEST / 2);
        let rest = self.value().wrapping_sub(base.map_or(0, Term::value));
        let rest = Term::new(1, [Rc::new(Leaf::new(Kind::Opaque, rest))]);
        Self(base.cloned().into_iter().chain([rest]).collect())
    }

    pub fn terms(&self) -> &[Term] {
        &self.0
    }

    /// The leaves that are factors of its terms.
    pub fn leaves(&self) -> impl Iterator<Item = &Rc<Leaf>> {
        self.0.iter().flat_map(|term| term.factors.iter())
    }

    /// Its one leaf, if it is nothing but that.
    pub fn leaf(&self) -> Option<&Rc<Leaf>> {
        self.0.first().filter(|_| self.0.len() == 1)?.leaf()
    }

    /// The coefficient of the term with this key.
    pub fn coefficient(&self, key: u64) -> i64 {
        self.0.iter().find(|term| term.key == key).map_or(0, |term| term.coefficient)
    }

    pub fn value(&self) -> i64 {
        self.0.iter().map(Term::value).fold(0, i64::wrapping_add)
    }

    pub fn weight(&self) -> u32 {
        self.leaves().map(|leaf| leaf.weight).sum()
    }

    pub fn is_constant(&self) -> bool {
        self.leaves().next().is_none()
    }

    /// The bits that it could have set in any thread.
    pub fn possible(&self) -> u64 {
        self.0.iter().map(Term::possible).fold(0, |sum, term| {
            if sum & term == 0 {
                sum | term
            } else {
                span((sum | term).trailing_zeros(), sum.checked_add(term))
            }
        })
    }

    pub fn plus(&self, other: &Self) -> Self {
        Self::sum(self.0.iter().chain(other.terms()).cloned())
    }

    pub fn minus(&self, other: &Self) -> Self {
        self.plus(&other.scaled(-1))
    }

    pub fn scaled(&self, by: i64) -> Self {
        self.with_coefficients(|coefficient| coefficient.wrapping_mul(by))
    }

    pub fn with_coefficients(&self, change: impl Fn(i64) -> i64) -> Self {
        Self::sum(
            self.0
                .iter()
                .map(|term| Term { coefficient: change(term.coefficient), ..term.clone() }),
        )
    }

    pub fn times(&self, other: &Self) -> Self {
        if other.is_constant() {
            return self.scaled(other.value());
        }
        Self::sum(self.0.iter().flat_map(|a| {
            other.0.iter().map(|b| {
                let factors = a.factors.iter().chain(b.factors.iter()).cloned();
                Term::new(a.coefficient.wrapping_mul(b.coefficient), factors)
            })
        }))
    }

    /// With the chosen leaves replaced by their values.
    pub fn evaluating(&self, chosen: impl Fn(&Leaf) -> bool) -> Self {
        Self::sum(self.0.iter().map(|term| {
            let values = term.factors.iter().filter(|leaf| chosen(leaf)).map(|leaf| leaf.value);
            let kept = term.factors.iter().filter(|leaf| !chosen(leaf)).cloned();
            Term::new(values.fold(term.coefficient, i64::wrapping_mul), kept)
        }))
    }

    /// With each leaf for which `other` has one replaced by that.
    pub fn replacing(&self, other: impl Fn(&Leaf) -> Option<Leaf>) -> Self {
        let each = |leaf: &Rc<Leaf>| other(leaf).map_or_else(|| leaf.clone(), Rc::new);
        let terms = self.0.iter();
        Self::sum(terms.map(|term| Term::new(term.coefficient, term.factors.iter().map(each))))
    }

    /// What `leaf` is multiplied by.
    pub fn multiplier(&self, leaf: &Leaf) -> Self {
        Self::sum(self.0.iter().filter_map(|term| {
            let mut factors = term.factors.to_vec();
            factors.remove(factors.iter().position(|factor| factor.id == leaf.id)?);
            Some(Term::new(term.coefficient, factors))
        }))
    }

    /// The variable in `space` that an address starts from.
    pub fn window(&self, within: Space) -> Option<Window> {
        self.0.iter().filter_map(Term::leaf).find_map(|leaf| match &leaf.kind {
            Kind::Variable { name, space, size, dynamic } if *space == within => Some(Window {
                variable: (!dynamic).then(|| name.to_string()),
                start: leaf.value as u64,
                size: *size,
            }),
            _ => None,
        })
    }

    /// The base pointer comes first, then the coarser terms, then what a loop adds and the constant.
    pub fn formula(&self) -> Formula {
        let base =
            self.0.iter().filter(|term| term.is_base()).max_by_key(|term| term.value() as u64);
        let mut terms: Vec<_> = self.0.iter().collect();
        terms.sort_by_key(|term| {
            let iterates = term.factors.iter().any(|leaf| leaf.iterates().is_some());
            let group =
                (base.is_none_or(|base| base.key != term.key), term.factors.is_empty(), iterates);
            (group, Reverse((term.factors.len(), term.coefficient.unsigned_abs())))
        });
        let export = |term: &Term| {
            let mut leaves: Vec<_> = term.factors.iter().collect();
            leaves.sort_by_key(|leaf| leaf.rank());
            let factors = leaves.iter().map(|leaf| Factor { atom: leaf.atom(), value: leaf.value });
            finding::Term { coefficient: term.coefficient, factors: factors.collect() }
        };
        Formula { terms: terms.into_iter().map(export).collect() }
    }
}

//! Reads a loop back from the addresses that a thread used before and after the one that matters.
//!
//! Unrolling spreads one statement of the source over several instructions, each of which takes
//! every second or fourth address. Together they show the source's own step, and how many it took.

use super::loop_range::Loop;
use super::loops::{self, along};
use super::poly::{Leaf, Poly};
use crate::code::CodeLoc;
use crate::code::ptx::Access;

/// The most copies of a statement that an unrolled loop is expected to have.
const MOST_COPIES: i64 = 64;

/// The fewest evenly spaced accesses that are taken for a loop that was unrolled away.
const FEWEST_COPIES: usize = 4;

/// The addresses that one instruction has used in this trip of the loops around its own.
#[derive(Clone)]
pub struct Sweep {
    pub access: Access,
    pub loc: CodeLoc,
    within: Option<Loop>,
    first: Poly,
    previous: Option<Poly>,
    latest: Poly,
}

impl Sweep {
    pub fn new(access: Access, loc: CodeLoc, within: Option<Loop>, address: Poly) -> Self {
        Self { access, loc, within, first: address.clone(), previous: None, latest: address }
    }

    pub fn extend(&mut self, address: Poly) {
        self.previous = Some(std::mem::replace(&mut self.latest, address));
    }

    /// Whether an address belongs to the same trip of the outer loops.
    pub fn continues(&self, address: &Poly) -> bool {
        let trip = |address: &Poly| {
            let outer =
                address.leaves().filter(|leaf| leaf.iterates().is_some() && !self.counts(leaf));
            outer.map(|leaf| leaf.id).fold(0, u64::wrapping_add)
        };
        trip(address) == trip(&self.latest)
    }

    pub fn is_inside(&self, outer: Loop) -> bool {
        self.within.is_some_and(|own| outer.encloses(own))
    }

    pub fn has_moved(&self) -> bool {
        self.latest.value() != self.first.value()
    }

    /// Whether a leaf counts the trips of this instruction's loop, or of one in a row with it.
    fn counts(&self, leaf: &Leaf) -> bool {
        leaf.iterates().is_some_and(|other| self.within.is_none_or(|own| !other.encloses(own)))
    }

    fn flat(&self, address: &Poly) -> Poly {
        address.evaluating(|leaf| self.counts(leaf))
    }

    /// What one count adds to an address, preferring this instruction's own loop.
    fn unit(&self, address: &Poly) -> Option<Poly> {
        let counters = address.leaves().filter(|leaf| self.counts(leaf));
        let counter = counters.max_by_key(|leaf| (leaf.iterates() == self.within, leaf.value))?;
        Some(self.flat(&address.multiplier(counter)))
    }
}

/// The count that moves an address in the largest steps; failing that, one within a leaf.
pub fn main_counter(address: &Poly) -> Option<(Loop, i64)> {
    let counters = address.leaves().filter(|leaf| leaf.iterates().is_some());
    match counters.max_by_key(|leaf| address.multiplier(leaf).value().unsigned_abs()) {
        Some(leaf) => Some((leaf.iterates()?, leaf.value)),
        None => address.leaves().flat_map(|leaf| leaf.kind.inner()).find_map(main_counter),
    }
}

/// The highest count of this loop anywhere in an address.
pub fn count_of(within: Loop, address: &Poly) -> Option<i64> {
    let each = address.leaves().flat_map(|leaf| {
        let own = (leaf.iterates() == Some(within)).then_some(leaf.value);
        leaf.kind.inner().iter().filter_map(|inner| count_of(within, inner)).chain(own)
    });
    each.max()
}

/// `address`, which `own` used, counted in the source's steps; and how many of those there are.
/// `siblings` are the other instructions that could be copies of the same statement.
pub fn as_loop(address: &Poly, own: &Sweep, siblings: &[&Sweep]) -> Option<(Poly, u64)> {
    let here = own.flat(address);
    let looped = siblings.iter().filter(|sibling| sibling.within.is_some() && own.within.is_some());
    let learned = own.unit(address).or_else(|| own.unit(&own.latest)).or_else(|| {
        looped.filter_map(|sibling| Some((sibling, sibling.unit(&sibling.latest)?))).find_map(
            |(sibling, unit)| along(&own.flat(&sibling.latest).minus(&here), &unit).map(|_| unit),
        )
    });
    let unit = learned.or_else(|| unrolled_away(&here, own, siblings))?;

    // Distances are measured by the coefficient of the unit's first term, forwards.
    let lead = unit.terms().first()?.coefficient;
    let distance = |to: &Poly| {
        along(&own.flat(to).minus(&here), &unit).map(|d| i128::from(d) * i128::from(lead.signum()))
    };
    let ends = |sweep: &Sweep| Some((distance(&sweep.first)?, distance(&sweep.latest)?));
    let (first, last) = ends(own)?;
    let stride = own.previous.as_ref().and_then(distance).map(|previous| last - previous);
    // In the same loop, a copy lies within one trip of this instruction; a neighbour need not.
    let copies = siblings.iter().filter_map(|sibling| {
        ends(sibling).filter(|(start, _)| {
            sibling.within != own.within
                || stride.is_none_or(|stride| (start - first).abs() < stride)
        })
    });
    let copies: Vec<_> = copies.chain([(first, last)]).collect();

    let whole = i128::from(lead).abs();
    let parts = (1..=MOST_COPIES).rfind(|&parts| {
        let is_taken = |part| {
            copies
                .iter()
                .any(|(start, _)| start.rem_euclid(whole) * i128::from(parts) == whole * part)
        };
        unit.terms().iter().all(|term| term.coefficient % parts == 0)
            && (0..parts.into()).all(is_taken)
    });
    let (parts, step) = parts.map(|parts| (parts, whole / i128::from(parts)))?;
    let on_steps = || copies.iter().filter(|(start, _)| start % step == 0);
    let before = -on_steps().map(|(start, _)| start).min()? / step;
    let after = on_steps().map(|(_, end)| end).max()? / step;
    let (before, after) = (i64::try_from(before).ok()?, u64::try_from(after).ok()?);

    let unit = unit.with_coefficients(|coefficient| coefficient / parts);
    let start = address.evaluating(|leaf| leaf.iterates().is_some()).minus(&unit.scaled(before));
    let count = loops::iteration(own.within.unwrap_or(Loop::ELSEWHERE), before);
    let total = u64::try_from(before).ok()?.checked_add(after)?.checked_add(1)?;
    Some((start.plus(&unit.times(&count)), total))
}

/// The step between copies that follow one another with no loop left. A constant step is not
/// enough to go by, since the fields of a struct have one too.
fn unrolled_away(here: &Poly, own: &Sweep, siblings: &[&Sweep]) -> Option<Poly> {
    let offsets =
        siblings.iter().map(|sibling| (sibling.loc, own.flat(&sibling.first).minus(here)));
    let offsets: Vec<_> = offsets.filter(|(_, offset)| !offset.is_constant()).collect();
    let nearest =
        offsets.iter().min_by_key(|(loc, offset)| (offset.value().unsigned_abs(), *loc))?;
    let unit = nearest.1.scaled(if nearest.0 < own.loc { -1 } else { 1 });
    let lead = i128::from(unit.terms().first()?.coefficient);
    let mut places: Vec<_> = offsets
        .iter()
        .filter_map(|(_, offset)| along(offset, &unit))
        .map(i128::from)
        .chain([0])
        .collect();
    places.sort_unstable();
    let even = places.windows(2).all(|pair| pair[1] - pair[0] == lead.abs());
    (even && places.len() >= FEWEST_COPIES).then_some(unit)
}

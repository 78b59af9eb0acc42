//! Which lengths of a buffer the launch's own numbers state.
//!
//! A buffer of just `rows * stride` elements is as the program meant it, so an overrun is the
//! kernel's doing. If those numbers give the length that the kernel needs, the buffer is to blame.

use super::address::{Bound, factors, varies};
use super::facts::{BadAccess, Facts};
use super::input::Input;
use super::mistake::{Product, Quantity};
use crate::code::ptx::Use;
use crate::finding::{Atom, Factor, Term};

/// The most counts whose products are tried. More would match any length by chance.
const MOST_MULTIPLIED: usize = 5;

/// What the kernel does with the numbers of a length, from the most telling to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// The bad address, or a comparison on the way to it, depends on all of them.
    Tested,
    /// One of them steers only other accesses.
    Elsewhere,
    /// The kernel never uses one of them.
    Unused,
    /// The count is the grid's, which may have been rounded up.
    Grid,
}

/// `count` steps of `step` bytes.
pub struct Length {
    pub product: Product,
    pub count: u64,
    pub step: u64,
    pub role: Role,
    /// The address uses the count for something else than the index that takes these steps: it is
    /// a stride, or the limit of another index. So it does not say how many steps are needed.
    pub is_misplaced: bool,
}

impl Length {
    pub fn bytes(&self) -> u64 {
        self.count.saturating_mul(self.step)
    }
}

/// What a term adds for each step of its index, and the inputs among its factors.
pub fn step_of(term: &Term) -> (u64, Vec<&Factor>) {
    let steady = |factor: &&Factor| !varies(factor) && !matches!(factor.atom, Atom::Builtin(_));
    let inputs: Vec<_> = term.factors.iter().filter(steady).collect();
    let values = inputs.iter().map(|factor| factor.value);
    (values.fold(term.coefficient, i64::wrapping_mul).unsigned_abs(), inputs)
}

/// Every length that the launch's numbers could state for a buffer whose elements have `unit`
/// bytes, or one of `sizes`. `moving_terms` are the terms of the address that vary.
pub fn lengths<'a>(
    facts: &Facts<'a>,
    bad: &BadAccess,
    moving_terms: &[&Term],
    sizes: &[u64],
    unit: u64,
) -> Vec<Length> {
    let inputs = facts.counts();
    let role = |quantity: &Quantity| match quantity {
        Quantity::Input(id) => match inputs.iter().find(|input| input.id == *id) {
            Some(input) if facts.use_of(input) == Use::Never => Role::Unused,
            Some(input) if !facts.is_involved(input) => Role::Elsewhere,
            _ => Role::Tested,
        },
        Quantity::Formula(_) => Role::Tested,
        Quantity::Grid(_) => Role::Grid,
    };
    let mut counts = Vec::from_iter(inputs.iter().map(|it| (Quantity::Input(it.id), it.value)));
    let is_derived = |bound: &Bound<'a>| {
        let factors = factors(bound.limit);
        factors.len() > 1 && factors.iter().any(|factor| facts.input(factor).is_some())
    };
    for bound in facts.bounds().filter(is_derived) {
        counts.push((Quantity::Formula(bound.limit.clone()), bound.limit.value().unsigned_abs()));
    }
    let mut found = Vec::new();
    let length = |factors: Vec<Quantity>, count, step| {
        let role = factors.iter().map(role).max().unwrap_or(Role::Tested);
        Length { product: Product(factors), count, step, role, is_misplaced: false }
    };
    let is_misplaced = |quantity: &Quantity, term: &Term| {
        let input = inputs.iter().find(|input| Quantity::Input(input.id) == *quantity);
        input.is_some_and(|input| is_misplaced(facts, input, term))
    };
    let steps = moving_terms.iter().map(|term| step_of(term));
    let row = steps.filter(|(_, inputs)| !inputs.is_empty()).map(|(step, _)| step).max();
    for term in moving_terms {
        let (step, inputs) = step_of(term);
        // A step along a row, as from one tile to the next, makes up the whole buffer only by chance,
        // unless it is one element or the launch states it as a width.
        let is_width =
            |size: &u64| counts.iter().any(|(_, it)| it.checked_mul(*size) == Some(step));
        let is_stated = sizes.contains(&step) || sizes.iter().any(is_width);
        if inputs.is_empty() && !is_stated && row.is_some_and(|row| step < row) {
            continue;
        }
        let times_inputs = |count: &Quantity| {
            let alone =
                |factor: &&Factor| Term { coefficient: 1, factors: vec![(*factor).clone()] };
            let strides = inputs.iter().map(|factor| Quantity::Formula(alone(factor).into()));
            [count.clone()].into_iter().chain(strides).collect()
        };
        let mut state = |quantity: &Quantity, count, step| {
            let is_misplaced = is_misplaced(quantity, term);
            found.push(Length { is_misplaced, ..length(times_inputs(quantity), count, step) });
        };
        counts.iter().for_each(|(quantity, count)| state(quantity, *count, step));
        // An index that takes every second row still has rows of the plain length.
        let plain = (step / term.coefficient.unsigned_abs().max(1)).saturating_mul(unit);
        for (quantity, count) in counts.iter().filter(|_| !inputs.is_empty() && plain < step) {
            state(quantity, *count, plain);
        }
        for (axis, blocks, threads) in bad.grid() {
            let has = |name: &str| term.factors.iter().any(|factor| factor.is_builtin(name, axis));
            if has("blockIdx") {
                let count = blocks * if has("blockDim") { threads } else { 1 };
                state(&Quantity::Grid(axis), count, step);
            }
        }
    }
    let few = &counts[..counts.len().min(if row.is_some() { 0 } else { MOST_MULTIPLIED })];
    let mut state = |factors, count, step| found.push(length(factors, count, step));
    for &size in sizes {
        counts.iter().for_each(|(quantity, count)| state(vec![quantity.clone()], *count, size));
        for (second, (b, y)) in few.iter().enumerate() {
            for (first, (a, x)) in few[..=second].iter().enumerate() {
                let both = x.saturating_mul(*y);
                state(vec![a.clone(), b.clone()], both, size);
                for (c, z) in &few[..if first < second { first } else { 0 }] {
                    state(vec![c.clone(), a.clone(), b.clone()], both.saturating_mul(*z), size);
                }
            }
        }
    }
    found
}

/// A loop's test may be hidden by unrolling, so this is known only of an index in the grid.
fn is_misplaced(facts: &Facts, count: &Input, term: &Term) -> bool {
    let indexes = Vec::from_iter(term.factors.iter().filter(|factor| varies(factor)));
    let limited = Vec::from_iter(facts.bounds().filter(|bound| count.is_in(bound.limit)));
    let is_own = |bound: &Bound| factors(bound.index).iter().any(|it| indexes.contains(it));
    let is_stride = term.factors.iter().any(|factor| count.is(factor));
    indexes.iter().all(|index| matches!(index.atom, Atom::Builtin(_)))
        && (is_stride || !limited.is_empty())
        && !limited.iter().any(is_own)
}

//! Which lengths of a buffer the launch's own numbers state.
//!
//! A buffer of just `rows * stride` elements is as the program meant it, so an overrun is the
//! kernel's doing. If those numbers give the length that the kernel needs, the buffer is to blame.

use super::address::{Bound, factors, varies};
use super::extent::Extent;
use super::facts::Facts;
use crate::finding::{Atom, Factor, Term};

/// The most counts whose products are tried. More would match any length by chance.
const MOST_MULTIPLIED: usize = 5;

/// `count` steps of `step` bytes.
pub struct Length {
    /// As in "rows * stride".
    pub words: String,
    pub count: u64,
    pub step: u64,
    /// The count is the grid's, which may have been rounded up.
    pub of_grid: bool,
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

pub fn lengths<'a>(facts: &Facts<'a>, extent: &Extent) -> Vec<Length> {
    let launch = extent.bad.launch;
    let mut counts: Vec<_> = facts.counts().into_iter().map(|it| (it.label, it.value)).collect();
    let is_derived = |bound: &Bound<'a>| {
        let factors = factors(bound.limit);
        factors.len() > 1 && factors.iter().any(|factor| facts.input(factor).is_some())
    };
    for bound in facts.bounds().filter(is_derived) {
        counts.push((launch.render(bound.limit), bound.limit.value().unsigned_abs()));
    }
    let mut found = Vec::new();
    let mut state = |words: String, count, step, of_grid| {
        found.push(Length { words, count, step, of_grid });
    };
    let sizes = extent.element_sizes();
    let mut strided = false;
    for term in extent.moving_terms() {
        let (step, inputs) = step_of(term);
        let labels = inputs.iter().map(|factor| {
            launch.render(&Term { coefficient: 1, factors: vec![(*factor).clone()] }.into())
        });
        let times: String = labels.map(|label| format!(" * {label}")).collect();
        strided |= !inputs.is_empty();
        counts
            .iter()
            .for_each(|(label, count)| state(format!("{label}{times}"), *count, step, false));
        // An index that takes every second row still has rows of the plain length.
        let plain = (step / term.coefficient.unsigned_abs().max(1)).saturating_mul(extent.unit);
        for (label, count) in counts.iter().filter(|_| !inputs.is_empty() && plain < step) {
            state(format!("{label}{times}"), *count, plain, false);
        }
        for (axis, blocks, threads) in extent.grid() {
            let has = |name: &str| term.factors.iter().any(|factor| factor.is_builtin(name, axis));
            if has("blockIdx") {
                let count = blocks * if has("blockDim") { threads } else { 1 };
                state(format!("the grid's {axis}{times}"), count, step, true);
            }
        }
    }
    let few = &counts[..counts.len().min(if strided { 0 } else { MOST_MULTIPLIED })];
    for size in sizes {
        counts.iter().for_each(|(label, count)| state(label.clone(), *count, size, false));
        for (second, (b, y)) in few.iter().enumerate() {
            for (first, (a, x)) in few[..=second].iter().enumerate() {
                let both = x.saturating_mul(*y);
                state(format!("{a} * {b}"), both, size, false);
                for (c, z) in &few[..if first < second { first } else { 0 }] {
                    state(format!("{c} * {a} * {b}"), both.saturating_mul(*z), size, false);
                }
            }
        }
    }
    found
}

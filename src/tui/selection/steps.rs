//! The even steps by which an address left its buffer.

use crate::capsule::Launch;
use crate::diagnose::{Facts, address};
use crate::finding::{Atom, Factor, Formula, ThreadFault};

/// How many entries of a table are looked at, on each side of the bad one.
const ENTRIES: u64 = 4096;

/// How the bad address moves as one loop, index or entry of a table counts up.
pub struct Stride {
    pub counter: String,
    /// What people call its first value: an iteration is 1 and an index is 0.
    pub first: i64,
    /// Which step is the bad access, from 0.
    pub at: i64,
    pub count: Option<u64>,
    pub stride: i64,
}

pub fn of(facts: &Facts) -> Option<Stride> {
    let ThreadFault::Access { address, iterations, .. } = facts.fault()? else { return None };
    in_table(facts).or_else(|| in_formula(facts.case.launch()?, address, *iterations))
}

/// The run of evenly spaced pointers that the bad one is part of.
fn in_table(facts: &Facts) -> Option<Stride> {
    let cell = facts.pointers().first()?.cell.filter(|cell| cell.load.size == 8)?;
    let own = cell.offset / 8;
    let entry = |index: u64| facts.memory.number(cell.buffer.id, index.checked_mul(8)?, 8);
    let gap = |index: u64| Some(entry(index)?.wrapping_sub(entry(index.checked_sub(1)?)?) as i64);
    let stride = gap(own).filter(|stride| *stride != 0)?;
    let is_even = |index: &u64| gap(*index) == Some(stride);
    let before = (own.saturating_sub(ENTRIES)..=own).rev().take_while(is_even).count() as u64;
    let after = (own + 1..own + ENTRIES).take_while(is_even).count() as u64;
    let counter = format!("entry of {}", facts.case.buffer_name(cell.buffer).replace('`', ""));
    let (first, count) = ((own - before) as i64, Some(before + 1 + after));
    (before + after > 1).then_some(Stride { counter, first, at: before as i64, count, stride })
}

/// Follows the loop or the index that takes the address furthest.
fn in_formula(launch: &Launch, formula: &Formula, iterations: Option<u64>) -> Option<Stride> {
    let shape = launch.call.shape;
    let counted = |factor: &Factor| {
        let (counter, first, count) = match &factor.atom {
            Atom::Iteration => ("iteration", 1, iterations),
            Atom::Builtin(name) => {
                let (size, axis) = match name.split_once("Idx.")? {
                    ("block", axis) => (shape.grid, axis),
                    (_, axis) => (shape.block, axis),
                };
                let sides = [("x", size.x), ("y", size.y), ("z", size.z)];
                let (_, side) = sides.into_iter().find(|(name, _)| *name == axis)?;
                (name.as_str(), 0, Some(side.into()))
            }
            _ => return None,
        };
        let stride = address::step(formula, |other| other == factor);
        let steps = Stride { counter: counter.into(), first, at: factor.value, count, stride };
        // An address that is bad from the first step did not get there by stepping.
        (stride != 0 && factor.value > 0).then_some(steps)
    };
    let reach = |steps: &Stride| {
        let last = steps.count.map_or(steps.at as u64, |count| count.saturating_sub(1));
        steps.stride.unsigned_abs().saturating_mul(last)
    };
    formula.terms.iter().flat_map(|term| &term.factors).filter_map(counted).max_by_key(reach)
}

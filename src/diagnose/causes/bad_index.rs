//! An index that the kernel loads from memory is out of range.

use std::ops::Range;

use crate::capsule::count;
use crate::code::container::demangle;
use crate::diagnose::address::{self, factors, lone, step, varies};
use crate::diagnose::extent::Extent;
use crate::diagnose::facts::Cell;
use crate::diagnose::length::Length;
use crate::diagnose::table::Table;
use crate::diagnose::{Facts, Hypothesis, Standing};
use crate::finding::{Atom, Cause, Factor, Formula, Prediction, Relation, ThreadFault, Window};

/// What a loaded value indexes.
struct Indexed<'a> {
    name: String,
    /// The bytes from the pointer to its end.
    room: u64,
    address: &'a Formula,
    base: Option<&'a Factor>,
}

/// A factor of the address that comes from data, and is outside the values that it may have.
struct Index<'a> {
    factor: &'a Factor,
    /// The load that it is, or that it is computed from.
    source: &'a Factor,
    cell: Cell<'a>,
    valid: Range<i64>,
    /// Whether an input multiplies it.
    is_row: bool,
}

pub fn examine(facts: &Facts, found: &mut Vec<Hypothesis>) -> Option<()> {
    let ThreadFault::Access { address, within, .. } = facts.fault()? else { return None };
    if let Some(window) = within {
        found.extend(in_array(facts, address, window));
        return Some(());
    }
    let extent = Extent::of(facts)?;
    let indexed =
        Indexed { name: extent.name.clone(), room: extent.room(), address, base: extent.bad.base };
    found.extend(match culprit(facts, &indexed) {
        Some(index) if index.factor == index.source => loaded(facts, &extent, &indexed, &index),
        Some(index) => {
            let how = format!("the index is right and {} is too small", extent.name);
            let hypothesis =
                described(facts, &indexed, &index).or_else(Cause::UndersizedAllocation, how);
            extent.counted_as_bytes().is_none().then_some(hypothesis)
        }
        None => loaded_limit(facts, &extent),
    });
    Some(())
}

fn culprit<'a>(facts: &Facts<'a>, indexed: &Indexed<'a>) -> Option<Index<'a>> {
    let exact = address::unwrapped(indexed.address);
    let offsets = || {
        exact.terms.iter().filter(|term| lone(term).is_none_or(|only| Some(only) != indexed.base))
    };
    factors(indexed.address).into_iter().find_map(|factor| {
        let data = |source: &'a Factor| {
            let Atom::Load(load) = &source.atom else { return None };
            // What all threads read is rather a size, unless it is far from any that would suit.
            let wild = source.value.unsigned_abs() > indexed.room;
            Some((source, facts.cell(load).filter(|cell| wild || !facts.is_setting(cell))?))
        };
        let inner = match &factor.atom {
            Atom::Op { operands, .. } => operands.iter().flat_map(factors).collect(),
            _ => vec![factor],
        };
        let (source, cell) =
            inner.into_iter().find_map(data).filter(|_| Some(factor) != indexed.base)?;
        // What multiplies another index is a stride.
        let mut beside =
            offsets().filter(|term| term.factors.contains(factor)).flat_map(|term| &term.factors);
        let scale = step(&exact, |other| other == factor);
        (scale > 0 && !beside.any(|other| other != factor && varies(other))).then_some(())?;
        let steady = offsets()
            .filter(|term| !term.factors.iter().any(|other| other == factor || varies(other)));
        let shift = steady.map(|term| term.value()).fold(0, i64::wrapping_add);
        let steps_to =
            |bytes: i64| bytes.saturating_sub(shift).saturating_add(scale - 1).div_euclid(scale);
        // An index inside the buffer is not to blame for what is added to it.
        let valid =
            steps_to(0)..steps_to(i64::try_from(indexed.room).ok()?.saturating_add(shift.max(0)));
        let valid = if shift > 0 { 0..valid.end } else { valid };
        (!valid.is_empty() && !valid.contains(&factor.value)).then_some(Index {
            factor,
            source,
            cell,
            valid,
            is_row: offsets().any(|term| term.factors.contains(factor) && term.factors.len() > 1),
        })
    })
}

fn described(facts: &Facts, indexed: &Indexed, index: &Index) -> Hypothesis {
    let (entry, Range { start, end }) = (facts.cell_name(&index.cell, "value"), &index.valid);
    let allowed = match start {
        0 if index.is_row => format!("which has {}", count(*end as u64, "row")),
        0 => format!("which has {}", count(*end as u64, "element")),
        _ => format!("where it must be from {start} to {}", end - 1),
    };
    let (value, name) = (index.factor.value, &indexed.name);
    let (summary, help) = if index.factor == index.source {
        let value = facts.loaded(&index.cell, value);
        (
            format!("{entry} is {value}, but it indexes {name}, {allowed}"),
            "validate the indexes where they are made, or have the kernel skip a sentinel",
        )
    } else {
        let held = facts.number(index.source).map(|held| facts.loaded(&index.cell, held));
        let held = held.map_or(String::new(), |held| format!(", which is {held},"));
        (
            format!(
                "an index computed from {entry}{held} is {value}, but it indexes {name}, {allowed}"
            ),
            "clamp the index, or reject data outside the range that the kernel expects",
        )
    };
    Hypothesis::new(Cause::BadIndex, Standing::Fits, summary)
        .argument(facts.argument_behind(index.source))
        .because("the replay's first bad access uses that index")
        .note(facts.provenance(&index.cell))
        .blame("that data is written here", facts.author(&index.cell))
        .help(help)
}

/// The entries as the kernel reads them, with their sign.
fn numbers(table: &Table, index: &Index) -> Vec<i64> {
    let unused = 64 - 8 * table.cell.load.size.clamp(1, 8);
    let signed = index.factor.value < 0 || unused < 48;
    let number =
        |entry: &u64| if signed { (entry << unused) as i64 >> unused } else { *entry as i64 };
    table.entries.iter().map(number).collect()
}

fn loaded(facts: &Facts, extent: &Extent, indexed: &Indexed, index: &Index) -> Option<Hypothesis> {
    let hypothesis = described(facts, indexed, index);
    let Some(table) = Table::around(facts, index.cell) else { return Some(hypothesis) };
    let (entries, Range { start, end }) = (numbers(&table, index), index.valid.clone());
    let mut outside: Vec<_> =
        entries.iter().copied().filter(|entry| !index.valid.contains(entry)).collect();
    let hypothesis = hypothesis.because(format!(
        "{} of the {} that the launch reads lie out of range",
        outside.len(),
        count(entries.len() as u64, "index")
    ));
    let repaired = |hypothesis: Hypothesis, with: String, each: &dyn Fn(i64) -> i64| {
        let entries: Vec<_> = entries.iter().map(|entry| each(*entry) as u64).collect();
        Some(hypothesis.repair(with, vec![table.rewritten(facts, &entries)?], Prediction::Clean))
    };
    outside.sort_unstable();
    outside.dedup();
    let (lowest, highest) = (*entries.iter().min()?, *entries.iter().max()?);
    let size = extent.unit as i64;
    if outside.len() > 1
        && size > 1
        && lowest >= 0
        && highest / size < end
        && entries.iter().all(|entry| entry % size == 0)
    {
        let note = format!("every index is a multiple of {size}: they are offsets in bytes");
        let hypothesis = hypothesis
            .note(note)
            .help(format!("divide the offsets by {size}, or add them to a char pointer"));
        return repaired(hypothesis, format!("the indexes divided by {size}"), &|entry| {
            entry / size
        });
    }
    // Many different indexes that carry on from the last valid one speak of the buffer, unless an
    // argument gives the length that it has.
    let near = |entry: &i64| (end..end.saturating_mul(4 * size.max(2))).contains(entry);
    let continues = outside.len() > 1 && outside.iter().all(near);
    // The count that the threads are held to is the length of the indexes, whatever else it equals.
    let is_told = |length: &Length| {
        facts.counts().iter().all(|count| count.label != length.words || !facts.is_limit(count))
    };
    if continues && !extent.stated_size().is_some_and(is_told) {
        return None;
    }
    let from_one = outside == [end] && lowest == start + 1;
    let hypothesis = hypothesis.note(
        from_one.then(|| format!("the indexes run from {lowest} to {end}, as if numbered from 1")),
    );
    let hypothesis = repaired(hypothesis, format!("those indexes set to {start}"), &|entry| {
        if index.valid.contains(&entry) { entry } else { start }
    })?;
    // The highest index may be meant, if an argument gives a length that has room for it.
    let allowed =
        extent.stated_need().is_some_and(|need| !need.of_grid) && outside.iter().all(near);
    if allowed && extent.stated_size().is_none() {
        return None;
    }
    let how = format!(
        "{} should have {}",
        extent.name,
        count(highest.saturating_add(1) as u64, "element")
    );
    Some(if continues || allowed {
        hypothesis.or_else(Cause::UndersizedAllocation, how)
    } else {
        hypothesis
    })
}

/// An index into a shared or local array. Where its size is the launch's to give, only an index
/// that no launch could have room for is to blame.
fn in_array<'a>(facts: &Facts<'a>, address: &'a Formula, window: &Window) -> Option<Hypothesis> {
    const MOST_SHARED: i64 = 1 << 18;
    let base =
        factors(address).into_iter().find(|factor| matches!(factor.atom, Atom::Variable { .. }));
    let variable = window.variable.as_deref().map(demangle);
    let name = match variable.as_deref().and_then(|name| name.rsplit("::").next()) {
        Some(name) if name.starts_with("__local_depot") => "a local array".into(),
        Some(name) => format!("the shared array `{name}`"),
        None => "dynamic shared memory".into(),
    };
    let indexed = Indexed { name, room: window.size, address, base };
    let index = culprit(facts, &indexed)?;
    let wild = !(0..MOST_SHARED).contains(&index.factor.value);
    let hypothesis = described(facts, &indexed, &index);
    match (wild, variable) {
        (true, _) => Some(Hypothesis { standing: Standing::Seen, ..hypothesis }),
        (false, Some(_)) => {
            Some(hypothesis.or_else(
                Cause::SharedMemoryOverrun,
                "the index is right and the array is too small",
            ))
        }
        (false, None) => None,
    }
}

/// A loop runs to a limit that was loaded, as over a row of a sparse matrix.
fn loaded_limit(facts: &Facts, extent: &Extent) -> Option<Hypothesis> {
    let in_loop = factors(&extent.exact).iter().any(|factor| factor.atom == Atom::Iteration);
    (in_loop || facts.is_indirect()).then_some(())?;
    let elements = extent.buffer.size / extent.unit;
    let conditions = facts.explanation()?.conditions.iter().rev();
    let mut limits = conditions
        .filter(|condition| matches!(condition.relation, Relation::Less | Relation::LessOrEqual))
        .flat_map(|condition| factors(&condition.right));
    let (limit, cell) = limits.find_map(|limit| match &limit.atom {
        Atom::Load(load) if limit.value > elements as i64 => {
            Some((limit, facts.cell(load).filter(|cell| !facts.is_setting(cell))?))
        }
        _ => None,
    })?;
    // Another buffer that the same loop fits shows that the limit is right.
    let fits = |other: &&crate::capsule::Buffer| {
        other.size.is_multiple_of((extent.reach() / extent.unit).max(1))
    };
    if extent.others_that_fit(facts).iter().any(fits) {
        return None;
    }
    let summary = format!(
        "{} is {} and bounds a loop over {}, which has {}",
        facts.cell_name(&cell, "value"),
        facts.loaded(&cell, limit.value),
        extent.name,
        count(elements, "element")
    );
    Some(
        Hypothesis::new(Cause::BadIndex, Standing::Fits, summary)
            .argument(facts.argument_behind(limit))
            .because("the replay's first bad access is within that limit")
            .note(facts.provenance(&cell))
            .blame("that data is written here", facts.author(&cell))
            .or_else(
                Cause::UndersizedAllocation,
                format!("the limit is right and {} is too small", extent.name),
            ),
    )
}

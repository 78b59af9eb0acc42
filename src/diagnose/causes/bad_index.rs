//! An index that the kernel loads from memory is out of range.

use std::ops::Range;

use crate::capsule::Buffer;
use crate::diagnose::address::{self, factors, lone, step, varies};
use crate::diagnose::extent::Extent;
use crate::diagnose::facts::Cell;
use crate::diagnose::length::Length;
use crate::diagnose::mistake::{BadIndex, IndexOutOfRange, IndexPattern, IndexValue, Number};
use crate::diagnose::table::LookupTable;
use crate::diagnose::{CallRole, Exonerated, Facts, Hypothesis, Rival, Standing};
use crate::finding::{
    Atom, Factor, Formula, Prediction, Relation, RepairKind, ThreadFault, Window,
};
use crate::trace::AllocationId;

/// What a loaded value indexes.
struct Indexed<'a> {
    /// `None` for a shared or local array.
    buffer: Option<AllocationId>,
    /// The bytes from the pointer to its end.
    room: u64,
    address: &'a Formula,
    base: Option<&'a Factor>,
}

/// A factor of the address that comes from data, and is outside the values that it may have.
struct DataIndex<'a> {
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
    let indexed = Indexed {
        buffer: Some(extent.buffer.id),
        room: extent.room(),
        address,
        base: extent.bad.base,
    };
    found.extend(match bad_index(facts, &indexed) {
        Some(index) if index.factor == index.source => loaded(facts, &extent, &indexed, &index),
        Some(index) => {
            let rival = Rival::TooSmall { buffer: extent.buffer.id, right: Exonerated::Index };
            let hypothesis =
                blaming(facts, &index, out_of_range(facts, &indexed, &index)).with_rival(rival);
            extent.counted_as_bytes().is_none().then_some(hypothesis)
        }
        None => loaded_limit(facts, &extent),
    });
    Some(())
}

fn bad_index<'a>(facts: &Facts<'a>, indexed: &Indexed<'a>) -> Option<DataIndex<'a>> {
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
        (!valid.is_empty() && !valid.contains(&factor.value)).then_some(DataIndex {
            factor,
            source,
            cell,
            valid,
            is_row: offsets().any(|term| term.factors.contains(factor) && term.factors.len() > 1),
        })
    })
}

fn out_of_range<'a>(
    facts: &Facts<'a>,
    indexed: &Indexed,
    index: &DataIndex<'a>,
) -> IndexOutOfRange {
    let loaded = |number| facts.loaded_value(&index.cell, number);
    let value = if index.factor == index.source {
        IndexValue::Loaded(loaded(Number::Integer(index.factor.value)))
    } else {
        IndexValue::Computed {
            index: index.factor.value,
            from: facts.number(index.source).map(loaded),
        }
    };
    IndexOutOfRange {
        cell: index.cell.id(),
        provenance: facts.provenance_of(&index.cell),
        value,
        buffer: indexed.buffer,
        valid: index.valid.clone(),
        is_row: index.is_row,
        bad_of_all: None,
        pattern: None,
    }
}

fn blaming(facts: &Facts, index: &DataIndex, mistake: IndexOutOfRange) -> Hypothesis {
    Hypothesis::new(Standing::Fits, BadIndex::OutOfRange(mistake))
        .argument(facts.argument_behind(index.source))
        .blame(CallRole::WroteData, facts.writer_stack(&index.cell))
}

/// The entries as the kernel reads them, with their sign.
fn numbers(table: &LookupTable, index: &DataIndex) -> Vec<i64> {
    let unused = 64 - 8 * table.cell.load.size.clamp(1, 8);
    let signed = index.factor.value < 0 || unused < 48;
    let number =
        |entry: &u64| if signed { (entry << unused) as i64 >> unused } else { *entry as i64 };
    table.entries.iter().map(number).collect()
}

fn loaded(
    facts: &Facts,
    extent: &Extent,
    indexed: &Indexed,
    index: &DataIndex,
) -> Option<Hypothesis> {
    let mistake = out_of_range(facts, indexed, index);
    let Some(table) = LookupTable::around(facts, index.cell) else {
        return Some(blaming(facts, index, mistake));
    };
    let (entries, Range { start, end }) = (numbers(&table, index), index.valid.clone());
    let mut outside: Vec<_> =
        entries.iter().copied().filter(|entry| !index.valid.contains(entry)).collect();
    let bad_of_all = Some((outside.len() as u64, entries.len() as u64));
    let repaired = |pattern, kind, each: &dyn Fn(i64) -> i64| {
        let entries: Vec<_> = entries.iter().map(|entry| each(*entry) as u64).collect();
        let hypothesis =
            blaming(facts, index, IndexOutOfRange { bad_of_all, pattern, ..mistake.clone() });
        Some(hypothesis.repair(kind, vec![table.rewritten(facts, &entries)?], Prediction::Clean))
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
        let pattern = Some(IndexPattern::ByteOffsets { element: size });
        return repaired(pattern, RepairKind::DivideIndexes(size), &|entry| entry / size);
    }
    // Many different indexes that carry on from the last valid one speak of the buffer, unless an
    // argument gives the length that it has.
    let near = |entry: &i64| (end..end.saturating_mul(4 * size.max(2))).contains(entry);
    let continues = outside.len() > 1 && outside.iter().all(near);
    // The count that the threads are held to is the length of the indexes, whatever else it equals.
    let is_told = |length: &Length| {
        facts.counts().iter().all(|count| !length.product.is(count.id) || !facts.is_limit(count))
    };
    if continues && !extent.stated_size().is_some_and(is_told) {
        return None;
    }
    let from_one = outside == [end] && lowest == start + 1;
    let pattern = from_one.then_some(IndexPattern::FromOne { lowest });
    let hypothesis = repaired(pattern, RepairKind::ReplaceIndexes(start), &|entry| {
        if index.valid.contains(&entry) { entry } else { start }
    })?;
    // The highest index may be meant, if an argument gives a length that has room for it.
    let allowed =
        extent.stated_need().is_some_and(|need| !need.of_grid) && outside.iter().all(near);
    if allowed && extent.stated_size().is_none() {
        return None;
    }
    let elements = highest.saturating_add(1) as u64;
    let rival = Rival::NeedsElements { buffer: extent.buffer.id, elements };
    Some(if continues || allowed { hypothesis.with_rival(rival) } else { hypothesis })
}

/// An index into a shared or local array. Where its size is the launch's to give, only an index
/// that no launch could have room for is to blame.
fn in_array<'a>(facts: &Facts<'a>, address: &'a Formula, window: &Window) -> Option<Hypothesis> {
    const MOST_SHARED: i64 = 1 << 18;
    let base =
        factors(address).into_iter().find(|factor| matches!(factor.atom, Atom::Variable { .. }));
    let indexed = Indexed { buffer: None, room: window.size, address, base };
    let index = bad_index(facts, &indexed)?;
    let wild = !(0..MOST_SHARED).contains(&index.factor.value);
    let mut hypothesis = blaming(facts, &index, out_of_range(facts, &indexed, &index));
    match (wild, &window.variable) {
        (true, _) => {
            hypothesis.standing = Standing::Seen;
            Some(hypothesis)
        }
        (false, Some(_)) => Some(hypothesis.with_rival(Rival::SharedArrayTooSmall)),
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
    let fits = |other: &&Buffer| other.size.is_multiple_of((extent.reach() / extent.unit).max(1));
    if extent.others_that_fit(facts).iter().any(fits) {
        return None;
    }
    let buffer = extent.buffer.id;
    let mistake = BadIndex::LoopLimit {
        cell: cell.id(),
        limit: facts.loaded_value(&cell, Number::Integer(limit.value)),
        provenance: facts.provenance_of(&cell),
        buffer,
        elements,
    };
    Some(
        Hypothesis::new(Standing::Fits, mistake)
            .argument(facts.argument_behind(limit))
            .blame(CallRole::WroteData, facts.writer_stack(&cell))
            .with_rival(Rival::TooSmall { buffer, right: Exonerated::Limit }),
    )
}

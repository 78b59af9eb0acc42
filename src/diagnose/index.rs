//! An index that comes from data and leaves what it indexes, and the other indexes beside it.

use std::ops::Range;

use super::address::{self, factors, lone, step, varies};
use super::extent::Extent;
use super::facts::{Cell, Facts};
use super::length::step_of;
use super::mistake::IndexUnit;
use super::table::LookupTable;
use crate::finding::{Atom, Factor, Formula, Relation, Term, Window};

/// The most entries of a record, in a search for a pattern that repeats.
const LONGEST_RECORD: usize = 64;
/// Fewer indexes do not show how they are spread.
const SHORTEST_TELLING_LIST: i64 = 16;

/// A factor of the address that comes from data, and is outside the values that it may have.
pub struct DataIndex<'a> {
    pub factor: &'a Factor,
    /// The load that it is, or that it is computed from.
    pub source: &'a Factor,
    pub cell: Cell<'a>,
    pub valid: Range<i64>,
    /// The bytes that one step of it stands for.
    pub scale: u64,
    pub counts: IndexUnit,
}

/// All the indexes that the launch reads from the same array.
pub struct Indexes<'a> {
    pub table: LookupTable<'a>,
    /// As the kernel reads them, with their sign.
    pub entries: Vec<i64>,
    /// How many are out of range.
    pub bad: usize,
    /// The different values of those, in order.
    pub outside: Vec<i64>,
    pub lowest: i64,
    pub highest: i64,
    valid: Range<i64>,
}

impl<'a> DataIndex<'a> {
    pub fn into_buffer(facts: &Facts<'a>, extent: &Extent<'a>) -> Option<Self> {
        Self::find(facts, extent.bad.address, extent.bad.base, extent.room())
    }

    /// Into a shared or local array.
    pub fn into_array(facts: &Facts<'a>, address: &'a Formula, window: &Window) -> Option<Self> {
        let is_array = |factor: &&Factor| matches!(factor.atom, Atom::Variable { .. });
        Self::find(facts, address, factors(address).into_iter().find(is_array), window.size)
    }

    /// `room` is the bytes from `base` to the end of what it points into.
    fn find(
        facts: &Facts<'a>,
        address: &'a Formula,
        base: Option<&'a Factor>,
        room: u64,
    ) -> Option<Self> {
        let exact = address::unwrapped(address);
        let offsets =
            || exact.terms.iter().filter(|term| lone(term).is_none_or(|only| Some(only) != base));
        factors(address).into_iter().find_map(|factor| {
            let data = |source: &'a Factor| {
                let Atom::Load(load) = &source.atom else { return None };
                // What all threads read is rather a size, unless it is far from any that would suit.
                let wild = source.value.unsigned_abs() > room;
                Some((source, facts.cell(load).filter(|cell| wild || !facts.is_setting(cell))?))
            };
            let inner = match &factor.atom {
                Atom::Op { operands, .. } => operands.iter().flat_map(factors).collect(),
                _ => vec![factor],
            };
            let (source, cell) =
                inner.into_iter().find_map(data).filter(|_| Some(factor) != base)?;
            // What multiplies another index is a stride.
            let mut beside = offsets()
                .filter(|term| term.factors.contains(factor))
                .flat_map(|term| &term.factors);
            let scale = step(&exact, |other| other == factor);
            (scale > 0 && !beside.any(|other| other != factor && varies(other))).then_some(())?;
            let steady = offsets()
                .filter(|term| !term.factors.iter().any(|other| other == factor || varies(other)));
            let shift = steady.map(|term| term.value()).fold(0, i64::wrapping_add);
            let steps_to = |bytes: i64| {
                bytes.saturating_sub(shift).saturating_add(scale - 1).div_euclid(scale)
            };
            // An index inside the buffer is not to blame for what is added to it.
            let valid =
                steps_to(0)..steps_to(i64::try_from(room).ok()?.saturating_add(shift.max(0)));
            let valid = if shift > 0 { 0..valid.end } else { valid };
            let is_row =
                offsets().any(|term| term.factors.contains(factor) && term.factors.len() > 1);
            let (valid, counts) = match columns(offsets(), factor, scale) {
                Some(columns) if valid.contains(&factor.value) => (0..columns, IndexUnit::Columns),
                _ => (valid, if is_row { IndexUnit::Rows } else { IndexUnit::Elements }),
            };
            let scale = scale as u64;
            (!valid.is_empty() && !valid.contains(&factor.value)).then_some(Self {
                factor,
                source,
                cell,
                valid,
                scale,
                counts,
            })
        })
    }

    /// `None` for an index that is computed, or whose neighbours are unknown.
    pub fn all(&self, facts: &Facts<'a>) -> Option<Indexes<'a>> {
        let table = LookupTable::around(facts, self.cell).filter(|_| self.factor == self.source)?;
        let unused = 64 - 8 * table.cell.load.size.clamp(1, 8);
        let signed = self.factor.value < 0 || unused < 48;
        let number =
            |entry: &u64| if signed { (entry << unused) as i64 >> unused } else { *entry as i64 };
        let entries = Vec::from_iter(table.entries.iter().map(number));
        let mut outside =
            Vec::from_iter(entries.iter().copied().filter(|entry| !self.valid.contains(entry)));
        let bad = outside.len();
        outside.sort_unstable();
        outside.dedup();
        let (lowest, highest) = (*entries.iter().min()?, *entries.iter().max()?);
        Some(Indexes { table, entries, bad, outside, lowest, highest, valid: self.valid.clone() })
    }
}

/// The limit beyond the buffer up to which a loop runs, as over a row of a sparse matrix, if it was
/// loaded.
pub fn loaded_limit<'a>(facts: &Facts<'a>, extent: &Extent) -> Option<(&'a Factor, Cell<'a>)> {
    let in_loop = factors(&extent.exact).iter().any(|factor| factor.atom == Atom::Iteration);
    (in_loop || facts.is_indirect()).then_some(())?;
    let elements = extent.buffer.size / extent.unit;
    let conditions = facts.explanation()?.conditions.iter().rev();
    let mut limits = conditions
        .filter(|condition| matches!(condition.relation, Relation::Less | Relation::LessOrEqual))
        .flat_map(|condition| factors(&condition.right));
    limits.find_map(|limit| match &limit.atom {
        Atom::Load(load) if limit.value > elements as i64 => {
            Some((limit, facts.cell(load).filter(|cell| !facts.is_setting(cell))?))
        }
        _ => None,
    })
}

/// How many columns a row has, if the thread picks the row and `index` the column in it.
fn columns<'t>(offsets: impl Iterator<Item = &'t Term>, index: &Factor, scale: i64) -> Option<i64> {
    let by_thread = offsets.filter(|term| {
        !term.factors.contains(index)
            && term.factors.iter().any(|it| matches!(it.atom, Atom::Builtin(_)) && varies(it))
    });
    let rows = by_thread.map(step_of).filter(|(_, inputs)| !inputs.is_empty());
    let row = i64::try_from(rows.map(|(step, _)| step).min()?).ok()?;
    (row > scale && row % scale == 0).then_some(row / scale)
}

impl Indexes<'_> {
    /// Whether they run from 1 to the table's length.
    pub fn are_from_one(&self) -> bool {
        self.outside == [self.valid.end] && self.lowest == self.valid.start + 1
    }

    /// Whether they run evenly from 0 to the table's length, as if the highest had been taken for that
    /// length.
    pub fn end_at_the_length(&self) -> bool {
        let (length, count) = (self.valid.end, self.entries.len() as i64);
        let is_near = |it: &i64| {
            (1..=(length / count + 1).saturating_mul(8)).contains(&length.saturating_sub(*it))
        };
        // In a list too short to have each index twice, the highest is rare, and has close neighbours.
        let is_sparse = (SHORTEST_TELLING_LIST..length.saturating_mul(2)).contains(&count)
            && self.bad <= 3
            && self.entries.iter().any(is_near);
        self.outside == [length]
            && self.lowest == self.valid.start
            && (is_sparse || self.carry_on())
    }

    /// Whether the bad ones lie as something else would that a wrong count or stride takes for
    /// indexes: nearly everywhere, as one filler up to the end, or in the same places of each record.
    pub fn are_unused_slots(&self) -> bool {
        let is_bad = Vec::from_iter(self.entries.iter().map(|it| !self.valid.contains(it)));
        let is_tail = self.outside.len() == 1 && is_bad.iter().rev().take(self.bad).all(|bad| *bad);
        let repeats = |period: usize| is_bad.iter().zip(&is_bad[period..]).all(|(a, b)| a == b);
        // A place that holds an index in every record, too often to be chance.
        let good_share = 1.0 - self.bad as f64 / is_bad.len() as f64;
        let has_field = |period: usize| {
            let is_always_good = |place| !is_bad.iter().skip(place).step_by(period).any(|bad| *bad);
            good_share.powf((is_bad.len() / period) as f64) < 1e-6
                && (0..period).any(is_always_good)
        };
        let mut periods = 2..=LONGEST_RECORD.min(is_bad.len() / 3);
        // Where hardly any is an index, the array may be another one altogether.
        let is_other_data = good_share < 0.25;
        self.bad > 1 && (is_tail || is_other_data || periods.any(|it| repeats(it) || has_field(it)))
    }

    /// Whether they go on past the table's end about as densely as they lie before it, as the
    /// right indexes into a longer table would.
    pub fn carry_on(&self) -> bool {
        if self.lowest < self.valid.start || self.outside.is_empty() || self.are_from_one() {
            return false;
        }
        let span = self.highest.abs_diff(self.valid.start) as f64 + 1.0;
        let beyond = self.highest.abs_diff(self.valid.end) as f64 + 1.0;
        let (expected, bad) = (self.entries.len() as f64 * beyond / span, self.bad as f64);
        match self.outside[..] {
            // A lone value is rather a sentinel, unless it comes as often as each of the others.
            [_] => {
                beyond == 1.0 && expected >= 2.0 && (expected / 2.0..=expected * 2.0).contains(&bad)
            }
            _ => bad >= expected / 2.0 && self.outside.len() as f64 >= bad.min(beyond) / 8.0,
        }
    }
}

//! The element that an assertion rejected, the others like it, and what kind of value it is.

use super::facts::{Cell, Facts};
use super::hypothesis::{CallRole, Hypothesis, Standing};
use super::mistake::{CellId, Mistake, Number, RejectedValue, Tally};
use super::table::LookupTable;
use crate::cuda::DeviceAddr;
use crate::finding::{Edit, FailedTest, Prediction, RepairKind, Run, Scalar, TestedElement};

/// The most elements that are looked at.
const MOST_ELEMENTS: usize = 1 << 24;
/// Rejected elements that lie within this many bytes of each other are repaired by one edit.
const LONGEST_GAP: u64 = 1 << 16;

pub struct Rejected<'a> {
    pub test: &'a FailedTest,
    pub element: &'a TestedElement,
    pub cell: Cell<'a>,
}

/// What the launch puts to the test.
struct Census {
    all: u64,
    /// The offset and the value of each that fails, in order.
    bad: Vec<(u64, Scalar)>,
}

impl<'a> Rejected<'a> {
    pub fn of(facts: &Facts<'a>) -> Option<Self> {
        let test = facts.failed_test()?;
        Some(Self { test, element: test.element.as_ref()?, cell: facts.tested_cell()? })
    }

    /// Whether the element is a NaN or an infinity, or the kernel made one of it.
    pub fn is_non_finite(&self) -> bool {
        !self.element.value.is_finite() || !self.test.tested.is_finite()
    }

    /// Whether the assertion keeps an index in its range. An integer that is no address and is held
    /// to a constant, as a percentage is, is not one; nor is one that is held to its neighbour.
    pub fn is_index(&self) -> bool {
        let (test, element) = (self.test, self.element);
        let Some(range) = element.range() else { return false };
        if self.is_non_finite() || test.tested.float().is_some() || !test.order.is_ranging() {
            return false;
        }
        let index = test.tested.signed();
        let is_length = element.limit == Some(test.bound.signed());
        let is_outside = index < 0 || element.limit.is_some_and(|limit| index >= limit);
        if element.peers.is_none() && !is_length && index >= 0 {
            return false;
        }
        self.is_surely_index() && (is_outside || range.first == 1)
            || element.is_limit_given && range.first == 0 && !element.is_computed
    }

    /// Whether it goes into an address and is held to a limit, though its range could not be found.
    pub fn may_be_index(&self) -> bool {
        self.element.is_index && self.test.order.is_ranging() && self.element.accepted.is_empty()
    }

    /// Whether it goes into an address, or may count from either end as only an index does.
    pub fn is_surely_index(&self) -> bool {
        let wraps = self.element.range().is_some_and(|range| {
            self.element.limit.is_some() && range.last > 0 && range.first == !range.last
        });
        self.element.is_index || wraps
    }

    /// The hypothesis that `mistake` makes of the data, with the repair that puts it in range.
    pub fn blamed<M: Into<Mistake>>(
        &self,
        facts: &Facts<'a>,
        standing: Standing,
        mistake: impl FnOnce(RejectedValue) -> M,
    ) -> Hypothesis {
        let (cell, value) = (&self.cell, self.element.value);
        let census = self.census(facts);
        let id = self.id();
        let tally = census.as_ref().map(|Census { all, bad }| {
            let is_same = |other: Scalar| {
                other == value
                    || [other, value].iter().all(|it| it.float().is_some_and(f64::is_nan))
            };
            Tally {
                bad: bad.len() as u64,
                all: *all,
                first: CellId { offset: bad[0].0, ..id },
                are_equal: bad.iter().all(|(_, other)| is_same(*other)),
            }
        });
        let data = RejectedValue {
            cell: id,
            value: facts.loaded_value(cell, value.into()),
            provenance: facts.provenance_of(cell),
            tally,
        };
        let base = facts.base_of(&cell.load.address);
        let argument = base.and_then(|base| facts.argument_behind(base));
        let hypothesis = Hypothesis::new(standing, mistake(data))
            .argument(argument.or_else(|| facts.argument_into(cell.buffer)))
            .blame(CallRole::WroteData, facts.writer_stack(cell));
        let bad = census.map_or_else(|| vec![(cell.offset, value)], |census| census.bad);
        let repair = self.element.substitute.and_then(|bits| {
            let substitute = value.with_bits(bits);
            Some((substitute, self.replacing(facts, &bad, substitute)?))
        });
        match repair {
            Some((substitute, edits)) => {
                let kind = RepairKind::ReplaceValues { by: substitute, count: bad.len() as u64 };
                hypothesis.repair(kind, edits, Prediction::Clean)
            }
            None => hypothesis,
        }
    }

    /// A library's kernel takes its strides as arguments, so its formula does not show the entries.
    fn id(&self) -> CellId {
        let id = self.cell.id();
        let runs = self.element.peers.iter().flat_map(|peers| &peers.runs);
        let is_dense = runs.clone().any(|run| run.count > 1 && run.step == u64::from(id.size));
        CellId { is_entry: id.is_entry || is_dense, ..id }
    }

    /// `None` if the others cannot be told.
    fn census(&self, facts: &Facts<'a>) -> Option<Census> {
        let (buffer, element) = (self.cell.buffer, self.element);
        let offsets: Vec<u64> = match &element.peers {
            Some(peers) => {
                let runs = peers.runs.iter().map(|run| self.in_buffer(facts, *run, peers.is_exact));
                runs.flatten().take(MOST_ELEMENTS).collect()
            }
            None if element.value.is_finite() => return None,
            None => LookupTable::around(facts, self.cell)?.offsets().collect(),
        };
        let mut census = Census { all: 0, bad: Vec::new() };
        for offset in offsets {
            let bits = facts.memory.number(buffer.id, offset, element.value.encoding.size())?;
            let value = element.value.with_bits(bits);
            let is_good =
                if element.peers.is_some() { element.accepts(value) } else { value.is_finite() };
            census.all += 1;
            census.bad.extend((!is_good).then_some((offset, value)));
        }
        census.bad.sort_by_key(|(offset, _)| *offset);
        census.bad.iter().any(|(offset, _)| *offset == self.cell.offset).then_some(census)
    }

    /// A run's offsets. One from a sample of the blocks goes on as far as the replay read,
    /// unless that is as far again: then the rest is other data in the same buffer.
    fn in_buffer(&self, facts: &Facts<'a>, run: Run, is_exact: bool) -> impl Iterator<Item = u64> {
        let (buffer, step) = (self.cell.buffer, run.step.max(1));
        let mut start = run.start.wrapping_sub(buffer.address.0).min(buffer.size);
        let length = run.count.saturating_sub(1).saturating_mul(step).saturating_add(1);
        let mut end = start.saturating_add(length);
        let touched = facts.usage(buffer).and_then(|usage| usage.touched.as_ref());
        if let Some(touched) = touched.filter(|_| !is_exact) {
            if start.saturating_sub(touched.start) < length {
                start -= start.saturating_sub(touched.start) / step * step;
            }
            if touched.end.saturating_sub(end) < length {
                end = end.max(touched.end);
            }
        }
        (start..end.min(buffer.size)).step_by(step as usize)
    }

    fn replacing(&self, facts: &Facts, bad: &[(u64, Scalar)], by: Scalar) -> Option<Vec<Edit>> {
        let (buffer, size) = (self.cell.buffer, by.encoding.size() as usize);
        let edit = |near: &[(u64, Scalar)]| {
            let (first, last) = (near[0].0, near[near.len() - 1].0);
            let mut bytes = vec![0; (last - first) as usize + size];
            facts.memory.read(buffer.id, first, &mut bytes)?;
            for (offset, _) in near {
                bytes[(offset - first) as usize..][..size]
                    .copy_from_slice(&by.bits.to_le_bytes()[..size]);
            }
            Some(Edit::Memory { address: DeviceAddr(buffer.address.0 + first), bytes })
        };
        bad.chunk_by(|a, b| b.0 - a.0 <= LONGEST_GAP).map(edit).collect()
    }
}

impl From<Scalar> for Number {
    fn from(scalar: Scalar) -> Self {
        match scalar.float() {
            Some(double) if scalar.encoding.size() == 8 => Self::Double(double),
            Some(float) => Self::Float(float as f32),
            None => Self::Integer(scalar.rank()),
        }
    }
}

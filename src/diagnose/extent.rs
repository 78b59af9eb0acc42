//! How far the whole launch runs outside the buffer that it first strayed from.

use std::ops::Range;

use super::address::{self, indexes_of_grid, varies};
use super::facts::{BadAccess, Facts};
use super::input::Input;
use super::length::{Length, Role, lengths, step_of};
use crate::capsule::Buffer;
use crate::finding::{Atom, Factor, Formula, Prediction, Term, ThreadFault, Usage};
use crate::trace::Span;

/// A larger step between neighbours is a row's, and not a struct's.
pub(super) const LARGEST_ELEMENT: u64 = 256;

pub struct Extent<'a> {
    pub bad: BadAccess<'a>,
    /// The address as it would be had nothing wrapped.
    pub exact: Formula,
    pub buffer: &'a Buffer,
    /// The argument that leads to it.
    pub argument: Option<Span>,
    /// Where in the buffer the kernel's pointer points.
    pub start: i64,
    /// From the lowest byte that the launch goes for to just past the highest, from its start.
    pub wanted: Range<i64>,
    /// `wanted` is a lower bound.
    pub partial: bool,
    /// The size of one element.
    pub unit: u64,
    /// The size of what one step of the index stands for, however the compiler splits the access.
    pub record: u64,
    lengths: Vec<Length>,
    /// The blocks along an axis and the indexes in each: one a thread, or as a bounds check counts them.
    axes: Vec<(u64, u64)>,
}

impl<'a> Extent<'a> {
    pub fn of(facts: &Facts<'a>) -> Option<Self> {
        let mut bad = facts.bad?;
        let (buffer, base) = (bad.owner?, bad.base?);
        let argument = facts.argument_behind(base);
        // Machine code moves a vector as one number, so only the parameter's type tells its elements.
        let declared = facts.lifted().and(facts.declared_element(argument)).map(|it| it.size());
        let is_lane = |size: &u32| *size > 1 && bad.access.size.is_multiple_of(*size);
        bad.access.element = declared.filter(is_lane).unwrap_or(bad.access.element);
        let first = buffer.offset_of(bad.access.address);
        let mut wanted = first..first.saturating_add(bad.access.size.into());
        let usage = facts.usage(buffer).cloned().unwrap_or_default();
        let touched = usage.touched.map(|range| range.start as i64..range.end as i64);
        let partial = usage.strayed.is_none() || facts.evidence.coverage.as_ref()?.1.partial;
        for range in touched.into_iter().chain(usage.strayed) {
            wanted = wanted.start.min(range.start)..wanted.end.max(range.end);
        }
        (wanted.start < 0 || wanted.end > buffer.size as i64).then_some(())?;
        // A vectorised or unrolled loop steps by several elements, and a struct by all its fields.
        let exact = address::unwrapped(bad.address);
        let (element, size) = (u64::from(bad.access.element), u64::from(bad.access.size));
        let index_step = struct_looped_over(facts, &exact).or_else(|| address::unit(&exact));
        let step = index_step.unwrap_or(size);
        let is_struct = step <= LARGEST_ELEMENT && (element == size || step > size);
        // Narrow elements are moved in wider words.
        let unit = match step {
            2.. if step < element => step,
            _ if is_struct => step.max(element),
            _ => element,
        };
        let mut axes = Vec::from_iter(bad.grid().into_iter().map(|it| (it.1, it.2)));
        for bound in facts.bounds() {
            axes.extend(bad.grid().into_iter().filter_map(|it| indexes_of_grid(bound.index, it)));
        }
        let mut extent = Self {
            bad,
            exact,
            buffer,
            argument,
            start: buffer.offset_of(base.value as u64),
            wanted,
            partial,
            unit: unit.max(1),
            record: index_step.filter(|step| *step <= LARGEST_ELEMENT).unwrap_or(unit.max(1)),
            lengths: Vec::new(),
            axes,
        };
        let moving: Vec<_> = extent.moving_terms().collect();
        extent.lengths = lengths(facts, &bad, &moving, &extent.element_sizes(), extent.unit);
        Some(extent)
    }

    /// How many bytes it goes past the end.
    pub fn overrun(&self) -> u64 {
        (self.wanted.end.max(0) as u64).saturating_sub(self.buffer.size)
    }

    /// The bytes from the kernel's pointer to the buffer's end.
    pub fn room(&self) -> u64 {
        self.buffer.size.saturating_add_signed(self.start.saturating_neg())
    }

    /// The bytes from the kernel's pointer to the end of what the launch goes for.
    pub fn reach(&self) -> u64 {
        self.wanted.end.saturating_sub(self.start).max(0) as u64
    }

    /// Whether the address grows with the indexes. A hash of them goes anywhere, for any grid.
    pub fn grows_steadily(&self) -> bool {
        let is_plain = |factor: &Factor| !matches!(factor.atom, Atom::Op { .. } | Atom::Opaque);
        let all_plain = self.moving_terms().flat_map(|term| &term.factors).all(is_plain);
        let first = self.buffer.offset_of(self.bad.access.address).unsigned_abs();
        all_plain || first / 2 <= self.buffer.size
    }

    /// The sizes that the program may think of as one element's.
    pub fn element_sizes(&self) -> Vec<u64> {
        let mut sizes =
            vec![self.bad.access.element.into(), self.bad.access.size.into(), self.unit];
        sizes.retain(|size| *size > 0);
        sizes.sort_unstable();
        sizes.dedup();
        sizes
    }

    /// The terms of the address that differ between threads or between the rounds of a loop.
    pub fn moving_terms(&self) -> impl Iterator<Item = &Term> {
        let is_offset = |term: &&Term| address::lone(term) != self.bad.base;
        self.exact.terms.iter().filter(is_offset).filter(|term| term.factors.iter().any(varies))
    }

    /// Whether some axis of the grid is `count` rounded up to whole blocks.
    pub fn grid_covers(&self, count: u64) -> bool {
        self.axes.iter().any(|&(blocks, indexes)| count.div_ceil(indexes.max(1)) == blocks)
    }

    /// Every length that the launch's numbers could state, those of the grid among them.
    pub fn lengths(&self) -> &[Length] {
        &self.lengths
    }

    /// How the launch's numbers give the length that the buffer has, if they do.
    pub fn stated_size(&self) -> Option<&Length> {
        self.stated_sizes(0).first().copied()
    }

    /// Each way in which they do, the most telling first, if it has `spare` steps more than they say.
    pub fn stated_sizes(&self, spare: u64) -> Vec<&Length> {
        let is_size = |length: &&Length| {
            let bytes = length.bytes().saturating_add(length.step.saturating_mul(spare));
            length.role != Role::Grid && [self.buffer.size, self.room()].contains(&bytes)
        };
        let mut all = Vec::from_iter(self.lengths.iter().filter(is_size));
        all.sort_by_key(|length| (length.role, length.product.0.len()));
        all
    }

    /// How the numbers that the kernel goes by give the length that the launch needs: it ends in
    /// the last of that many steps.
    pub fn stated_need(&self) -> Option<&Length> {
        let is_need = |length: &&Length| {
            matches!(length.role, Role::Tested | Role::Grid)
                && length.count > 1
                && !length.is_misplaced
                && self.reach().div_ceil(length.step.max(1)) == length.count
        };
        self.lengths.iter().filter(is_need).min_by_key(|length| (length.role, length.step))
    }

    /// The same if it is arguments that ask for more than the buffer has, and not the grid.
    pub fn asked_for(&self) -> Option<&Length> {
        self.stated_need().filter(|need| need.role == Role::Tested && need.bytes() > self.room())
    }

    /// The largest step that an input sets, as between the rows of a matrix, if some inputs had
    /// other values.
    pub fn row(&self, changed: &[(&Input, u64)]) -> u64 {
        let step = |term: &Term| {
            let mut term = term.clone();
            for factor in &mut term.factors {
                let change = changed.iter().find(|(input, _)| input.is(factor));
                factor.value = change.map_or(factor.value, |(_, value)| *value as i64);
            }
            let (step, inputs) = step_of(&term);
            if inputs.is_empty() { 0 } else { step }
        };
        self.exact
            .terms
            .iter()
            .filter(|term| address::lone(term) != self.bad.base)
            .map(step)
            .max()
            .unwrap_or(0)
    }

    /// That a repair leaves no more than `slack` bytes at the buffer's end untouched.
    pub fn fills(&self, slack: u64) -> Prediction {
        // The last struct's last fields need not be touched.
        let steps = self.moving_terms().map(step_of).filter(|it| it.1.is_empty());
        let record = steps.map(|it| it.0).filter(|step| *step <= LARGEST_ELEMENT).max();
        let fields =
            self.unit.max(record.unwrap_or(0)).saturating_sub(self.bad.access.element.into());
        Prediction::Fills { buffer: self.buffer.id, slack: slack.max(fields) }
    }

    /// The element size by which the buffer is too small, if it is by exactly one.
    pub fn counted_as_bytes(&self) -> Option<u64> {
        // A tensor of wide elements is made from a shape, and never from a size in bytes.
        let layout = self.buffer.tensor.as_ref().and_then(|tensor| tensor.layout.as_ref());
        layout.is_none_or(|layout| layout.element_size == 1).then_some(())?;
        let needed = (self.wanted.end.max(0) as u64).next_multiple_of(self.unit);
        let stated = self.asked_for().map(Length::bytes);
        self.element_sizes().into_iter().find(|size| {
            let meant = self.buffer.size.checked_mul(*size);
            *size > 1 && meant.is_some() && [Some(needed), stated].contains(&meant)
        })
    }

    /// The other buffers whose end the launch goes past, each with the size that it needs.
    pub fn others_overrun(&self, facts: &Facts<'a>) -> Vec<(&'a Buffer, u64)> {
        let needs = |(other, usage): (&'a Buffer, &Usage)| {
            let end = u64::try_from(usage.strayed.as_ref()?.end).ok()?;
            (end > other.size).then_some((other, end))
        };
        self.others(facts).filter_map(needs).collect()
    }

    /// The other buffers that the launch goes for.
    pub fn others(&self, facts: &Facts<'a>) -> impl Iterator<Item = (&'a Buffer, &'a Usage)> {
        let others = facts.case.live().filter(|other| other.id != self.buffer.id);
        others.filter_map(|other| Some((other, facts.usage(other)?)))
    }
}

/// The struct's size, if a loop only walks the fields of one. An optimiser unrolls such a loop and
/// `-G` does not, and an element must have the same size in both builds.
fn struct_looped_over(facts: &Facts, address: &Formula) -> Option<u64> {
    let Some(ThreadFault::Access { iterations: Some(iterations), .. }) = facts.fault() else {
        return None;
    };
    let is_loop = |term: &Term| matches!(&term.factors[..], [it] if it.atom == Atom::Iteration);
    let (looped, terms): (Vec<_>, _) = address.terms.iter().cloned().partition(is_loop);
    let [field] = &looped[..] else { return None };
    let walked = field.coefficient.unsigned_abs().saturating_mul(*iterations);
    address::unit(&Formula { terms }).filter(|size| (walked..=LARGEST_ELEMENT).contains(size))
}

//! How far the whole launch runs outside the buffer that it first strayed from.

use std::ops::Range;

use super::address;
use super::facts::{BadAccess, Facts};
use crate::capsule::Buffer;
use crate::finding::{Prediction, Usage};
use crate::trace::Span;

pub struct Extent<'a> {
    pub bad: BadAccess<'a>,
    pub buffer: &'a Buffer,
    /// What a sentence calls the buffer.
    pub name: String,
    /// The argument that leads to it.
    pub argument: Option<Span>,
    /// From the lowest byte that the launch goes for to just past the highest, from its start.
    pub wanted: Range<i64>,
    /// `wanted` is a lower bound.
    pub partial: bool,
    /// The size of one element.
    pub unit: u64,
}

impl<'a> Extent<'a> {
    pub fn of(facts: &Facts<'a>) -> Option<Self> {
        let bad = facts.bad?;
        let buffer = bad.owner?;
        let first = buffer.offset_of(bad.access.address);
        let mut wanted = first..first.saturating_add(bad.access.size.into());
        let usage = facts.usage(buffer).cloned().unwrap_or_default();
        let touched = usage.touched.map(|range| range.start as i64..range.end as i64);
        let partial = usage.strayed.is_none() || facts.evidence.coverage.as_ref()?.1.partial;
        for range in touched.into_iter().chain(usage.strayed) {
            wanted = wanted.start.min(range.start)..wanted.end.max(range.end);
        }
        // A vectorised or unrolled loop steps by several elements, and a struct by all its fields.
        let (element, size) = (u64::from(bad.access.element), u64::from(bad.access.size));
        let step = address::unit(bad.address).unwrap_or(size);
        let unit = if element < size || step > 256 { element } else { step.max(element) }.max(1);
        let (name, argument) = (facts.case.buffer_name(buffer), facts.argument_behind(bad.base?));
        let strays = wanted.start < 0 || wanted.end > buffer.size as i64;
        strays.then_some(Self { bad, buffer, name, argument, wanted, partial, unit })
    }

    /// How many bytes it goes past the end.
    pub fn overrun(&self) -> u64 {
        (self.wanted.end.max(0) as u64).saturating_sub(self.buffer.size)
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

    /// That a repair leaves no more than `slack` bytes at the buffer's end untouched.
    pub fn fills(&self, slack: u64) -> Prediction {
        // The last struct's last fields need not be touched.
        let fields = self.unit.saturating_sub(self.bad.access.element.into());
        Prediction::Fills { buffer: self.buffer.id, slack: slack.max(fields) }
    }

    /// What the last row may leave unused if the argument at `span` is a stride of `value`.
    pub fn stride_slack(&self, span: Span, value: u64) -> u64 {
        let terms = self.bad.address.terms.iter();
        let strided = terms.filter(|term| {
            term.factors.iter().any(address::varies)
                && term.factors.iter().any(|factor| address::span_of(factor) == Some(span))
        });
        let scale = strided.map(|term| term.coefficient.unsigned_abs()).min().unwrap_or(0);
        scale.saturating_mul(value).saturating_sub(1)
    }

    /// The element size by which the buffer is too small, if it is by exactly one.
    pub fn counted_as_bytes(&self) -> Option<u64> {
        let needed = (self.wanted.end.max(0) as u64).next_multiple_of(self.unit);
        self.element_sizes()
            .into_iter()
            .find(|size| *size > 1 && self.buffer.size.checked_mul(*size) == Some(needed))
    }

    /// The other buffers that the launch uses up to their last byte and no further.
    pub fn others_that_fit(&self, facts: &Facts<'a>) -> Vec<&'a Buffer> {
        let fits = |buffer: &Buffer, usage: &Usage| {
            let reaches_end = usage.touched.as_ref().is_some_and(|range| range.end == buffer.size);
            // A lone counter or flag fits any launch.
            reaches_end && usage.strayed.is_none() && buffer.size > 16
        };
        let others = facts.case.live().filter(|other| other.id != self.buffer.id);
        others.filter(|other| facts.usage(other).is_some_and(|usage| fits(other, usage))).collect()
    }
}

impl Facts<'_> {
    /// The arguments that could be counts or sizes, with their values.
    pub fn counts(&self) -> Vec<(Span, u64)> {
        let Some(launch) = self.case.launch() else { return Vec::new() };
        let scalars = launch.spans().zip(&launch.signature.params).filter(|(_, param)| {
            matches!(param.size, 2 | 4 | 8)
                && !param.ptx_type.as_ref().is_some_and(|kind| kind.starts_with(".f"))
        });
        let mut counts = Vec::new();
        for span in scalars.map(|(span, _)| span).chain(self.arguments_involved()) {
            let count = (span, launch.value(span));
            let is_count = count.1 > 0
                && self.is_pointer(span) != Some(true)
                && self.case.live_at(count.1).is_none();
            if is_count && !counts.contains(&count) {
                counts.push(count);
            }
        }
        counts
    }
}

//! What the rest of the program says when a launch needs more than its buffer has.

use super::clue::Clue;
use super::extent::Extent;
use super::facts::Facts;
use super::length::{Length, Role};
use crate::capsule::{Buffer, Flaw, Write};
use crate::finding::Usage;
use crate::trace::{Event, Record};

/// A smaller buffer is a counter or a flag, and fits any launch.
const LARGEST_SCALAR: u64 = 16;
/// No element of a sibling is larger.
const LARGEST_ELEMENT: u64 = 256;
/// Fewer rows than this divide most sizes by chance.
const FEWEST_TELLING_ROWS: u64 = 3;

/// Programmers choose such counts, so that one of them equals another's size in bytes by chance.
fn is_round(count: u64) -> bool {
    count < 64 || count.is_multiple_of(64) || count.is_multiple_of(100)
}

impl<'a> Extent<'a> {
    /// What holds if the buffer is as the program meant it.
    pub fn buffer_is_right(&self, facts: &Facts<'a>) -> Vec<Clue> {
        let fellows = self.fellows(facts).into_iter().map(|other| Clue::FellowOverrun(other.id));
        filled(facts, self.buffer).into_iter().chain(fellows).collect()
    }

    /// What holds if the launch is meant to go through as many elements or rows as it does.
    pub fn count_is_right(&self, facts: &Facts<'a>) -> Vec<Clue> {
        let mut clues = self.count_is_a_capacity(facts);
        clues.extend(self.siblings(facts).into_iter().filter_map(|other| filled(facts, other)));
        let is_gridded = |need: &Length| {
            let has = self.room() / need.step.max(1);
            self.grid_covers(need.count) && !self.grid_covers(has)
        };
        clues.extend(self.asked_for().is_some_and(is_gridded).then_some(Clue::GridForCount));
        clues
    }

    /// What holds all the same if that number was wrongly taken from another buffer.
    pub fn count_is_a_capacity(&self, facts: &Facts<'a>) -> Vec<Clue> {
        self.siblings(facts).into_iter().map(|other| Clue::Sibling(other.id)).collect()
    }

    /// The other buffers that have room for just the elements or the rows that this one needs.
    pub fn siblings(&self, facts: &Facts<'a>) -> Vec<&'a Buffer> {
        let elements = self.reach().div_ceil(self.unit);
        let rows = self.stated_need().map(|need| need.count);
        let is_sibling = |(other, usage): &(&Buffer, &Usage)| {
            let end = usage.touched.as_ref().map_or(0, |touched| touched.end);
            let ends_in_last_of = |count: u64| {
                count >= FEWEST_TELLING_ROWS
                    && other.size.is_multiple_of(count)
                    && end > other.size - other.size / count
            };
            // A stencil leaves a border out.
            let is_bordered = other.size.checked_sub(self.reach()).is_some_and(|spare| {
                spare < self.row(&[]) && other.size - end.min(other.size) < 2 * self.row(&[])
            });
            let is_settings =
                || facts.cells().iter().any(|cell| cell.buffer == *other && facts.is_setting(cell));
            usage.strayed.is_none()
                && other.size > LARGEST_SCALAR
                && (ends_in_last_of(elements) && other.size / elements <= LARGEST_ELEMENT
                    || rows.is_some_and(ends_in_last_of)
                    || is_bordered)
                && !is_settings()
        };
        self.others(facts).filter(is_sibling).map(|(other, _)| other).collect()
    }

    /// The other buffers that the launch overruns by about the same share.
    pub fn fellows(&self, facts: &Facts<'a>) -> Vec<&'a Buffer> {
        let share = |size: u64, needs: u64| (needs - size) as f64 / size.max(1) as f64;
        let own = share(self.buffer.size, self.buffer.size.saturating_add(self.overrun()));
        let others = self.others_overrun(facts).into_iter();
        let alike = others.filter(|(other, needs)| {
            let theirs = share(other.size, *needs);
            own.max(theirs) <= 2.0 * own.min(theirs)
        });
        alike.map(|(other, _)| other).collect()
    }

    /// A copy or fill of the buffer that was refused, and that has the size which the launch needs.
    pub fn refused_call(&self, facts: &Facts) -> Option<Clue> {
        let needs = self.wanted.end.max(0) as u64;
        facts.case.bad_calls.iter().find_map(|bad| {
            let is_own = bad.buffer.as_ref().is_some_and(|it| it.id == self.buffer.id);
            let start = bad.operand.address.checked_sub(self.buffer.address.0)?;
            let size = start.checked_add(bad.operand.size)?;
            (is_own && bad.flaw == Flaw::TooLong && size >= needs)
                .then_some(Clue::RefusedCall { call: bad.made.seq, size })
        })
    }

    /// Narrow values are moved in wider words, so only a word that the buffer ends in is no clue.
    pub fn partial_element(&self) -> Option<Clue> {
        let element = u64::from(self.bad.access.element).min(self.unit).clamp(1, 4);
        let is_far = self.overrun() > self.unit.max(self.bad.access.size.into());
        (is_far && !self.buffer.size.is_multiple_of(element))
            .then_some(Clue::PartialElement { element })
    }

    pub fn size_is_count(&self) -> Option<Clue> {
        let count = self.buffer.size;
        self.counted_as_bytes().map(|_| Clue::SizeIsCount { count, is_round: is_round(count) })
    }

    /// A number that the kernel goes by or ignores, and that gives the length which the buffer has.
    pub fn stated(&self) -> Option<Clue> {
        self.stated_size().map(stated)
    }

    /// A copy into a larger buffer that stops after `meant` of the `count` steps that are read.
    pub fn shorter_copy(&self, facts: &Facts<'a>, meant: u64, count: u64) -> Option<Clue> {
        self.others(facts).find_map(|(other, usage)| {
            let (copy, size) = last_write(facts, other).filter(|(_, size)| *size < other.size)?;
            let step = size.checked_div(meant).filter(|step| step * meant == size && *step > 0)?;
            (usage.strayed.is_none() && usage.touched.as_ref()?.end.div_ceil(step) == count)
                .then(|| Clue::ShorterCopy { buffer: other.id, copy: facts.work_id(copy) })
        })
    }
}

pub fn stated(length: &Length) -> Clue {
    Clue::StatedSize { length: length.product.clone(), is_unused: length.role == Role::Unused }
}

/// That the last copy into a buffer filled it. A memset says nothing: whole workspaces are cleared.
pub fn filled(facts: &Facts, buffer: &Buffer) -> Option<Clue> {
    let (record, size) = last_write(facts, buffer)?;
    (matches!(record.event, Event::Copy(_)) && size == buffer.size)
        .then_some(Clue::Filled(buffer.id))
}

/// The last copy or fill of a buffer, and its size, if it began at the start.
fn last_write<'a>(facts: &Facts<'a>, buffer: &'a Buffer) -> Option<(&'a Record, u64)> {
    let mut writers = facts.case.writers(buffer, buffer.range());
    let (record, write) = writers.find_map(|record| Some((record, Write::of(&record.event)?)))?;
    (write.range.start == buffer.address.0).then(|| (record, write.range.end - write.range.start))
}

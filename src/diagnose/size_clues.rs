//! What the rest of the program says when a launch needs more than its buffer has.

use super::clue::Clue;
use super::extent::{Extent, LARGEST_ELEMENT};
use super::facts::Facts;
use super::index::DataIndex;
use super::length::{Length, Role};
use crate::capsule::{Buffer, Flaw, Write, words};
use crate::finding::Usage;
use crate::trace::{Copy, CopyEnd, Event, KernelCall, Record};

/// A smaller buffer is a counter or a flag, and fits any launch.
const LARGEST_SCALAR: u64 = 16;
/// Fewer rows than this divide most sizes by chance.
const FEWEST_TELLING_ROWS: u64 = 3;
/// Smaller counts equal each other's sizes by chance.
const SMALLEST_TELLING_COUNT: u64 = 64;

/// Programmers choose such counts, so one of them often equals another's size in bytes.
pub fn is_round(count: u64) -> bool {
    count.is_multiple_of(64) || count.is_multiple_of(100)
}

impl<'a> Extent<'a> {
    /// What holds if the buffer is as the program meant it.
    pub fn buffer_is_right(&self, facts: &Facts<'a>) -> Vec<Clue> {
        let fellows = self.fellows(facts).into_iter().map(|other| Clue::FellowOverrun(other.id));
        let spare = self.own_shorter_copy(facts).map(|_| Clue::RoomToSpare);
        // Where other calls use just the size that it has, the longer one may be the wrong one.
        let is_own_size = |(_, size): (&Record, u64)| size == self.buffer.size;
        let upload = last_write(facts, self.buffer).filter(|(record, _)| {
            matches!(record.event, Event::Copy(_)) && is_current(facts, self.buffer, record)
        });
        let is_contested = upload.into_iter().chain(download(facts, self.buffer)).any(is_own_size);
        let longer = self.longer_call(facts).filter(|_| is_contested);
        filled(facts, self.buffer).into_iter().chain(spare).chain(longer).chain(fellows).collect()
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
                spare < self.row(&[]) && other.size.saturating_sub(end) / 2 < self.row(&[])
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

    /// A copy or fill of the buffer that has the size which the launch needs: one that the driver
    /// refused, or the one that was to fetch the result.
    pub fn longer_call(&self, facts: &Facts<'a>) -> Option<Clue> {
        let of = |buffer| longer_call(facts, buffer, self.wanted.end.max(0) as u64);
        // Of the refusals at one line only the first is kept, which may be for a like buffer.
        let is_repeated = |other: &&Buffer| {
            let mut calls = facts.case.bad_calls.iter().filter(|bad| bad.times > 1);
            other.size == self.buffer.size
                && calls.any(|bad| bad.buffer.as_ref().is_some_and(|it| it.id == other.id))
        };
        of(self.buffer).or_else(|| self.fellows(facts).into_iter().filter(is_repeated).find_map(of))
    }

    /// The copy that uses only the first part of the overrun buffer, and its size.
    pub fn own_shorter_copy(&self, facts: &Facts<'a>) -> Option<(Clue, u64)> {
        let (copy, size) = shorter_copies(facts, self.buffer).next().filter(|_| self.start == 0)?;
        Some((Clue::ShorterCopy { buffer: self.buffer.id, copy: facts.work_id(copy) }, size))
    }

    /// A kernel may take bytes a word at a time, so this is telling only for what cannot be raw bytes.
    pub fn partial_element(&self, facts: &Facts<'a>) -> Option<Clue> {
        let element = u64::from(self.bad.access.element).min(self.unit).clamp(1, 4);
        let is_far = self.overrun() > self.unit.max(self.bad.access.size.into());
        (is_far && !self.buffer.size.is_multiple_of(element)).then_some(())?;
        let signature = &self.bad.launch.signature;
        let declared = self.argument.and_then(|span| {
            let param = signature.params.get(signature.param_at(span.offset)?)?;
            param.source_type.as_deref().filter(|kind| kind.ends_with('*'))
        });
        let accessed =
            facts.code.zip(facts.explanation()).and_then(|(code, it)| code.value_type(it.at));
        let is_float = accessed.is_some_and(|kind| kind.is_float())
            || declared
                .is_some_and(|kind| ["float", "double", "half"].iter().any(|it| kind.contains(it)));
        let is_telling = is_float || !self.siblings(facts).is_empty();
        Some(Clue::PartialElement { element, is_telling })
    }

    pub fn size_is_count(&self, facts: &Facts<'a>) -> Option<Clue> {
        let count = self.counted_as_bytes().map(|_| self.buffer.size)?;
        // A workspace may have that many elements by chance, but hardly one that the host fills.
        // One of the same size has that many bytes whichever is wrong, and may be a table that data indexes.
        let wider = self.siblings(facts).into_iter().filter(|it| it.size != count);
        let agreeing = wider.filter_map(|it| filled(facts, it)).count();
        let is_telling = count >= SMALLEST_TELLING_COUNT
            && self.stated_size().is_none()
            && agreeing > usize::from(is_round(count));
        Some(Clue::SizeIsCount { count, is_telling })
    }

    /// A number that the kernel goes by or ignores, and that gives the length which the buffer has.
    pub fn stated(&self) -> Option<Clue> {
        self.stated_size().map(stated)
    }

    /// A copy into a larger buffer that stops after `meant` of the `count` steps that are read.
    pub fn shorter_copy(&self, facts: &Facts<'a>, meant: u64, count: u64) -> Option<Clue> {
        self.others(facts).find_map(|(other, usage)| {
            let end = usage.touched.as_ref().filter(|_| usage.strayed.is_none())?.end;
            let (copy, _) = shorter_copies(facts, other).find(|(_, size)| {
                meant > 0 && size.is_multiple_of(meant) && end.div_ceil(size / meant) == count
            })?;
            Some(Clue::ShorterCopy { buffer: other.id, copy: facts.work_id(copy) })
        })
    }

    /// What holds if the indexes that leave the buffer are right.
    pub fn indexes_are_right(&self, facts: &Facts<'a>, index: &DataIndex<'a>) -> Vec<Clue> {
        let carry_on = index.all(facts).is_some_and(|all| all.carry_on());
        let stated = self.stated_table(facts, index).map(|length| Clue::StatedNeed {
            length: length.product.clone(),
            is_unused: carry_on && length.role == Role::Unused,
        });
        stated.into_iter().chain(carry_on.then_some(Clue::IndexesCarryOn)).collect()
    }

    /// A length among the launch's numbers that has room for the highest index, and little more.
    pub fn stated_table(&self, facts: &Facts<'a>, index: &DataIndex<'a>) -> Option<&Length> {
        let all = index.all(facts)?;
        let least = u64::try_from(all.highest).ok()?.checked_add(1)?;
        // The more indexes there are, the nearer the highest comes to the table's end.
        let spare =
            if all.carry_on() { least.saturating_mul(4) / all.entries.len() as u64 } else { 0 };
        let has_room = |length: &&Length| {
            let counts_the_indexes = length.count == all.entries.len() as u64;
            length.role != Role::Grid
                && length.step == index.scale
                && (least..=least.saturating_add(spare)).contains(&length.count)
                && (!counts_the_indexes || length.role == Role::Tested && all.carry_on())
        };
        self.lengths().iter().filter(has_room).min_by_key(|length| length.count)
    }
}

pub fn stated(length: &Length) -> Clue {
    Clue::StatedSize { length: length.product.clone(), is_unused: length.role == Role::Unused }
}

/// As `Extent::longer_call`, for a launch that `needs` this many bytes.
pub fn longer_call(facts: &Facts, buffer: &Buffer, needs: u64) -> Option<Clue> {
    let refused = facts.case.bad_calls.iter().find_map(|bad| {
        let is_own = bad.buffer.as_ref().is_some_and(|it| it.id == buffer.id);
        let start = bad.operand.address.checked_sub(buffer.address.0)?;
        let size = start.checked_add(bad.operand.size)?;
        (is_own && bad.flaw == Flaw::TooLong && size >= needs)
            .then_some(Clue::RefusedCall { call: bad.made.seq, size })
    });
    refused.or_else(|| {
        let (copy, size) = download(facts, buffer).filter(|(_, size)| *size >= needs)?;
        Some(Clue::LongerDownload { copy: facts.work_id(copy), size })
    })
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

/// The first copy after the launch that fetches a buffer from its start, and its size.
fn download<'a>(facts: &Facts<'a>, buffer: &Buffer) -> Option<(&'a Record, u64)> {
    let mut later = facts.case.history.iter().filter(|record| record.seq > facts.case.now());
    later.find_map(|record| match &record.event {
        Event::Copy(Copy { from: CopyEnd::Device(from), to: CopyEnd::Host(_), size, .. }) => {
            (*from == buffer.address && buffer.is_live_at(record.seq)).then_some((record, *size))
        }
        _ => None,
    })
}

/// The calls that fill a buffer for the launch or fetch it afterwards, and stop short of its end.
fn shorter_copies<'a>(
    facts: &Facts<'a>,
    buffer: &'a Buffer,
) -> impl Iterator<Item = (&'a Record, u64)> {
    // Where the rest is cleared or computed, it is padding or more data.
    let is_all = |(record, size): &(&Record, u64)| {
        let rest = buffer.address.0.saturating_add(*size)..buffer.range().end;
        let mut refused = facts.case.bad_calls.iter().filter(|bad| bad.made.seq > record.seq);
        // A copy within the device is as often of a part, or of a tensor in a larger block of a pool.
        !matches!(record.event, Event::Copy(Copy { from: CopyEnd::Device(_), .. }))
            && is_current(facts, buffer, record)
            && facts.case.writers(buffer, rest).next().is_none()
            && !refused.any(|bad| bad.buffer.as_ref().is_some_and(|it| it.id == buffer.id))
    };
    let both = last_write(facts, buffer).filter(is_all).into_iter().chain(download(facts, buffer));
    both.filter(|(_, size)| (1..buffer.size).contains(size))
}

/// A copy that came before the kernel's earlier launch may be of that launch's data.
fn is_current(facts: &Facts, buffer: &Buffer, copy: &Record) -> bool {
    let Some(launch) = facts.case.launch() else { return false };
    let is_given =
        |call: &KernelCall| words(&call.buffer, 8).any(|(_, word)| buffer.range().contains(&word));
    // The history has the latest launches that were given the buffer itself, and not through a table.
    let is_first_user = is_given(&launch.call)
        && launch.node.is_none()
        && !facts.case.history.iter().any(|record| {
            (copy.seq..launch.made.seq).contains(&record.seq)
                && matches!(&record.event, Event::Launch(it) if is_given(&it.call))
        });
    launch.good.is_none() || copy.seq > launch.previous || is_first_user
}

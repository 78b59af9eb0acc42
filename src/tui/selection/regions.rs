//! The memory around a call: each buffer, how the launch used it, and who had it before.

use std::ops::Range;

use super::steps::{self, Stride};
use crate::capsule::{Buffer, Case, Symptom, Write, bytes, words};
use crate::code::container::demangle;
use crate::code::ptx::Space;
use crate::diagnose::{Facts, strays};
use crate::finding::{Cause, Explanation, Side, ThreadFault, Usage};
use crate::trace::{Event, Moment, Record};
use crate::tui::numbers::NumberFormat;

/// A buffer, or the shared or local array that the bad access left.
pub struct Region {
    pub buffer: Option<Buffer>,
    pub name: String,
    /// The parameter that points into it.
    pub param: Option<usize>,
    pub size: u64,
    pub usage: Usage,
    /// The offset of the bad access, if that belongs here.
    pub fault: Option<i64>,
    pub steps: Option<Stride>,
    /// The bytes that the failing thread read to form its address.
    pub loaded: Option<Range<u64>>,
    /// The offsets of the entries that are to blame, in order.
    pub bad_entries: Vec<u64>,
    pub format: NumberFormat,
}

impl Region {
    fn new(name: String, size: u64) -> Self {
        let (buffer, param, usage, fault, steps, loaded, bad_entries) = Default::default();
        let format = NumberFormat::Hex;
        Self { buffer, name, param, size, usage, fault, steps, loaded, bad_entries, format }
    }

    /// For a bad entry of a table of pointers, the offset of the last good one before it.
    pub fn good_entry_before(&self, offset: u64) -> Option<u64> {
        let own = self.bad_entries.binary_search(&offset).ok()?;
        let run = self.bad_entries[..own].iter().rev().zip(1..);
        let adjoining = run.take(4096).take_while(|(other, n)| offset - **other == 8 * n).count();
        offset.checked_sub(8 * (adjoining as u64 + 1))
    }

    /// What was done to it, oldest first, as a verb and the words that follow.
    pub fn history(&self, case: &Case) -> Vec<(Moment, &'static str, String)> {
        let Some(buffer) = &self.buffer else { return Vec::new() };
        let site = |moment: Moment| case.frame(moment.stack).map(|frame| frame.site());
        let deed = |moment, verb| (moment, verb, site(moment).unwrap_or_default());
        let writer = |record: &Record| match (&record.event, Write::of(&record.event)) {
            (event, Some(write)) => {
                let verb = if matches!(event, Event::Fill(_)) { "memset" } else { "copied to" };
                let size = bytes(write.range.end - write.range.start);
                let site = site(record.moment()).map_or(String::new(), |site| site + ", ");
                (record.moment(), verb, site + &size)
            }
            _ => (record.moment(), "passed to", case.work_name(record)),
        };
        let mut history: Vec<_> = case.writers(buffer, buffer.range()).map(writer).collect();
        history.extend(buffer.variable().is_none().then(|| deed(buffer.made, "allocated")));
        history.extend(buffer.freed.map(|freed| deed(freed, "freed")));
        let used = self.param.is_some() || self.usage != Usage::default() || self.fault.is_some();
        if let Some(launch) = case.launch().filter(|_| used) {
            let verb = match (&self.usage.touched, self.usage.written) {
                (_, true) => "written by",
                (Some(_), false) => "read by",
                (None, false) if self.param.is_none() => "used by",
                (None, false) => "passed to",
            };
            history.push((launch.made, verb, "this launch".into()));
        }
        history.sort_by_key(|(moment, ..)| moment.seq);
        history
    }
}

/// The one with the bad access comes first, then those that led to it or that the launch is given.
pub fn all(facts: &Facts, cause: Cause) -> Vec<Region> {
    let (case, evidence) = (facts.case, facts.evidence);
    let holder = |pointer| case.freed_at(pointer).or_else(|| case.live_at(pointer));
    let pointers = case.launch().into_iter().flat_map(|launch| {
        let given = words(&launch.call.buffer, 4);
        given.filter_map(|(at, word)| {
            Some((holder(word)?.id, launch.signature.param_at(at as u32)?))
        })
    });
    let pointers: Vec<_> = pointers.collect();
    let fault = match (facts.bad, &case.symptom) {
        (Some(bad), _) => {
            let based = || holder(bad.base?.value as u64);
            bad.owner.or_else(based).map(|owner| (owner.id, bad.access.address))
        }
        (_, Symptom::HostAccess { address, .. }) => {
            holder(address.0).map(|owner| (owner.id, address.0))
        }
        (_, Symptom::Overwritten { buffer, address }) => Some((*buffer, address.0)),
        _ => None,
    };
    let cells = facts.cells();
    let table = (cause == Cause::BadPointerTable).then(|| strays(facts)).flatten();

    let region = |buffer: &Buffer| {
        let mut region = Region::new(case.buffer_name(buffer).replace('`', ""), buffer.size);
        region.param = pointers.iter().find(|(id, _)| *id == buffer.id).map(|&(_, param)| param);
        region.usage = facts.usage(buffer).cloned().unwrap_or_default();
        if let Some(overrun) = evidence.overrun.as_ref().filter(|found| found.buffer == buffer.id) {
            let (size, reach) = (buffer.size as i64, overrun.reach.end as i64);
            let past = size..size.saturating_add(reach);
            region.usage.strayed = Some(if overrun.side == Side::After { past } else { -reach..0 });
        }
        region.fault =
            fault.filter(|(id, _)| *id == buffer.id).map(|(_, address)| buffer.offset_of(address));
        let declared = region.param.zip(case.launch()).and_then(|(param, launch)| {
            NumberFormat::behind(launch.signature.params[param].source_type.as_ref()?)
        });
        let mut inferred = NumberFormat::Hex;
        if let Some(cell) = cells.iter().find(|cell| cell.buffer.id == buffer.id) {
            region.loaded = Some(cell.offset..cell.offset + u64::from(cell.load.size));
            region.bad_entries = vec![cell.offset];
            inferred = match cell.load.size {
                8 => NumberFormat::Pointer,
                2 | 4 => NumberFormat::Signed(cell.load.size),
                _ => NumberFormat::Hex,
            };
        }
        if cause == Cause::BadPointerTable && region.loaded.is_some() {
            match table.as_ref().filter(|(id, _)| *id == buffer.id) {
                Some((_, offsets)) => region.bad_entries.extend(offsets),
                None if inferred == NumberFormat::Pointer => {
                    region.bad_entries.extend(dangling(facts, buffer))
                }
                None => {}
            }
            region.bad_entries.sort_unstable();
            region.bad_entries.dedup();
        }
        Region { buffer: Some(buffer.clone()), format: declared.unwrap_or(inferred), ..region }
    };
    let mut regions: Vec<_> = case.buffers.iter().map(region).collect();
    regions.extend(evidence.explanation.as_ref().and_then(window));
    regions.sort_by_key(|region| {
        let freed = region.buffer.as_ref().is_some_and(|buffer| !buffer.is_live_at(case.now()));
        let unused = region.usage == Usage::default();
        (
            region.fault.is_none(),
            region.loaded.is_none(),
            region.param.unwrap_or(usize::MAX),
            unused,
            freed,
        )
    });
    if let Some(first) = regions.first_mut().filter(|first| first.fault.is_some()) {
        first.steps = steps::of(facts);
    }
    regions
}

/// The offsets of the first entries that the launch read and that point into no buffer.
fn dangling(facts: &Facts, table: &Buffer) -> Vec<u64> {
    let read = facts.usage(table).and_then(|usage| usage.touched.clone()).unwrap_or_default();
    let dangles = |offset: &u64| {
        let entry = facts.memory.number(table.id, *offset, 8);
        entry.is_some_and(|entry| facts.case.live_at(entry).is_none())
    };
    read.step_by(8).take(4096).filter(dangles).collect()
}

fn window(explanation: &Explanation) -> Option<Region> {
    let ThreadFault::Access { access, within: Some(window), .. } = &explanation.fault else {
        return None;
    };
    let space = if access.space == Space::Shared { "shared" } else { "local" };
    let name = match &window.variable {
        Some(variable) => format!("{space} {}", demangle(variable)),
        None => "dynamic shared memory".into(),
    };
    let fault = Some(access.address.wrapping_sub(window.start) as i64);
    Some(Region { fault, ..Region::new(name, window.size) })
}

//! Finds work in two streams that uses the same bytes with no order between, though nothing faulted.
//!
//! It goes by the bytes that checked launches were seen to use, and never by a pointer among their
//! arguments: two streams often share a buffer and keep to their own parts of it.

use std::collections::{HashMap, HashSet, VecDeque};
use std::ops::Range;

use super::checker::Footprint;
use super::scan::LoggedFailure;
use crate::capsule::{Conflict, OtherWork, Symptom};
use crate::code::ptx::AccessKind;
use crate::cuda::DeviceAddr;
use crate::trace::{
    Attempt, CopyEnd, Event, Failure, Log, Moment, Progress, Record, Seq, State, StreamId,
};

/// How much of the latest work each new piece is held against.
const WINDOW: usize = 256;
const MOST_FOUND: usize = 4;

struct Work {
    made: Moment,
    time: u64,
    stream: StreamId,
    what: OtherWork,
    /// In order of their starts.
    footprint: Footprint,
}

pub fn find(log: &Log, footprints: Vec<(Seq, Footprint)>) -> Vec<LoggedFailure> {
    if footprints.is_empty() {
        return Vec::new();
    }
    let mut footprints = HashMap::from_iter(footprints);
    let (mut state, mut progress) = (State::default(), Progress::default());
    let (mut recent, mut sites) = (VecDeque::<Work>::new(), HashSet::new());
    let mut found: Vec<([Seq; 2], LoggedFailure)> = Vec::new();
    for (_, record) in log.records() {
        state.apply(&record);
        progress.apply(&record);
        match record.event {
            // The driver's own free waits for the device, and a compacted log has lost its waits.
            Event::Free { stream: None, .. } | Event::Dropped(_) => recent.clear(),
            Event::Free { id, .. } => {
                let freed = state.allocations.get(&id).map(|it| &it.allocation);
                let freed =
                    freed.map_or(0..0, |it| it.address.0..it.address.0.saturating_add(it.size));
                for work in &mut recent {
                    work.footprint.retain(|(range, _)| !freed.contains(&range.start));
                }
            }
            Event::Failure(Failure { attempt: Attempt::Work(refused), .. }) => {
                recent.retain(|work| work.made.seq != refused);
                found.retain(|(both, _)| !both.contains(&refused));
            }
            _ => {}
        }
        let Some(new) = work(&record, &state, &mut footprints) else { continue };
        let (clock, untraced) = (progress.clock(new.stream), progress.untraced());
        let is_unordered =
            |old: &&Work| old.made.seq > untraced && !clock.covers(old.stream, old.made.seq);
        let mut unordered = recent.iter().rev().filter(is_unordered);
        if let Some((old, failure)) = unordered.find_map(|old| Some((old, conflict(old, &new)?)))
            && sites.insert(ordered([old.made.stack, new.made.stack]))
        {
            found.push(([old.made.seq, new.made.seq], failure));
        }
        recent.push_back(new);
        recent.drain(..recent.len().saturating_sub(WINDOW));
    }
    found.into_iter().take(MOST_FOUND).map(|(_, failure)| failure).collect()
}

fn ordered<T: Ord>(mut both: [T; 2]) -> [T; 2] {
    both.sort();
    both
}

/// A copy may have gaps between its rows. All that is sure is its first byte, and the last that it writes.
fn work(record: &Record, state: &State, footprints: &mut HashMap<Seq, Footprint>) -> Option<Work> {
    let written = |start: u64, size: u64, is_unbroken: bool| {
        let end = start.saturating_add(size);
        let first = start..if is_unbroken { end } else { start + 1 };
        let last = (!is_unbroken).then(|| end - 1..end);
        [first].into_iter().chain(last).map(|range| (range, AccessKind::Write))
    };
    let (what, mut footprint): (_, Footprint) = match &record.event {
        Event::Launch(launch) => {
            let symbol = state.kernels.get(&launch.call.kernel)?.name.clone();
            (OtherWork::Launch { id: launch.id, symbol }, footprints.remove(&record.seq)?)
        }
        Event::Fill(fill) if fill.size > 0 => {
            (OtherWork::Fill, written(fill.to.0, fill.size, fill.pattern.is_some()).collect())
        }
        // The host waits for any other copy that has it at one end.
        Event::Copy(copy) if copy.size > 0 && copy.asynchronous => {
            let mut footprint = Vec::new();
            if let CopyEnd::Device(from) = copy.from {
                footprint.push((from.0..from.0.saturating_add(1), AccessKind::Read));
            }
            if let CopyEnd::Device(to) = copy.to {
                footprint.extend(written(to.0, copy.size, copy.contents.is_some()));
            }
            (OtherWork::Copy, footprint)
        }
        _ => return None,
    };
    footprint.sort_by_key(|(range, _)| range.start);
    let (made, time, stream) = (record.moment(), record.time, record.event.stream()?);
    Some(Work { made, time, stream, what, footprint })
}

/// It is told from the side of the later launch, since a finding is about a launch.
fn conflict(old: &Work, new: &Work) -> Option<LoggedFailure> {
    let is_launch = |work: &Work| matches!(work.what, OtherWork::Launch { .. });
    let (launch, other) = if is_launch(new) { (new, old) } else { (old, new) };
    is_launch(launch).then_some(())?;
    let (address, own, theirs) = clash(&launch.footprint, &other.footprint)?;
    let Work { made, stream, what, .. } = other;
    let (address, work) = (DeviceAddr(address), what.clone());
    let conflict = Conflict { address, own, theirs, made: *made, stream: *stream, work };
    Some(LoggedFailure::of_launch(launch.made, launch.time, Symptom::Unordered(conflict.into())))
}

/// The first byte that both use, unless both only read it or both use atomics.
fn clash(own: &Footprint, other: &Footprint) -> Option<(u64, AccessKind, AccessKind)> {
    use AccessKind::{Atomic, Read, Write};
    fn of(footprint: &Footprint, kind: AccessKind) -> impl Iterator<Item = &Range<u64>> {
        footprint.iter().filter(move |(_, it)| *it == kind).map(|(range, _)| range)
    }
    let pairs = [
        (Read, Write),
        (Read, Atomic),
        (Write, Read),
        (Atomic, Read),
        (Write, Write),
        (Write, Atomic),
        (Atomic, Write),
    ];
    pairs.into_iter().find_map(|(ours, theirs)| {
        let mut others = of(other, theirs).peekable();
        of(own, ours).find_map(|range| {
            while others.next_if(|it| it.end <= range.start).is_some() {}
            let met = others.peek().filter(|it| it.start < range.end)?;
            Some((met.start.max(range.start), ours, theirs))
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use AccessKind::{Atomic, Read, Write};

    #[test]
    fn only_a_shared_byte_that_one_side_changes_is_a_clash() {
        let own = vec![(0..8, Write), (16..24, Read), (32..40, Atomic)];
        for (range, kind, found) in [
            (8..16, Write, None),
            (16..24, Read, None),
            (32..40, Atomic, None),
            (7..9, Read, Some((7, Write, Read))),
            (23..30, Write, Some((23, Read, Write))),
            (30..33, Write, Some((32, Atomic, Write))),
        ] {
            assert_eq!(clash(&own, &vec![(range, kind)]), found);
        }
    }
}

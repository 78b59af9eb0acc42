//! Where a replay's buffers lie, and the way between its addresses and the recorded ones.

use std::ops::Range;

use super::experiment::Room;
use crate::code::ptx::{CheckResults, Space};
use crate::cuda::DeviceAddr;
use crate::finding::{Coverage, Layout, Side};
use crate::gpu::PAGE;
use crate::trace::AllocationId;

/// A moved buffer keeps its address modulo this, so that an access is aligned in the replay exactly
/// if it was in the program.
const ALIGNMENT: u64 = Layout::PROMISED_ALIGNMENT;
const WIDEST_ACCESS: u64 = 16;
/// A 32-bit index into 16-byte elements reaches 64 GiB, so with slots this far apart a bad
/// access is still nearest to the buffer that it came from.
const WIDEST_GAP: u64 = 256 << 30;
/// The most address space that the gaps take together.
const ALL_GAPS: u64 = 16 << 40;

pub fn gap_between(slots: usize) -> u64 {
    (ALL_GAPS / (slots as u64 + 1)).min(WIDEST_GAP).next_multiple_of(2 * PAGE)
}

/// A buffer between guard pages, in offsets from the start of the slot's first page.
#[derive(Debug, PartialEq)]
pub struct Slot {
    pub buffer: u64,
    /// The pages that hold the buffer. The slot's others only make room.
    pub pages: Range<u64>,
    pub size: u64,
}

impl Slot {
    pub fn new(recorded: DeviceAddr, size: u64, room: Room, flush: Side) -> Self {
        Self::aligned(ALIGNMENT, recorded, size, room, flush)
    }

    pub fn tight(recorded: DeviceAddr, size: u64, room: Room, flush: Side) -> Self {
        Self::aligned(WIDEST_ACCESS, recorded, size, room, flush)
    }

    fn aligned(alignment: u64, recorded: DeviceAddr, size: u64, room: Room, flush: Side) -> Self {
        let shift = recorded.0 % alignment;
        let before = room.before.next_multiple_of(alignment) + shift;
        let used = (before + size.max(1) + room.after).next_multiple_of(alignment);
        let slot = used.next_multiple_of(PAGE);
        let buffer = before + if flush == Side::After { slot - used } else { 0 };
        Self { buffer, pages: rounded(buffer..buffer + size.max(1), PAGE), size: slot }
    }
}

fn rounded(bytes: Range<u64>, unit: u64) -> Range<u64> {
    bytes.start / unit * unit..bytes.end.next_multiple_of(unit)
}

/// The fewest runs of whole units that hold all of `ranges`.
pub fn runs(ranges: impl Iterator<Item = Range<u64>>, unit: u64) -> Vec<Range<u64>> {
    let whole = ranges.map(|range| rounded(range, unit));
    let mut runs: Vec<_> = whole.filter(|run| !run.is_empty()).collect();
    runs.sort_by_key(|run| run.start);
    runs.dedup_by(|next, run| {
        let joins = next.start <= run.end;
        if joins {
            run.end = run.end.max(next.end);
        }
        joins
    });
    runs
}

#[derive(Clone, Copy, Debug)]
pub struct Placed {
    pub id: AllocationId,
    pub recorded: DeviceAddr,
    /// In the worker's address space.
    pub at: u64,
    pub size: u64,
    /// How far outside it an access may be and still be attributed to it.
    pub claim: u64,
}

impl Placed {
    fn distance(&self, address: u64) -> u64 {
        let last = self.at + self.size.saturating_sub(1);
        self.at.saturating_sub(address).max(address.saturating_sub(last))
    }
}

pub struct Placement {
    by_recorded: Vec<Placed>,
    by_replayed: Vec<Placed>,
}

impl Placement {
    pub fn new(mut placed: Vec<Placed>) -> Self {
        placed.sort_by_key(|placed| placed.recorded);
        let by_recorded = placed.clone();
        placed.sort_by_key(|placed| placed.at);
        Self { by_recorded, by_replayed: placed }
    }

    pub fn get(&self, id: AllocationId) -> Option<&Placed> {
        self.by_recorded.iter().find(|placed| placed.id == id)
    }

    /// What a checked kernel may touch, sorted.
    pub fn allowed(&self, granule: u64) -> Vec<Range<u64>> {
        let limits = self.by_replayed.iter().skip(1).map(|next| next.at).chain([u64::MAX]);
        let mut taken = 0;
        let range = |(placed, limit): (&Placed, u64)| {
            let end = placed.at + placed.size;
            let words = rounded(placed.at..end, granule);
            let range = words.start.max(taken.min(placed.at))..words.end.min(limit.max(end));
            taken = range.end;
            range
        };
        self.by_replayed.iter().zip(limits).map(range).collect()
    }

    /// The buffer of each range in `allowed`.
    pub fn ids(&self) -> impl Iterator<Item = AllocationId> {
        self.by_replayed.iter().map(|placed| placed.id)
    }

    /// Moves each aligned word that points into a buffer, or just past it, along with the buffer.
    /// Any other word stays, so a pointer that led nowhere still does.
    pub fn relocate(&self, bytes: &mut [u8], address: u64) {
        let unaligned = (address.next_multiple_of(8) - address).min(bytes.len() as u64);
        for word in bytes[unaligned as usize..].as_chunks_mut::<8>().0 {
            let pointer = u64::from_le_bytes(*word);
            let started = self.by_recorded.partition_point(|placed| placed.recorded.0 <= pointer);
            if let Some(placed) = self.by_recorded[..started].last()
                && pointer - placed.recorded.0 <= placed.size
            {
                *word = (placed.at + (pointer - placed.recorded.0)).to_le_bytes();
            }
        }
    }

    fn owner(&self, address: u64) -> Option<&Placed> {
        let near =
            self.by_replayed.iter().filter(|placed| placed.distance(address) <= placed.claim);
        near.min_by_key(|placed| placed.distance(address))
    }

    /// Restates the results for `allowed` in terms of the recorded program.
    pub fn coverage(&self, results: CheckResults) -> Coverage {
        let (mut first, partial) = (results.first, results.cut_short || results.timed_out);
        if let Some(access) = first.as_mut().and_then(|failed| failed.access.as_mut())
            && access.space == Space::Global
            && let Some(owner) = self.owner(access.address)
        {
            access.address = owner.recorded.0.wrapping_add(access.address.wrapping_sub(owner.at));
        }
        let mut coverage =
            Coverage { first, strays: results.failures, partial, ..Default::default() };
        for (placed, touched) in self.by_replayed.iter().zip(results.touched) {
            if let Some(touched) = touched {
                let usage = coverage.buffers.entry(placed.id).or_default();
                let inside = |address: u64| address.saturating_sub(placed.at).min(placed.size);
                usage.touched = Some(inside(touched.range.start)..inside(touched.range.end));
                usage.written = touched.written;
            }
        }
        // One instruction may overrun two buffers, so each end of its reach is placed alone.
        let ends =
            results.reach.iter().flat_map(|(_, reach)| [reach.start, reach.end.wrapping_sub(1)]);
        for (byte, owner) in ends.filter_map(|byte| Some((byte, self.owner(byte)?))) {
            let offset = byte.wrapping_sub(owner.at) as i64;
            let usage = coverage.buffers.entry(owner.id).or_default();
            let strayed = usage.strayed.get_or_insert(offset..offset + 1);
            *strayed = strayed.start.min(offset)..strayed.end.max(offset + 1);
        }
        coverage
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slot_is_flush_on_one_side_and_keeps_the_alignment() {
        let none = Room::default();
        assert_eq!(Slot::new(DeviceAddr(0x7000), 1024, none, Side::After).buffer, PAGE - 1024);
        assert_eq!(Slot::new(DeviceAddr(0x7060), 4000, none, Side::After).buffer, PAGE - 4000);
        assert_eq!(Slot::new(DeviceAddr(0x7000), 1000, none, Side::After).buffer, PAGE - 1024);
        assert_eq!(Slot::new(DeviceAddr(0x7010), 1000, none, Side::Before).buffer, 16);
    }

    #[test]
    fn room_moves_the_guard_page_and_not_the_memory() {
        let room = Room { before: 0, after: 3 * PAGE + 256 };
        let expected = Slot { buffer: PAGE - 768, pages: 0..PAGE, size: 4 * PAGE };
        assert_eq!(Slot::new(DeviceAddr(0), 512, room, Side::After), expected);
    }

    #[test]
    fn neighbours_share_their_pages() {
        let ranges = [5 * PAGE..5 * PAGE + 1, 10..20, PAGE - 8..PAGE + 8];
        assert_eq!(runs(ranges.into_iter(), PAGE), [0..2 * PAGE, 5 * PAGE..6 * PAGE]);
    }

    #[test]
    fn partial_words_are_allowed_up_to_a_neighbour() {
        let placed = |(at, size)| Placed {
            id: AllocationId(0),
            recorded: DeviceAddr(at),
            at,
            size,
            claim: 0,
        };
        let placement = Placement::new([(102, 7), (111, 2), (123, 1)].map(placed).into());
        assert_eq!(placement.allowed(1), [102..109, 111..113, 123..124]);
        assert_eq!(placement.allowed(4), [100..111, 111..116, 120..124]);
    }

    #[test]
    fn only_pointers_into_a_buffer_or_just_past_it_move() {
        let placed = |id, recorded, at| Placed {
            id: AllocationId(id),
            recorded: DeviceAddr(recorded),
            at,
            size: 64,
            claim: 0,
        };
        let placement = Placement::new(vec![placed(1, 1000, 9000), placed(2, 1064, 5000)]);
        let mut bytes = [999u64, 1008, 1064, 1128, 1129].map(u64::to_le_bytes).concat();
        placement.relocate(&mut bytes, 0);
        assert_eq!(bytes, [999u64, 9008, 5000, 5064, 1129].map(u64::to_le_bytes).concat());
    }
}

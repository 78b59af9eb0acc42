//! Places slots in one reserved range of addresses, with nothing mapped between them.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::cuda::DeviceAddr;

/// Far from where the driver, the heap and `mmap` put things, so a replay can have it too.
pub const BASE: DeviceAddr = DeviceAddr(0x2000_0000_0000);
pub const SIZE: u64 = 16 << 40;

/// The narrowest gap is the arena's size shifted right by this.
const NARROWEST: u32 = 20;

pub struct Arena {
    range: Range<DeviceAddr>,
    page: u64,
    /// Moves only forwards, and wraps at the end, so a freed address stays unmapped for long.
    cursor: DeviceAddr,
    wrapped: bool,
    /// The start and the end of each slot.
    slots: BTreeMap<DeviceAddr, DeviceAddr>,
    /// The bytes in all slots.
    used: u64,
}

impl Arena {
    pub fn new(range: Range<DeviceAddr>, page: u64) -> Self {
        // With this head start the low half of a pointer does not pass for a small integer.
        let cursor = range.start + ((range.end - range.start) / 11_000).next_multiple_of(page);
        Self { range, page, cursor, wrapped: false, slots: BTreeMap::new(), used: 0 }
    }

    pub fn range(&self) -> Range<DeviceAddr> {
        self.range.clone()
    }

    /// No two slots share an aligned block of this many bytes, a power of two.
    pub fn block(&self) -> u64 {
        self.page.max(1 << ((self.range.end - self.range.start) >> NARROWEST).max(1).ilog2())
    }

    /// Finds room for `size` bytes, a whole number of pages.
    pub fn place(&mut self, size: u64) -> Option<DeviceAddr> {
        let start = self.search(size).or_else(|| {
            (self.cursor, self.wrapped) = (self.range.start, true);
            self.search(size)
        })?;
        self.cursor = start + size;
        self.slots.insert(start, self.cursor);
        self.used += size;
        Some(start)
    }

    pub fn vacate(&mut self, start: DeviceAddr) {
        self.used -= self.slots.remove(&start).map_or(0, |end| end - start);
    }

    /// Whether slots and the least gaps between them take up half of it.
    pub fn is_crowded(&self) -> bool {
        self.used + self.slots.len() as u64 * self.block()
            >= (self.range.end - self.range.start) / 2
    }

    fn search(&self, size: u64) -> Option<DeviceAddr> {
        let gap = self.gap();
        let mut start = self.cursor + gap;
        for (&next, &end) in self.slots.range(self.cursor..) {
            if start.0.checked_add(size)?.checked_add(gap)? <= next.0 {
                break;
            }
            start = end + gap;
        }
        (start.0.checked_add(size)?.checked_add(gap)? <= self.range.end.0).then_some(start)
    }

    /// In an arena of `SIZE`: 32 GiB for the first half, which a wrapped 32-bit index of 8-byte
    /// elements cannot jump, then 1 GiB for a quarter, then 16 MiB.
    fn gap(&self) -> u64 {
        let size = self.range.end - self.range.start;
        let shift = match (self.cursor - self.range.start) / (size / 4) {
            0 | 1 if !self.wrapped => 9,
            2 if !self.wrapped => 14,
            _ => NARROWEST,
        };
        (size >> shift).max(1).next_multiple_of(self.page)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PAGE: u64 = 2 << 20;

    #[test]
    fn gaps_are_wide_while_slots_are_few() {
        let mut arena = Arena::new(BASE..BASE + SIZE, PAGE);
        let starts: Vec<DeviceAddr> = (0..100_000).map(|_| arena.place(PAGE).unwrap()).collect();
        let gap = |index: usize| starts[index + 1] - starts[index] - PAGE;
        assert_eq!(
            [gap(0), gap(200), gap(1000), gap(90_000)],
            [32 << 30, 32 << 30, 1 << 30, 16 << 20]
        );
        assert_eq!(arena.block(), 16 << 20);
        assert!(starts.iter().all(|&start| arena.range().contains(&start) && start.0 % PAGE == 0));
        assert_ne!(
            starts[0].0 as u32, starts[1].0 as u32,
            "a truncated pointer still names its slot"
        );
    }

    #[test]
    fn an_address_comes_back_only_after_the_rest_and_never_touches_a_neighbour() {
        let mut arena = Arena::new(BASE..BASE + 64 * PAGE, PAGE);
        let first = arena.place(3 * PAGE).unwrap();
        let kept = arena.place(PAGE).unwrap();
        arena.vacate(first);
        let mut starts: Vec<DeviceAddr> = std::iter::from_fn(|| arena.place(PAGE)).collect();
        assert!(starts[0] > kept && *starts.last().unwrap() < kept);
        starts.push(kept);
        starts.sort();
        assert!(starts.windows(2).all(|pair| pair[1] - pair[0] >= 2 * PAGE));
    }

    #[test]
    fn a_crowded_arena_still_has_room() {
        let mut arena = Arena::new(BASE..BASE + 64 * PAGE, PAGE);
        let starts = std::iter::from_fn(|| arena.place(PAGE).filter(|_| !arena.is_crowded()));
        let starts: Vec<DeviceAddr> = starts.collect();
        assert_eq!(starts.len(), 15);
        arena.vacate(starts[0]);
        assert!(!arena.is_crowded() && arena.place(24 * PAGE).is_some());
    }

    #[test]
    fn an_absurd_size_finds_no_room() {
        assert_eq!(Arena::new(BASE..BASE + SIZE, PAGE).place(u64::MAX - PAGE + 1), None);
    }
}

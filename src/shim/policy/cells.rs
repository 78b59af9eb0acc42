//! Packs: slots that many small buffers share, each in a cell with padding on both sides.
//!
//! A pack's cells are all of one size. A freed cell is reused once no queued work can use it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;

use crate::cuda::DeviceAddr;

/// What the driver aligns its own allocations to. Padding needs no less to see a single byte.
pub const ALIGNMENT: u64 = 512;
const LEAST_PADDING: u64 = 256;
/// The padding on each side is at least the cell's size divided by this.
const PADDING_SHARE: u64 = 16;
const FEWEST_CELLS: u64 = 8;

/// The size of a cell: a power of two, or half as much again, so that there are few sizes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SizeClass(u64);

impl SizeClass {
    /// The smallest that holds a buffer of this size.
    pub fn of(size: u64) -> Option<Self> {
        let classes = (10..40).flat_map(|power| [1 << power, 3 << (power - 1)]).map(Self);
        classes.into_iter().find(|class| class.capacity() >= size)
    }

    /// The size of a pack of these cells.
    pub fn room(self, page: u64) -> u64 {
        (FEWEST_CELLS * self.0).next_multiple_of(page)
    }

    fn front(self) -> u64 {
        (self.0 / PADDING_SHARE).next_multiple_of(ALIGNMENT)
    }

    fn capacity(self) -> u64 {
        self.0 - self.front() - (self.0 / PADDING_SHARE).max(LEAST_PADDING)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Cell {
    pub pack: DeviceAddr,
    pub device: u32,
    pub range: Range<DeviceAddr>,
    pub buffer: Range<DeviceAddr>,
}

impl Cell {
    /// Before the buffer, and after it.
    pub fn padding(&self) -> [Range<DeviceAddr>; 2] {
        [self.range.start..self.buffer.start, self.buffer.end..self.range.end]
    }
}

struct Pack {
    device: u32,
    class: SizeClass,
    /// The starts of its free cells.
    free: Vec<DeviceAddr>,
    taken: usize,
}

#[derive(Default)]
pub struct Packs {
    packs: BTreeMap<DeviceAddr, Pack>,
    /// The device, class and start of each pack that has a free cell.
    open: BTreeSet<(u32, SizeClass, DeviceAddr)>,
    /// Each with the last work that may use it.
    pending: VecDeque<(u64, Cell)>,
}

impl Packs {
    pub fn add(&mut self, device: u32, class: SizeClass, start: DeviceAddr, room: u64) {
        let free = (0..room / class.0).rev().map(|index| start + index * class.0).collect();
        self.packs.insert(start, Pack { device, class, free, taken: 0 });
        self.open.insert((device, class, start));
    }

    pub fn contains(&self, start: DeviceAddr) -> bool {
        self.packs.contains_key(&start)
    }

    fn open(&self, device: u32, class: SizeClass) -> impl Iterator<Item = DeviceAddr> {
        let key = |start| (device, class, DeviceAddr(start));
        self.open.range(key(0)..=key(u64::MAX)).map(|&(.., start)| start)
    }

    pub fn take(&mut self, device: u32, class: SizeClass, size: u64) -> Option<Cell> {
        let first = self.open(device, class).next()?;
        let pack = self.packs.get_mut(&first)?;
        let start = pack.free.pop()?;
        pack.taken += 1;
        if pack.free.is_empty() {
            self.open.remove(&(device, class, first));
        }
        let buffer = start + class.front()..start + class.front() + size;
        Some(Cell { pack: first, device, range: start..start + class.0, buffer })
    }

    /// Takes back the cell of a buffer that work numbered up to `after` may still use.
    pub fn free(&mut self, cell: Cell, after: u64) {
        self.pending.push_back((after, cell));
    }

    pub fn pending(&self) -> usize {
        self.pending.len()
    }

    /// Notes that all work up to `horizon` has finished, and returns the cells to `recycle`.
    pub fn advance(&mut self, horizon: u64) -> Vec<Cell> {
        let finished = self.pending.iter().take_while(|&&(after, _)| after <= horizon).count();
        self.pending.drain(..finished).map(|(_, cell)| cell).collect()
    }

    /// Returns a cell to its pack, and the pack if that is now to be unmapped. The last one with
    /// room stays, or a loop that allocates and frees would map a pack each time round.
    pub fn recycle(&mut self, cell: &Cell, is_reusable: bool) -> Option<DeviceAddr> {
        let pack = self.packs.get_mut(&cell.pack)?;
        pack.taken -= 1;
        let Pack { device, class, taken, .. } = *pack;
        if is_reusable {
            pack.free.push(cell.range.start);
            self.open.insert((device, class, cell.pack));
        }
        let is_last = self.open(device, class).eq([cell.pack]);
        (taken == 0 && !is_last).then(|| self.remove(cell.pack))
    }

    /// Gives up a pack that holds no buffer, to be unmapped.
    pub fn evict(&mut self) -> Option<DeviceAddr> {
        let (&start, _) = self.packs.iter().find(|(_, pack)| pack.taken == 0)?;
        Some(self.remove(start))
    }

    fn remove(&mut self, start: DeviceAddr) -> DeviceAddr {
        if let Some(Pack { device, class, .. }) = self.packs.remove(&start) {
            self.open.remove(&(device, class, start));
        }
        start
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PAGE: u64 = 2 << 20;

    fn page(index: u64) -> DeviceAddr {
        DeviceAddr(index * PAGE)
    }

    #[test]
    fn every_buffer_is_aligned_and_padded_on_both_sides_without_much_waste() {
        for size in (1..5000).chain((5000..PAGE).step_by(997)) {
            let (mut packs, class) = (Packs::default(), SizeClass::of(size).unwrap());
            packs.add(0, class, page(1), 2 * class.0);
            let [first, second] = [(); 2].map(|()| packs.take(0, class, size).unwrap());
            assert_eq!(first.range.end, second.range.start);
            assert_eq!(second.buffer.start.0 % ALIGNMENT, 0);
            for side in second.padding() {
                assert!(side.end - side.start >= LEAST_PADDING.max(size / PADDING_SHARE));
            }
            assert!(class.0 <= 2 * size + 1024, "{size} bytes take {class:?}");
        }
        assert_eq!(SizeClass::of(u64::MAX), None);
    }

    #[test]
    fn a_cell_is_reused_only_once_its_work_has_finished_and_only_on_its_device() {
        let (mut packs, class) = (Packs::default(), SizeClass::of(8).unwrap());
        packs.add(0, class, page(1), class.0);
        assert_eq!(packs.take(1, class, 8), None);
        let cell = packs.take(0, class, 8).unwrap();
        packs.free(cell.clone(), 5);
        assert_eq!(packs.pending(), 1);
        assert_eq!(
            (packs.advance(4), packs.take(0, class, 8), packs.evict()),
            (vec![], None, None)
        );
        assert_eq!(packs.advance(5), std::slice::from_ref(&cell));
        assert_eq!(packs.recycle(&cell, true), None);
        assert_eq!(packs.take(0, class, 8), Some(cell));
    }

    #[test]
    fn empty_packs_go_but_for_the_last_with_room() {
        let (mut packs, class) = (Packs::default(), SizeClass::of(8).unwrap());
        (1..=3).for_each(|index| packs.add(0, class, page(index), class.0));
        let [spent, kept, spare] = [(); 3].map(|()| packs.take(0, class, 8).unwrap());
        assert_eq!(packs.recycle(&spent, false), Some(page(1)));
        assert_eq!(packs.recycle(&kept, true), None);
        assert_eq!(packs.recycle(&spare, true), Some(page(3)));
        assert!(packs.contains(page(2)) && !packs.contains(page(3)));
        assert_eq!([packs.evict(), packs.evict()], [Some(page(2)), None]);
    }
}

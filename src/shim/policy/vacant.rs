//! Which blocks of the arena hold a slot whose buffer was freed.
//!
//! Every word of every launch is looked up here, so reading takes no lock. A program that launches
//! after another thread's free has ordered the two itself, so the bits need no ordering of their own.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::arena::Arena;
use crate::cuda::DeviceAddr;

pub struct VacantBlocks {
    range: Range<DeviceAddr>,
    /// An address shifted right by this is the number of its block.
    shift: u32,
    /// A bit for each block, from the one in which the arena starts.
    bits: Box<[AtomicU64]>,
}

impl VacantBlocks {
    pub fn new(arena: &Arena) -> Self {
        let (range, shift) = (arena.range(), arena.block().ilog2());
        let blocks = (range.end.0 >> shift) - (range.start.0 >> shift) + 1;
        Self { range, shift, bits: (0..blocks.div_ceil(64)).map(|_| 0.into()).collect() }
    }

    fn block(&self, address: DeviceAddr) -> usize {
        ((address.0 >> self.shift) - (self.range.start.0 >> self.shift)) as usize
    }

    /// Only one thread may call this at a time.
    pub fn set(&self, slot: Range<DeviceAddr>, is_vacant: bool) {
        for block in self.block(slot.start)..=self.block(DeviceAddr(slot.end.0 - 1)) {
            let (word, bit) = (&self.bits[block / 64], block % 64);
            word.store(word.load(Relaxed) & !(1 << bit) | u64::from(is_vacant) << bit, Relaxed);
        }
    }

    /// Also true for an address that is beside such a slot, in the same block.
    pub fn contains(&self, address: DeviceAddr) -> bool {
        self.range.contains(&address) && {
            let block = self.block(address);
            self.bits[block / 64].load(Relaxed) >> (block % 64) & 1 == 1
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::arena::{BASE, SIZE};
    use super::*;

    const PAGE: u64 = 2 << 20;

    #[test]
    fn only_freed_slots_are_vacant_from_their_first_byte_to_their_last() {
        // Under `ulimit -v` the arena is smaller, and may start in the middle of a block.
        for range in [BASE..BASE + SIZE, BASE + PAGE..BASE + SIZE / 2, BASE..BASE + (1 << 36)] {
            let mut arena = Arena::new(range.clone(), PAGE);
            let vacant = VacantBlocks::new(&arena);
            let sizes = (0..).map(|n| PAGE * (1 + n % 20));
            let place = |size| arena.place(size).map(|start| start..start + size);
            let slots: Vec<_> = sizes.map_while(place).take(6000).collect();
            slots.iter().for_each(|slot| vacant.set(slot.clone(), true));
            slots.iter().step_by(3).for_each(|slot| vacant.set(slot.clone(), false));
            assert!(slots.len() > 300);
            for (n, slot) in slots.iter().enumerate() {
                let ends = [slot.start, DeviceAddr(slot.end.0 - 1)];
                assert_eq!(ends.map(|end| vacant.contains(end)), [n % 3 != 0; 2], "slot {n}");
            }
            let outside = [0, range.start.0 - 1, range.end.0 - 1, range.end.0, u64::MAX];
            assert_eq!(outside.map(|word| vacant.contains(DeviceAddr(word))), [false; 5]);
        }
    }
}

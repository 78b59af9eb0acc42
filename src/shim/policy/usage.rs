//! The memory statistics that PyTorch's allocator would keep, if `--guard` had not turned its pool off.

use std::collections::{BTreeMap, HashMap};
use std::hash::BuildHasher;

/// PyTorch rounds a request up to this, and counts it as small up to the other.
const BLOCK: u64 = 512;
const LARGEST_SMALL: u64 = 1 << 20;

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Statistic {
    current: u64,
    peak: u64,
    allocated: u64,
    freed: u64,
}

/// For all allocations, the small and the large: their number, rounded bytes and requested bytes.
/// frameworks/pytorch_unpooled.py reads it in this order.
pub type Statistics = [[Statistic; 3]; 3];

#[derive(Default)]
pub struct Usage<S> {
    /// The device and size of each allocation, by its number.
    live: HashMap<u64, (u32, u64), S>,
    devices: BTreeMap<u32, Statistics>,
}

impl<S: BuildHasher> Usage<S> {
    pub fn add(&mut self, id: u64, device: u32, size: u64) {
        self.live.insert(id, (device, size));
        self.change(device, size, |it, amount| {
            it.current += amount;
            it.allocated += amount;
            it.peak = it.peak.max(it.current);
        });
    }

    /// Passes over an allocation that was not added.
    pub fn remove(&mut self, id: u64) {
        let Some((device, size)) = self.live.remove(&id) else { return };
        self.change(device, size, |it, amount| {
            it.current -= amount;
            it.freed += amount;
        });
    }

    pub fn read(&mut self, device: u32, resets_peaks: bool, resets_totals: bool) -> Statistics {
        let all = self.devices.entry(device).or_default();
        for it in all.as_flattened_mut() {
            if resets_peaks {
                it.peak = it.current;
            }
            if resets_totals {
                (it.allocated, it.freed) = (0, 0);
            }
        }
        *all
    }

    fn change(&mut self, device: u32, size: u64, change: impl Fn(&mut Statistic, u64)) {
        let all = self.devices.entry(device).or_default();
        for group in [0, if size <= LARGEST_SMALL { 1 } else { 2 }] {
            let amounts = [1, size.next_multiple_of(BLOCK), size];
            all[group].iter_mut().zip(amounts).for_each(|(it, amount)| change(it, amount));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_rounded_and_a_peak_outlasts_its_free_until_it_is_reset() {
        let mut usage = Usage::<std::hash::RandomState>::default();
        usage.add(1, 0, 100);
        usage.add(2, 0, 2 << 20);
        usage.add(3, 1, 4);
        [2, 9].into_iter().for_each(|id| usage.remove(id));
        let [all, small, large] = usage.read(0, false, false);
        let both = 512 + (2 << 20);
        assert_eq!(all[1], Statistic { current: 512, peak: both, allocated: both, freed: 2 << 20 });
        assert_eq!([small[2].current, large[0].peak, large[0].current], [100, 1, 0]);
        let reset = usage.read(0, true, true)[0][1];
        assert_eq!(reset, Statistic { current: 512, peak: 512, allocated: 0, freed: 0 });
    }
}

//! A word of bits for each of a kernel's first call sites, which threads share without a lock.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

const MOST_SITES: usize = 64;

#[derive(Default)]
struct Entry {
    site: OnceLock<u32>,
    bits: AtomicU64,
}

/// It takes no room until it is used, since most kernels that are loaded are never launched.
#[derive(Default)]
pub struct SiteBits(OnceLock<Box<[Entry; MOST_SITES]>>);

impl SiteBits {
    /// `None` for a site that came after the table was full.
    pub fn of(&self, site: u32) -> Option<&AtomicU64> {
        let entries = self.0.get_or_init(|| Box::new(std::array::from_fn(|_| Entry::default())));
        let (before, from) = entries.split_at(site as usize % MOST_SITES);
        let mut probes = from.iter().chain(before);
        probes.find(|entry| *entry.site.get_or_init(|| site) == site).map(|entry| &entry.bits)
    }
}

/// Sets a bit, and returns whether this call was the one that did.
pub fn claim(bits: &AtomicU64, bit: u32) -> bool {
    bits.fetch_or(1 << bit, Relaxed) >> bit & 1 == 0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_bit_of_the_first_sites_is_claimed_by_one_thread() {
        let table = SiteBits::default();
        // All of these start their search at the same entry.
        let sites = || (0..100).map(|n| 7 + 64 * n);
        let claims = || {
            let words = sites().filter_map(|site| table.of(site));
            words.flat_map(|bits| (0..64).filter(|&bit| claim(bits, bit))).count()
        };
        let claimed: usize = std::thread::scope(|scope| {
            let threads = [(); 4].map(|()| scope.spawn(claims));
            threads.map(|thread| thread.join().unwrap()).iter().sum()
        });
        assert_eq!(claimed, MOST_SITES * 64);
        assert_eq!(sites().position(|site| table.of(site).is_none()), Some(MOST_SITES));
    }
}

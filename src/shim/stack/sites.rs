//! A cache of call sites, which recognises a thread's stack without unwinding it.
//!
//! A program calls the driver from the same places again and again, but a framework evicts the shim
//! from the caches in between. So what counts is how many cache misses wait for each other. The
//! first guess is the site that came next last time, and a second takes one lookup. A guess is
//! confirmed by reading the words that held return addresses.

use crate::shim::sys::hashing::{WordMap, mix};
use crate::trace::{StackId, prefetch};

/// How many return addresses a thread remembers.
const REMEMBERED: usize = 1 << 18;

/// How many stacks can share a key. Any more are unwound each time.
const WAYS: u64 = 16;

#[derive(Clone, Copy, PartialEq)]
#[repr(C, packed(4))]
pub struct ReturnSlot {
    pub sp_offset: u32,
    pub address: u64,
}

/// An index into `sites`, and that site's range in `returns`.
#[derive(Clone, Copy)]
struct SiteIndex {
    site: u32,
    start: u32,
    end: u32,
}

struct Site {
    key: u64,
    stack: StackId,
    /// The site that came after this one last time.
    next: SiteIndex,
}

/// A key must tell apart all that return addresses do not: the registers, and the Python frames.
#[derive(Default)]
pub struct Sites {
    /// The stacks with one key are under that key and those after it.
    known: WordMap<u64, SiteIndex>,
    sites: Vec<Site>,
    /// Sites that differ only in their Python frames share a range, which so stays in the caches.
    returns: Vec<ReturnSlot>,
    /// Where each range starts, by a hash of it.
    ranges: WordMap<u64, u32>,
    last: usize,
}

impl Sites {
    /// `read` gives the word at an offset from the stack pointer.
    pub fn find(&mut self, key: u64, read: impl Fn(u32) -> Option<u64>) -> Option<StackId> {
        let matches = |index: &SiteIndex| {
            let mut returns = self.returns[index.start as usize..index.end as usize].iter();
            self.sites[index.site as usize].key == key
                && returns
                    .all(|&ReturnSlot { sp_offset, address }| read(sp_offset) == Some(address))
        };
        let expected = self.sites.get(self.last)?.next;
        if matches(&expected) {
            return Some(self.visit(expected.site));
        }
        let index = ways(key).map_while(|key| self.known.get(&key).copied()).find(matches)?;
        self.sites[self.last].next = index;
        Some(self.visit(index.site))
    }

    pub fn insert(&mut self, key: u64, returns: &[ReturnSlot], stack: StackId) {
        if self.returns.len().max(self.sites.len()) > REMEMBERED {
            *self = Self::default();
        }
        if let Some(way) = ways(key).find(|key| !self.known.contains_key(key)) {
            let (site, start) = (self.sites.len() as u32, self.start_of(returns));
            let index = SiteIndex { site, start, end: start + returns.len() as u32 };
            self.sites.push(Site { key, stack, next: index });
            self.known.insert(way, index);
            self.sites[self.last].next = index;
            self.visit(site);
        }
    }

    fn start_of(&mut self, returns: &[ReturnSlot]) -> u32 {
        let hash = mix(0, returns.iter().flat_map(|slot| [slot.sp_offset.into(), slot.address]));
        let start = self.ranges.entry(hash).or_default();
        if !self.returns[*start as usize..].starts_with(returns) {
            *start = self.returns.len() as u32;
            self.returns.extend(returns);
        }
        *start
    }

    /// Fetches the site that is expected next, while the program works towards it.
    fn visit(&mut self, site: u32) -> StackId {
        self.last = site as usize;
        let Site { stack, next, .. } = self.sites[self.last];
        prefetch(&self.sites[next.site as usize..][..1]);
        prefetch(&self.returns[next.start as usize..next.end as usize]);
        stack
    }
}

fn ways(key: u64) -> impl Iterator<Item = u64> {
    (0..WAYS).map(move |way| key.wrapping_add(way))
}

//! Knows a thread's stack again without unwinding it.
//!
//! A program calls the driver from the same places again and again, but a framework evicts the shim
//! from the caches in between. So what counts is how many cache misses wait for each other. The first
//! guess is the place that came next last time, and a second takes one lookup. A guess is confirmed
//! by reading the words that held return addresses.

use crate::shim::hashing::WordMap;
use crate::trace::{StackId, prefetch};

/// How many return addresses a thread remembers.
const REMEMBERED: usize = 1 << 18;

/// How many stacks can share a key. Any more are unwound each time.
const WAYS: u64 = 16;

/// This far above the stack pointer lay this return address.
#[derive(Clone, Copy)]
#[repr(C, packed(4))]
pub struct Return {
    pub offset: u32,
    pub was: u64,
}

/// Where a site and its return addresses are.
#[derive(Clone, Copy)]
struct Place {
    site: u32,
    start: u32,
    end: u32,
}

struct Site {
    key: u64,
    stack: StackId,
    /// The site that came after this one last time.
    next: Place,
}

/// A key must tell apart all that return addresses do not: the registers, and the Python frames.
#[derive(Default)]
pub struct Sites {
    /// The stacks with one key are under that key and those after it.
    known: WordMap<u64, Place>,
    sites: Vec<Site>,
    returns: Vec<Return>,
    last: usize,
}

impl Sites {
    /// `read` gives the word at an offset from the stack pointer.
    pub fn recall(&mut self, key: u64, read: impl Fn(u32) -> Option<u64>) -> Option<StackId> {
        let holds = |place: &Place| {
            let mut returns = self.returns[place.start as usize..place.end as usize].iter();
            self.sites[place.site as usize].key == key
                && returns.all(|&Return { offset, was }| read(offset) == Some(was))
        };
        let expected = self.sites.get(self.last)?.next;
        let others = ways(key).map_while(|key| self.known.get(&key).copied());
        let place = [expected].into_iter().chain(others).find(holds)?;
        Some(self.visit(place))
    }

    pub fn remember(&mut self, key: u64, returns: &[Return], stack: StackId) {
        if self.returns.len().max(self.sites.len()) > REMEMBERED {
            *self = Self::default();
        }
        if let Some(way) = ways(key).find(|key| !self.known.contains_key(key)) {
            let (site, start) = (self.sites.len() as u32, self.returns.len() as u32);
            let place = Place { site, start, end: start + returns.len() as u32 };
            self.returns.extend(returns);
            self.sites.push(Site { key, stack, next: place });
            self.known.insert(way, place);
            self.visit(place);
        }
    }

    /// Fetches the site that is expected next, while the program works towards it.
    fn visit(&mut self, place: Place) -> StackId {
        self.sites[self.last].next = place;
        self.last = place.site as usize;
        let Site { stack, next, .. } = self.sites[self.last];
        prefetch(&self.sites[next.site as usize..][..1]);
        prefetch(&self.returns[next.start as usize..next.end as usize]);
        stack
    }
}

fn ways(key: u64) -> impl Iterator<Item = u64> {
    (0..WAYS).map(move |way| key.wrapping_add(way))
}

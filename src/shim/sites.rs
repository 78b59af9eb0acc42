//! Knows a thread's stack again without unwinding it.
//!
//! A program calls the driver from the same places again and again, but a framework evicts the shim
//! from the caches in between. So what counts is how many cache misses wait for each other. A guess
//! at the place takes one lookup, and is confirmed by reading the words that held return addresses.

use super::hashing::WordMap;
use crate::trace::StackId;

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

struct Site {
    stack: StackId,
    /// Its part of `returns`.
    start: u32,
    end: u32,
}

/// A key must tell apart all that return addresses do not: the registers, and the Python frames.
#[derive(Default)]
pub struct Sites {
    /// The stacks with one key are under that key and those after it.
    known: WordMap<u64, Site>,
    returns: Vec<Return>,
}

impl Sites {
    /// `read` gives the word at an offset from the stack pointer.
    pub fn recall(&self, key: u64, read: impl Fn(u32) -> Option<u64>) -> Option<StackId> {
        let holds = |site: &&Site| {
            let returns = &self.returns[site.start as usize..site.end as usize];
            returns.iter().all(|&Return { offset, was }| read(offset) == Some(was))
        };
        ways(key).map_while(|key| self.known.get(&key)).find(holds).map(|site| site.stack)
    }

    pub fn remember(&mut self, key: u64, returns: &[Return], stack: StackId) {
        if self.returns.len().max(self.known.len()) > REMEMBERED {
            *self = Self::default();
        }
        if let Some(key) = ways(key).find(|key| !self.known.contains_key(key)) {
            let start = self.returns.len() as u32;
            self.returns.extend(returns);
            self.known.insert(key, Site { stack, start, end: self.returns.len() as u32 });
        }
    }
}

fn ways(key: u64) -> impl Iterator<Item = u64> {
    (0..WAYS).map(move |way| key.wrapping_add(way))
}

//! Hashing for the tables on a launch's path, whose keys are handles and hashes.
//!
//! A framework evicts the shim's code from the caches between launches, so the size of the standard
//! hasher costs more than its speed suggests.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, Hasher};

use foldhash::fast::FixedState;

pub type WordMap<K, V> = HashMap<K, V, FixedState>;

pub type WordSet<T> = HashSet<T, FixedState>;

/// Takes more words into a hash.
pub fn mix(hash: u64, words: impl IntoIterator<Item = u64>) -> u64 {
    let mut hasher = FixedState::with_seed(hash).build_hasher();
    words.into_iter().for_each(|word| hasher.write_u64(word));
    hasher.finish()
}

/// Takes three words into a hash, with only one multiplication that waits for the last.
#[inline(always)]
pub fn mix_three(hash: u64, [first, second, third]: [u64; 3]) -> u64 {
    // Odd, and from the digits of pi.
    const SCATTER: u64 = 0x243f_6a88_85a3_08d3;
    let product = u128::from(hash ^ first.wrapping_mul(SCATTER).wrapping_add(second))
        * u128::from(third ^ SCATTER);
    product as u64 ^ (product >> 64) as u64
}

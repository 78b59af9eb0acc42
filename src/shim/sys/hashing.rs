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

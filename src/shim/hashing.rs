//! A map for the tables on a launch's path, whose keys are handles and hashes.
//!
//! A framework evicts the shim's code from the caches between launches, so the size of the standard
//! hasher costs more than its speed suggests.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasherDefault, Hasher};

pub type WordMap<K, V> = HashMap<K, V, BuildHasherDefault<WordHasher>>;

pub type WordSet<T> = HashSet<T, BuildHasherDefault<WordHasher>>;

#[derive(Default)]
pub struct WordHasher(u64);

impl Hasher for WordHasher {
    fn write(&mut self, bytes: &[u8]) {
        for piece in bytes.chunks(8) {
            let word = piece.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
            self.write_u64(word);
        }
    }

    fn write_u32(&mut self, word: u32) {
        self.write_u64(word.into());
    }

    /// Folds in the high half of the product, since a handle's low bits are zero.
    fn write_u64(&mut self, word: u64) {
        let product = u128::from(self.0 ^ word) * 0x9e37_79b9_7f4a_7c15;
        self.0 = product as u64 ^ (product >> 64) as u64;
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

/// Takes more words into a hash.
pub fn mix(hash: u64, words: impl IntoIterator<Item = u64>) -> u64 {
    let mut hasher = WordHasher(hash);
    words.into_iter().for_each(|word| hasher.write_u64(word));
    hasher.0
}

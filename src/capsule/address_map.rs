//! Finds the buffers that a word may be a pointer to, quickly enough to scan memory with.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::trace::AllocationId;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AddressMap {
    /// Sorted by start, each with the highest end so far, since freed buffers overlap.
    ranges: Vec<(Range<u64>, u64, AllocationId)>,
}

impl AddressMap {
    /// How far before its buffer a biased pointer, as for arrays counted from 1, may lie.
    const BIAS: u64 = 256;

    pub fn new(buffers: impl Iterator<Item = (Range<u64>, AllocationId)>) -> Self {
        let widen = |(range, id): (Range<u64>, _)| {
            (range.start.saturating_sub(Self::BIAS).max(1)..range.end.saturating_add(1), 0, id)
        };
        let mut ranges: Vec<_> = buffers.map(widen).collect();
        ranges.sort_by_key(|(range, ..)| range.start);
        let mut highest = 0;
        for (range, so_far, _) in &mut ranges {
            highest = range.end.max(highest);
            *so_far = highest;
        }
        Self { ranges }
    }

    /// For each buffer that the aligned words of `bytes` point to, the first such word.
    pub fn pointers_in(&self, bytes: &[u8], address: u64) -> Vec<u64> {
        let ends = self.ranges.first().zip(self.ranges.last());
        let bounds = ends.map_or(0..0, |(first, last)| first.0.start..last.1);
        let aligned = bytes.get((address.wrapping_neg() % 8) as usize..).unwrap_or_default();
        let words = aligned.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
        let mut found = BTreeMap::new();
        for word in words.filter(|word| bounds.contains(word)) {
            self.near(word).for_each(|buffer| _ = found.entry(buffer).or_insert(word));
        }
        found.into_values().collect()
    }

    /// The buffers that `word` is in, just past or a little before.
    pub fn near(&self, word: u64) -> impl Iterator<Item = AllocationId> {
        let started = self.ranges.partition_point(|(range, ..)| range.start <= word);
        let open = self.ranges[..started].iter().rev().take_while(move |entry| entry.1 > word);
        open.filter(move |(range, ..)| range.contains(&word)).map(|&(.., id)| id)
    }
}

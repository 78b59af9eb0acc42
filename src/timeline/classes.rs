//! Groups entries that a search cannot tell apart, so that it tests one of each group.

use std::collections::{BTreeSet, HashMap};
use std::mem::discriminant;

use super::entry::{Entry, EntryKind};
use crate::trace::StreamId;

/// The entries of a class have the same kind, kernel, status, process and stream. Each error is a
/// class of its own.
pub struct Classes {
    /// For each entry.
    of: Vec<u32>,
    /// For each class, its first entry.
    examples: Vec<u32>,
}

impl Classes {
    pub fn new(entries: &[Entry], kernels: usize) -> Self {
        let (mut numbers, mut examples) = (HashMap::new(), Vec::new());
        // A launch is mostly of the same class as its kernel's last, which saves hashing.
        let mut latest = vec![None; kernels];
        let class = |(entry, index): (&Entry, u32)| {
            let subclass = match entry.kind {
                EntryKind::Launch { kernel, .. } => kernel,
                EntryKind::Error => index,
                _ => 0,
            };
            let key =
                (discriminant(&entry.kind), subclass, entry.status, entry.process, entry.stream);
            let latest = entry.launch().map(|_| &mut latest[subclass as usize]);
            if let Some(Some((same, class))) = &latest
                && *same == key
            {
                return *class;
            }
            let class = *numbers.entry(key).or_insert_with(|| {
                examples.push(index);
                examples.len() as u32 - 1
            });
            latest.into_iter().for_each(|latest| *latest = Some((key, class)));
            class
        };
        Self { of: entries.iter().zip(0..).map(class).collect(), examples }
    }

    /// The entries in the classes whose first entry passes `test`.
    pub fn matching(&self, entries: &[Entry], test: impl Fn(&Entry) -> bool) -> Vec<u32> {
        let passed = Vec::from_iter(self.examples.iter().map(|&at| test(&entries[at as usize])));
        (0..)
            .zip(&self.of)
            .filter(|(_, class)| passed[**class as usize])
            .map(|(at, _)| at)
            .collect()
    }

    /// Each stream that was given work, with its process, in order.
    pub fn lanes(&self, entries: &[Entry]) -> Vec<(u32, StreamId)> {
        let examples = self.examples.iter().map(|&example| &entries[example as usize]);
        let lanes = examples.filter_map(|entry| Some((entry.process, entry.stream?)));
        Vec::from_iter(BTreeSet::from_iter(lanes))
    }
}

//! Matches entries against a regex, without reading a record or testing each entry.

use std::collections::{BTreeSet, HashMap};
use std::mem::discriminant;

use regex::Regex;

use super::words::action;
use super::{Entry, Timeline, What};
use crate::trace::{LaunchId, StreamId};

/// Entries fall into a few classes, within which any regex matches all or none.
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
            let words = match entry.what {
                What::Launch { kernel, .. } => kernel,
                What::Error => index,
                _ => 0,
            };
            let key = (discriminant(&entry.what), words, entry.status, entry.process, entry.stream);
            let latest = entry.launch().map(|_| &mut latest[words as usize]);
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

    /// Each stream that was given work, with its process, in order.
    pub fn lanes(&self, entries: &[Entry]) -> Vec<(u32, StreamId)> {
        let examples = self.examples.iter().map(|&example| &entries[example as usize]);
        let lanes = examples.filter_map(|entry| Some((entry.process, entry.stream?)));
        Vec::from_iter(BTreeSet::from_iter(lanes))
    }
}

impl Timeline {
    /// The entries with a match in their kernel's name or their error's words, or whose kind,
    /// status, stream or process matches as a whole.
    pub fn matching(&self, pattern: &Regex) -> Vec<u32> {
        let Classes { of, examples } = &self.classes;
        let matches = |&example: &u32| self.matches(&self.entries[example as usize], pattern);
        let matched: Vec<_> = examples.iter().map(matches).collect();
        (0..).zip(of).filter(|(_, class)| matched[**class as usize]).map(|(at, _)| at).collect()
    }

    fn matches(&self, entry: &Entry, pattern: &Regex) -> bool {
        let in_words = match entry.what {
            What::Launch { kernel, .. } => pattern.is_match(&self.kernels[kernel as usize].name),
            What::Error => {
                let process = self.process(entry);
                process.record(entry).is_some_and(|it| pattern.is_match(&action(process, &it)))
            }
            _ => false,
        };
        // Only a whole word counts, so that a part of a kernel's name does not match every "launch".
        let is_whole = |word: &&str| pattern.find(word).is_some_and(|it| it.len() == word.len());
        let stream = entry.stream.map(|stream| format!("stream {stream}")).unwrap_or_default();
        let traits =
            [entry.what.name(), entry.status.name(), &stream, &self.process_name(entry.process)];
        in_words || traits.iter().filter(|word| !word.is_empty()).any(is_whole)
    }

    /// The entry of a process's launch.
    pub fn launch(&self, process: u32, id: LaunchId) -> Option<usize> {
        self.entries.iter().position(|entry| entry.launch() == Some(id) && entry.process == process)
    }
}

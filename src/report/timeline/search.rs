//! Matches entries against a regex, without reading the records of launches.

use std::collections::BTreeMap;

use regex::Regex;

use super::{Entry, Timeline, What};
use crate::trace::LaunchId;

/// Matches an entry by its kernel, kind, status, stream or process, each on its own, and an error
/// by its words. A number matches only the launch that has it.
pub struct Query<'a> {
    timeline: &'a Timeline,
    pattern: &'a Regex,
    launch: Option<LaunchId>,
    kernels: Vec<bool>,
    processes: Vec<bool>,
    /// The answer for the last kind, status and stream, which most entries share with the one before.
    latest: Option<(Traits, bool)>,
    answers: BTreeMap<(&'static str, u8, Option<u32>), bool>,
}

type Traits = (std::mem::Discriminant<What>, super::Status, Option<crate::trace::StreamId>);

impl<'a> Query<'a> {
    pub fn new(timeline: &'a Timeline, pattern: &'a Regex) -> Self {
        let processes =
            (0..timeline.processes.len() as u32).map(|process| timeline.process_name(process));
        Self {
            timeline,
            pattern,
            launch: pattern.as_str().parse().ok().map(LaunchId),
            kernels: timeline.kernels.iter().map(|kernel| pattern.is_match(&kernel.name)).collect(),
            // With one process, a letter of "pid" would match everything.
            processes: processes
                .map(|name| timeline.processes.len() > 1 && is_whole(pattern, &name))
                .collect(),
            latest: None,
            answers: BTreeMap::new(),
        }
    }

    pub fn matches(&mut self, entry: &Entry) -> bool {
        match (entry.what, self.launch) {
            (_, Some(id)) => entry.launch() == Some(id),
            (What::Launch { kernel, .. }, _) if self.kernels[kernel as usize] => true,
            (What::Error, _) if self.pattern.is_match(&self.timeline.describe(entry).0) => true,
            _ => self.processes[entry.process as usize] || self.has_matching_trait(entry),
        }
    }

    fn has_matching_trait(&mut self, entry: &Entry) -> bool {
        let traits = (std::mem::discriminant(&entry.what), entry.status, entry.stream);
        if let Some((_, answer)) = self.latest.filter(|(latest, _)| *latest == traits) {
            return answer;
        }
        let key = (entry.what.name(), entry.status as u8, entry.stream.map(|stream| stream.0));
        let answer = *self.answers.entry(key).or_insert_with(|| {
            let stream = entry.stream.map(|stream| format!("stream {stream}")).unwrap_or_default();
            [entry.what.name(), entry.status.name(), &stream]
                .iter()
                .any(|word| is_whole(self.pattern, word))
        });
        self.latest = Some((traits, answer));
        answer
    }
}

/// Only a whole word counts, so that a part of a kernel's name does not match every "launch".
fn is_whole(pattern: &Regex, word: &str) -> bool {
    !word.is_empty() && pattern.find(word).is_some_and(|found| found.len() == word.len())
}

//! Which entries of a timeline a regex matches.

use regex::Regex;

use crate::report::calls;
use crate::timeline::{Entry, EntryKind, Timeline};

/// The entries with a match in their kernel's name or their error's words, or whose kind, status,
/// stream or process matches as a whole.
pub fn matching(timeline: &Timeline, pattern: &Regex) -> Vec<u32> {
    timeline.matching(|entry| matches(timeline, entry, pattern))
}

fn matches(timeline: &Timeline, entry: &Entry, pattern: &Regex) -> bool {
    let in_words = match entry.kind {
        EntryKind::Launch { kernel, .. } => {
            pattern.is_match(&timeline.kernels[kernel as usize].name)
        }
        EntryKind::Error => {
            let process = timeline.process(entry);
            process.record(entry).is_some_and(|it| pattern.is_match(&calls::action(process, &it)))
        }
        _ => false,
    };
    // Only a whole word counts, so that a part of a kernel's name does not match every "launch".
    let is_whole = |word: &&str| pattern.find(word).is_some_and(|it| it.len() == word.len());
    let stream = entry.stream.map(|stream| format!("stream {stream}")).unwrap_or_default();
    let process = calls::process_name(timeline, entry.process);
    let traits =
        [calls::kind_name(entry.kind), calls::status_name(entry.status), &stream, &process];
    in_words || traits.iter().filter(|word| !word.is_empty()).any(is_whole)
}

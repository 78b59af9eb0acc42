//! What is being inspected. None of it changes while the UI runs.

use std::rc::Rc;

use anyhow::{Result, ensure};

use super::selection::Selection;
use crate::timeline::{Entry, Status, Timeline};

/// The strip of streams is cut into at most this many slices, and drawn from those.
const SLICES: usize = 2048;

pub struct Session {
    pub timeline: Timeline,
    /// One for each of the report's failures.
    pub findings: Vec<Rc<Selection>>,
    /// For each of the timeline's lanes and each slice, the status that most needs to be seen.
    pub strip: Vec<Vec<Option<Status>>>,
}

impl Session {
    pub fn new(timeline: Timeline) -> Result<Self> {
        let is_empty = timeline.entries.is_empty();
        ensure!(!is_empty, "there is nothing to inspect: no CUDA call is on record");
        let findings = (0..timeline.report.failures.len())
            .map(|failure| Rc::new(Selection::of_failure(&timeline, failure)))
            .collect();
        let slices = timeline.entries.len().min(SLICES);
        let mut strip = vec![vec![None; slices]; timeline.lanes.len()];
        for (index, entry) in timeline.entries.iter().enumerate() {
            if let Some(lane) = lane(&timeline, entry) {
                let slice = &mut strip[lane][index * slices / timeline.entries.len()];
                *slice = Some(entry.status).max(*slice);
            }
        }
        Ok(Self { timeline, findings, strip })
    }

    pub fn selection(&self, entry: usize) -> Rc<Selection> {
        match self.timeline.failure_of(&self.timeline.entries[entry]) {
            Some(failure) => self.findings[failure].clone(),
            None => Rc::new(Selection::of_entry(&self.timeline, entry)),
        }
    }
}

pub fn lane(timeline: &Timeline, entry: &Entry) -> Option<usize> {
    timeline.lanes.binary_search(&(entry.process, entry.stream?)).ok()
}

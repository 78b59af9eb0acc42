//! How many of a run's launches were checked on a snapshot, and how far.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SampleCounts {
    pub whole: u64,
    pub partly: u64,
    /// By the reason.
    pub skipped: BTreeMap<String, u64>,
}

/// How much of one launch was checked.
#[derive(Clone, Debug, PartialEq)]
pub enum Checked {
    Whole,
    /// In some of its blocks, or for some kinds of mistake.
    Partly,
    /// The reason follows "3 launches".
    Skipped(&'static str),
}

impl SampleCounts {
    pub fn count(&mut self, checked: &Checked) {
        *match checked {
            Checked::Whole => &mut self.whole,
            Checked::Partly => &mut self.partly,
            Checked::Skipped(why) => self.skipped.entry((*why).into()).or_default(),
        } += 1;
    }

    pub fn add(&mut self, other: &Self) {
        self.whole = self.whole.saturating_add(other.whole);
        self.partly = self.partly.saturating_add(other.partly);
        for (why, &count) in &other.skipped {
            let own = self.skipped.entry(why.clone()).or_default();
            *own = own.saturating_add(count);
        }
    }

    pub fn checked(&self) -> u64 {
        self.whole.saturating_add(self.partly)
    }
}

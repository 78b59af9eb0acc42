//! What a test saw, and whether that is a pass.

use std::time::Duration;

use anyhow::Result;

use super::manifest::{Expect, Test};
use super::writes::Covered;
use crate::finding::Cause;

pub enum Seen {
    /// With how much was run, as in "in 3 launches".
    Clean(String),
    Failure {
        cause: Cause,
        /// No kernel failed here: the capsule's record shows the mistake.
        from_record: bool,
    },
    /// No finding, yet not clean, for this reason.
    Wrong(String),
    /// The command succeeded with no finding, but some of its work was not checked.
    Unchecked {
        reasons: Vec<String>,
        /// The user takes that for clean.
        allowed: bool,
    },
}

pub struct Tested<'a> {
    pub test: &'a Test,
    pub expected: Expect,
    /// An error if the test could not run.
    pub seen: Result<Seen>,
    /// What a reader needs to see if it failed.
    pub output: String,
    /// For a capsule whose launch did not fail.
    pub covered: Option<Covered>,
    pub time: Duration,
}

impl Tested<'_> {
    pub fn passed(&self) -> bool {
        match self.seen {
            Ok(Seen::Clean(_)) => self.expected == Expect::Clean,
            Ok(Seen::Failure { cause, .. }) => self.expected == Expect::Cause(cause),
            Ok(Seen::Unchecked { allowed, .. }) => allowed && self.expected == Expect::Clean,
            Ok(Seen::Wrong(_)) | Err(_) => false,
        }
    }

    /// Whether it did not pass only because some of its work was not checked.
    pub fn is_unchecked(&self) -> bool {
        matches!(self.seen, Ok(Seen::Unchecked { allowed: false, .. }))
    }
}

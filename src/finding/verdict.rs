//! A finding: the cause of one failure, and how sure it is.

use std::fmt;

use super::Cause;
use crate::trace::{Span, StackId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Confidence {
    /// Where, but not why.
    Located,
    /// The evidence fits, unproven.
    Likely,
    /// Seen directly, or the predicted repair ran clean.
    Confirmed,
}

impl fmt::Display for Confidence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Located => "located",
            Self::Likely => "likely",
            Self::Confirmed => "confirmed",
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub cause: Cause,
    pub confidence: Confidence,
    pub summary: String,
    /// Why the confidence is what it is.
    pub proof: String,
    /// The bytes of the parameter buffer through which the bad value arrived.
    pub argument: Option<Span>,
    /// Where the host put each argument, if that is not where the kernel reads it.
    pub host_layout: Option<Vec<Span>>,
    /// Where the host put `argument`, if that is a struct's field and the kernel reads it elsewhere.
    pub host_field: Option<Span>,
    /// The host call that made the mistake, if that is not the launch.
    pub blame: Option<Blame>,
    pub notes: Vec<String>,
    /// What to change.
    pub help: Option<String>,
    /// Another cause that fits, less well.
    pub runner_up: Option<(Cause, String)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Blame {
    /// What the call did, as in "allocated here".
    pub label: String,
    pub stack: StackId,
}

//! A finding that has yet to be put to the test.

use crate::finding::{Blame, Cause, Confidence, Edit, Finding, Prediction, Repair};
use crate::trace::{Span, StackId};

/// How much a hypothesis depends on its repair.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    /// The mistake is there to see in the record or the replay. A repair only adds to the proof.
    Seen,
    /// The evidence fits. It is confirmed if its repair does as predicted.
    Fits,
    /// Worth nothing unless its repair does as predicted.
    Conjecture,
}

#[derive(Clone, Debug)]
pub struct Hypothesis {
    /// With the highest confidence that it can earn.
    pub finding: Finding,
    pub standing: Standing,
    pub repair: Option<Repair>,
}

impl Hypothesis {
    pub fn new(cause: Cause, standing: Standing, summary: impl Into<String>) -> Self {
        Self { finding: Finding::new(cause, summary.into()), standing, repair: None }
    }

    pub fn argument(mut self, span: impl Into<Option<Span>>) -> Self {
        self.finding.argument = span.into();
        self
    }

    /// What shows it, apart from any repair.
    pub fn because(mut self, proof: impl Into<String>) -> Self {
        self.finding.proof = proof.into();
        self
    }

    pub fn note(mut self, note: impl Into<Option<String>>) -> Self {
        self.finding.notes.extend(note.into());
        self
    }

    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.finding.help = Some(help.into());
        self
    }

    pub fn blame(mut self, label: &str, stack: Option<StackId>) -> Self {
        self.finding.blame = stack.map(|stack| Blame { label: label.into(), stack });
        self
    }

    pub fn at_most(mut self, confidence: Confidence) -> Self {
        self.finding.confidence = self.finding.confidence.min(confidence);
        self
    }

    /// Admits that the evidence cannot rule out another cause.
    pub fn or_else(mut self, cause: Cause, how: impl Into<String>) -> Self {
        self.finding.runner_up = Some((cause, how.into()));
        self.at_most(Confidence::Likely)
    }

    pub fn repair(mut self, with: impl Into<String>, edits: Vec<Edit>, expect: Prediction) -> Self {
        self.repair = Some(Repair { description: with.into(), edits, prediction: expect });
        self
    }
}

/// Gives an argument another value.
pub fn set(span: Span, value: u64) -> Edit {
    let bytes = value.to_le_bytes()[..span.size.min(8) as usize].to_vec();
    Edit::Argument { offset: span.offset, bytes }
}

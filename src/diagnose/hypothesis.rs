//! A mistake that may explain the failure, and has yet to be put to the test.

use super::clue::Clue;
use super::facts::Facts;
use super::mistake::{Mistake, Trail};
use crate::finding::{Cause, Confidence, Edit, Prediction, Repair, RepairKind};
use crate::trace::{Span, StackId};

/// How much a hypothesis depends on its repair.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    /// The mistake is there to see in the record or the replay. A repair only adds to the proof.
    Seen,
    /// A flaw is there to see, and needs no repair. It takes a witness to show that it is the mistake.
    Apparent,
    /// The evidence fits. It takes a witness, and a repair that does as predicted.
    Fits,
    /// Worth nothing unless its repair does as predicted.
    Conjecture,
}

impl Standing {
    /// Whether it stands whatever its repair does.
    pub fn is_seen(self) -> bool {
        matches!(self, Self::Seen | Self::Apparent)
    }

    /// A pointer that the interpreter saw the bad access go through is a fact. With only machine
    /// code it is one of the arguments that could be to blame.
    pub(super) fn of_pointer(facts: &Facts) -> Self {
        if facts.bad.is_some() { Self::Seen } else { Self::Fits }
    }
}

/// The part that a host call has in a mistake.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CallRole {
    Allocated,
    Freed,
    Failed,
    Wrote,
    WroteLast,
    WroteData,
    WroteTable,
    WroteFromOtherStream,
    UsedFromOtherStream,
    MadeNonFinite,
    Copied,
    CopiedToDevice,
    FilledHeap,
    Encoded,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Hypothesis {
    pub mistake: Mistake,
    pub standing: Standing,
    pub repair: Option<Repair>,
    /// How common such a mistake is beside the others of its stage. Each point doubles the odds.
    pub prior: i32,
    /// The host call that made the mistake, if that is not the launch.
    pub blame: Option<(CallRole, StackId)>,
    /// Where the host put each argument, if that is not where the kernel reads it.
    pub host_layout: Option<Vec<Span>>,
    /// Where the NaN or the infinity behind it came from.
    pub trail: Option<Trail>,
    clues: Vec<Clue>,
    argument: Option<Span>,
    highest_confidence: Confidence,
}

impl Hypothesis {
    pub fn new(standing: Standing, mistake: impl Into<Mistake>) -> Self {
        Self {
            mistake: mistake.into(),
            standing,
            repair: None,
            prior: 0,
            clues: Vec::from_iter((standing == Standing::Seen).then_some(Clue::Seen)),
            blame: None,
            host_layout: None,
            trail: None,
            argument: None,
            highest_confidence: Confidence::Confirmed,
        }
    }

    pub fn cause(&self) -> Cause {
        self.mistake.cause()
    }

    /// The bytes of the parameter buffer through which the bad value arrived.
    pub fn argument_span(&self) -> Option<Span> {
        self.argument
    }

    /// The observations that it accounts for.
    pub fn clues(&self) -> &[Clue] {
        &self.clues
    }

    /// How common the mistake is, and how much it explains.
    pub fn weight(&self) -> i32 {
        self.prior + self.clues.iter().map(Clue::weight).sum::<i32>()
    }

    /// The most that it can earn, whatever its repair does.
    pub fn highest_confidence(&self) -> Confidence {
        self.highest_confidence
    }

    pub fn argument(mut self, span: impl Into<Option<Span>>) -> Self {
        self.argument = span.into();
        self
    }

    pub fn blame(mut self, role: CallRole, stack: Option<StackId>) -> Self {
        self.blame = stack.map(|stack| (role, stack));
        self
    }

    /// The place where the trail begins, if it is known, takes the blame.
    pub fn traced(self, trail: Option<Trail>) -> Self {
        let origin = trail.as_ref().and_then(|trail| trail.origin);
        Self {
            blame: origin.map(|stack| (CallRole::MadeNonFinite, stack)).or(self.blame),
            trail,
            ..self
        }
    }

    pub fn at_most(mut self, confidence: Confidence) -> Self {
        self.highest_confidence = self.highest_confidence.min(confidence);
        self
    }

    pub fn explaining(mut self, clues: impl IntoIterator<Item = Clue>) -> Self {
        for clue in clues {
            if !self.clues.contains(&clue) {
                self.clues.push(clue);
            }
        }
        self
    }

    pub fn prior(self, prior: i32) -> Self {
        Self { prior, ..self }
    }

    pub fn repair(mut self, kind: RepairKind, edits: Vec<Edit>, prediction: Prediction) -> Self {
        self.repair = Some(Repair { kind, edits, prediction });
        self
    }
}

/// Gives an argument another value.
pub fn set(span: Span, value: u64) -> Edit {
    let bytes = value.to_le_bytes()[..span.size.min(8) as usize].to_vec();
    Edit::Argument { offset: span.offset, bytes }
}

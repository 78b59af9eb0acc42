//! The one way in which an unrepaired launch is replayed: with checks, and then plain.
//!
//! The checked replay goes first because it never faults, so its worker lives on. The plain one runs
//! the program's own code, and so also meets what the checks cannot see, such as a thread's stack.

use super::gather::GUARDED;
use super::investigation::Investigation;
use crate::finding::{Layout, Outcome, Side};
use crate::replay::Replayed;

#[derive(Clone, Copy)]
pub struct Policy {
    pub checked: CheckedReplay,
    pub plain: PlainReplay,
    pub layouts: PlainLayouts,
}

#[derive(Clone, Copy)]
pub enum CheckedReplay {
    /// Between guard pages. It goes into the evidence, and the interpreter explains a failed check.
    Explained,
    /// In this layout, with nothing further.
    Only(Layout),
}

/// When plain replays follow the checked one.
#[derive(Clone, Copy, PartialEq)]
pub enum PlainReplay {
    /// The launch must also fault without the checks.
    Always,
    /// A failed check that has been explained is taken for the fault. That is enough to find the
    /// cause, and saves the worker that a real fault would kill. Lifted code is never taken for it.
    UnlessExplained,
    /// Only after a checked replay that ran clean, or where there can be none.
    IfChecksPass,
}

/// Where the plain replays put the buffers, and when they stop.
#[derive(Clone, Copy, PartialEq)]
pub enum PlainLayouts {
    /// Until one ends in the program's own error.
    UntilReproduced,
    /// Until one ends in any error, in as many layouts as it takes to call the launch clean.
    UntilFailure,
    Only(Layout),
}

pub struct Replays {
    /// `None` if the kernel has no code that can run with checks.
    pub checked: Option<Replayed>,
    /// In the order in which they ran. They are not yet in the evidence.
    pub plain: Vec<(Layout, Replayed)>,
}

impl Investigation<'_> {
    /// Calls `before_plain` if it comes to the plain replays.
    pub fn replay(&mut self, policy: Policy, before_plain: impl FnOnce()) -> Replays {
        let checked = match policy.checked {
            CheckedReplay::Explained => self.check(),
            CheckedReplay::Only(layout) => {
                self.can_check().then(|| self.try_checked(layout)).flatten()
            }
        };
        let outcome = checked.as_ref().map(|checked| &checked.outcome);
        let is_explained = self.evidence.explanation.is_some();
        let goes_on = match policy.plain {
            PlainReplay::Always => true,
            PlainReplay::UnlessExplained => !is_explained || self.is_lifted(),
            PlainReplay::IfChecksPass => outcome.is_none_or(|outcome| *outcome == Outcome::Clean),
        };
        if !goes_on {
            return Replays { checked, plain: Vec::new() };
        }
        // A real fault kills the worker, and a new one takes longer to start than most replays take
        // to run. So the repairs, whose results are remembered, go first.
        if is_explained {
            self.decide();
        }
        before_plain();
        let plain = self.replay_plain(policy.layouts, outcome);
        Replays { checked, plain }
    }

    /// `checked` is how the checked replay ended, if there was one.
    pub fn replay_plain(
        &self,
        layouts: PlainLayouts,
        checked: Option<&Outcome>,
    ) -> Vec<(Layout, Replayed)> {
        let mut replays = Vec::new();
        for layout in self.layouts_to_try(layouts, checked) {
            let replayed = self.run_plain(layout);
            let outcome = &replayed.outcome;
            let goes_on = match layouts {
                // The program's neighbours may have been what it faulted on, or its addresses taken.
                PlainLayouts::UntilReproduced => {
                    let is_explained = self.evidence.explanation.is_some();
                    !self.reproduces(outcome)
                        && (is_explained || matches!(outcome, Outcome::NotRun(_)))
                }
                PlainLayouts::UntilFailure => is_passable(outcome, layout, checked),
                PlainLayouts::Only(_) => false,
            };
            replays.push((layout, replayed));
            if !goes_on {
                break;
            }
        }
        replays
    }

    fn layouts_to_try(&self, layouts: PlainLayouts, checked: Option<&Outcome>) -> Vec<Layout> {
        match (layouts, checked) {
            (PlainLayouts::Only(layout), _) => vec![layout],
            _ if !self.can_run => Vec::new(),
            (PlainLayouts::UntilReproduced, _) => vec![Layout::Recorded, GUARDED],
            (PlainLayouts::UntilFailure, Some(Outcome::TimedOut)) => Vec::new(),
            (PlainLayouts::UntilFailure, Some(outcome)) if outcome.is_failure() => {
                vec![Layout::Recorded, GUARDED]
            }
            (PlainLayouts::UntilFailure, _) => match &self.evidence.coverage {
                // What the program runs is the machine code, and the checks have seen only the PTX.
                Some((layout, _)) if self.stand_in().is_none() && !self.is_lifted() => {
                    vec![*layout]
                }
                _ => vec![Layout::Recorded, GUARDED, Layout::Guarded(Side::Before)],
            },
        }
    }
}

/// Whether a search for a failure can go on past a plain replay that ended in this way. One that did
/// not run to its end is passed over if the checks have failed already, or if other layouts follow.
pub fn is_passable(plain: &Outcome, layout: Layout, checked: Option<&Outcome>) -> bool {
    match plain {
        Outcome::Clean => true,
        Outcome::Failed(_) => false,
        _ => {
            checked.is_some_and(Outcome::is_failure)
                || layout == Layout::Recorded && checked != Some(&Outcome::Clean)
        }
    }
}

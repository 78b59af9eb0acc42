//! Identifies a loop by the instructions that it spans.

use crate::code::CodeLoc;

/// The instructions from a label to the last branch back to it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Loop {
    /// Where its routine starts, to tell it from the others.
    pub routine: Option<CodeLoc>,
    pub first: usize,
    pub last: usize,
}

impl Loop {
    /// For a loop that was unrolled away, or that is in a caller.
    pub const ELSEWHERE: Self = Self { routine: None, first: 0, last: 0 };

    pub fn encloses(self, inner: Self) -> bool {
        self != inner
            && self.routine == inner.routine
            && self.first <= inner.first
            && inner.last <= self.last
    }
}

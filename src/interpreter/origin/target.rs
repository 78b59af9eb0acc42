//! What an explanation is asked about, and why there may be none.

use crate::code::ptx::FailedCheck;
use crate::cuda::Dim3;

/// What to explain.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target {
    /// The moment at which this thread runs this instruction with this address, whether or not `Memory`
    /// allows it. In shared memory, whose layout is the compiler's, any overrun by that instruction.
    FailedCheck(FailedCheck),
    /// The first fault of any kind in this block.
    FirstIn(Dim3),
    /// Nothing: this block runs to its end, to show whether all of its course is known.
    Nothing(Dim3),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unexplained {
    /// The block ran, and it did not happen.
    NotReached,
    /// The interpreter cannot tell, for this reason.
    Unknown(String),
}

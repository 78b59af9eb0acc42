//! Mistakes in the arguments of a call to a library, which are of several causes.

use crate::diagnose::operand::{Named, Operand};
use crate::finding::Cause;
use crate::trace::{AllocationId, Seq};

#[derive(Clone, Debug, PartialEq)]
pub struct BadOperand {
    pub operand: Operand,
    pub flaw: OperandFlaw,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OperandFlaw {
    Null,
    /// It is null, and this allocation failed before.
    NeverAllocated(Seq),
    Host,
    Freed(AllocationId),
    /// An entry of a table leads nowhere.
    Wild,
    /// It leaves `buffer` by this many bytes: before its start if they are negative. A buffer that
    /// `is_shared` may hold other things too.
    Overrun {
        buffer: AllocationId,
        bytes: i128,
        is_shared: bool,
        blamed: OverrunBlame,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OverrunBlame {
    /// A leading dimension, an increment or a batch's stride.
    Step {
        given: Named,
        fitting: i64,
        habit: Option<StepHabit>,
    },
    /// A size or the batch's count.
    Size {
        given: Named,
        fitting: i64,
    },
    Allocation,
}

/// How a step may have come by its value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StepHabit {
    InBytes,
    /// It is the number of columns, as for a matrix that is stored by rows.
    RowMajor,
    /// It is the fitting value, rounded up to a multiple of this.
    Padded(i64),
    /// It equals this argument, which is another operand's.
    Borrowed(&'static str),
}

/// An observation about an operand and its buffer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OperandClue {
    /// With this value for an argument, the operand ends just where its buffer does.
    EndsWith(Named),
    /// With it, this other operand too would end where its buffer does, which it now overruns.
    AlsoEndsWith(Named, &'static str),
    /// The step's value is accounted for.
    Habit(Named, StepHabit),
    /// The buffer is exactly the operand with no gaps, and the step is that layout's in bytes.
    DenseInBytes(Named),
}

impl BadOperand {
    pub fn cause(&self) -> Cause {
        match self.flaw {
            OperandFlaw::Null => Cause::NullPointer,
            OperandFlaw::NeverAllocated(_) => Cause::IgnoredError,
            OperandFlaw::Host => Cause::HostPointer,
            OperandFlaw::Freed(_) => Cause::UseAfterFree,
            OperandFlaw::Wild => Cause::BadPointerTable,
            OperandFlaw::Overrun { blamed, .. } => match blamed {
                OverrunBlame::Step { .. } => Cause::OversizedStride,
                OverrunBlame::Size { .. } => Cause::MissingBoundsCheck,
                OverrunBlame::Allocation => Cause::UndersizedAllocation,
            },
        }
    }
}

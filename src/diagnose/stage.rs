//! The order in which mistakes happen, from the host's first call to the kernel's bad access.

use super::mistake::{
    ArgumentMismatch, BadCoordinate, BadIndex, ElementType, Held, HostTarget, IgnoredError,
    MapFlaw, Mistake, OperandFlaw, OutOfBounds, UndersizedAllocation, Unexplained, UseAfterFree,
};

/// A mistake makes the later stages look wrong too: a failed allocation leaves a null pointer, and
/// arguments that are packed wrongly give wild counts. Mistakes of one stage are rivals.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// The hardware or cufault itself is at fault, and nothing that the program did counts.
    Environment,
    /// A check saw the mistake itself. Nothing failed, so there is no consequence to explain.
    Checked,
    /// A call or an access on the host goes wrong.
    Host,
    /// Arguments are put at the wrong offsets.
    Packing,
    /// A kernel is refused memory, and it or a later one goes on without.
    DeviceHeap,
    /// The pointer may be a good one that no hook saw, so nothing may be read into it.
    UnrecordedMemory,
    ArgumentTypes,
    ArgumentOrder,
    /// The driver refuses the launch.
    Launch,
    /// The launch runs on a device that cannot reach its memory.
    Device,
    /// The launch starts before its input is written.
    StreamOrder,
    /// A buffer does not hold what the kernel takes it to.
    Contents,
    /// A table of pointers is built wrongly.
    PointerTable,
    /// The kernel follows a bad pointer.
    Pointer,
    Alignment,
    /// The kernel computes a wrong value, or stops itself.
    Execution,
    /// The launch and the memory that it is given disagree about a size.
    Size,
    /// Where the access went, and not why.
    Place,
    Unknown,
}

impl Stage {
    pub fn of(mistake: &Mistake) -> Self {
        use Mistake as M;
        match mistake {
            M::Unexplained(Unexplained::External(_)) | M::GuardAlignment(_) => Self::Environment,
            M::Silent(_) => Self::Checked,
            // An allocation that was tried again is no earlier than any other reason for a null.
            M::IgnoredError(IgnoredError::MissingMemory { retried: true, .. }) => Self::Pointer,
            M::IgnoredError(IgnoredError::FailedQuery { is_routine: true, .. }) => Self::Pointer,
            M::HostDereference(_)
            | M::FailedCall(_)
            | M::StaleTransfer(_)
            | M::IgnoredError(_)
            | M::OutOfBounds(
                OutOfBounds::Padding { .. }
                | OutOfBounds::ParentMemory { .. }
                | OutOfBounds::ParentsOffset { .. },
            ) => Self::Host,
            M::DeviceHeapExhausted(_) => Self::DeviceHeap,
            M::MisalignedArgument(_) => Self::Packing,
            M::Unexplained(
                Unexplained::PageableMemory(_)
                | Unexplained::DeviceHeap(_)
                | Unexplained::VirtualTable(_),
            )
            | M::OutOfBounds(OutOfBounds::UnrecordedMemory { .. }) => Self::UnrecordedMemory,
            // The host's code is wrong for a kernel whatever memory a replay lacks.
            M::HostPointer(it) if it.target != HostTarget::Data => Self::UnrecordedMemory,
            M::BadIndex(BadIndex::Rejected(_)) | M::NonFiniteValue(_) => Self::Execution,
            M::ElementType(ElementType { held: Held::Known(_), .. })
            | M::UninitializedMemory(_) => Self::Contents,
            // A fetch stays within its texture, so no index or count is to blame for one.
            M::UndersizedAllocation(UndersizedAllocation::Described { .. }) => Self::Pointer,
            M::BadCoordinate(BadCoordinate::Misaligned) => Self::Alignment,
            M::BadCoordinate(BadCoordinate::Outside { .. }) => Self::Place,
            M::BadCoordinate(_) => Self::Size,
            // These show in nothing but a size that does not fit.
            M::ArgumentMismatch(ArgumentMismatch::Exchanged(..))
            | M::UseAfterFree(UseAfterFree { successor: Some(_), .. })
            | M::OutOfBounds(OutOfBounds::WrongIndex { .. })
            | M::BadIndex(_)
            | M::ElementType(_)
            | M::MissingBoundsCheck(_)
            | M::OversizedStride(_)
            | M::SharedMemoryOverrun(_)
            | M::UndersizedAllocation(_) => Self::Size,
            M::ArgumentSize(_) => Self::ArgumentTypes,
            M::ArgumentMismatch(_) => Self::ArgumentOrder,
            M::WrongDevice(_) => Self::Device,
            M::LaunchConfig(_) => Self::Launch,
            M::StreamRace(_) | M::BlockReuse(_) | M::EarlyFree(_) => Self::StreamOrder,
            M::BadTensorMap(it) => match it.flaw {
                MapFlaw::Refused(_) => Self::Host,
                MapFlaw::OnHost(_) => Self::ArgumentTypes,
                MapFlaw::Untraced(_) => Self::Alignment,
                MapFlaw::Overreach { .. } | MapFlaw::BoxTooLarge { .. } => Self::Size,
                _ => Self::Pointer,
            },
            M::BadPointerTable(_) => Self::PointerTable,
            M::UseAfterFree(_) | M::NullPointer(_) | M::HostPointer(_) => Self::Pointer,
            M::MisalignedPointer(_) => Self::Alignment,
            M::DeviceAssert(_) | M::StackOverflow(_) | M::IndexOverflow(_) => Self::Execution,
            M::BadOperand(it) => match it.flaw {
                OperandFlaw::NeverAllocated(_) => Self::Host,
                OperandFlaw::Null | OperandFlaw::Host | OperandFlaw::Freed(_) => Self::Pointer,
                // It may be no entry at all, if the count is too large.
                OperandFlaw::Wild | OperandFlaw::Overrun { .. } => Self::Size,
            },
            M::OutOfBounds(_) => Self::Place,
            M::Unexplained(_) => Self::Unknown,
        }
    }
}

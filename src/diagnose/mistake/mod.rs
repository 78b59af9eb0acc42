//! What a rule can find, as data: ids, spans, places in code and numbers.
//!
//! Each kind holds what shows the mistake as well as the mistake itself, so that its summary,
//! evidence, notes and help all follow from it. `wording` makes those sentences.

mod arguments;
mod calls;
mod contents;
mod faults;
mod indexing;
mod library;
mod pointers;
mod silent;
mod subject;
mod surfaces;
mod tensor_maps;
mod trail;

pub use arguments::*;
pub use calls::*;
pub use contents::*;
pub use faults::*;
pub use indexing::*;
pub use library::*;
pub use pointers::*;
pub use silent::*;
pub use subject::*;
pub use surfaces::*;
pub use tensor_maps::*;
pub use trail::*;

pub use crate::capsule::StaleTransfer;
use crate::finding::Cause;

/// Each line names a cause, and the type of the same name that holds its details.
macro_rules! mistakes {
    ($($cause:ident,)*) => {
        #[derive(Clone, Debug, PartialEq)]
        pub enum Mistake {
            $($cause($cause),)*
            BadCoordinate(BadCoordinate),
            BadOperand(BadOperand),
            BlockReuse(BlockReuse),
            EarlyFree(EarlyFree),
            Silent(Silent),
            StaleTransfer(StaleTransfer),
        }

        impl Mistake {
            pub fn cause(&self) -> Cause {
                match self {
                    $(Self::$cause(_) => Cause::$cause,)*
                    Self::BadCoordinate(it) => it.cause(),
                    Self::BadOperand(it) => it.cause(),
                    Self::Silent(it) => it.cause(),
                    Self::BlockReuse(_) | Self::EarlyFree(_) | Self::StaleTransfer(_) => Cause::UseAfterFree,
                }
            }
        }

        $(impl From<$cause> for Mistake {
            fn from(details: $cause) -> Self {
                Self::$cause(details)
            }
        })*
    };
}

impl From<BadCoordinate> for Mistake {
    fn from(details: BadCoordinate) -> Self {
        Self::BadCoordinate(details)
    }
}

impl From<BadOperand> for Mistake {
    fn from(details: BadOperand) -> Self {
        Self::BadOperand(details)
    }
}

impl From<Silent> for Mistake {
    fn from(details: Silent) -> Self {
        Self::Silent(details)
    }
}

impl From<BlockReuse> for Mistake {
    fn from(details: BlockReuse) -> Self {
        Self::BlockReuse(details)
    }
}

impl From<StaleTransfer> for Mistake {
    fn from(details: StaleTransfer) -> Self {
        Self::StaleTransfer(details)
    }
}

impl From<EarlyFree> for Mistake {
    fn from(details: EarlyFree) -> Self {
        Self::EarlyFree(details)
    }
}

mistakes! {
    ArgumentMismatch,
    ArgumentSize,
    BadIndex,
    BadPointerTable,
    BadTensorMap,
    DeviceAssert,
    DeviceHeapExhausted,
    ElementType,
    FailedCall,
    GuardAlignment,
    HostDereference,
    HostPointer,
    IgnoredError,
    IndexOverflow,
    LaunchConfig,
    MisalignedArgument,
    MisalignedPointer,
    MissingBoundsCheck,
    NonFiniteValue,
    NullPointer,
    OutOfBounds,
    OversizedStride,
    SharedMemoryOverrun,
    StackOverflow,
    StreamRace,
    UndersizedAllocation,
    Unexplained,
    UninitializedMemory,
    UseAfterFree,
    WrongDevice,
}

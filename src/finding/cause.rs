//! The names of the causes, which scripts may rely on.

use std::fmt;

use serde::{Deserialize, Serialize};

macro_rules! causes {
    ($($variant:ident = $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        pub enum Cause {
            $(#[serde(rename = $name)] $variant,)*
        }

        impl Cause {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

causes! {
    MisalignedArgument = "misaligned-argument",
    ArgumentSize = "argument-size",
    ArgumentMismatch = "argument-mismatch",
    MisalignedPointer = "misaligned-pointer",
    OversizedStride = "oversized-stride",
    HostDereference = "host-dereference",
    HostPointer = "host-pointer",
    BadPointerTable = "bad-pointer-table",
    NullPointer = "null-pointer",
    IgnoredError = "ignored-error",
    UndersizedAllocation = "undersized-allocation",
    MissingBoundsCheck = "missing-bounds-check",
    BadIndex = "bad-index",
    ElementType = "element-type",
    UninitializedMemory = "uninitialized-memory",
    NonFiniteValue = "non-finite-value",
    IndexOverflow = "index-overflow",
    UseAfterFree = "use-after-free",
    WrongDevice = "wrong-device",
    StreamRace = "stream-race",
    DataRace = "data-race",
    BarrierMisuse = "barrier-misuse",
    EndlessLoop = "endless-loop",
    MemoryLeak = "memory-leak",
    SharedMemoryOverrun = "shared-memory-overrun",
    BadTensorMap = "bad-tensor-map",
    StackOverflow = "stack-overflow",
    DeviceHeapExhausted = "device-heap-exhausted",
    DeviceAssert = "device-assert",
    LaunchConfig = "launch-config",
    FailedCall = "failed-call",
    GuardAlignment = "guard-alignment",
    OutOfBounds = "out-of-bounds",
    Unexplained = "unexplained",
}

impl Cause {
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|cause| cause.name() == name)
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

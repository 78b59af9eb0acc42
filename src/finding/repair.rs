//! A change to a recorded launch, and what should happen if it undoes the real mistake.

use super::{Encoding, InputId, Scalar};
use crate::cuda::{DeviceAddr, Dim3, Shape};
use crate::trace::{AllocationId, Span};

#[derive(Clone, Debug, PartialEq)]
pub struct Repair {
    pub kind: RepairKind,
    pub edits: Vec<Edit>,
    pub prediction: Prediction,
}

/// What a repair's edits amount to. Sizes and offsets are in bytes.
#[derive(Clone, Debug, PartialEq)]
pub enum RepairKind {
    SetInputs(Vec<(InputId, u64)>),
    ExchangeArguments(Span, Span),
    RepackArguments,
    RepackStruct,
    RestoreUpperHalf,
    WidenEntries,
    DivideOffsets(u64),
    DivideIndexes(i64),
    /// Converts a buffer's elements to this type.
    Convert(Encoding),
    /// Sets the indexes that are out of range to this one.
    ReplaceIndexes(i64),
    /// Replaces the values that an assertion rejects.
    ReplaceValues {
        by: Scalar,
        count: u64,
    },
    /// Points this far into the buffer.
    MovePointer(u64),
    /// Puts the pointer at this offset of its variable.
    PlacePointer(u64),
    UseDeviceCopy,
    Allocate,
    UndoFree,
    GiveAccess,
    /// Gives a buffer what the launch in another stream would have written to it.
    AwaitWriter,
    Resize {
        size: u64,
        others_too: bool,
    },
    /// Changes the dimensions or strides of this many maps.
    FitTensorMaps(u64),
    Grid(Dim3),
    SharedMemory(u32),
    Stack(u64),
    Heap(u64),
}

/// Edits are made at the recorded addresses, before any pointer is relocated.
#[derive(Clone, Debug, PartialEq)]
pub enum Edit {
    /// Overwrites part of the parameter buffer.
    Argument {
        offset: u32,
        bytes: Vec<u8>,
    },
    Memory {
        address: DeviceAddr,
        bytes: Vec<u8>,
    },
    Resize {
        buffer: AllocationId,
        size: u64,
    },
    /// Takes back the free of a buffer.
    Revive(AllocationId),
    /// Lets the launch's device use another's buffer.
    Open(AllocationId),
    /// Adds a buffer that the program never got.
    Allocate {
        address: DeviceAddr,
        size: u64,
    },
    Shape(Shape),
    StackLimit(u64),
    HeapSize(u64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Prediction {
    /// The launch runs clean. Enough where the repair was read off the record, and not chosen for
    /// stopping the fault.
    Clean,
    /// It runs clean, reaches to within `slack` bytes of the end of `buffer`, and still covers
    /// each other buffer that it covered before.
    Fills { buffer: AllocationId, slack: u64 },
}

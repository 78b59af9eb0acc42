//! Mistakes in an index, a stride or a size. Sizes and distances are in bytes by default.

use std::ops::Range;

use super::subject::{CellId, LoadedValue, Product, Provenance, Quantity, RejectedValue};
use crate::finding::{Formula, InputId, Wrap};
use crate::trace::AllocationId;

#[derive(Clone, Debug, PartialEq)]
pub enum BadIndex {
    OutOfRange(IndexOutOfRange),
    Rejected(RejectedIndex),
    /// A loop over `buffer` runs to a limit that was loaded from `cell`.
    LoopLimit {
        cell: CellId,
        limit: LoadedValue,
        provenance: Provenance,
        buffer: AllocationId,
        elements: u64,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct IndexOutOfRange {
    pub cell: CellId,
    pub provenance: Provenance,
    pub value: IndexValue,
    /// What it indexes; `None` for the shared or local array that the evidence has.
    pub buffer: Option<AllocationId>,
    pub valid: Range<i64>,
    pub counts: IndexUnit,
    /// How many of the indexes that the launch reads are out of range, and how many it reads.
    pub bad_of_all: Option<(u64, u64)>,
    pub pattern: Option<IndexPattern>,
}

/// An index that the kernel's own assertion caught.
#[derive(Clone, Debug, PartialEq)]
pub struct RejectedIndex {
    pub data: RejectedValue,
    pub index: i64,
    /// It is not the element itself.
    pub is_computed: bool,
    /// The lowest index that is allowed, and the lowest that is too high.
    pub lowest: i64,
    pub limit: Option<i64>,
}

/// What an index counts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum IndexUnit {
    Elements,
    Rows,
    Columns,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum IndexValue {
    Loaded(LoadedValue),
    /// Computed from what was loaded, whose type may be unknown.
    Computed {
        index: i64,
        from: Option<LoadedValue>,
    },
}

/// What all the indexes in a table have in common.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum IndexPattern {
    ByteOffsets {
        element: i64,
    },
    FromOne {
        lowest: i64,
    },
    /// Each is 8 bytes wide, and its halves are two valid indexes.
    Pairs,
}

#[derive(Clone, Debug, PartialEq)]
pub enum IndexOverflow {
    InKernel {
        wrap: Wrap,
        exact: i64,
        wrapped: i64,
        buffer: AllocationId,
        effect: WrapEffect,
    },
    /// The kernel was given a negative number which, read as unsigned, is inside `buffer`.
    BeforeLaunch {
        source: WrappedSource,
        value: i64,
        buffer: AllocationId,
    },
}

/// What shows that the wrap is to blame.
#[derive(Clone, Debug, PartialEq)]
pub enum WrapEffect {
    /// Without it, the access is at this offset of the buffer.
    LeavesBuffer(i64),
    /// Without it, a bounds check with this limit stops the thread.
    PassesCheck(Formula),
    /// The negative result takes the access below the buffer.
    GoesBelow,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WrappedSource {
    Data(CellId, Provenance),
    Input(InputId),
}

#[derive(Clone, Debug, PartialEq)]
pub struct MissingBoundsCheck {
    pub buffer: AllocationId,
    pub flaw: BoundsFlaw,
    /// How the launch's numbers give the buffer's length, if they do.
    pub stated: Option<Product>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum BoundsFlaw {
    BelowZero {
        distance: u64,
    },
    /// The check lets the index equal its limit.
    Inclusive {
        limit: Quantity,
        overrun: u64,
    },
    ExtraIteration {
        overrun: u64,
    },
    /// The check's limit is `value`, and `meant` would keep the launch inside the buffer.
    LongCount {
        limit: Quantity,
        value: u64,
        meant: u64,
        excess: Excess,
    },
    /// The first two count elements.
    Absent {
        elements: u64,
        excess: u64,
        /// The length that the kernel is given, and never uses.
        untested: Option<Product>,
        grid: Option<LargeGrid>,
    },
    /// The grid's other axis has the blocks that would be enough.
    ExchangedAxes(LargeGrid),
    /// The kernel reads from a row of a sparse matrix that has no entries.
    EmptyRow {
        offsets: AllocationId,
        row: u64,
    },
    /// Nothing stops the launch at the buffer's end, and no more is known.
    Unchecked {
        overrun: u64,
    },
    /// The access lies further on than the index that is checked.
    Partial {
        overrun: u64,
    },
}

/// How a count that is too large follows from the right one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Excess {
    InBytes,
    /// It counts the scalars of vectors or structs that have this many each.
    OfScalars {
        lanes: u64,
    },
    OneMore,
    /// It is rounded up to whole blocks of this many threads.
    RoundedUp {
        threads: u64,
    },
    /// The host gives a whole chunk to the launch that has only the remainder.
    LastChunk {
        chunks_before: u64,
    },
    /// It is the length of this other buffer.
    Capacity(AllocationId),
    Unknown,
}

/// A grid with more blocks along an axis than fill the buffer exactly.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LargeGrid {
    pub axis: char,
    pub blocks: u64,
    pub enough: u64,
}

/// Strides are in the kernel's own units.
#[derive(Clone, Debug, PartialEq)]
pub enum OversizedStride {
    /// `stride`, and `others` too, are in bytes, and used as counts of elements.
    InBytes {
        stride: InputId,
        element: u64,
        others: Vec<InputId>,
    },
    OffsetInBytes {
        pointer: InputId,
        buffer: AllocationId,
        offset: u64,
        element: u64,
    },
    /// The buffer holds just the launch's rows at a stride of `meant`.
    OtherLayout {
        stride: InputId,
        value: u64,
        buffer: AllocationId,
        meant: u64,
        /// An input that has that value.
        meant_input: Option<InputId>,
        rows: u64,
        /// The kernel never uses that input.
        is_unused: bool,
        /// The kernel also uses the stride as a limit.
        is_limit: bool,
    },
    /// The same, for a stride that was compiled in.
    Constant {
        value: u64,
        buffer: AllocationId,
        meant: u64,
        rows: u64,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum SharedMemoryOverrun {
    /// Of the array that the evidence has.
    Static {
        offset: i64,
        size: u64,
    },
    Dynamic {
        offset: i64,
        size: u32,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum UndersizedAllocation {
    Traced {
        buffer: AllocationId,
        needed: u64,
        /// `needed` is a lower bound.
        at_least: bool,
        element: u64,
        slip: Option<SizeSlip>,
        /// How the launch's numbers give the length that it needs, if they do.
        stated: Option<Product>,
        /// The other buffers whose end the launch passes.
        others: Vec<AllocationId>,
    },
    /// A texture describes the buffer up to byte `needed`.
    Described { buffer: AllocationId, needed: u64 },
    /// The address could not be traced, but the launch fills the buffer and carries on.
    Untraced { buffer: AllocationId, needed: u64 },
    /// A tensor map describes more than it has.
    Mapped { buffer: AllocationId, needed: u64 },
    /// The launch goes this far before the buffer's start.
    NoBorder { buffer: AllocationId, distance: u64 },
}

/// How the wrong size follows from the right one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SizeSlip {
    CountAsBytes {
        element: u64,
    },
    CutTo32Bits,
    NarrowerType {
        times: u64,
    },
    /// By one element or row.
    OneShort,
    /// The last block, which is not full, has no room.
    WholeBlocks {
        threads: u64,
    },
}

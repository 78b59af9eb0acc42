//! The observations that a hypothesis can explain, and how much each counts.
//!
//! A hypothesis lists every clue that it accounts for. A clue that two hypotheses list says nothing
//! about which is right, so no rule has to know its rivals. "The buffer" is the one overrun.

use super::mistake::{OperandClue, Product, WorkId};
use crate::finding::{Encoding, InputId};
use crate::trace::{AllocationId, Seq};

#[derive(Clone, Debug, PartialEq)]
pub enum Clue {
    /// The mistake itself is on record, or the interpreter saw it.
    Seen,
    /// The bad value is made of another one on record, as half of a pointer is.
    Recognised,
    /// Straight after an allocation failed, the driver refused a copy or a fill at null.
    CopyToNull { call: Seq },
    /// The progress mark behind this launch had not been written when the fault came.
    Unfinished(WorkId),

    /// The driver refused a copy or a fill of as many bytes as the launch needs.
    RefusedCall { call: Seq, size: u64 },
    /// The copy that was to fetch the result has as many bytes as the launch needs.
    LongerDownload { copy: WorkId, size: u64 },
    /// The buffer ends in the middle of an element.
    PartialElement { element: u64, is_telling: bool },
    /// The buffer has as many bytes as the launch has elements. It is telling if other buffers,
    /// which the host fills, show that the count is one of elements.
    SizeIsCount { count: u64, is_telling: bool },
    /// The launch needs a small whole multiple of the buffer, one step more, or its last block's part.
    NearMiss,
    /// The size that the launch needs, cut to 32 bits, is the buffer's.
    SizeWrapped,
    /// Another buffer has room for just the elements or rows that the launch goes through.
    Sibling(AllocationId),
    /// The launch passes another buffer's end in the same proportion.
    FellowOverrun(AllocationId),
    /// With the repair, the launch reaches the end of a buffer that it now uses only part of.
    Completed(AllocationId),
    /// The host copied data into this buffer, up to its end.
    Filled(AllocationId),
    /// The host uses only the first part of the buffer, so it hardly meant it to be larger.
    RoomToSpare,
    /// A copy uses only part of a buffer: as many elements as the launch should go through.
    ShorterCopy { buffer: AllocationId, copy: WorkId },
    /// The buffer that the kernel reads was never written, and the one it writes was just filled.
    CopiedToOutput { output: AllocationId, input: AllocationId },

    /// The grid is this count rounded up to whole blocks, and not the one that the kernel is given.
    GridForOther { count: u64 },
    /// With two of its axes exchanged, the grid covers the buffer exactly.
    GridFitsExchanged,
    /// The grid is as large as the count that the kernel is given.
    GridForCount,
    /// The launch's numbers give the length that the buffer has.
    StatedSize { length: Product, is_unused: bool },
    /// They do, and the grid or a second buffer agrees with them.
    AgreedSize(Product),
    /// They give a length with room for every index.
    StatedNeed { length: Product, is_unused: bool },

    /// The launch's rows make up the buffer exactly at the smaller stride.
    RowsFit { rows: u64, stride: u64 },
    /// At that stride each row also begins where the last one ends, but for its padding.
    RowsAdjoin { stride: u64 },
    /// The driver gave the buffer this pitch.
    AllocatedPitch(u64),
    /// The buffer is a tensor whose own rows are this many elements apart.
    TensorStride(u64),
    /// The kernel is given the stride that fits, and never uses it.
    UnusedStride(InputId),
    /// With the repair, a tensor map's rows make up its buffer exactly.
    MapFillsBuffer,

    /// The index is negative, or so large that no such table can be meant.
    WildIndex,
    /// The indexes run from 1 to the table's length.
    NumberedFromOne,
    /// The indexes beyond the table are as common as those inside it.
    IndexesCarryOn,
    /// The entries rise from 0 to just the buffer's length, as the starts of rows do.
    ValidOffsets(AllocationId),
    /// The buffer holds the starts of rows, which rightly are one more than the rows.
    HoldsOffsets,

    /// The framework gives a buffer's tensor this type.
    Dtype(Encoding),
    /// Read as this type, the indexes are in range.
    ValidAs(Encoding),
    /// The data has the pattern of this type, and not that of the kernel's.
    PlausibleAs(Encoding),
    /// A buffer has just the launch's elements, if they are of the other type.
    SizeFitsType { elements: u64 },
    /// The host wrote as many bytes of a buffer as the launch reads elements.
    WrittenSizeIsCount { count: u64 },

    /// The blamed value alone differs from the last launch that raised no error.
    OnlyChange,
    /// It differs from that launch, and so do others.
    Changed,
    /// In that launch the buffer had the same room, and the count was of just its elements.
    CountWasRight,
    /// Since that launch another buffer was allocated again for more data, and this one was not.
    NotRegrown { sibling: AllocationId },
    /// Nothing but the data differs from that launch.
    SameLaunch,

    /// Something about an operand of the library call that made the launch.
    Operand(OperandClue),
}

impl Clue {
    /// Whether it can confirm a cause: it does not come from the failing access itself, and it
    /// seldom holds by chance. Any other clue only helps to order the hypotheses.
    pub fn is_witness(&self) -> bool {
        match self {
            Self::SizeIsCount { is_telling, .. } | Self::PartialElement { is_telling, .. } => {
                *is_telling
            }
            Self::Operand(clue) => matches!(clue, OperandClue::DenseInBytes(_)),
            Self::StatedNeed { is_unused, .. } => *is_unused,
            Self::Seen
            | Self::Recognised
            | Self::CopyToNull { .. }
            | Self::Unfinished(_)
            | Self::CountWasRight
            | Self::RefusedCall { .. }
            | Self::LongerDownload { .. }
            | Self::GridFitsExchanged
            | Self::SizeWrapped
            | Self::Sibling(_)
            | Self::ShorterCopy { .. }
            | Self::CopiedToOutput { .. }
            | Self::GridForOther { .. }
            | Self::AgreedSize(_)
            | Self::RowsAdjoin { .. }
            | Self::AllocatedPitch(_)
            | Self::UnusedStride(_)
            | Self::MapFillsBuffer
            | Self::NotRegrown { .. }
            | Self::WildIndex
            | Self::Dtype(_)
            | Self::ValidAs(_)
            | Self::PlausibleAs(_)
            | Self::WrittenSizeIsCount { .. }
            | Self::ValidOffsets(_)
            | Self::OnlyChange => true,
            Self::NearMiss
            | Self::FellowOverrun(_)
            | Self::Completed(_)
            | Self::Filled(_)
            | Self::RoomToSpare
            | Self::GridForCount
            | Self::StatedSize { .. }
            | Self::RowsFit { .. }
            | Self::TensorStride(_)
            | Self::NumberedFromOne
            | Self::IndexesCarryOn
            | Self::SizeFitsType { .. }
            | Self::HoldsOffsets
            | Self::SameLaunch
            | Self::Changed => false,
        }
    }

    /// Whether a witness needs no other. These two can tell hypotheses apart, but a sibling may always be
    /// a workspace, and an unused length that of another table, for which the indexes were made.
    pub fn is_enough(&self) -> bool {
        !matches!(self, Self::Sibling(_) | Self::StatedNeed { .. })
    }

    /// Each point stands for about twice the odds, as in `Hypothesis::prior`.
    pub fn weight(&self) -> i32 {
        match self {
            // The program itself says what size it meant.
            Self::RefusedCall { .. }
            | Self::LongerDownload { .. }
            | Self::ShorterCopy { .. }
            | Self::ValidOffsets(_) => 8,
            _ if self.is_witness() => 4,
            Self::HoldsOffsets => 5,
            Self::Completed(_) | Self::StatedNeed { .. } => 4,
            Self::SizeIsCount { .. }
            | Self::PartialElement { .. }
            | Self::StatedSize { .. }
            | Self::RoomToSpare
            | Self::RowsFit { .. }
            | Self::TensorStride(_)
            | Self::NumberedFromOne => 3,
            Self::Operand(OperandClue::EndsWith(_) | OperandClue::AlsoEndsWith(..)) => 3,
            Self::NearMiss | Self::FellowOverrun(_) | Self::IndexesCarryOn => 2,
            _ => 1,
        }
    }
}

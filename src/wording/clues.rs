//! The observations that speak for a cause.

use super::names::Names;
use crate::capsule::{bytes, count};
use crate::diagnose::Clue;

/// `None` for a clue that the mistake's own sentences give.
pub fn clue(names: &Names, clue: &Clue) -> Option<String> {
    let earlier = "the kernel's last launch that raised no error";
    Some(match *clue {
        Clue::Seen | Clue::Recognised | Clue::NearMiss | Clue::SizeWrapped => return None,
        Clue::CopyToNull { call } => {
            format!("straight after it, {} is given null", names.refused_call(call))
        }
        Clue::Unfinished(writer) => {
            format!("{} had not finished when the fault came", names.work(writer))
        }
        Clue::RefusedCall { call, size } => {
            format!("{} is of {}, and was refused", names.refused_call(call), bytes(size))
        }
        Clue::LongerDownload { copy, size } => {
            format!("{} fetches {} from the buffer", names.work(copy), bytes(size))
        }
        Clue::GridFitsExchanged => "the grid would cover the buffer with two axes exchanged".into(),
        Clue::PartialElement { element, .. } => {
            format!("the buffer's size is no multiple of {}", bytes(element))
        }
        Clue::SizeIsCount { count, .. } => {
            format!("the buffer has {count} bytes, and the launch goes through {count} elements")
        }
        Clue::Sibling(other) => {
            format!("{} has room for just what the launch goes through", names.buffer(other))
        }
        Clue::FellowOverrun(other) => format!("the launch overruns {} alike", names.buffer(other)),
        Clue::Completed(other) => {
            format!("the launch would then reach the end of {} too", names.buffer(other))
        }
        Clue::Filled(buffer) => {
            format!("the host copies data up to the end of {}", names.buffer(buffer))
        }
        Clue::RoomToSpare => "the host uses only the first part of the buffer".into(),
        Clue::ShorterCopy { buffer, copy } => format!(
            "{} uses only as much of {} as the shorter length needs",
            names.work(copy),
            names.buffer(buffer)
        ),
        Clue::CopiedToOutput { output, input } => format!(
            "the host filled {}, which the kernel writes, and nothing wrote {}, which it reads",
            names.buffer(output),
            names.buffer(input)
        ),
        Clue::GridForOther { count } => format!("the grid is sized for {count}"),
        Clue::GridForCount => "the grid is sized for the count that the kernel is given".into(),
        Clue::StatedSize { ref length, is_unused } => format!(
            "the buffer is sized for `{}`{}",
            names.product(length),
            if is_unused { ", which the kernel never uses" } else { "" }
        ),
        Clue::AgreedSize(ref length) => format!(
            "the buffer is sized for `{}`, and the rest of the launch agrees",
            names.product(length)
        ),
        Clue::StatedNeed { ref length, .. } => {
            format!("a length of `{}` has room for every index", names.product(length))
        }
        Clue::RowsFit { rows, stride } => {
            format!("the buffer holds just {} at a stride of {stride}", count(rows, "row"))
        }
        Clue::RowsAdjoin { stride } => {
            format!("at a stride of {stride} the rows lie end to end, and make up the buffer")
        }
        Clue::TensorStride(stride) => format!("the tensor's own stride is {stride}"),
        Clue::AllocatedPitch(pitch) => format!("the buffer's pitch is {}", bytes(pitch)),
        Clue::UnusedStride(input) => {
            format!("{} is the stride that fits, and the kernel never uses it", names.input(input))
        }
        Clue::MapFillsBuffer => "the map's rows then lie end to end, and make up the buffer".into(),
        Clue::WildIndex => "the index is too far out for any table that could be meant".into(),
        Clue::NumberedFromOne => "no index is 0, and the highest is the table's length".into(),
        Clue::IndexesCarryOn => "the indexes past the end are as common as the others".into(),
        Clue::ValidOffsets(offsets) => {
            format!(
                "the entries of {} rise from 0 to just the data's length",
                names.buffer(offsets)
            )
        }
        Clue::HoldsOffsets => {
            "the buffer holds the starts of rows, which need an entry more".into()
        }
        Clue::Dtype(held) => format!("the tensor's type is {held}"),
        Clue::ValidAs(held) => format!("read as {held}, the indexes are in range"),
        Clue::PlausibleAs(held) => {
            format!("the bytes have the pattern of {held} numbers, and not of the kernel's type")
        }
        Clue::SizeFitsType { elements } => {
            format!(
                "at that width the buffer holds just the launch's {}",
                count(elements, "element")
            )
        }
        Clue::WrittenSizeIsCount { count } => {
            format!("the host wrote {count} bytes, and the launch reads {count} elements")
        }
        Clue::OnlyChange => format!("nothing else has changed since {earlier}"),
        Clue::Changed => format!("that has changed since {earlier}"),
        Clue::CountWasRight => format!("the count fitted the same room in {earlier}"),
        Clue::NotRegrown { sibling } => {
            format!("{} has grown since {earlier}, and this buffer has not", names.buffer(sibling))
        }
        Clue::Operand(it) => super::library::clue(it),
        Clue::SameLaunch => format!("only the data can have changed since {earlier}"),
    })
}

//! How another cause would explain the failure.

use super::names::Names;
use crate::capsule::{bytes, count};
use crate::diagnose::{Exonerated, Rival};

/// `None` for a rival that is a whole mistake, which has a summary of its own.
pub fn rival(names: &Names, rival: &Rival) -> Option<String> {
    Some(match *rival {
        Rival::Mistake(_) => return None,
        Rival::TooSmall { buffer, right } => {
            let (right, buffer) = match right {
                Exonerated::Index => ("the index".into(), names.buffer(buffer)),
                Exonerated::Limit => ("the limit".into(), names.buffer(buffer)),
                Exonerated::Offset => ("the offset".into(), names.allocation(buffer)),
                Exonerated::Stride => ("the stride".into(), names.buffer(buffer)),
                Exonerated::Input(input) => (names.input(input), names.buffer(buffer)),
            };
            format!("{right} is right and {buffer} is too small")
        }
        Rival::NeedsElements { buffer, elements } => {
            format!("{} should have {}", names.buffer(buffer), count(elements, "element"))
        }
        Rival::NeedsBytes { buffer, bytes: size } => {
            format!("{} should have {}", names.buffer(buffer), bytes(size))
        }
        Rival::NeedsBorder(buffer) => {
            format!("{} should have a border, and the pointer start after it", names.buffer(buffer))
        }
        Rival::SharedArrayTooSmall => "the index is right and the array is too small".into(),
        Rival::UnrelatedNull => "the pointer was not meant to come from that call".into(),
        Rival::FailedAllocation(seq) => {
            let (failure, at) = names.failure(seq)?;
            format!("{}{at} failed, and left it null", failure.call)
        }
        Rival::StalePointer(earlier) => format!(
            "the pointer is left over from {}, which was at the same address",
            names.allocation_in_full(earlier)
        ),
        Rival::IndexesTooLarge => "the buffer is right, and the indexes are too large".into(),
        Rival::CountInBytes(ref count) => format!(
            "the buffer is right, and {} is its size in bytes, not a count",
            names.product(count)
        ),
        Rival::LooseBounds => {
            "the buffer is right, and the count, the grid or the bounds check is too generous"
                .into()
        }
        Rival::NoCapacityCheck => {
            "the buffer is right, and the kernel should stop at its end".into()
        }
    })
}

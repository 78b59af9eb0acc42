//! Repairs, and what their replays showed.

use super::cells::number;
use super::names::Names;
use crate::capsule::bytes;
use crate::cuda::Dim3;
use crate::diagnose::{Facts, RepairProof};
use crate::finding::{Layout, Outcome, RepairKind, Trial};

/// What is said to whoever waits while a repair is replayed.
pub fn announcement(facts: &Facts, kind: &RepairKind) -> String {
    format!("replaying with {}", repair(&Names::new(facts), kind))
}

pub fn trial(facts: &Facts, layout: Layout, kind: &RepairKind, outcome: Outcome) -> Trial {
    let with = repair(&Names::new(facts), kind);
    Trial { what: format!("{}, with {with}", placement(layout)), outcome }
}

/// The same for a replay of the program's own machine code.
pub fn original_trial(facts: &Facts, layout: Layout, kind: &RepairKind, outcome: Outcome) -> Trial {
    let Trial { what, outcome } = trial(facts, layout, kind, outcome);
    Trial { what: format!("as machine code {what}"), outcome }
}

pub fn proof(names: &Names, kind: &RepairKind, proof: &RepairProof) -> String {
    let covers = match (&proof.covered[..], proof.touched) {
        ([], _) => String::new(),
        ([only], _) => {
            format!(" and covers {} exactly", Names::of_case(&proof.repaired).buffer(*only))
        }
        ([_, _], 2) => " and covers both buffers exactly".into(),
        (exact, all) if exact.len() == all => format!(" and covers all {all} buffers exactly"),
        (exact, all) => format!(" and covers {} of its {all} buffers exactly", exact.len()),
    };
    format!(
        "with {} the launch runs clean {}{covers}",
        repair(names, kind),
        placement(proof.layout)
    )
}

pub fn placement(layout: Layout) -> &'static str {
    match layout {
        Layout::Recorded => "at the recorded addresses",
        Layout::Guarded(_) => "between guard pages",
        Layout::Tight => "right against guard pages",
        Layout::Aligned => "between guard pages, aligned as CUDA promises",
    }
}

/// Completes "with ...", as in "stride = 1024".
pub fn repair(names: &Names, kind: &RepairKind) -> String {
    match *kind {
        RepairKind::SetInputs(ref values) => {
            let each =
                values.iter().map(|(input, value)| format!("{} = {value}", names.label(*input)));
            Vec::from_iter(each).join(", ")
        }
        RepairKind::ExchangeArguments(a, b) => format!("{} exchanged", names.arguments(a, b)),
        RepairKind::RepackArguments => "the arguments repacked".into(),
        RepairKind::RepackStruct => "the struct repacked".into(),
        RepairKind::RestoreUpperHalf => "the upper half restored".into(),
        RepairKind::WidenEntries => "the entries widened to 8 bytes".into(),
        RepairKind::DivideOffsets(scale) => format!("the offsets divided by {scale}"),
        RepairKind::DivideIndexes(size) => format!("the indexes divided by {size}"),
        RepairKind::Convert(to) => format!("the elements converted to {to}"),
        RepairKind::ReplaceIndexes(index) => format!("those indexes set to {index}"),
        RepairKind::ReplaceValues { by, count: 1 } => format!("that value set to {}", number(by)),
        RepairKind::ReplaceValues { by, count } => {
            format!("those {count} values set to {}", number(by))
        }
        RepairKind::MovePointer(offset) => format!("an offset of {}", bytes(offset)),
        RepairKind::PlacePointer(offset) => format!("the pointer at offset {offset}"),
        RepairKind::UseDeviceCopy => "the device copy in its place".into(),
        RepairKind::Allocate => "the allocation made".into(),
        RepairKind::GiveAccess => "that memory on the launch's device".into(),
        RepairKind::AwaitWriter => "the writer run to its end first".into(),
        RepairKind::UndoFree => "the memory not freed".into(),
        RepairKind::Resize { size, others_too: false } => format!("{} for it", bytes(size)),
        RepairKind::Resize { size, others_too: true } => {
            format!("{} for it, and more for the others,", bytes(size))
        }
        RepairKind::FitTensorMaps(1) => "the map fitted to its buffer".into(),
        RepairKind::FitTensorMaps(maps) => format!("{maps} maps fitted to their buffers"),
        RepairKind::Grid(Dim3 { x, y, z }) => format!("a grid of ({x}, {y}, {z})"),
        RepairKind::SharedMemory(size) => format!("{} of shared memory", bytes(size.into())),
        RepairKind::Heap(size) => format!("a device heap of {}", bytes(size)),
        RepairKind::Stack(size) => format!("a stack of {}", bytes(size)),
    }
}

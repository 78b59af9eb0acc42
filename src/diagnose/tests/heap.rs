use super::outcome::judge;
use super::*;
use crate::capsule::DeviceHeap;
use crate::code::CodeLoc;
use crate::code::ptx::{Access, AccessKind, FailedCheck, HeapUse, Space};
use crate::finding::{Atom, Coverage, Evidence, Factor, Layout, Outcome, Term, ThreadFault};

fn with_heap() -> Scenario {
    let (calls, runs) = Default::default();
    let heap = DeviceHeap { size: 1 << 20, calls, runs, is_refilled: false, is_followed: false };
    launch(1, 32).with_launch(|launch| launch.heap = Some(heap))
}

/// A checked replay in which `malloc` refuses so many blocks, and a write there or an assertion fails.
fn checked(refused: u64, size: u64, address: Option<u64>) -> Scenario {
    let (kind, space) = (AccessKind::Write, Space::Global);
    let access = address.map(|address| Access { kind, space, address, size: 4, element: 4 });
    let (block, thread) = Default::default();
    let first = Some(FailedCheck { block, thread, at: CodeLoc::PtxLine(1), access });
    let (refused_bytes, largest_refused) = (refused * size, size);
    let heap = Some(HeapUse { refused, refused_bytes, largest_refused, ..Default::default() });
    let coverage = Coverage { first, heap, ..Default::default() };
    with_heap().with_evidence(|it| it.coverage = Some((Layout::Recorded, coverage)))
}

#[test]
#[rustfmt::skip]
fn device_heap_exhausted() {
    let uncounted = |it: &mut Evidence| it.coverage.as_mut().unwrap().1.heap = None;
    check(Cause::DeviceHeapExhausted, [
        ("a write at null follows a refusal", checked(32, 1024, Some(8)), &["Conjecture: heap = 4194304 -> clean"]),
        ("an assertion does", checked(32, 1 << 20, None), &["Conjecture: heap = 268435456 -> clean"]),
        ("no heap could hold the block", checked(1, 1 << 40, Some(0)), &["Conjecture"]),
        ("nothing was refused", checked(0, 0, Some(8)), &[]),
        ("the kernel copes, and fails elsewhere", checked(32, 1024, Some(0x7f00_0000_0000)), &[]),
        ("it cannot run with checks", with_heap(), &["Conjecture, likely: heap = 134217728 -> clean"]),
        ("only another kernel of the module allocates", checked(0, 0, Some(8)).with_evidence(uncounted), &[]),
        ("no replay failed", with_heap().replayed(Outcome::Clean), &[]),
        ("the module does not allocate", launch(1, 32), &[]),
    ]);
}

#[test]
#[rustfmt::skip]
fn threads_beyond_the_data_may_be_what_fills_it() {
    let following_null = |floats: i64| {
        let program = with_heap().buffer("out", 84).thread(0).reads(4, "0").covers("out", 0..4 * floats);
        program.with_evidence(|it| {
            let ThreadFault::Access { address, .. } = &mut it.explanation.as_mut().unwrap().fault else { unreachable!() };
            let atom = Atom::Variable { name: Atom::MALLOC.into(), space: Space::Global };
            *address = Term { coefficient: 1, factors: vec![Factor { atom, value: 0 }] }.into();
            it.coverage.as_mut().unwrap().1.heap = Some(HeapUse { refused: 8, ..Default::default() });
        })
    };
    judge(&[], [
        ("the launch keeps to its buffer", following_null(21), "confirmed device-heap-exhausted"),
        ("it goes past its end too", following_null(32), "likely device-heap-exhausted, or missing-bounds-check"),
    ]);
}

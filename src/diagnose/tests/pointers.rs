//! Pointers that lead to the wrong place, or to none.

use super::{Scenario, check, launch};
use crate::cuda::CuResult;
use crate::finding::Cause;

/// The kernel reads through its one argument, which has this value.
fn given(pointer: &str) -> Scenario {
    launch(1, 32).allocation("data", 4096).pointer("p", pointer).reads(4, "p")
}

/// The last of four threads reads through its entry of a table.
fn from_table(size: usize, entries: [&str; 4]) -> Scenario {
    let program = launch(1, 4).allocation("pool", 4000).buffer("table", 4 * size as u64);
    let entries = entries.map(|entry| program.formula(entry).value());
    let thread = if size == 8 { 3 } else { 0 };
    let filled = program.copy("table", size, entries).thread(thread);
    filled.load("entry", 8, "table + 8*i").reads(4, "entry")
}

#[test]
#[rustfmt::skip]
fn null_pointer() {
    let machine_code = || launch(1, 32).pointer("a", "0");
    check(Cause::NullPointer, [
        ("null", given("0"), &["Seen on p"]),
        ("null and a field's offset", given("4095"), &["Seen on p"]),
        ("beyond the first page", given("4096"), &[]),
        ("an entry of a table", from_table(8, ["pool", "pool", "pool", "0"]), &["Seen on table"]),
        ("with no PTX, the only null argument", machine_code(), &["Fits on a"]),
        ("one of two", machine_code().pointer("b", "0"), &[]),
        ("an error that null cannot raise", machine_code().error(CuResult::ASSERT), &[]),
    ]);
}

#[test]
#[rustfmt::skip]
fn host_pointer() {
    check(Cause::HostPointer, [
        ("into the heap", given("heap"), &["Seen on p"]),
        ("just below it", given("heap + -4"), &[]),
        ("on a GPU that can use it", given("heap").with_case(|case| case.device.pageable_access = true), &[]),
        ("with a copy on the device", given("heap").copy("data", 4, [1]), &["Seen on p: p = data -> clean"]),
    ]);
}

#[test]
#[rustfmt::skip]
fn use_after_free() {
    let machine_code = launch(1, 32).buffer("data", 4096).free("data");
    check(Cause::UseAfterFree, [
        ("into a freed buffer", given("data + 4092").free("data"), &["Seen on p: data lives -> clean"]),
        ("just past it", given("data + 4096").free("data"), &[]),
        ("into a live one", given("data + 4092"), &[]),
        ("with no PTX", machine_code, &["Fits on data: data lives -> clean"]),
    ]);
}

#[test]
#[rustfmt::skip]
fn misaligned_pointer() {
    let rows = |width| launch(2, 1).buffer("in", 4096).int("width", width).thread(1).reads(16, "in + 4*width*blockIdx.x");
    let machine_code = |pointer| given(pointer).untraced().error(CuResult::MISALIGNED_ADDRESS);
    check(Cause::MisalignedPointer, [
        ("a float4 at an odd float", given("data + 4").reads(16, "p"), &["Seen on p"]),
        ("a float there", given("data + 4"), &[]),
        ("a pointer to nothing is wrong in another way", given("4").reads(16, "p"), &[]),
        ("rows of an odd width", rows(5), &["Seen on width"]),
        ("rows of whole vectors", rows(4), &[]),
        ("with no PTX, an odd argument", machine_code("data + 8"), &["Fits on p, likely"]),
        ("only aligned ones", machine_code("data + 16"), &["Fits, located"]),
    ]);
}

#[test]
#[rustfmt::skip]
fn bad_pointer_table() {
    // Any entry that leads nowhere also gives a hypothesis with no repair.
    let right = ["pool", "pool + 1000", "pool + 2000", "pool + 3000"];
    check(Cause::BadPointerTable, [
        ("offsets in bytes on a float pointer", from_table(8, ["pool", "pool + 4000", "pool + 8000", "pool + 12000"]),
            &["Fits on table: *table = pool pool+1000 pool+2000 pool+3000 -> fills pool to within 500", "Fits on table"]),
        ("the right offsets", from_table(8, right), &[]),
        ("entries of 4 bytes", from_table(4, right),
            &["Fits on table: table has 32, *table = pool pool+1000 pool+2000 pool+3000 -> clean", "Fits on table"]),
        ("an entry is junk", from_table(8, ["pool", "pool", "pool", "12345"]), &["Fits on table"]),
        ("an entry is the host's", from_table(8, ["pool", "pool", "pool", "heap"]), &[]),
    ]);
}

#[test]
#[rustfmt::skip]
fn unseen_memory() {
    // `out_of_bounds` offers one hypothesis for any pointer to nothing, and this rule another.
    const ONE: &[&str] = &["Fits on p, located"];
    const BOTH: &[&str] = &["Fits on p, located", "Fits on p, located"];
    let huge = |pointer| launch(1, 32).allocation("data", 1 << 24).pointer("p", pointer).reads(4, "p");
    check(Cause::OutOfBounds, [
        ("where a mapping may be", huge("data + 64*16777216 + 64"), BOTH),
        ("where a scaled offset may lead", huge("data + 64*16777216"), ONE),
        ("at the edge of the mappings' neighbourhood", given("data + 256*1073741824 + -4"), BOTH),
        ("beyond it", given("data + 256*1073741824 + 4"), ONE),
    ]);
    let pageable = given("heap").with_case(|case| case.device.pageable_access = true);
    check(Cause::Unexplained, [
        ("host memory that the GPU can use", pageable, &["Fits on p, located", "Fits, located"]),
        ("host memory that it cannot", given("heap"), &["Fits, located"]),
    ]);
}

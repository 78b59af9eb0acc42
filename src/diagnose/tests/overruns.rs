//! Launches that run off a buffer: for its size, for a count, or for want of a bounds check.

use super::outcome::judge;
use super::{Scenario, check, launch};
use crate::finding::{Cause, Overrun, Side};
use crate::trace::AllocationId;

pub const SMALL: &str = "confirmed undersized-allocation";
pub const RATHER_SMALL: &str = "likely undersized-allocation, or missing-bounds-check";
pub const BOUNDS: &str = "confirmed missing-bounds-check";
pub const RATHER_BOUNDS: &str = "likely missing-bounds-check, or undersized-allocation";

/// `out[i]` for each `i < n`, in a buffer of `size` bytes.
pub fn map(n: i64, size: u64) -> Scenario {
    map_in((n as u64).div_ceil(256) as u32, n, size)
}

/// The same in a grid of this many blocks.
pub fn map_in(blocks: u32, n: i64, size: u64) -> Scenario {
    let program = launch(blocks, 256).buffer("out", size).int("n", n).thread(size as i64 / 4);
    program
        .passes("i < n")
        .reads(4, "out + 4*i")
        .covers("out", 0..4 * n.min(256 * i64::from(blocks)))
}

/// The same in a grid that says nothing about the count or the buffer.
fn in_any_grid(n: i64, size: u64) -> Scenario {
    map_in(99, n, size)
}

/// `out[i]` in every thread, in a buffer of this many floats.
fn unbounded(blocks: u32, floats: i64) -> Scenario {
    let program = launch(blocks, 256).buffer("out", 4 * floats as u64).thread(floats);
    program.reads(4, "out + 4*i").covers("out", 0..1024 * i64::from(blocks))
}

/// The launch also goes through this many bytes of a buffer `in`.
pub fn beside(scenario: Scenario, size: u64, used: i64) -> Scenario {
    scenario.buffer("in", size).covers("in", 0..used)
}

#[test]
#[rustfmt::skip]
fn what_the_copies_say() {
    let short = || map(1001, 2400);
    let workspace = || beside(map(1001, 2400), 4004, 4004);
    let both = |times| beside(short(), 2400, 4004).refused_copy("in", 4004).with_case(|case| case.bad_calls[0].times = times);
    judge(&["RefusedCall", "LongerDownload", "ShorterCopy", "Filled"], [
        ("no call says what size was meant", short(), RATHER_SMALL),
        ("a copy of what the launch needs was refused", short().refused_copy("out", 4004), SMALL),
        ("at one line with a like buffer's, which stands for both", both(2), SMALL),
        ("only that buffer's was", both(1), RATHER_SMALL),
        ("a shorter one", short().refused_copy("out", 4000), RATHER_SMALL),
        ("the result was to be fetched at that size", short().download("out", 4004), SMALL),
        ("at the buffer's", short().download("out", 2400), RATHER_SMALL),
        ("the input holds only as many elements as the output", workspace().upload("in", 2400), BOUNDS),
        ("it is full", workspace().upload("in", 4004), RATHER_SMALL),
        ("the host filled the buffer", in_any_grid(1001, 2400).upload("out", 2400), RATHER_BOUNDS),
        ("it only cleared it", in_any_grid(1001, 2400).fill("out", 2400), RATHER_SMALL),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_size_that_follows_from_the_right_one() {
    let counted = |n: i64| beside(map(n, n as u64), 4 * n as u64, 4 * n);
    let filled = |n: i64| counted(n).upload("in", 4 * n as u64);
    judge(&["PartialElement", "SizeWrapped", "SizeIsCount", "NearMiss"], [
        ("the buffer ends inside a float", map(1001, 2402), SMALL),
        ("after one", map(1001, 2404), RATHER_SMALL),
        ("the size is cut to 32 bits", map((1 << 30) + 600, 2400), SMALL),
        ("it is not", map((1 << 20) + 600, 2400), RATHER_SMALL),
        ("a count as a size, or a size as a count", counted(1004), RATHER_SMALL),
        ("the host fills another buffer for that count", filled(1004), SMALL),
        ("or one of the same size, which may be a table", beside(map(1004, 1004), 1004, 1004).upload("in", 1004), RATHER_SMALL),
        ("a round count may match by chance", filled(1000), RATHER_SMALL),
        ("so may a small one", filled(60), RATHER_SMALL),
        ("the first that is neither", filled(68), SMALL),
        ("room for elements half as wide", in_any_grid(1002, 2004).upload("out", 2004), RATHER_SMALL),
        ("for no such type", in_any_grid(1002, 2008).upload("out", 2008), RATHER_BOUNDS),
        ("room for the whole blocks", map(1001, 3072).upload("out", 3072).earlier_value("n", 768), RATHER_SMALL),
        ("for an element more", map(1001, 3076).upload("out", 3076).earlier_value("n", 769), RATHER_BOUNDS),
        ("a larger buffer is given as few bytes", counted(1004).upload("in", 1004), RATHER_BOUNDS),
        ("4096 times too small", map(20480, 20), RATHER_SMALL),
        ("the size of one element will be so", map(100_001, 16), RATHER_SMALL),
    ]);
}

#[test]
#[rustfmt::skip]
fn what_the_grid_and_the_other_buffers_say() {
    let filled = || map(1001, 2400).upload("out", 2400);
    judge(&["GridForOther", "GridForCount", "Sibling"], [
        ("the grid is for the count", map_in(4, 1001, 2400), RATHER_SMALL),
        ("it is larger than either needs", in_any_grid(1001, 2400), RATHER_SMALL),
        ("it is for what the buffer holds", map_in(3, 2001, 2400), BOUNDS),
        ("a second buffer is as much too short", beside(map(1001, 2400), 4800, 8008), RATHER_BOUNDS),
        ("it is far shorter", beside(map(1001, 2400), 2400, 8008), RATHER_SMALL),
        ("the count is a grid's worth of threads", map(1024, 4000), RATHER_BOUNDS),
        ("the grid is rounded up from the buffer", unbounded(4, 1000), RATHER_BOUNDS),
        ("another buffer has room for all its threads", beside(unbounded(4, 1000), 4096, 4096), RATHER_SMALL),
        ("a filled buffer, and a grid for the count", filled(), RATHER_SMALL),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_count_asks_only_for_the_index_that_it_stops() {
    // A block for each row, in twice the blocks that 32 rows need.
    let unbounded_rows = |stride: i64| {
        let program = launch(64, 1).buffer("out", 128 * stride as u64).int("ld", stride).thread(32);
        program.reads(4, "out + 4*ld*blockIdx.x").covers("out", 0..4 * 63 * stride + 4).upload("out", 128 * stride as u64)
    };
    // A warp for each row, and 8 rows in a block.
    let warps = |blocks: u32| {
        let program = launch(blocks, 256).buffer("out", 21 * 400).int("rows", 60).int("ld", 100).thread(21 * 32);
        let program = program.refuting(Cause::ArgumentMismatch);
        let rows = 60.min(8 * i64::from(blocks));
        program.shifted("row", "i", 5).last_of(4).passes("row < rows").reads(4, "out + 4*ld*row + 128*iteration").covers("out", 0..rows * 400)
    };
    judge(&[], [
        ("a stride", unbounded_rows(70), RATHER_BOUNDS),
        ("one that equals the rows in the grid", unbounded_rows(64), RATHER_BOUNDS),
        ("the grid has warps for the rows that the buffer holds", warps(3), BOUNDS),
        ("for those that the kernel is given", warps(8).upload("out", 21 * 400), RATHER_SMALL),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_bounds_check_that_is_missing_or_wrong() {
    let program = || launch(4, 256).buffer("out", 4000).int("n", 1000);
    let inclusive = || program().thread(1000).passes("i <= n").reads(4, "out + 4*i").covers("out", 0..4004);
    let behind = |end| program().thread(0).passes("i < n").reads(4, "out + 4*i + -4").covers("out", -4..end);
    let in_thrust = unbounded(4, 1000).with_launch(|launch| launch.signature.name = "thrust::fill".into());
    let looping = |iterations| {
        let program = launch(1, 1).buffer("out", 4000).int("n", 1000).last_of(iterations);
        program.reads(4, "out + 4*iteration").covers("out", 0..4 * iterations as i64)
    };
    let chunk = |pointer| {
        let program = launch(1, 256).allocation("data", 4000).pointer("p", pointer).int("n", 256);
        let start = program.formula(pointer).value() - program.formula("data").value();
        program.thread(255).passes("i < n").reads(4, "p + 4*i").covers("data", start..start + 1024)
    };
    judge(&["AgreedSize", "StatedSize", "Recognised"], [
        ("the grid is rounded up from a length that goes unused", unbounded(4, 1000).unused("n", 1000), BOUNDS),
        ("no argument gives that length", unbounded(4, 1000), RATHER_BOUNDS),
        ("the kernel is a library's", in_thrust, RATHER_SMALL),
        ("the grid is far larger than the length", unbounded(7, 1000).unused("n", 1000), RATHER_BOUNDS),
        ("the kernel tests another count than the buffer's length", map(1001, 2400).unused("length", 600), RATHER_BOUNDS),
        ("neither is its length", map(1001, 2400).unused("length", 601), RATHER_SMALL),
        ("the index may equal the count", inclusive(), RATHER_BOUNDS),
        ("in two buffers", beside(inclusive(), 4000, 4004), BOUNDS),
        ("a loop makes one round too many", looping(1001), RATHER_BOUNDS),
        ("the first element has no neighbour", behind(3996), BOUNDS),
        ("nor has the last, as if a border were missing", behind(4004), RATHER_BOUNDS),
        ("the last chunk is not shortened", chunk("data + 3072"), BOUNDS),
        ("the pointer is at no whole chunk", chunk("data + 3076"), RATHER_BOUNDS),
        ("with no formula, the launch fills the buffer and carries on", map(1000, 2000).untraced(), RATHER_SMALL),
        ("it does not fill it", map(1000, 2000).untraced().covers("out", 4..4000), "located out-of-bounds"),
    ]);
}

#[test]
#[rustfmt::skip]
fn what_the_last_good_launch_says() {
    let grown = || beside(in_any_grid(1001, 2400), 4004, 4004).earlier_value("n", 600);
    judge(&["NotRegrown", "Changed"], [
        ("more was copied to a new input, and the output stayed", grown().upload("in", 4004).earlier_size("in", 2400), SMALL),
        ("the input may be a workspace that has grown", grown().earlier_size("in", 2400), RATHER_BOUNDS),
        ("only the count has grown", grown(), RATHER_BOUNDS),
        ("with no earlier launch", beside(in_any_grid(1001, 2400), 4004, 4004), RATHER_SMALL),
        ("the output has shrunk, and the count may be left over", beside(map(1001, 2400), 4004, 4004).earlier_size("out", 4004), RATHER_SMALL),
    ]);
    let in_bytes = || in_any_grid(2404, 2404);
    judge(&["CountWasRight"], [
        ("the count is the buffer's size in bytes", in_bytes(), RATHER_BOUNDS),
        ("and it used to be the number of elements", in_bytes().earlier_value("n", 601), BOUNDS),
    ]);
}

#[test]
#[rustfmt::skip]
fn out_of_bounds() {
    let machine_code = || launch(1, 32).buffer("out", 128);
    let overrun = Overrun { buffer: AllocationId(0), side: Side::After, reach: 0..16 };
    check(Cause::OutOfBounds, [
        ("any overrun is located", map(1000, 2000), &["Fits on out, located"]),
        ("with no formula too", map(1000, 2000).untraced(), &["Fits on out, located"]),
        ("or by moving guard pages", machine_code().with_evidence(|it| it.overrun = Some(overrun)),
            &["Fits on out, located"]),
        ("a fault that nothing places", machine_code(), &[]),
    ]);
}

#[test]
fn a_struct_is_one_element_whether_or_not_the_loop_over_its_fields_is_unrolled() {
    let mistakes = |iterations, address| {
        let program = launch(4, 128).buffer("bodies", 386 * 24).int("n", 386 * 6).thread(386);
        let program = program.last_of(iterations).passes("i < n").reads(4, address);
        let all = program.covers("bodies", 0..512 * 24).hypotheses();
        format!("{:?}", Vec::from_iter(all.iter().map(|it| &it.mistake)))
    };
    let (unrolled, looped) = ("bodies + 24*i + 20", "bodies + 24*i + 4*iteration + 12");
    assert!(mistakes(3, unrolled).contains("OfScalars { lanes: 6 }"));
    assert!(mistakes(3, looped).contains("OfScalars { lanes: 6 }"));
    // This loop goes on into the neighbours, so the step is no struct's.
    assert!(!mistakes(7, looped).contains("OfScalars"));
}

#[test]
fn machine_code_has_the_vectors_of_its_parameters_type() {
    let pairs = launch(6, 128).buffer("in", 358 * 8).int("n", 716).thread(358).passes("i < n");
    let pairs = pairs.reads(8, "in + 8*i").of_one_number().covers("in", 0..716 * 8);
    let has_lanes =
        |it: Scenario| format!("{:?}", it.hypotheses()).contains("OfScalars { lanes: 2 }");
    assert!(!has_lanes(pairs.clone()));
    assert!(has_lanes(pairs.machine_code("NOP")));
}

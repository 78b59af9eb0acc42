//! Launches that run off a buffer: for its size, for a stride, or for want of a bounds check.

use super::{Scenario, check, launch};
use crate::finding::{Cause, Overrun, Side};
use crate::trace::AllocationId;

/// `out[i]` for each `i < n`, in a buffer of `size` bytes.
fn map(n: i64, size: u64) -> Scenario {
    let program = launch((n as u32).div_ceil(256), 256).buffer("out", size).int("n", n);
    program.thread(size as i64 / 4).passes("i < n").reads(4, "out + 4*i").covers("out", 0..4 * n)
}

/// `out[i]` in every thread, in a buffer of this many floats.
fn unbounded(blocks: u32, floats: i64) -> Scenario {
    let program = launch(blocks, 256).buffer("out", 4 * floats as u64).thread(floats);
    program.reads(4, "out + 4*i").covers("out", 0..1024 * i64::from(blocks))
}

/// Each block reads 98 floats of one row. The buffer has `rows` rows of 101 floats, or 404 bytes.
fn matrix(blocks: u32, rows: u64, stride: i64) -> Scenario {
    let last = i64::from(blocks) - 1;
    let program = launch(blocks, 98).buffer("in", 404 * rows).int("stride", stride);
    let program =
        program.thread(98 * last + 97).reads(4, "in + 4*stride*blockIdx.x + 4*threadIdx.x");
    program.covers("in", 0..4 * (stride * last + 98))
}

#[test]
#[rustfmt::skip]
fn oversized_stride() {
    let chunk = |pointer| {
        let program = launch(1, 256).allocation("data", 2048).pointer("p", pointer);
        program.thread(0).reads(4, "p + 4*i")
    };
    check(Cause::OversizedStride, [
        ("a stride in bytes", matrix(12, 12, 404), &["Conjecture on stride: stride = 101 -> fills in to within 403"]),
        ("the right stride, and a row too few", matrix(12, 11, 101), &[]),
        ("a border of a third of the rows", matrix(12, 16, 404),
            &["Conjecture on stride, likely, or undersized-allocation: stride = 101 -> fills in to within 2019"]),
        ("more is no border, but may be the rest of a matrix", matrix(11, 15, 404),
            &["Conjecture on stride, likely, or undersized-allocation: stride = 101 -> clean"]),
        ("not if the given stride divides the buffer too", matrix(11, 16, 404), &[]),
        ("three rows make a part of a matrix", matrix(3, 5, 404),
            &["Conjecture on stride, likely, or undersized-allocation: stride = 101 -> clean"]),
        ("two do not", matrix(2, 3, 404), &[]),
        ("the buffer is laid out for another stride", matrix(12, 12, 127),
            &["Conjecture on stride, likely, or undersized-allocation: stride = 101 -> fills in to within 403"]),
        ("for none", matrix(11, 12, 127), &[]),
        ("the host steps to a chunk in bytes", chunk("data + 4096"),
            &["Conjecture on p, likely, or undersized-allocation: p = data+1024 -> clean"]),
        ("to no whole chunk", chunk("data + 4100"), &[]),
    ]);
}

#[test]
#[rustfmt::skip]
fn missing_bounds_check() {
    let program = || launch(4, 256).buffer("out", 4000).int("n", 1000);
    let inclusive = program().thread(1000).passes("i <= n").reads(4, "out + 4*i").covers("out", 0..4004);
    let behind = |address, start| program().thread(0).passes("i < n").reads(4, address).covers("out", start..3996);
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
    // `starts[i + 1]`, in a buffer of `n` rising integers that go from 0 to `last`.
    let next_entry = |last| {
        let program = launch(1, 4).buffer("starts", 16).int("n", 4).copy("starts", 4, [0, 2, 5, last]);
        program.thread(3).passes("i < n").reads(4, "starts + 4*i + 4").covers("starts", 0..20)
    };
    check(Cause::MissingBoundsCheck, [
        ("the grid is rounded up from the buffer's length", unbounded(4, 1000).int("n", 1000), &["Seen on out"]),
        ("no argument gives that length", unbounded(4, 1000), &["Fits on out, likely, or undersized-allocation"]),
        ("the kernel is a library's", in_thrust, &[]),
        ("a bounds check keeps to the count", map(1024, 4000), &[]),
        ("a whole block too many, of five", unbounded(5, 1024), &["Fits on out, likely, or undersized-allocation"]),
        ("of four", unbounded(4, 768), &[]),
        ("the index may equal the count", inclusive, &["Seen on out"]),
        ("a loop makes one round too many", looping(1001), &["Seen on out"]),
        ("two too many", looping(1002), &["Seen on out, likely, or undersized-allocation"]),
        ("the first element has no neighbour", behind("out + 4*i + -4", -4), &["Seen on out"]),
        ("further back than the buffer is long", behind("out + 4*i + -4004", -4004), &[]),
        ("the last chunk is not shortened", chunk("data + 3072"), &["Fits on p, likely, or undersized-allocation"]),
        ("the pointer is at no whole chunk", chunk("data + 3076"), &[]),
        ("the neighbour of the last datum", next_entry(1 << 23), &["Seen on starts, likely, or undersized-allocation"]),
        ("offsets, which rightly have one entry more", next_entry((1 << 23) - 1), &[]),
    ]);
}

#[test]
#[rustfmt::skip]
fn undersized_allocation() {
    // The launch also uses all of a buffer with one byte for each element.
    let beside_flags = |n| map(n, 40).buffer("flags", n as u64).covers("flags", 0..n);
    let with_gaps = matrix(12, 12, 404);
    check(Cause::UndersizedAllocation, [
        ("a count used as a size", map(1000, 1000), &["Fits on out: out has 4000 -> fills out to within 0"]),
        ("nothing shows that the size is the slip", map(1000, 2000),
            &["Fits on out, likely, or missing-bounds-check: out has 4000 -> fills out to within 0"]),
        ("the buffer has the length that is given", unbounded(4, 1000).int("n", 1000), &[]),
        ("another buffer fits the count", beside_flags(17), &["Fits on out: out has 68 -> fills out to within 0"]),
        ("one of 16 bytes fits any launch", beside_flags(16),
            &["Fits on out, likely, or missing-bounds-check: out has 64 -> fills out to within 0"]),
        ("4096 times too small", map(20480, 20),
            &["Fits on out, likely, or missing-bounds-check: out has 81920 -> fills out to within 0"]),
        ("4097 times", map(20485, 20), &[]),
        ("the size of one element will be so", map(100_000, 16),
            &["Fits on out, likely, or missing-bounds-check: out has 400000 -> fills out to within 0"]),
        ("no element has 17 bytes", map(100_000, 17), &[]),
        ("a stride explains it too", with_gaps,
            &["Fits on in, likely, or oversized-stride: in has 18168 -> fills in to within 0"]),
        ("with no formula, the launch fills it and carries on", map(1000, 2000).untraced(),
            &["Fits on out, likely, or missing-bounds-check"]),
        ("it does not fill it", map(1000, 2000).untraced().covers("out", 4..4000), &[]),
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

//! Rows that lie too far apart, and buffers that have too few of them.

use super::outcome::judge;
use super::overruns::{RATHER_BOUNDS, RATHER_SMALL};
use super::{Scenario, check, launch};
use crate::capsule::BufferKind;
use crate::finding::Cause;
use crate::trace::MemoryKind;

const STRIDE: &str = "confirmed oversized-stride";
const RATHER_STRIDE: &str = "likely oversized-stride, or missing-bounds-check";

/// Each block reads `width` floats of one row, with no bounds check. The buffer has `size` floats.
fn matrix(rows: u32, width: u32, stride: i64, size: u64) -> Scenario {
    let (last, floats) = (i64::from(rows) - 1, i64::from(width));
    let program = launch(rows, width).buffer("in", 4 * size).int("stride", stride);
    let thread = program.thread(floats * last + floats - 1);
    let read = thread.reads(4, "in + 4*stride*blockIdx.x + 4*threadIdx.x");
    read.covers("in", 0..4 * (stride * last + floats))
}

#[test]
#[rustfmt::skip]
fn the_repair_of_a_stride() {
    let padded = |blocks, rows: u64, stride| matrix(blocks, 98, stride, 101 * rows);
    let chunk = |pointer| {
        let program = launch(1, 256).allocation("data", 2048).pointer("p", pointer);
        program.thread(0).reads(4, "p + 4*i")
    };
    const FILLS: &str = "Conjecture on stride: stride = 101 -> fills in to within 403";
    const CLEAN: &str = "Conjecture on stride: stride = 101 -> clean";
    check(Cause::OversizedStride, [
        ("the right stride, and a row too few", padded(12, 11, 101), &[]),
        ("a stride in bytes, with a border of a third of the rows", padded(12, 16, 404),
            &["Conjecture on stride: stride = 101 -> fills in to within 2019"]),
        ("more is no border, but may be the rest of a matrix", padded(11, 15, 404), &[CLEAN]),
        ("not if the given stride divides the buffer too", padded(11, 16, 404), &[]),
        ("three rows make a part of a matrix", padded(3, 5, 404), &[CLEAN]),
        ("two do not", padded(2, 3, 404), &[]),
        ("the buffer is laid out for another stride", padded(12, 12, 127), &[FILLS]),
        ("for none", padded(11, 12, 127), &[]),
        ("the host steps to a chunk in bytes", chunk("data + 4096"), &["Conjecture on p: p = data+1024 -> clean"]),
        ("to no whole chunk", chunk("data + 4100"), &[]),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_stride_or_a_short_buffer() {
    let in_bytes = |width: u32| matrix(13, width, 4 * i64::from(width), 13 * u64::from(width));
    let gaps = || matrix(13, 90, 404, 13 * 101);
    let kind = BufferKind::Allocation(MemoryKind::Pitched { pitch: 404, width: 360 });
    let head = |floats: i64| {
        let with_input = in_bytes(101).int("dim", 101).buffer("head", 4 * floats as u64);
        with_input.covers("head", 0..4 * floats).writes("in")
    };
    let other_layout = || matrix(13, 90, 127, 13 * 101);
    judge(&["RowsAdjoin", "AllocatedPitch", "UnusedStride", "RowsFit", "OnlyChange"], [
        ("at a quarter of the stride the rows adjoin", in_bytes(101), STRIDE),
        ("but that repair fails", in_bytes(101).refuting(Cause::OversizedStride), RATHER_BOUNDS),
        ("rows of 9 floats", in_bytes(9), STRIDE),
        ("rows of 7 adjoin by chance", in_bytes(7), RATHER_STRIDE),
        ("rows of 16 may be padded to 64", in_bytes(16), RATHER_STRIDE),
        ("it may be room for one head of four", head(13 * 101), "likely oversized-stride, or undersized-allocation"),
        ("but not if the input has another size", head(101), STRIDE),
        ("they leave gaps", gaps(), RATHER_STRIDE),
        ("the driver chose that pitch", gaps().with_case(|case| case.buffers[0].kind = kind), STRIDE),
        ("the rows fit at some other stride", other_layout(), RATHER_STRIDE),
        ("at none", matrix(13, 90, 127, 13 * 101 + 1), RATHER_BOUNDS),
        ("the kernel is given that stride, and ignores it", other_layout().unused("pitch", 101), STRIDE),
        ("it ignores another number", other_layout().unused("pitch", 102), RATHER_STRIDE),
        ("the last good launch had that stride", other_layout().earlier_value("stride", 101), STRIDE),
        ("it had another", other_layout().earlier_value("stride", 100), RATHER_STRIDE),
    ]);
}

/// Each block reads a tile of 16 by 16 floats, in a grid of 3 by 2. The buffer has `size` floats.
fn tiles(stride: i64, size: u64) -> Scenario {
    let program = launch(3, 16).with_launch(|launch| launch.call.shape.grid.y = 2);
    let thread = program.buffer("in", 4 * size).int("stride", stride).thread(0).block_y(1);
    let address = "in + 64*stride*blockIdx.y + 4*stride*iteration + 64*blockIdx.x + 4*threadIdx.x";
    let read = thread.last_of(16).reads(4, address);
    read.covers("in", 0..4 * (31 * stride + 48))
}

#[test]
#[rustfmt::skip]
fn tiled_matrices() {
    // The other matrix has 24 rows, which only the grid tells.
    let beside = |size| {
        let program = tiles(192, 32 * 48).buffer("other", size).int("other_stride", 160);
        program.covers("other", 0..4 * (23 * 160 + 40))
    };
    let both = |was| beside(5000).earlier_value("stride", 48).earlier_value("other_stride", was);
    judge(&[], [
        ("a stride times a tile's width is no length, though it equals the buffer's", tiles(48, 16 * 48), RATHER_SMALL),
    ]);
    const ONE: &str = "Conjecture on stride: stride = 48 -> fills in to within 191";
    const BOTH: &str = "Conjecture on stride: stride = 48, other_stride = 40 -> fills in to within 191";
    check(Cause::OversizedStride, [
        ("two strides have grown fourfold since a good launch", both(40), &[ONE, ONE, BOTH]),
        ("the other has doubled", both(80), &[ONE, ONE]),
        ("with no earlier launch, the other's rows make up its buffer as bytes", beside(24 * 160), &[ONE, ONE, BOTH]),
        ("they do not", beside(5000), &[ONE, ONE]),
    ]);
}

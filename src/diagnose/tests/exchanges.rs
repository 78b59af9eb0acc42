//! Two counts, two buffers or two axes of the grid, each in the other's place.

use super::outcome::judge;
use super::overruns::{BOUNDS, RATHER_SMALL, beside, map, map_in};
use super::{check, launch};
use crate::diagnose::Clue;
use crate::finding::Cause;

const EXCHANGED: &str = "confirmed argument-mismatch";

#[test]
#[rustfmt::skip]
fn the_repair_of_an_exchange() {
    let buffers = |used| beside(map(2000, 4000), 8000, used);
    const POINTERS: &str = "Conjecture on out: out = in, in = out -> clean";
    check(Cause::ArgumentMismatch, [
        ("another count suits the buffer", map(2000, 4000).int("other", 1000),
            &["Conjecture on n: n = 1000, other = 2000 -> fills out to within 0"]),
        ("it does not divide it", map(2000, 4000).int("other", 999), &[]),
        ("the kernel ignores it", map(2000, 4000).unused("other", 1000), &[]),
        ("another buffer is used for over half of this one's size", buffers(2001), &[POINTERS]),
        ("for just half", buffers(2000), &[]),
        ("for all of it", buffers(4000), &[POINTERS]),
        ("for more", buffers(4001), &[]),
        ("to the end of its last word, as an atomic on a half does", beside(map(2000, 4002), 8000, 4004), &[POINTERS]),
    ]);
}

#[test]
#[rustfmt::skip]
fn counts() {
    // The kernel goes through `n` floats of `out`, which has 600, and `m` of `in`.
    let exchanged = |blocks, floats: u64| beside(map_in(blocks, 2001, 2400).int("m", 600), 4 * floats, 2400);
    judge(&["Recognised", "GridForOther"], [
        ("the grid is for the other count, and each count suits the other's buffer", exchanged(3, 2001), EXCHANGED),
        ("the other buffer suits its own count", exchanged(3, 600), "likely argument-mismatch, or missing-bounds-check"),
        ("and the exchange fails", exchanged(3, 600).refuting(Cause::ArgumentMismatch), BOUNDS),
        ("a stored value may have been the count", map_in(3, 2001, 2400).stored("fill", 5),
            "likely missing-bounds-check, or argument-mismatch"),
    ]);
}

#[test]
fn a_grid_with_a_warp_for_each_row_shows_which_count_it_was_made_for() {
    // A block has 8 warps, so 75 blocks are for the 600 rows that `out` has.
    let is_for_other = |blocks| {
        let program = launch(blocks, 256).buffer("out", 2400).int("n", 2001).int("m", 600);
        let program = program.thread(0).shifted("row", "i", 5).passes("row < n");
        let program = program.reads(4, "out + 4*row + 2400").covers("out", 0..4800);
        let clue = Clue::GridForOther { count: 600 };
        program.hypotheses().iter().any(|it| it.clues().contains(&clue))
    };
    assert_eq!([75, 76, 3].map(is_for_other), [true, false, false]);
}

#[test]
#[rustfmt::skip]
fn buffers() {
    // The kernel writes 1001 floats to `out`, which has 600, and reads 600 of the 1001 of `in`.
    let crossed = || beside(map(1001, 2400), 4004, 2400).writes("out");
    let job = crossed().buffer("job", 4).copy("job", 4, [1001]).load("count", 4, "job");
    let sized_in_memory = job.passes("i < count").reads(4, "out + 4*i").writes("out");
    const RATHER: &str = "likely argument-mismatch, or undersized-allocation";
    judge(&["Completed", "CopiedToOutput", "OnlyChange"], [
        ("each buffer has the size for the other's work", crossed(), RATHER),
        ("one of them nearly", beside(map(1001, 2400), 4004, 2000), RATHER),
        ("the exchange fails", crossed().refuting(Cause::ArgumentMismatch), RATHER_SMALL),
        ("the data went to the buffer that is written", crossed().upload("out", 2400), EXCHANGED),
        ("the other was written too", crossed().upload("out", 2400).fill("in", 4004), RATHER),
        ("the last good launch had them the other way", crossed().earlier_size("out", 4004).earlier_size("in", 2400), EXCHANGED),
        ("but a size in memory may have changed too", sized_in_memory.earlier_size("out", 4004).earlier_size("in", 2400), RATHER),
    ]);
}

#[test]
#[rustfmt::skip]
fn axes() {
    // Each block has one row of 32 floats, in a buffer of 3 rows.
    let grid = |y| {
        let program = launch(7, 32).with_launch(|launch| launch.call.shape.grid.y = y).buffer("out", 384);
        program.thread(96).block_y(0).reads(4, "out + 4*i + 384*blockIdx.y").covers("out", 0..896)
    };
    judge(&["GridFitsExchanged"], [
        ("the other axis has the blocks that fit", grid(3), BOUNDS),
        ("it has another number", grid(4), "likely oversized-stride, or missing-bounds-check"),
    ]);
    let has_witness = |y| {
        let earlier = grid(3).earlier_blocks(3).with_launch(|launch| launch.good.as_mut().unwrap().shape.grid.y = y);
        earlier.hypotheses().iter().any(|it| it.clues().contains(&Clue::OnlyChange))
    };
    assert_eq!([has_witness(7), has_witness(6)], [true, false]);
}

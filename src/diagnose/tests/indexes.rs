//! Indexes that wrap, that come from bad data, or that leave shared memory.

use super::outcome::judge;
use super::{Scenario, check, launch};
use crate::code::ptx::Space;
use crate::finding::{Cause, Window};

#[test]
#[rustfmt::skip]
fn index_overflow() {
    // Row 32768 starts at element 2^31, which is byte 2^33.
    let image = |size| {
        let program = launch(32769, 1).buffer("out", size).int("width", 65536).thread(32768);
        program.wrapped("index", "width*blockIdx.x").reads(4, "out + 4*index")
    };
    let offset = |value| launch(1, 1).buffer("out", 1 << 34).int("offset", value).reads(4, "out + 4*offset");
    check(Cause::IndexOverflow, [
        ("in 64 bits the access is inside", image((1 << 33) + 4), &["Seen on width"]),
        ("it is outside all the same", image(1 << 33), &[]),
        ("the host's int wrapped", offset(-(1 << 20) - 1), &["Fits on offset"]),
        ("nearer to zero it is a slip of the sign", offset(-(1 << 20)), &[]),
    ]);
}

/// Each thread looks up a table of 100 floats.
fn gather(indexes: impl IntoIterator<Item = i64>) -> Scenario {
    let indexes = Vec::from_iter(indexes);
    let (count, first_bad) = (indexes.len(), indexes.iter().position(|it| !(0..100).contains(it)));
    let reach = 4 * indexes.iter().min().unwrap()..4 * indexes.iter().max().unwrap() + 4;
    let program = launch(1, count as u32).buffer("table", 400).buffer("list", 4 * count as u64);
    let thread = program.copy("list", 4, indexes).thread(first_bad.unwrap_or(0) as i64);
    thread.load("index", 4, "list + 4*i").reads(4, "table + 4*index").covers("table", reach)
}

#[test]
#[rustfmt::skip]
fn the_repair_of_bad_indexes() {
    // It shows two indexes as one word.
    check(Cause::BadIndex, [
        ("a sentinel", gather([7, -1]), &["Fits on list: *list = 7 -> clean"]),
        ("one past the last element", gather([7, 100]), &["Fits on list: *list = 7 -> clean"]),
        ("the last element", gather([7, 99]), &[]),
        ("offsets in bytes", gather([200, 396]), &["Fits on list: *list = 0x6300000032 -> clean"]),
    ]);
}

#[test]
#[rustfmt::skip]
fn bad_indexes_or_a_short_table() {
    let one_of = |bad| gather((0..50).chain([bad]));
    let in_bytes = |bad: i64| gather((0..25 + bad).map(|index| 4 * index));
    let spread = |step: i64| gather((0..64).map(|index| index * step + 1));
    let longer = || gather((0..150).chain(0..150));
    let fifths = || (0..=100).step_by(5);
    let job = longer().buffer("job", 4).copy("job", 4, [300]).load("n", 4, "job").passes("i < n");
    let sized_in_memory = job.reads(4, "table + 4*index").earlier_blocks(1);
    judge(&["WildIndex", "Recognised", "IndexesCarryOn", "StatedNeed", "SameLaunch", "RoomToSpare"], [
        ("a sentinel", one_of(-1), "confirmed bad-index"),
        ("one in every third place, as another field would be", gather((0..12).map(|at| if at % 3 == 2 { -1 } else { at })), "likely bad-index"),
        ("a filler up to the end", gather((0..50).chain([-1, -1])), "likely bad-index"),
        ("a lone index just past the end", one_of(100), "likely bad-index, or undersized-allocation"),
        ("the highest of an even spread is the table's length", gather(fifths()), "likely undersized-allocation, or bad-index"),
        ("but the host filled the table", gather(fifths()).upload("table", 400), "likely bad-index, or undersized-allocation"),
        ("or that index is common, as padding is", gather(fifths().chain([100; 3])), "likely bad-index, or undersized-allocation"),
        ("or the others are", gather((0..300).map(|it| it % 100).chain([100])), "likely bad-index, or undersized-allocation"),
        ("it is as common as they are", gather((0..303).map(|it| it % 101)).upload("table", 400), "likely undersized-allocation, or bad-index"),
        ("one 16 tables away", one_of(1615), "likely bad-index, or undersized-allocation"),
        ("a little further", one_of(1616), "confirmed bad-index"),
        ("six bad indexes, and all are multiples of 4", in_bytes(6), "confirmed bad-index"),
        ("five may be so by chance", in_bytes(5), "likely undersized-allocation, or bad-index"),
        ("indexes spread over about 4000 tables", spread(6400), "likely undersized-allocation, or bad-index"),
        ("over more than 4096", spread(6567), "likely bad-index"),
        ("they carry on past the end", longer(), "likely undersized-allocation, or bad-index"),
        ("the host filled the table", longer().upload("table", 400), "likely bad-index, or undersized-allocation"),
        ("but the kernel is given their length, which may be another table's", longer().upload("table", 400).unused("length", 150),
            "likely undersized-allocation, or bad-index"),
        ("the host filled only part of it", longer().upload("table", 200), "likely bad-index, or undersized-allocation"),
        ("only the data differs from the last good launch", longer().earlier_blocks(1), "likely bad-index, or undersized-allocation"),
        ("so may a size that the kernel reads from memory", sized_in_memory, "likely undersized-allocation, or bad-index"),
        ("the length given is the table's", longer().unused("length", 100), "likely bad-index, or undersized-allocation"),
    ]);
    let label = |value| {
        let program = launch(1, 2).buffer("scores", 80).buffer("labels", 8).int("classes", 10).copy("labels", 4, [0, value]);
        let address = "scores + 4*classes*i + 4*label";
        program.thread(1).load("label", 4, "labels + 4*i").reads(4, address).covers("scores", 0..44 + 4 * value)
    };
    judge(&[], [("a column that leaves the last row", label(10), "likely bad-index, or undersized-allocation")]);
    let up_to_the_length = |lowest| gather((2..=100).chain([lowest])).int("length", 101);
    judge(&["NumberedFromOne"], [
        ("from 1 to the table's length", up_to_the_length(1), "likely bad-index, or undersized-allocation"),
        ("from 0", up_to_the_length(0), "likely undersized-allocation, or bad-index"),
    ]);
}

#[test]
#[rustfmt::skip]
fn the_starts_of_rows() {
    // `values[starts[i]]` for four rows, of which the last starts where the 9 values end.
    let first_of_row = |end| {
        let program = launch(1, 4).buffer("values", 36).buffer("starts", 20).copy("starts", 4, [0, 2, 5, 9, end]);
        let thread = program.thread(3).load("start", 4, "starts + 4*i").reads(4, "values + 4*start");
        thread.covers("values", 0..40).covers("starts", 0..16)
    };
    // `starts[i + 1]`, in a buffer of `n` integers.
    let next_entry = |entries: [i64; 4]| {
        let program = launch(1, 32).buffer("starts", 16).int("n", 4).copy("starts", 4, entries);
        program.thread(3).passes("i < n").reads(4, "starts + 4*i + 4").covers("starts", 0..20)
    };
    judge(&["ValidOffsets", "HoldsOffsets"], [
        ("the last row is empty", first_of_row(9), "confirmed missing-bounds-check"),
        ("the entries are no offsets", first_of_row(3), "likely bad-index, or undersized-allocation"),
        ("offsets rightly have one entry more", next_entry([0, 2, 5, 9]).steers_by_what_it_reads(),
            "likely undersized-allocation, or missing-bounds-check"),
        ("the same numbers as data", next_entry([0, 2, 5, 9]), "likely missing-bounds-check, or undersized-allocation"),
        ("numbers that do not rise", next_entry([0, 5, 2, 9]).steers_by_what_it_reads(),
            "likely missing-bounds-check, or undersized-allocation"),
    ]);
}

#[test]
#[rustfmt::skip]
fn shared_memory_overrun() {
    let reads = |space, variable: Option<&str>, size| {
        let window = Window { variable: variable.map(String::from), start: 0, size };
        launch(1, 256).thread(64).accesses(space, 4, "4*threadIdx.x", Some(window))
    };
    check(Cause::SharedMemoryOverrun, [
        ("too little dynamic memory for the block", reads(Space::Shared, None, 256), &["Seen: shared = 1024 -> clean"]),
        ("no launch can enlarge an array", reads(Space::Shared, Some("tile"), 256), &["Seen"]),
        ("a local array", reads(Space::Local, Some("tile"), 256), &[]),
    ]);
    judge(&["Seen"], [
        ("the interpreter saw it", reads(Space::Shared, Some("tile"), 256), "confirmed shared-memory-overrun"),
        ("a local array is only a place", reads(Space::Local, Some("tile"), 256), "located out-of-bounds"),
    ]);
}

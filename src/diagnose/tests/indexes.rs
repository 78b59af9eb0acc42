//! Indexes that wrap, that come from bad data, or that leave shared memory.

use super::{check, launch};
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

#[test]
#[rustfmt::skip]
fn bad_index() {
    // Two threads look up a table of 100 floats. The repair shows the two indexes as one word.
    let gather = |indexes: [i64; 2]| {
        let program = launch(1, 2).buffer("table", 400).buffer("list", 8).copy("list", 4, indexes);
        let reach = 4 * indexes[0].min(indexes[1])..4 * indexes[0].max(indexes[1]) + 4;
        program.thread(1).load("index", 4, "list + 4*i").reads(4, "table + 4*index").covers("table", reach)
    };
    check(Cause::BadIndex, [
        ("a sentinel", gather([7, -1]), &["Fits on list: *list = 7 -> clean"]),
        ("one past the last element", gather([7, 100]), &["Fits on list: *list = 7 -> clean"]),
        ("the last element", gather([7, 99]), &[]),
        ("offsets in bytes", gather([200, 396]), &["Fits on list: *list = 0x6300000032 -> clean"]),
        ("several that carry on speak of the table", gather([101, 103]), &[]),
        ("unless an argument gives its length", gather([101, 103]).int("length", 100),
            &["Fits on list, likely, or undersized-allocation: *list = 0 -> clean"]),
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
}

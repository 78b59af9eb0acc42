//! Buffers that hold another type than the kernel reads, or that nothing wrote.

use super::outcome::judge;
use super::{Scenario, check, launch};
use crate::finding::{Cause, Encoding, Scalar};

/// The first of 32 threads looks up a table of 100 floats, by an index of `size` bytes.
fn gather(size: u32, fill: impl FnOnce(Scenario) -> Scenario, bytes: u64) -> Scenario {
    let program = fill(launch(1, 32).buffer("table", 400).buffer("list", bytes));
    look_up(program, size, 0).covers("list", 0..32 * i64::from(size))
}

fn look_up(program: Scenario, size: u32, thread: i64) -> Scenario {
    let thread = program.thread(thread).load("index", size, &format!("list + {size}*i"));
    let at = 4 * thread.formula("index").value();
    thread.reads(4, "table + 4*index").covers("table", at..at + 4)
}

#[test]
#[rustfmt::skip]
fn indexes_of_another_type() {
    let indexes = || (0..32).map(|at| (7 * at + 3) % 100);
    let narrow = |entries: Vec<i64>| gather(8, |it| it.copy("list", 4, entries), 128);
    let wide = |entries: Vec<i64>| gather(8, |it| it.copy("list", 8, entries), 256);
    let floats = indexes().map(|index| i64::from((index as f32).to_bits()));
    judge(&["ValidAs"], [
        ("both halves of each are valid", narrow(indexes().collect()), "confirmed element-type"),
        ("or are a sentinel", narrow(indexes().take(30).chain([-1, -1]).collect()), "confirmed element-type"),
        ("the halves are no indexes either", narrow(indexes().map(|it| it + 200).collect()), "likely bad-index"),
        ("the tensor has the kernel's type", narrow(indexes().collect()).dtype("list", "int64"), "likely bad-index"),
        ("one wild index has valid halves", wide([3 << 32].into_iter().chain(indexes()).take(32).collect()), "likely bad-index"),
        ("they are whole floats", gather(4, |it| it.copy("list", 4, floats), 128), "confirmed element-type"),
    ]);
    let two = launch(1, 2).buffer("table", 400).buffer("list", 8).copy("list", 4, [7, 9]);
    check(Cause::ElementType, [
        ("the repair widens them", look_up(two, 8, 0).covers("list", 0..16), &["Conjecture on list, likely: list has 16, *list = 7 9 -> clean"]),
    ]);
}

/// The kernel reads elements of type `read` from a buffer that has half the bytes. With floats their
/// number is odd, so that the buffer ends inside one.
fn half_as_long(read: Encoding, held: Encoding, value: fn(f64) -> f64) -> Scenario {
    let (size, count) = (read.size(), if read == Encoding::Single { 101 } else { 100 });
    let bytes = count * u64::from(size) / 2;
    let program = typed(launch(1, 128), "in", &read.to_string(), bytes).buffer("out", 4 * count);
    let element = |at| Scalar::new(0, held).with_value(value(at as f64)).bits as i64;
    let data = (0..bytes / u64::from(held.size())).map(element);
    let program = program.copy("in", held.size() as usize, data).int("n", count as i64);
    let thread = program.thread(50).passes("i < n").reads(size, &format!("in + {size}*i"));
    thread.of_one_number().covers("in", 0..2 * bytes as i64).covers("out", 0..4 * count as i64)
}

/// A buffer, and a parameter that is declared as a pointer to `element`.
fn typed(program: Scenario, name: &'static str, element: &str, bytes: u64) -> Scenario {
    let program = program.allocation(name, bytes);
    let address = program.formula(name).value();
    program.argument(name, &format!("{element}*"), 8, address)
}

#[test]
#[rustfmt::skip]
fn narrower_elements_or_a_short_buffer() {
    use Encoding::{Double, Half, Single};
    let zeros = || half_as_long(Single, Half, |_| 0.0);
    let untyped = zeros().with_launch(|launch| launch.signature.params.iter_mut().for_each(|it| it.source_type = None));
    judge(&["PlausibleAs", "Dtype"], [
        ("floats read as doubles", half_as_long(Double, Single, f64::sin), "confirmed element-type"),
        ("all are ones", half_as_long(Double, Single, |_| 1.0), "confirmed element-type"),
        ("half floats read as floats", half_as_long(Single, Half, f64::sin), "confirmed element-type"),
        ("the data says nothing", zeros(), "likely undersized-allocation, or element-type"),
        ("nor does machine code", untyped.machine_code("FADD R0, R0, R0"), "likely undersized-allocation, or element-type"),
        ("the tensor does", zeros().dtype("in", "float16"), "confirmed element-type"),
        ("and nothing else", half_as_long(Double, Single, |_| 0.0).dtype("in", "float32"), "confirmed element-type"),
        ("it has the kernel's type", zeros().dtype("in", "float32"), "confirmed undersized-allocation"),
        ("the host has twice the bytes", zeros().refused_copy("in", 404), "confirmed undersized-allocation"),
    ]);
    check(Cause::ElementType, [
        ("too few doubles", half_as_long(Double, Double, f64::sin), &[]),
        ("too few whole ones", half_as_long(Double, Double, |at| at), &[]),
        ("too few that were floats once", half_as_long(Double, Double, |at| f64::from(at.sin() as f32)), &["Fits on in"]),
    ]);
}

#[test]
#[rustfmt::skip]
fn wider_indexes_are_read_in_halves() {
    let from_one = |size, entries: Vec<i64>| {
        let program = typed(launch(1, 32).buffer("table", 400), "list", "int", 256).copy("list", size, entries);
        let thread = program.thread(1).load("index", 4, "list + 4*i").reads(4, "table + 4*index + -4");
        thread.covers("table", -4..64).covers("list", 0..128)
    };
    judge(&["PlausibleAs"], [
        ("every other one is 0", from_one(8, (1..=32).collect()), "confirmed element-type"),
        ("only one is", from_one(4, (0..64).map(|at| at ^ 1).collect()), "likely bad-index"),
    ]);
}

#[test]
#[rustfmt::skip]
fn an_index_that_nothing_wrote() {
    let junk = |program: Scenario| program.leftovers("list", 4, (0..32).map(|at| 0x3f12_3457 + at));
    let unwritten = || gather(4, junk, 128);
    let short = |entries: i64| {
        let program = junk(launch(1, 32).buffer("table", 400).buffer("list", 128)).copy("list", 4, 0..entries);
        look_up(program, 4, entries).covers("list", 0..128)
    };
    let weighed = |size, bytes| short(20).buffer("weights", size).upload("weights", bytes).covers("weights", 0..128);
    judge(&["Seen", "WrittenSizeIsCount"], [
        ("no copy is on record", unwritten(), "confirmed uninitialized-memory"),
        ("one may be missing", unwritten().with_case(|case| case.followed.clear()), "likely bad-index"),
        ("a call is not recorded", unwritten().with_case(|case| case.opaque_calls.push("cuNew".into())), "likely bad-index"),
        ("the launch writes there itself", unwritten().writes("list"), "likely bad-index"),
        ("the copy has a byte for each element", short(8), "confirmed uninitialized-memory"),
        ("it has some other size", short(20), "likely uninitialized-memory, or bad-index"),
        ("other data is whole", weighed(128, 128), "likely uninitialized-memory, or bad-index"),
        ("other data is as short", weighed(128, 80), "likely bad-index"),
        ("another buffer is overrun", weighed(80, 80), "likely bad-index"),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_pointer_that_nothing_wrote() {
    let left = |value| {
        let program = launch(1, 1).buffer("items", 8).leftovers("items", 8, [value]);
        program.thread(0).load("item", 8, "items + 8*i").reads(4, "item")
    };
    judge(&[], [
        ("junk", left(0x3f80_0000_3f80_0000), "confirmed uninitialized-memory"),
        ("zero", left(0), "confirmed null-pointer"),
    ]);
}

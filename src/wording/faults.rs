//! Faults that are not a pointer's or an index's doing, and those with no known cause.

use super::calls::SAME_SIZE;
use super::names::Names;
use super::pointers::wild;
use super::text::Text;
use crate::capsule::bytes;
use crate::code::ptx::Space;
use crate::diagnose::mistake::{Locator, OutOfBounds, StackOverflow, Unexplained};
use crate::finding::{Layout, Overrun, Side};

const NOT_IN_REPLAY: &str =
    "a replay has nothing at that address, so its fault need not be the program's";

pub fn guard_alignment() -> Text {
    let promised = Layout::PROMISED_ALIGNMENT;
    Text::new(format!(
        "--guard caused this, and not the program: the kernel relies on CUDA's promise that an \
         allocation is aligned to {promised} bytes"
    ))
    .because("with that alignment the same launch runs clean between guard pages")
    .help("run again without `--guard-align`")
}

pub fn stack_overflow(names: &Names, mistake: &StackOverflow) -> Text {
    let text = match *mistake {
        StackOverflow::Counted { depth, needed, limit } => Text::new(format!(
            "{} goes {depth} calls deep and needs at least {} of stack, but each thread has {}",
            names.deepest_function(),
            bytes(needed),
            bytes(limit)
        ))
        .because("the interpreter counted the frames"),
        StackOverflow::Inferred { limit } => Text::new(format!(
            "the kernel needs more than the {} of stack that each thread has",
            bytes(limit)
        )),
    };
    text.help("raise cudaLimitStackSize with cudaDeviceSetLimit, or turn the recursion into a loop")
}

/// Completes "the launch goes 4 bytes ... of `out`".
fn beyond(side: Side) -> &'static str {
    match side {
        Side::Before => "before the start",
        Side::After => "past the end",
    }
}

pub fn out_of_bounds(names: &Names, mistake: &OutOfBounds) -> Text {
    let located = |summary: String, by| {
        Text::new(summary).because(match by {
            Locator::Checks => "a replay with a check before each access found it",
            Locator::Interpreter => "the interpreter found it",
        })
    };
    let any_cause = "a buffer that is too small, a count, stride or index that is too large, or a \
                     missing bounds check would each do this";
    let goes = |distance, side, buffer| {
        format!("the launch goes {} {} of {}", bytes(distance), beyond(side), names.buffer(buffer))
    };
    match *mistake {
        OutOfBounds::Beyond { buffer, side, bytes: distance, by } => {
            located(goes(distance, side, buffer), by).note(any_cause)
        }
        OutOfBounds::WrongIndex { buffer, side, bytes: distance, ref stated, by } => {
            let (name, length) = (names.buffer(buffer), names.product(stated));
            located(goes(distance, side, buffer), by)
                .note(format!(
                    "{name} has just the length that the launch is given ({length}), so look at \
                     the index"
                ))
                .test(format!("whether the address formula is the one that is meant for {name}"))
        }
        OutOfBounds::AtGuardPage(Overrun { buffer, side, ref reach }) => {
            let reach = match reach.start {
                0 => format!("up to {}", bytes(reach.end)),
                least => format!("between {} and {}", bytes(least), bytes(reach.end)),
            };
            let name = names.buffer_in_full(buffer);
            Text::new(format!("the launch goes {reach} {} of {name}", beyond(side)))
                .because(
                    "it faults with that buffer's guard page any nearer, and runs clean with it \
                     further away",
                )
                .note(any_cause)
        }
        OutOfBounds::Padding { buffer, offset, writer } => {
            let side = match offset.saturating_sub(names.size(buffer) as i64) {
                _ if offset < 0 => format!("{} before its start", bytes(offset.unsigned_abs())),
                ..=0 => "just past its end".into(),
                past => format!("{} past its end", bytes(past as u64)),
            };
            let who = writer.map_or("something".into(), |writer| names.work(writer));
            let help = match writer {
                Some(_) => SAME_SIZE,
                None => {
                    "run again with a larger `--guard-budget`, so that the buffer gets a guard page"
                }
            };
            let name = names.buffer_in_full(buffer);
            Text::new(format!("{who} wrote byte {offset} of {name}, {side}"))
                .because("the pattern that --guard put there has changed")
                .help(help)
        }
        OutOfBounds::WildPointer { pointer, value, by } => located(wild(names, pointer, value), by)
            .note(
                "a variable that was never set, an offset added on the host, or another context's \
                 pointer would each do this",
            ),
        OutOfBounds::ParentMemory { pointer, space } => {
            let space = if space == Space::Shared { "shared" } else { "local" };
            let pointer = names.pointer(pointer);
            Text::new(format!(
                "{pointer} points to a parent's {space} memory, which a child cannot reach"
            ))
            .because("the interpreter saw the parent hand it on, and the child follow it")
            .note("the pointer's bytes are the interpreter's, and only stand for the program's")
            .help("keep what a child is to use in global memory, or pass it by value")
        }
        OutOfBounds::ParentsOffset { pointer, buffer, side, bytes: distance } => {
            let (pointer, name) = (names.pointer(pointer), names.allocation_in_full(buffer));
            let far = if distance == 0 { "just".into() } else { bytes(distance) };
            Text::new(format!("the parent sets {pointer} {far} {} of {name}", beyond(side)))
                .because(
                    "the child's first bad access goes through that pointer, and the launch runs \
                     clean with that buffer's guard page further away",
                )
                .note(
                    "an offset that is too large, a child too many, or a buffer that is too small \
                     would each do this",
                )
        }
        OutOfBounds::UnrecordedMemory { pointer, value } => {
            Text::new(wild(names, pointer, value) + " on record").because(NOT_IN_REPLAY).note(
                "a stale or unset pointer would do this, and so would valid memory that cufault \
                 did not see being mapped",
            )
        }
        OutOfBounds::WildAddress { address, by } => {
            located(format!("the kernel accesses {address}, which is in no allocation"), by)
        }
        OutOfBounds::LocalArrays { offset, size } => located(
            format!(
                "a thread accesses byte {offset} of its local arrays, which have {} in all",
                bytes(size)
            ),
            Locator::Interpreter,
        ),
        OutOfBounds::LocalMemory => {
            located("a thread indexes outside a local array".into(), Locator::Interpreter)
        }
        OutOfBounds::OutsideCluster => located(
            "a thread uses the shared memory of a block that its cluster does not have".into(),
            Locator::Interpreter,
        )
        .help("keep the rank below the cluster's size, or launch larger clusters"),
        OutOfBounds::Parameters => {
            located("a thread indexes outside its arguments".into(), Locator::Interpreter)
        }
    }
}

pub fn unexplained(names: &Names, mistake: &Unexplained) -> Text {
    let unfinished =
        |summary: &str| Text::new(summary).because("the launch's progress mark was never written");
    let unreplayable = |pointer, why: &str| {
        Text::new(format!("the launch cannot be replayed: {} {why}", names.pointer(pointer)))
            .because(NOT_IN_REPLAY)
            .test(format!(
                "whether {} is a pointer that the program may follow",
                names.pointer(pointer)
            ))
    };
    match *mistake {
        Unexplained::External(error) => {
            Text::new(format!("the GPU's work was ended from outside the program, with {error}"))
                .because("no kernel can raise this error; the launch only happened to be in flight")
                .help(format!("`cufault explain {}` says where to look", error.0))
        }
        Unexplained::PageableMemory(pointer) => {
            unreplayable(pointer, "points into pageable host memory")
                .note("this GPU can use ordinary host memory, which cufault does not capture")
        }
        Unexplained::DeviceHeap(pointer) => {
            unreplayable(pointer, "may point into the device's heap")
                .note("cufault does not capture what a kernel allocates with malloc or new, and could not rebuild it")
        }
        Unexplained::VirtualTable(pointer) => {
            unreplayable(pointer, "may point to a virtual table on the device")
                .note("cufault finds a table from the PTX of the kernel that constructs the object")
        }
        Unexplained::Watchdog => {
            unfinished("the display's watchdog ended a kernel that ran too long")
        }
        Unexplained::NoLaunch => {
            unfinished("the GPU faulted while no recorded launch was unfinished").note(
                "a copy, a library that bypasses the driver's public calls, or the hardware may \
                 be at fault",
            )
        }
        Unexplained::NoBadAccess => {
            unfinished("the launch fails again in a replay, but no bad access was found")
        }
        Unexplained::ReplayClean => {
            unfinished("the launch does not fail when it is replayed alone").note(
                "a race, memory that has changed since, or an access that depends on timing \
                 would each do this",
            )
        }
        Unexplained::ReplayTimedOut => {
            unfinished("the launch does not finish when it is replayed alone").note(
                "a kernel that waits for the host, another stream or another GPU never ends \
                 alone; a slow one needs a longer --time-limit",
            )
        }
        Unexplained::OtherError => {
            unfinished("the launch fails in a replay too, but with another error")
        }
        Unexplained::NotReplayed => unfinished("the launch could not be replayed"),
    }
}

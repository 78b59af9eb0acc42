//! Mistakes in an index, a stride or a size.

use std::ops::Range;

use super::cells::{loaded, provenance};
use super::names::Names;
use super::text::Text;
use crate::capsule::{bytes, count};
use crate::diagnose::mistake::{
    BadIndex, BoundsFlaw, IndexOutOfRange, IndexOverflow, IndexPattern, IndexValue,
    MissingBoundsCheck, OversizedStride, Quantity, SharedMemoryOverrun, SizeSlip, SizeWitness,
    UndersizedAllocation, WrapEffect, WrappedSource,
};
use crate::finding::Wrap;

/// A longer formula is left to the line that gives the address.
const LONGEST_QUOTED: usize = 80;
/// The most of the other overrun buffers that a note names.
const MOST_LISTED: usize = 4;

pub fn bad_index(names: &Names, mistake: &BadIndex) -> Text {
    match *mistake {
        BadIndex::OutOfRange(ref index) => out_of_range(names, index),
        BadIndex::LoopLimit { cell, limit, provenance: writer, buffer, elements } => {
            Text::new(format!(
                "{} is {} and bounds a loop over {}, which has {}",
                names.cell(cell, "value"),
                loaded(limit),
                names.buffer(buffer),
                count(elements, "element")
            ))
            .because("the replay's first bad access is within that limit")
            .note(provenance(names, writer))
        }
    }
}

fn out_of_range(names: &Names, index: &IndexOutOfRange) -> Text {
    let (entry, Range { start, end }) = (names.cell(index.cell, "value"), &index.valid);
    let allowed = match start {
        0 if index.is_row => format!("which has {}", count(*end as u64, "row")),
        0 => format!("which has {}", count(*end as u64, "element")),
        _ => format!("where it must be from {start} to {}", end - 1),
    };
    let (what, help) = match index.value {
        IndexValue::Loaded(value) => (
            format!("{entry} is {}", loaded(value)),
            "validate the indexes where they are made, or have the kernel skip a sentinel",
        ),
        IndexValue::Computed { index, from } => {
            let held = from.map_or(String::new(), |held| format!(", which is {},", loaded(held)));
            (
                format!("an index computed from {entry}{held} is {index}"),
                "clamp the index, or reject data outside the range that the kernel expects",
            )
        }
    };
    let evidence = match index.bad_of_all {
        Some((bad, all)) => {
            format!("{bad} of the {} that the launch reads lie out of range", count(all, "index"))
        }
        None => "the replay's first bad access uses that index".into(),
    };
    let name = index.buffer.map_or_else(|| names.array(), |buffer| names.buffer(buffer));
    let text = Text::new(format!("{what}, but it indexes {name}, {allowed}"))
        .because(evidence)
        .note(provenance(names, index.provenance))
        .help(help);
    match index.pattern {
        Some(IndexPattern::ByteOffsets { element }) => text
            .note(format!("every index is a multiple of {element}: they are offsets in bytes"))
            .help(format!("divide the offsets by {element}, or add them to a char pointer")),
        Some(IndexPattern::FromOne { lowest }) => {
            text.note(format!("the indexes run from {lowest} to {end}, as if numbered from 1"))
        }
        None => text,
    }
}

pub fn overflow(names: &Names, mistake: &IndexOverflow) -> Text {
    match *mistake {
        IndexOverflow::InKernel { ref wrap, exact, wrapped, buffer, ref effect } => {
            let name = names.buffer(buffer);
            let evidence = match effect {
                WrapEffect::LeavesBuffer(at) => format!(
                    "computed in 64 bits, the same access is at byte {at} of {name}, inside it"
                ),
                WrapEffect::PassesCheck(limit) => format!(
                    "computed in 64 bits, the index is not below {}, and the bounds check stops it",
                    names.formula(limit)
                ),
                WrapEffect::GoesBelow => {
                    format!("the negative result is what takes the access below {name}")
                }
            };
            let index =
                Some(names.formula(&wrap.exact)).filter(|text| text.len() <= LONGEST_QUOTED);
            Text::new(format!(
                "{} is {exact}, which does not fit in {} bits and wraps to {wrapped}",
                index.as_deref().unwrap_or("the index"),
                wrap.bits
            ))
            .because(evidence)
            .note(first_overflow(names, wrap))
            .help(
                "widen an operand before the multiplication: (size_t)row * width, or \
                 .to(tl.int64) in Triton",
            )
        }
        IndexOverflow::BeforeLaunch { source, value, buffer } => {
            let (name, note) = match source {
                WrappedSource::Data(cell, writer) => {
                    (names.cell(cell, "index"), Some(provenance(names, writer)))
                }
                WrappedSource::Input(input) => (names.input(input), None),
            };
            let unsigned = value as u32;
            Text::new(format!("{name} is {value}, which is what {unsigned} wraps to in 32 bits"))
                .because(format!("with that value the access is inside {}", names.buffer(buffer)))
                .notes(note)
                .help("compute it, store it and pass it in 64 bits")
        }
    }
}

/// As in "the multiplication 32768 * 65536 overflows at mosaic.cu:17".
fn first_overflow(names: &Names, wrap: &Wrap) -> String {
    let what = match (wrap.operator, &wrap.operands[..]) {
        (Some('*'), [a, b] | [a, b, 0]) => format!("the multiplication {a} * {b}"),
        (Some('*'), [a, b, c]) => format!("the multiplication {a} * {b} + {c}"),
        (Some('+'), [a, b]) => format!("the addition {a} + {b}"),
        (Some('-'), [a, b]) => format!("the subtraction {a} - {b}"),
        _ => "a conversion".into(),
    };
    format!("{what} overflows at {}", names.instruction(wrap.at))
}

pub fn missing_bounds_check(names: &Names, mistake: &MissingBoundsCheck) -> Text {
    let name = names.buffer(mistake.buffer);
    let past = |overrun| format!("goes {} past the end of {name}", bytes(overrun));
    let strict = "compare with <, not <=";
    let (summary, help) = match mistake.flaw {
        BoundsFlaw::BelowZero { distance } => (
            format!(
                "nothing keeps the index from going below zero, so the kernel goes {} before the \
                 start of {name}",
                bytes(distance)
            ),
            "leave the edge elements out, or clamp the neighbour's index",
        ),
        BoundsFlaw::Inclusive { ref limit, overrun } => {
            let limit = match limit {
                Quantity::Input(input) => names.input(*input),
                other => names.quantity(other),
            };
            (
                format!(
                    "the bounds check lets the index equal {limit}, so the kernel {}",
                    past(overrun)
                ),
                strict,
            )
        }
        BoundsFlaw::ExtraIteration { iterations, overrun } => (
            format!(
                "a loop makes {iterations} rounds, one too many, so the kernel {}",
                past(overrun)
            ),
            strict,
        ),
        BoundsFlaw::LastChunk { ref chunk, room, .. } => (
            format!(
                "the launch is given a whole chunk ({}), but only {} of {name} remain after its \
                 pointer",
                names.product(chunk),
                bytes(room)
            ),
            "shorten the last chunk to what remains",
        ),
        BoundsFlaw::Absent { elements, excess } => (
            format!(
                "no bounds check stops the threads beyond the data: {name} has {}, and the launch \
                 goes {} past its end",
                count(elements, "element"),
                count(excess, "element")
            ),
            "compare the index with the length first: if (i < n), or a mask in Triton",
        ),
        BoundsFlaw::Loose { ref limit, overrun } => (
            format!(
                "the bounds check compares the index with {}, which is {} and stops no thread, so \
                 the kernel {}",
                names.formula(limit),
                limit.value(),
                past(overrun)
            ),
            "compare the index with this dimension's length, counted in elements",
        ),
        BoundsFlaw::Partial { overrun } => (
            format!("the bounds check does not cover the whole access, which {}", past(overrun)),
            "test the index that is used, offset and all, or clamp it",
        ),
    };
    let evidence = match (&mistake.flaw, &mistake.stated) {
        (BoundsFlaw::LastChunk { chunks_before, .. }, _) => {
            format!("the pointer is {} into the buffer", count(*chunks_before, "chunk"))
        }
        (_, Some(length)) => format!(
            "{name} has just the length that the launch is given ({}), and the replay's bad \
             accesses lie outside that",
            names.product(length)
        ),
        (_, None) => format!(
            "the replay strays only at the edge of {name}, though no argument gives its length"
        ),
    };
    Text::new(summary).because(evidence).help(help)
}

pub fn oversized_stride(names: &Names, mistake: &OversizedStride) -> Text {
    match *mistake {
        OversizedStride::InBytes { stride, element, ref others } => {
            let others = Vec::from_iter(others.iter().map(|other| names.input(*other)));
            Text::new(format!(
                "{} is {element} times too large: a size in bytes is used as a count of \
                 {element}-byte elements",
                names.input(stride)
            ))
            .notes((!others.is_empty()).then(|| format!("the same goes for {}", others.join(", "))))
            .help(format!(
                "divide it by {element} on the host, or add it to a char pointer in the kernel"
            ))
        }
        OversizedStride::OffsetInBytes { pointer, buffer, offset, element } => Text::new(format!(
            "{} is {} from the start of {}: an offset in bytes was added to a pointer to \
             {element}-byte elements",
            names.input(pointer),
            bytes(offset),
            names.allocation_in_full(buffer)
        ))
        .help("step the pointer by a count of elements"),
        OversizedStride::OtherLayout {
            stride,
            value,
            buffer,
            meant,
            meant_input,
            rows,
            is_limit,
        } => {
            let (stride, name) = (names.input(stride), names.buffer(buffer));
            let whence = meant_input
                .map_or(String::new(), |other| format!(", the value of {}", names.input(other)));
            let text = Text::new(format!(
                "{stride} is {value}, but {name} is laid out for a stride of {meant}{whence}"
            ));
            if is_limit {
                text.because(format!("{} of {meant} make up {name} exactly", count(rows, "row")))
                    .help(
                        "multiply the index by the length of a row: the two dimensions may be \
                         transposed",
                    )
            } else {
                text.help("pass the distance between rows that the buffer was allocated for")
            }
        }
        OversizedStride::Constant { value, buffer, meant, rows } => {
            let name = names.buffer(buffer);
            Text::new(format!(
                "the kernel's rows are {} apart, but {name} is laid out for {meant}",
                count(value, "element")
            ))
            .because(format!("{} of that length make up {name} exactly", count(rows, "row")))
            .help("use one row length in the kernel and in the allocation")
        }
    }
}

pub fn shared_memory_overrun(names: &Names, mistake: &SharedMemoryOverrun) -> Text {
    let (summary, help) = match *mistake {
        SharedMemoryOverrun::Static { offset, size } => (
            format!(
                "the kernel accesses byte {offset} of {}, which has {}",
                names.array(),
                bytes(size)
            ),
            "size the array for the block that is launched, or bound the index",
        ),
        SharedMemoryOverrun::Dynamic { offset, size } => (
            format!(
                "the kernel accesses byte {offset} of dynamic shared memory, but is launched with \
                 {}",
                if size == 0 { "none".into() } else { bytes(size.into()) }
            ),
            "pass the size in bytes as the third value of <<<...>>>",
        ),
    };
    Text::new(summary).because("the replay's first bad access lies outside it").help(help)
}

pub fn undersized(names: &Names, mistake: &UndersizedAllocation) -> Text {
    let has = |buffer| {
        format!("{} has {}, but the launch needs", names.buffer(buffer), bytes(names.size(buffer)))
    };
    let carries_on = "the launch covers it and carries on";
    match *mistake {
        UndersizedAllocation::Untraced { buffer, needed } => {
            Text::new(format!("{} {}", has(buffer), bytes(needed))).because(carries_on).help(
                "allocate for the most that the kernel can write, or have it test against the \
                     capacity",
            )
        }
        UndersizedAllocation::Traced {
            buffer,
            needed,
            at_least,
            element,
            slip,
            ref witness,
            ref others,
        } => {
            let (why, help) = match slip {
                Some(SizeSlip::CountAsBytes { element }) => (
                    format!(": a count of {element}-byte elements is used as a size in bytes"),
                    "multiply the count by sizeof the element".into(),
                ),
                Some(SizeSlip::CutTo32Bits) => (
                    ": the size was cut to 32 bits".into(),
                    "compute the size as a size_t, from its first factor on".into(),
                ),
                None => (String::new(), format!("allocate {}", count(needed / element, "element"))),
            };
            let evidence = match witness {
                SizeWitness::Sibling(other) => {
                    format!("the same launch fits {}", names.buffer(*other))
                }
                SizeWitness::Stated(length) => format!(
                    "that is the length that the launch is given ({})",
                    names.product(length)
                ),
                SizeWitness::Accesses => carries_on.into(),
            };
            let others =
                Vec::from_iter(others.iter().take(MOST_LISTED).map(|it| names.buffer(*it)));
            let also = format!("the launch also goes past the end of {}", others.join(", "));
            let at_least = if at_least { "at least " } else { "" };
            Text::new(format!("{} {at_least}{}{why}", has(buffer), bytes(needed)))
                .because(evidence)
                .notes((!others.is_empty()).then_some(also))
                .help(help)
        }
    }
}

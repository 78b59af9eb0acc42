//! Mistakes in a stride, or in the size of an allocation.

use super::names::Names;
use super::text::Text;
use crate::capsule::{bytes, count};
use crate::diagnose::mistake::{OversizedStride, SizeSlip, UndersizedAllocation};

/// The most of the other overrun buffers that a note names.
const MOST_LISTED: usize = 4;

/// As in "1024 elements (4096 bytes)". The size is exact, since it may be typed into a program.
pub fn elements(elements: u64, size: u64) -> String {
    match elements == size {
        true => count(size, "byte"),
        false => format!("{} ({})", count(elements, "element"), count(size, "byte")),
    }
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
            .test(format!("whether the host computes {} in bytes", names.input(stride)))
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
        .test(format!("whether the host adds a size in bytes to {}", names.input(pointer)))
        .help("step the pointer by a count of elements"),
        OversizedStride::OtherLayout {
            stride,
            value,
            buffer,
            meant,
            meant_input,
            rows,
            is_unused,
            is_limit,
        } => {
            let (stride, name) = (names.input(stride), names.buffer(buffer));
            let whence = meant_input
                .map_or(String::new(), |other| format!(", the value of {}", names.input(other)));
            let text = Text::new(format!(
                "{stride} is {value}, but {name} is laid out for a stride of {meant}{whence}"
            ))
            .test(format!("whether the rows of {name} are meant to be {value} or {meant} apart"));
            if is_limit {
                text.because(format!("{} of {meant} make up {name} exactly", count(rows, "row")))
                    .help(
                        "multiply the index by the length of a row: the two dimensions may be \
                         transposed",
                    )
            } else if let Some(own) = meant_input.filter(|_| is_unused) {
                text.help(format!("step through {name} by {} in the kernel", names.input(own)))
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
            .test(format!("whether the rows of {name} are meant to be {value} or {meant} apart"))
            .help("use one row length in the kernel and in the allocation")
        }
    }
}

pub fn undersized(names: &Names, mistake: &UndersizedAllocation) -> Text {
    let has = |buffer| {
        format!("{} has {}, but the launch needs", names.buffer(buffer), bytes(names.size(buffer)))
    };
    let test = |buffer, needed| {
        format!("whether {} is meant to have {}", names.buffer(buffer), bytes(needed))
    };
    let carries_on = "the launch covers it and carries on";
    match *mistake {
        UndersizedAllocation::Described { buffer, needed } => Text::new(format!(
            "{} has {}, but the texture over it describes {}",
            names.buffer(buffer),
            bytes(names.size(buffer)),
            bytes(needed)
        ))
        .because("a fetch from inside the texture goes past the end of the buffer")
        .test(test(buffer, needed))
        .help("give the allocation and the texture's description the same size, in bytes"),
        UndersizedAllocation::Untraced { buffer, needed } => Text::new(format!(
            "{} {}",
            has(buffer),
            bytes(needed)
        ))
        .because(carries_on)
        .test(test(buffer, needed))
        .help(
            "allocate for the most that the kernel can write, or have it test against the capacity",
        ),
        UndersizedAllocation::Mapped { buffer, needed } => {
            Text::new(format!("{} {}", has(buffer), bytes(needed)))
                .because("that is what its tensor map describes")
                .test(test(buffer, needed))
                .help(format!("allocate {}: the outer dimension times its stride", bytes(needed)))
        }
        UndersizedAllocation::NoBorder { buffer, distance } => Text::new(format!(
            "{} lacks a border of {} before its first element",
            names.buffer(buffer),
            bytes(distance)
        ))
        .because("the launch goes that far before its start")
        .help("allocate the border too, and pass a pointer that starts after it"),
        UndersizedAllocation::Traced {
            buffer,
            needed,
            at_least,
            element,
            slip,
            ref stated,
            ref others,
        } => {
            let at_least = if at_least { "at least " } else { "" };
            let amount = elements(needed.div_ceil(element.max(1)), needed);
            let (why, how) = match slip {
                Some(SizeSlip::CountAsBytes { element }) => (
                    format!(": a count of {element}-byte elements is used as a size in bytes"),
                    ": multiply the count by sizeof the element",
                ),
                Some(SizeSlip::CutTo32Bits) => (
                    ": the size was cut to 32 bits".into(),
                    ": compute the size as a size_t, from its first factor on",
                ),
                Some(SizeSlip::NarrowerType { times }) => {
                    (format!(", {times} times as much"), ": check the type in sizeof")
                }
                Some(SizeSlip::WholeBlocks { threads }) => {
                    (format!(": it has room only for whole blocks of {threads}"), "")
                }
                Some(SizeSlip::OneShort) | None => (String::new(), ""),
            };
            let evidence = stated.as_ref().map_or(carries_on.into(), |length| {
                format!("that is the length that the launch is given ({})", names.product(length))
            });
            let others =
                Vec::from_iter(others.iter().take(MOST_LISTED).map(|it| names.buffer(*it)));
            let also = format!("the launch also goes past the end of {}", others.join(", "));
            Text::new(format!("{} {at_least}{}{why}", has(buffer), bytes(needed)))
                .because(evidence)
                .notes((!others.is_empty()).then_some(also))
                .test(test(buffer, needed))
                .help(format!("allocate {at_least}{amount}{how}"))
        }
    }
}

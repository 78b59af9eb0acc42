//! Launches that go too far for want of a bounds check, or for a count that is too large.

use super::names::Names;
use super::sizes::elements;
use super::text::Text;
use crate::capsule::{bytes, count};
use crate::diagnose::mistake::{BoundsFlaw, Excess, LargeGrid, MissingBoundsCheck, Quantity};

pub fn missing_bounds_check(names: &Names, mistake: &MissingBoundsCheck) -> Text {
    let (name, size) = (names.buffer(mistake.buffer), names.size(mistake.buffer));
    let past = |overrun| format!("goes {} past the end of {name}", bytes(overrun));
    let flawed = |summary: String, help: &str| {
        let evidence = match &mistake.stated {
            Some(length) => format!(
                "{name} has just the length that the launch is given ({}), and the replay's bad \
                 accesses lie outside that",
                names.product(length)
            ),
            None => {
                format!("the replay runs over the edge of {name}, whose length no argument gives")
            }
        };
        let test = format!("whether {name} is meant to have just its {}", bytes(size));
        Text::new(summary).because(evidence).help(help).test(test)
    };
    let strict = "compare with <, not <=";
    match mistake.flaw {
        BoundsFlaw::BelowZero { distance } => flawed(
            format!(
                "nothing keeps the index from going below zero, so the kernel goes {} before the \
                 start of {name}",
                bytes(distance)
            ),
            "leave the edge elements out, or clamp the neighbour's index",
        )
        .test(format!("whether {name} is meant to have a border before its first element")),
        BoundsFlaw::Inclusive { ref limit, overrun } => flawed(
            format!(
                "the bounds check lets the index equal {}, so the kernel {}",
                self::limit(names, limit),
                past(overrun)
            ),
            strict,
        ),
        BoundsFlaw::ExtraIteration { overrun } => flawed(
            format!("a loop makes one round too many, so the kernel {}", past(overrun)),
            strict,
        ),
        BoundsFlaw::Partial { overrun } => flawed(
            format!("the bounds check does not cover the whole access, which {}", past(overrun)),
            "test the index that is used, offset and all, or clamp it",
        ),
        BoundsFlaw::Unchecked { overrun } => flawed(
            format!(
                "nothing stops the kernel at the end of {name}, and it goes {} further",
                bytes(overrun)
            ),
            "give the kernel the buffer's length, and compare the index with it",
        ),
        BoundsFlaw::EmptyRow { offsets, row } => flawed(
            format!(
                "the kernel reads from row {row} of {}, which is empty, and so from outside {name}",
                names.buffer(offsets)
            ),
            "skip a row whose start equals the next row's",
        )
        .because("the offsets are valid, and an empty row has no entry to read"),
        BoundsFlaw::Absent { elements: has, excess, ref untested, grid } => {
            let length = untested.as_ref().map(|length| names.product(length));
            let summary = format!(
                "no bounds check stops the threads beyond the data: {name} has {}, and the launch \
                 goes {} past its end",
                elements(has, size),
                count(excess, "element")
            );
            flawed(summary, &absent_help(length, grid))
        }
        BoundsFlaw::ExchangedAxes(LargeGrid { axis, blocks, enough }) => flawed(
            format!(
                "the grid has {blocks} blocks along {axis}, but {name} has room for {enough}: its x and y are exchanged"
            ),
            "size each axis of the grid by the dimension that the kernel indexes with it",
        ),
        BoundsFlaw::LongCount { ref limit, value, meant, excess } => {
            long_count(names, &name, &self::limit(names, limit), value, meant, excess)
                .because(format!(
                    "the replay's bad accesses all lie between {meant} and that limit"
                ))
                .notes(
                    mistake
                        .stated
                        .as_ref()
                        .map(|length| format!("the length of {name} is {}", names.product(length))),
                )
        }
    }
}

fn limit(names: &Names, limit: &Quantity) -> String {
    match limit {
        Quantity::Input(input) => names.input(*input),
        other => names.quantity(other),
    }
}

fn absent_help(untested: Option<String>, grid: Option<LargeGrid>) -> String {
    match (untested, grid) {
        (Some(_), _) => {
            "compare the index with the count that the kernel is given, before the access".into()
        }
        (_, Some(LargeGrid { axis, blocks, enough })) => format!(
            "launch {} along {axis}, not {blocks}, or compare the index with the length first",
            count(enough, "block")
        ),
        _ => "compare the index with the length first: if (i < n), or a mask in Triton".into(),
    }
}

fn long_count(
    names: &Names,
    name: &str,
    limit: &str,
    value: u64,
    meant: u64,
    excess: Excess,
) -> Text {
    let (why, help) = match excess {
        Excess::InBytes => (
            ": the count is a size in bytes".into(),
            format!("pass the number of elements, {meant}, and not their {value} bytes"),
        ),
        Excess::OfScalars { lanes } => (
            format!(": the count is of values, and the kernel takes them {lanes} at a time"),
            format!("divide the count by {lanes}"),
        ),
        Excess::RoundedUp { threads } => (
            format!(": the count is rounded up to blocks of {threads}"),
            format!("round only the grid up, and pass the count itself, {meant}"),
        ),
        Excess::LastChunk { chunks_before } => (
            format!(
                ": the count is a whole chunk, after {} of the buffer",
                count(chunks_before, "chunk")
            ),
            "shorten the last chunk to what remains".into(),
        ),
        Excess::Capacity(other) => (
            format!(": the count is the length of {}", names.buffer(other)),
            format!("pass the length of the data, {meant}, and not that of another buffer"),
        ),
        Excess::OneMore | Excess::Unknown => {
            (String::new(), format!("compare the index with the length of the data, {meant}"))
        }
    };
    Text::new(format!("{limit} is {value}, but {name} has room for {meant}{why}"))
        .help(help)
        .test(format!("whether the data's length is {value} or {meant}"))
}

//! The buffer is smaller than the kernel's correct work needs.

use crate::capsule::{bytes, count};
use crate::diagnose::extent::Extent;
use crate::diagnose::{Facts, Hypothesis, Standing};
use crate::finding::{Cause, Edit, Prediction};

/// A launch that wants more than this many times the buffer has lost its way.
const MOST_TIMES: u64 = 4096;

pub fn examine(facts: &Facts, found: &mut Vec<Hypothesis>) -> Option<()> {
    let extent = Extent::of(facts).filter(|extent| extent.wanted.start >= 0)?;
    let (buffer, name) = (extent.buffer, &extent.name);
    let needed = (extent.wanted.end as u64).next_multiple_of(extent.unit);
    // A launch that does not even start in the buffer was not meant for it.
    facts.usage(buffer)?.touched.as_ref().filter(|_| needed / buffer.size.max(1) <= MOST_TIMES)?;
    let at_least = if extent.partial { "at least " } else { "" };
    let sizes = format!(
        "{name} has {}, but the launch needs {at_least}{}",
        bytes(buffer.size),
        bytes(needed)
    );
    let hypothesis = |summary: String, size: u64| {
        Hypothesis::new(Cause::UndersizedAllocation, Standing::Fits, summary)
            .argument(extent.argument)
            .blame("allocated here", buffer.made.stack)
            .repair(
                format!("{} for it", bytes(size)),
                vec![Edit::Resize { buffer: buffer.id, size }],
                Prediction::Fills { buffer: buffer.id, slack: extent.unit },
            )
    };
    let fitting = extent.others_that_fit(facts);
    found.push(if let Some(size) = extent.counted_as_bytes() {
        let summary =
            format!("{sizes}: a count of {size}-byte elements is used as a size in bytes");
        hypothesis(summary, buffer.size * size)
            .because(format!("it is too small by exactly the factor {size}"))
            .help("multiply the count by sizeof the element")
    } else if let Some(other) = fitting.first() {
        hypothesis(sizes, needed)
            .because(format!("the same launch fits {} exactly", facts.case.buffer_name(other)))
            .help(format!("allocate {}", count(needed / extent.unit, "element")))
    } else {
        hypothesis(sizes, needed)
            .because("the launch covers it and carries on")
            .help(format!("allocate {}", count(needed / extent.unit, "element")))
            .or_else(
                Cause::MissingBoundsCheck,
                "the buffer is right, and the count, the grid or the guard is too generous",
            )
    });
    Some(())
}

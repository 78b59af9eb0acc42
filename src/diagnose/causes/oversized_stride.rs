//! A stride, pitch or leading dimension is too large.

use crate::capsule::Launch;
use crate::diagnose::address::{factors, span_of, varies};
use crate::diagnose::extent::Extent;
use crate::diagnose::hypothesis::set;
use crate::diagnose::{Facts, Hypothesis, Standing};
use crate::finding::Cause;
use crate::trace::Span;

/// The most values that are replayed for one failure.
const MOST_TRIES: usize = 6;

pub fn examine(facts: &Facts, found: &mut Vec<Hypothesis>) -> Option<()> {
    let extent = Extent::of(facts).filter(|extent| extent.overrun() > 0)?;
    let launch = extent.bad.launch;
    let multiplied = extent.bad.address.terms.iter().filter(|term| term.factors.iter().any(varies));
    let mut strides: Vec<_> =
        multiplied.flat_map(|term| &term.factors).filter_map(span_of).collect();
    strides.sort_by_key(|span| (std::cmp::Reverse(launch.value(*span)), span.offset));
    strides.dedup();

    let (mut in_bytes, mut others) = (Vec::new(), Vec::new());
    for span in strides {
        let (stride, name) = (launch.value(span), launch.argument(span));
        let is_limit = facts.bounds().any(|bound| {
            factors(bound.limit).into_iter().any(|factor| span_of(factor) == Some(span))
        });
        // A width that the grid was made for is not the mistake.
        if is_limit && grid_covers(launch, stride) {
            continue;
        }
        let attempt = |meant: u64, summary: String, slack: u64| {
            let with = format!("{} = {meant}", launch.label(span));
            let hypothesis = Hypothesis::new(Cause::OversizedStride, Standing::Conjecture, summary)
                .argument(span)
                .repair(with, vec![set(span, meant)], extent.fills(slack));
            match is_limit {
                true => hypothesis.or_else(
                    Cause::UndersizedAllocation,
                    format!("{name} is right and {} is too small", extent.name),
                ),
                false => hypothesis,
            }
        };
        let mut tried = Vec::new();
        for size in
            extent.element_sizes().into_iter().filter(|size| *size > 1 && stride % size == 0)
        {
            let summary = format!(
                "{name} is {size} times too large: a size in bytes is used as a count of {size}-byte elements"
            );
            let help = format!(
                "divide it by {size} on the host, or add it to a char pointer in the kernel"
            );
            in_bytes.push(
                attempt(stride / size, summary, extent.stride_slack(span, stride / size))
                    .help(help),
            );
            tried.push(stride / size);
        }
        for (meant, whence) in candidates(facts, launch, span) {
            if meant < stride && !tried.contains(&meant) {
                let summary = format!(
                    "{name} is {stride}, but {} is laid out for {meant}{whence}",
                    extent.name
                );
                others.push(
                    attempt(meant, summary, 0)
                        .help("pass the distance between rows that the buffer was allocated for"),
                );
                tried.push(meant);
            }
        }
    }
    found.extend(in_bytes.into_iter().chain(others).take(MOST_TRIES));
    Some(())
}

/// Other values that the stride may have been meant to have, each with the words for its source.
fn candidates(facts: &Facts, launch: &Launch, span: Span) -> Vec<(u64, String)> {
    let (shape, stride) = (launch.call.shape, launch.value(span));
    let counts = facts.counts().into_iter().filter(|(_, value)| *value > 1);
    let mut found: Vec<_> = counts
        .map(|(other, value)| (value, format!(", the value of {}", launch.argument(other))))
        .collect();
    found.push((
        u64::from(shape.grid.x) * u64::from(shape.block.x),
        ", the width of the grid".into(),
    ));
    found.extend((stride % 2 == 0).then(|| (stride / 2, ", half as much".into())));
    found
}

/// Whether some axis of the grid is `count` rounded up to whole blocks.
fn grid_covers(launch: &Launch, count: u64) -> bool {
    let (grid, block) = (launch.call.shape.grid, launch.call.shape.block);
    let axes = [(grid.x, block.x), (grid.y, block.y), (grid.z, block.z)];
    axes.into_iter().any(|(blocks, threads)| {
        blocks > 1 && count.div_ceil(threads.max(1).into()) == u64::from(blocks)
    })
}

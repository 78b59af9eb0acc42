//! A stride, pitch or leading dimension is too large.

mod in_bytes;
mod layout;
mod other_strides;
mod rows;

use rows::{Rows, scale};

use crate::diagnose::extent::Extent;
use crate::diagnose::{Facts, Hypothesis};

/// The most values that are replayed for one failure.
const MOST_TRIES: usize = 6;

pub fn examine(facts: &Facts, found: &mut Vec<Hypothesis>) -> Option<()> {
    found.extend(in_bytes::pointer_offset(facts));
    let extent = Extent::of(facts).filter(|extent| extent.overrun() > 0)?;
    let mut counts = facts.counts();
    counts.sort_by_key(|count| std::cmp::Reverse(count.value));
    let (mut first, mut rest) = (Vec::new(), Vec::new());
    for stride in &counts {
        let Some(rows) = Rows::new(facts, &extent, scale(&extent, stride), stride.value) else {
            continue;
        };
        rest.extend(layout::other_layout(facts, &extent, stride, &rows, &counts));
        first.extend(in_bytes::strides(facts, &extent, stride, rows, &counts));
    }
    found.extend(first.into_iter().chain(rest).take(MOST_TRIES));
    found.extend(layout::constant_stride(facts, &extent));
    Some(())
}

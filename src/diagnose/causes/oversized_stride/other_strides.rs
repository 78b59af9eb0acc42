//! The other inputs that are in bytes too if one stride is, since the same slip is seldom made only once.

use super::rows::scale;
use crate::capsule::Buffer;
use crate::code::ptx::Use;
use crate::diagnose::Facts;
use crate::diagnose::extent::Extent;
use crate::diagnose::input::Input;
use crate::finding::Term;

/// The coarser strides of the bad address, and those of the other buffers that the launch overruns.
/// Each of the latter comes with the size of its own buffer's elements.
pub fn other_byte_strides<'i>(
    facts: &Facts,
    extent: &Extent,
    stride: &Input,
    counts: &'i [Input],
) -> Vec<(&'i Input, Option<u64>)> {
    let free = || counts.iter().filter(|it| is_free(facts, it, stride));
    let is_coarser = |other: &&Input| {
        let has = |term: &Term, input: &Input| term.factors.iter().any(|factor| input.is(factor));
        let multiplied =
            extent.exact.terms.iter().any(|term| has(term, stride) && has(term, other));
        !multiplied
            && scale(extent, other) == scale(extent, stride)
            && other.value.is_multiple_of(stride.value)
    };
    let mut others: Vec<_> = free().filter(is_coarser).map(|other| (other, None)).collect();

    let own = others.iter().map(|(other, _)| *other).chain([stride]);
    let mut heights: Vec<_> = own.map(|own| extent.room() / own.value).collect();
    heights.extend(counts.iter().filter(|it| facts.is_limit(it)).map(|it| it.value));
    let overrun = extent.others_overrun(facts);
    // Where the grid alone gives a buffer's height, an earlier launch tells which strides are alike.
    let growth = facts.growth(stride).filter(|_| !overrun.is_empty());
    for other in free().filter(|other| !other.is_in(&extent.exact)) {
        let is_its_pitch = |(buffer, _): &&(&Buffer, u64)| {
            heights.iter().any(|height| height.checked_mul(other.value) == Some(buffer.size))
        };
        if let Some((buffer, needed)) = overrun.iter().find(is_its_pitch) {
            others.push((other, element_size(buffer, *needed).filter(|_| !extent.partial)));
        } else if growth.is_some() && facts.growth(other) == growth {
            others.push((other, None));
        }
    }
    others
}

/// Where only a grid of tiles gives another overrun buffer's height: the inputs that are not yet `known`,
/// that cut it into whole rows as bytes, and that take the launch to the last of those as elements.
pub fn fitting_pitches<'i>(
    facts: &Facts,
    extent: &Extent,
    stride: &Input,
    counts: &'i [Input],
    known: &[(&Input, Option<u64>)],
) -> Vec<(&'i Input, Option<u64>)> {
    let overrun = extent.others_overrun(facts);
    let size_for = |pitch: u64| {
        overrun.iter().find_map(|&(buffer, needed)| {
            let size = element_size(buffer, needed)?;
            let last_row = buffer.size.checked_sub(pitch)?.checked_mul(size)?;
            let is_whole = buffer.size.is_multiple_of(pitch) && pitch.is_multiple_of(size);
            (is_whole && last_row > 0 && needed > last_row).then_some(size)
        })
    };
    let is_new = |input: &&Input| {
        is_free(facts, input, stride)
            && !facts.is_involved(input)
            && known.iter().all(|(other, _)| other.storage != input.storage)
    };
    counts.iter().filter(is_new).filter_map(|it| Some((it, Some(size_for(it.value)?)))).collect()
}

/// A stride in bytes takes a launch as many times too far as an element has bytes.
fn element_size(buffer: &Buffer, needed: u64) -> Option<u64> {
    needed.div_ceil(buffer.size.max(1)).checked_next_power_of_two()
}

/// Whether an input could be another stride than this one.
fn is_free(facts: &Facts, input: &Input, stride: &Input) -> bool {
    input.storage != stride.storage && !facts.is_limit(input) && facts.use_of(input) == Use::Steers
}

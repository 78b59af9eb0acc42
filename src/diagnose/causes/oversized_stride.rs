//! A stride, pitch or leading dimension is too large.

use crate::capsule::count;
use crate::diagnose::extent::Extent;
use crate::diagnose::input::Input;
use crate::diagnose::length::step_of;
use crate::diagnose::{Facts, Hypothesis, Standing};
use crate::finding::{Cause, Prediction, Term, gcd};

/// The most values that are replayed for one failure.
const MOST_TRIES: usize = 6;
/// Shorter rows fit a smaller stride by chance.
const SHORTEST_TELLING_ROW: u64 = 8;
/// Programs pad rows to a multiple of at most this many elements.
const MOST_PADDING: u64 = 64;

/// The launch's accesses to the buffer, seen as rows that are one stride apart.
struct Rows {
    /// The bytes that a step of 1 in the stride stands for.
    scale: u64,
    stride: u64,
    count: u64,
    /// How many steps of the last row it uses, or 1 if that is not known.
    used: u64,
}

impl Rows {
    fn new(extent: &Extent, scale: u64, stride: u64) -> Option<Self> {
        let pitch = scale.checked_mul(stride).filter(|pitch| *pitch > 0)?;
        let before = extent.reach().checked_sub(1)? / pitch;
        let used =
            if extent.partial { 1 } else { (extent.reach() - before * pitch).div_ceil(scale) };
        Some(Self { scale, stride, count: before + 1, used })
    }

    /// The smaller stride at which this many rows make up the buffer exactly.
    fn laid_out_for(&self, extent: &Extent) -> Option<u64> {
        let column = self.count.checked_mul(self.scale)?;
        let meant = extent.room() / column;
        (self.count > 1 && meant * column == extent.room() && meant < self.stride).then_some(meant)
    }
}

pub fn examine(facts: &Facts, found: &mut Vec<Hypothesis>) -> Option<()> {
    let extent = Extent::of(facts).filter(|extent| extent.overrun() > 0)?;
    let mut strides = facts.counts();
    strides.sort_by_key(|stride| std::cmp::Reverse(stride.value));
    let (mut first, mut rest) = (Vec::new(), Vec::new());
    for stride in &strides {
        let Some(mut rows) = Rows::new(&extent, scale(&extent, stride), stride.value) else {
            continue;
        };
        let is_limit = facts.bounds().any(|bound| stride.is_in(bound.limit));
        // A width that bounds the rows too is wrong only if the grid or the other buffers agree.
        if is_limit && !grid_covers(&extent, stride.value) {
            if rows.used < rows.stride || !extent.others_overrun(facts).is_empty() {
                rows.used = 1;
            }
            let doubtful = |hypothesis: Hypothesis| too_small_instead(hypothesis, &extent, stride);
            first.extend(in_bytes(&extent, stride, &rows).into_iter().map(doubtful));
        } else if !is_limit {
            first.extend(in_bytes(&extent, stride, &rows));
        }
        rest.extend(other_layout(&extent, stride, &strides, is_limit));
    }
    found.extend(first.into_iter().chain(rest).take(MOST_TRIES));
    found.extend(constant_stride(&extent));
    Some(())
}

/// How many bytes the address moves for each step of an index that `stride` multiplies, per 1 of it.
fn scale(extent: &Extent, stride: &Input) -> u64 {
    let scale = |term: &Term| {
        let at = term.factors.iter().position(|factor| stride.is(factor))?;
        let mut rest = term.clone();
        rest.factors.remove(at);
        Some(step_of(&rest).0 as i64)
    };
    extent.exact.terms.iter().filter_map(scale).fold(0, gcd).unsigned_abs()
        * u64::from(stride.is_in(&extent.exact))
}

fn too_small_instead(hypothesis: Hypothesis, extent: &Extent, stride: &Input) -> Hypothesis {
    let how = format!("{} is right and {} is too small", stride.name, extent.name);
    hypothesis.or_else(Cause::UndersizedAllocation, how)
}

fn in_bytes(extent: &Extent, stride: &Input, rows: &Rows) -> Vec<Hypothesis> {
    let divided = |size: u64| {
        // Any smaller, and the rows would overlap.
        let meant = Some(rows.stride / size).filter(|meant| *meant >= rows.used)?;
        let summary = format!(
            "{} is {size} times too large: a size in bytes is used as a count of {size}-byte elements",
            stride.name
        );
        let hypothesis = Hypothesis::new(Cause::OversizedStride, Standing::Conjecture, summary)
            .argument(stride.argument)
            .help(format!(
                "divide it by {size} on the host, or add it to a char pointer in the kernel"
            ));
        // In a framework's pool the buffer's end says nothing, but rows that then touch do.
        let spare = extent.room() / (meant * rows.scale) > rows.count && !extent.partial;
        let touching = meant == rows.used && meant >= SHORTEST_TELLING_ROW;
        let expect = match spare && touching {
            true => Prediction::Clean,
            false => extent.fills(meant * rows.scale - 1),
        };
        let is_padding = |to: u64| rows.used > 1 && rows.used.next_multiple_of(to) == rows.stride;
        let padded = !touching && (0..=MOST_PADDING.ilog2()).any(|power| is_padding(1 << power));
        let hypothesis = hypothesis.repair(
            format!("{} = {meant}", stride.label),
            vec![stride.set(meant)],
            expect,
        );
        match (spare, touching) {
            (true, false) => None,
            _ if spare || padded || (meant < SHORTEST_TELLING_ROW && !extent.partial) => {
                Some(too_small_instead(hypothesis, extent, stride))
            }
            _ => Some(hypothesis),
        }
    };
    let sizes = extent.element_sizes().into_iter();
    sizes
        .filter(|size| *size > 1 && rows.stride.is_multiple_of(*size))
        .filter_map(divided)
        .collect()
}

/// The buffer holds the launch's rows exactly, but only if they are closer together. Nothing on
/// record says whether the stride or the allocation is the slip.
fn other_layout(
    extent: &Extent,
    stride: &Input,
    counts: &[Input],
    is_limit: bool,
) -> Option<Hypothesis> {
    let rows = Rows::new(extent, scale(extent, stride), stride.value)?;
    let meant = rows.laid_out_for(extent).filter(|meant| *meant >= rows.used)?;
    let named = counts.iter().find(|other| other.value == meant);
    let whole_rows = extent.room().is_multiple_of(rows.scale * rows.stride);
    let touching = meant == rows.used && meant >= SHORTEST_TELLING_ROW;
    if (whole_rows || is_limit) && !touching && named.is_none() {
        return None;
    }
    let whence = named.map_or(String::new(), |other| format!(", the value of {}", other.name));
    let summary = format!(
        "{} is {}, but {} is laid out for a stride of {meant}{whence}",
        stride.name, stride.value, extent.name
    );
    let hypothesis = |standing| {
        let hypothesis = Hypothesis::new(Cause::OversizedStride, standing, summary);
        too_small_instead(hypothesis.argument(stride.argument), extent, stride)
    };
    // The kernel needs the value as a limit, so no argument can repair it.
    Some(if is_limit {
        hypothesis(Standing::Fits)
            .because(format!(
                "{} of {meant} make up {} exactly",
                count(rows.count, "row"),
                extent.name
            ))
            .help("multiply the index by the length of a row: the two dimensions may be transposed")
    } else {
        hypothesis(Standing::Conjecture)
            .help("pass the distance between rows that the buffer was allocated for")
            .repair(
                format!("{} = {meant}", stride.label),
                vec![stride.set(meant)],
                extent.fills(meant * rows.scale - 1),
            )
    })
}

/// The same for a stride that was compiled in.
fn constant_stride(extent: &Extent) -> Option<Hypothesis> {
    let element = u64::from(extent.bad.access.element.max(1));
    let constants = extent.moving_terms().map(step_of).filter(|(_, inputs)| inputs.is_empty());
    let mut rows = constants.filter_map(|(step, _)| Rows::new(extent, element, step / element));
    let rows = rows.find(|rows| {
        rows.used >= SHORTEST_TELLING_ROW && rows.laid_out_for(extent) == Some(rows.used)
    })?;
    let summary = format!(
        "the kernel's rows are {} apart, but {} is laid out for {}",
        count(rows.stride, "element"),
        extent.name,
        rows.used
    );
    Some(
        Hypothesis::new(Cause::OversizedStride, Standing::Fits, summary)
            .argument(extent.argument)
            .because(format!(
                "{} of that length make up {} exactly",
                count(rows.count, "row"),
                extent.name
            ))
            .help("use one row length in the kernel and in the allocation")
            .or_else(
                Cause::UndersizedAllocation,
                format!("the stride is right and {} is too small", extent.name),
            ),
    )
}

/// Whether some axis of the grid is `count` rounded up to whole blocks.
fn grid_covers(extent: &Extent, count: u64) -> bool {
    let covers = |(_, blocks, threads): (char, u64, u64)| count.div_ceil(threads.max(1)) == blocks;
    extent.grid().into_iter().any(covers)
}

//! The launch's accesses to a buffer, seen as rows.

use crate::diagnose::address::{step, varies};
use crate::diagnose::extent::Extent;
use crate::diagnose::input::Input;
use crate::diagnose::length::step_of;
use crate::diagnose::mistake::OversizedStride;
use crate::diagnose::{Clue, Facts, Hypothesis, Standing};
use crate::finding::{Formula, Term, gcd};

/// Shorter rows fit a smaller stride by chance.
pub const SHORTEST_TELLING_ROW: u64 = 8;
/// Programs and the driver pad rows to a multiple of at most this many bytes.
const MOST_PADDING: u64 = 512;

/// The launch's accesses to the buffer, seen as rows that are one stride apart.
pub struct Rows {
    /// The bytes that a step of 1 in the stride stands for.
    pub scale: u64,
    pub stride: u64,
    pub count: u64,
    /// How many steps of the last row it uses, or 1 if that is not known.
    pub used: u64,
}

impl Rows {
    pub fn new(facts: &Facts, extent: &Extent, scale: u64, stride: u64) -> Option<Self> {
        let pitch = scale.checked_mul(stride).filter(|pitch| *pitch > 0)?;
        let before = extent.reach().checked_sub(1)? / pitch;
        // Threads that were ended early, or left out by `shrink`, may have the end of the last row.
        let used = match extent.partial || !facts.case.blocks.is_empty() {
            true => threads_span(facts, extent, pitch).unwrap_or(1),
            false => extent.reach() - before * pitch,
        };
        let used = used.div_ceil(scale);
        Some(Self { scale, stride, count: before + 1, used })
    }

    /// Whether the stride is what padding the used part of a row would give.
    pub fn is_padded(&self) -> bool {
        let is_padding = |to: u64| self.used.checked_next_multiple_of(to) == Some(self.stride);
        self.used > 1
            && (0..=(MOST_PADDING / self.scale).max(1).ilog2()).any(|power| is_padding(1 << power))
    }

    /// If the buffer is a tensor that has the stride `meant`.
    pub fn tensor_stride(&self, extent: &Extent, meant: u64) -> Option<Clue> {
        let layout = extent.buffer.tensor.as_ref()?.layout.as_ref()?;
        let is_it = u64::from(layout.element_size) == self.scale && layout.strides.contains(&meant);
        (is_it && meant > 1).then_some(Clue::TensorStride(meant))
    }

    /// The smaller stride at which this many rows make up the buffer exactly.
    pub fn laid_out_for(&self, extent: &Extent) -> Option<u64> {
        let column = self.count.checked_mul(self.scale)?;
        let meant = extent.room() / column;
        (self.count > 1 && meant * column == extent.room() && meant < self.stride).then_some(meant)
    }
}

/// The bytes of a row that the threads along x cover, if each has the next piece of it.
fn threads_span(facts: &Facts, extent: &Extent, pitch: u64) -> Option<u64> {
    let [(axis, blocks, threads), ..] = extent.bad.grid();
    let along = |formula: &Formula, name| step(formula, |factor| factor.is_builtin(name, axis));
    let piece = u64::try_from(along(&extent.exact, "threadIdx")).ok().filter(|it| *it > 0)?;
    let is_one_row = along(&extent.exact, "blockIdx") as u64 == piece.checked_mul(threads)?;
    let launched = if is_one_row { blocks * threads } else { threads };
    let mut bounds = facts.bounds().filter(|bound| along(bound.index, "threadIdx") != 0);
    let count = bounds.try_fold(launched, |count, bound| {
        (along(bound.index, "threadIdx") == 1).then(|| count.min(bound.limit.value() as u64))
    })?;
    count.checked_mul(piece).filter(|span| (1..=pitch).contains(span))
}

/// A hypothesis that the buffer and the number of rows are right, and their distance is not.
pub fn blaming<'a>(
    facts: &Facts<'a>,
    extent: &Extent<'a>,
    standing: Standing,
    mistake: OversizedStride,
) -> Hypothesis {
    Hypothesis::new(standing, mistake)
        .explaining(extent.buffer_is_right(facts))
        .explaining(extent.count_is_right(facts))
        .explaining(extent.stated())
}

/// The bytes that the address moves for one step of an index, if `stride` were 1.
pub fn scale(extent: &Extent, stride: &Input) -> u64 {
    let scale = |term: &Term| {
        let at = term.factors.iter().position(|factor| stride.is(factor))?;
        let mut rest = term.clone();
        rest.factors.remove(at);
        // Where the host picks the row, the other input is the index.
        Some(if term.factors.iter().any(varies) {
            step_of(&rest).0 as i64
        } else {
            rest.coefficient
        })
    };
    extent.exact.terms.iter().filter_map(scale).fold(0, gcd).unsigned_abs()
        * u64::from(stride.is_in(&extent.exact))
}

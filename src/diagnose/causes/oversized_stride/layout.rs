//! The buffer holds the launch's rows exactly, but only if they are closer together.

use super::rows::{Rows, SHORTEST_TELLING_ROW, blaming};
use crate::code::ptx::Use;
use crate::diagnose::extent::Extent;
use crate::diagnose::input::Input;
use crate::diagnose::length::step_of;
use crate::diagnose::mistake::{OversizedStride, Product, Quantity};
use crate::diagnose::{Clue, Facts, Hypothesis, Standing};
use crate::finding::{Prediction, RepairKind};

pub fn other_layout<'a>(
    facts: &Facts<'a>,
    extent: &Extent<'a>,
    stride: &Input,
    rows: &Rows,
    counts: &[Input],
) -> Option<Hypothesis> {
    let meant = rows.laid_out_for(extent).filter(|meant| *meant >= rows.used)?;
    let named = counts.iter().filter(|it| it.value == meant).min_by_key(|it| facts.use_of(it));
    let unused = named.filter(|named| facts.use_of(named) == Use::Never);
    let is_limit = facts.is_limit(stride);
    let whole_rows = extent.room().is_multiple_of(rows.scale * rows.stride);
    let touching = meant == rows.used && meant >= SHORTEST_TELLING_ROW;
    let is_padded = Rows { stride: meant, ..*rows }.is_padded();
    if (whole_rows || is_limit) && !touching && !is_padded && named.is_none() {
        return None;
    }
    let mistake = OversizedStride::OtherLayout {
        stride: stride.id,
        value: stride.value,
        buffer: extent.buffer.id,
        meant,
        meant_input: named.map(|other| other.id),
        rows: rows.count,
        is_unused: unused.is_some(),
        is_limit,
    };
    // A stride that is the row's length with padding is rather right, and the padding forgotten.
    let forgets_padding = meant == rows.used && rows.is_padded();
    // An unused argument of that value is a stride only if another one is the row's length.
    let has_width = counts.iter().any(|it| it.value == meant && facts.use_of(it) == Use::Steers);
    let unused_stride = unused.filter(|_| has_width || !forgets_padding);
    let is_borrowed =
        counts.iter().any(|it| it.storage != stride.storage && it.value == stride.value);
    // The buffer is just the two dimensions that the kernel tests, and it steps by the wrong one.
    let width = counts.iter().find(|it| it.value == meant && facts.is_involved(it));
    let transposed = width
        .filter(|_| is_limit && touching && rows.count == stride.value)
        .map(|it| Clue::AgreedSize(Product([stride.id, it.id].map(Quantity::Input).into())));
    // The kernel needs a limit's value for itself, so no argument can repair that.
    let standing = match (is_limit, &transposed) {
        (true, Some(_)) => Standing::Apparent,
        (true, None) => Standing::Fits,
        (false, _) => Standing::Conjecture,
    };
    let hypothesis = blaming(facts, extent, standing, mistake)
        .prior(i32::from(is_borrowed) - 2 * i32::from(forgets_padding) - i32::from(whole_rows))
        .argument(stride.argument)
        .explaining([extent
            .size_is_count(facts)
            .unwrap_or(Clue::RowsFit { rows: rows.count, stride: meant })])
        .explaining(rows.tensor_stride(extent, meant))
        .explaining(unused_stride.map(|it| Clue::UnusedStride(it.id)));
    if is_limit {
        return Some(hypothesis.explaining(transposed));
    }
    // Where the kernel takes another buffer's stride, the repair spoils that buffer's rows.
    let expect =
        if unused.is_some() { Prediction::Clean } else { extent.fills(meant * rows.scale - 1) };
    let kind = RepairKind::SetInputs(vec![(stride.id, meant)]);
    let hypothesis = hypothesis.explaining(facts.undoes(&[(stride, meant)]));
    Some(hypothesis.repair(kind, vec![stride.set(meant)], expect))
}

/// The same for a stride that was compiled in.
pub fn constant_stride<'a>(facts: &Facts<'a>, extent: &Extent<'a>) -> Option<Hypothesis> {
    let element = u64::from(extent.bad.access.element.max(1));
    let constants = extent.moving_terms().map(step_of).filter(|(_, inputs)| inputs.is_empty());
    let mut rows =
        constants.filter_map(|(step, _)| Rows::new(facts, extent, element, step / element));
    let rows = rows.find(|rows| {
        rows.used >= SHORTEST_TELLING_ROW && rows.laid_out_for(extent) == Some(rows.used)
    })?;
    let mistake = OversizedStride::Constant {
        value: rows.stride,
        buffer: extent.buffer.id,
        meant: rows.used,
        rows: rows.count,
    };
    let fit = Clue::RowsFit { rows: rows.count, stride: rows.used };
    Some(
        blaming(facts, extent, Standing::Fits, mistake).argument(extent.argument).explaining([fit]),
    )
}

//! A distance in bytes is used as a count of elements.

use super::other_strides::{fitting_pitches, other_byte_strides};
use super::rows::{Rows, SHORTEST_TELLING_ROW, blaming};
use crate::capsule::BufferKind;
use crate::code::ptx::Use;
use crate::diagnose::extent::Extent;
use crate::diagnose::input::Input;
use crate::diagnose::length::Length;
use crate::diagnose::mistake::OversizedStride;
use crate::diagnose::{Clue, Facts, Hypothesis, Standing};
use crate::finding::{Confidence, Prediction, RepairKind};
use crate::trace::MemoryKind;

/// The counts of elements to which programs round a row up.
const ROW_ALIGNMENTS: [u64; 3] = [16, 32, 64];

pub fn strides<'a>(
    facts: &Facts<'a>,
    extent: &Extent<'a>,
    stride: &Input,
    mut rows: Rows,
    counts: &[Input],
) -> Vec<Hypothesis> {
    let pitch = rows.scale * rows.stride;
    let is_sized_for = |size: &Length| size.count > 1 && size.step == pitch;
    if facts.is_limit(stride) {
        // A width that bounds the rows too is wrong only if the grid or the other buffers agree.
        if extent.grid_covers(stride.value) {
            return Vec::new();
        }
        if rows.used < rows.stride || !extent.others_overrun(facts).is_empty() {
            rows.used = 1;
        }
        return divided(facts, extent, stride, &rows, &[]);
    } else if extent.stated_size().is_some_and(is_sized_for) {
        return Vec::new();
    }
    let others = other_byte_strides(facts, extent, stride, counts);
    let more = [&others[..], &fitting_pitches(facts, extent, stride, counts, &others)].concat();
    let mut groups = vec![&more[..], &others, &[]];
    groups.dedup_by_key(|group| group.len());
    groups.into_iter().flat_map(|group| divided(facts, extent, stride, &rows, group)).collect()
}

/// Whether the launch may write an input, whose rows have this length, into some columns of a wider
/// matrix. Four heads of floats that are joined in room for one make just the calls of a stride in bytes.
fn may_join_inputs(facts: &Facts, extent: &Extent, length: u64) -> bool {
    let is_length = |it: &Input| it.value == length && facts.use_of(it) == Use::Steers;
    facts.usage(extent.buffer).is_some_and(|usage| usage.written)
        && facts.counts().iter().any(is_length)
        && extent.others(facts).any(|(other, usage)| {
            other.size == extent.buffer.size && !usage.written && usage.strayed.is_none()
        })
}

/// One hypothesis for each size of element that the stride could have been multiplied by.
fn divided<'a>(
    facts: &Facts<'a>,
    extent: &Extent<'a>,
    stride: &Input,
    rows: &Rows,
    others: &[(&Input, Option<u64>)],
) -> Vec<Hypothesis> {
    let by = |size: u64| {
        // Any smaller, and the rows would overlap.
        let meant = Some(rows.stride / size).filter(|meant| *meant >= rows.used)?;
        let row = meant * rows.scale;
        let spare =
            if extent.partial { 0 } else { (extent.room() / row).saturating_sub(rows.count) };
        let pitch = match extent.buffer.kind {
            BufferKind::Allocation(MemoryKind::Pitched { pitch, .. }) => Some(pitch),
            _ => None,
        };
        let pitch = pitch.filter(|pitch| row.is_multiple_of(*pitch));
        // A stencil leaves a border out. In a framework's pool the buffer's end says nothing, but
        // rows that then touch do.
        let bordered = extent.room().is_multiple_of(row) && spare.saturating_mul(3) <= rows.count;
        let touching = meant == rows.used && meant >= SHORTEST_TELLING_ROW;
        // A part of a matrix lies in a buffer of whole rows, which those as given do not make up.
        let is_whole = |row: u64| extent.buffer.size.is_multiple_of(row);
        let is_part = is_whole(row) && !is_whole(row * size) && rows.count > 2;
        // In a workspace, the data is what was copied.
        let copy =
            extent.own_shorter_copy(facts).filter(|(_, size)| size.div_ceil(row) == rows.count);
        let expect = match spare {
            0 => extent.fills(row - 1),
            _ if pitch.is_some() || touching => Prediction::Clean,
            _ if bordered => extent.fills((spare + 1) * row - 1),
            _ if is_part || copy.is_some() => Prediction::Clean,
            _ => return None,
        };

        let alike = others.iter().map(|(other, own)| (*other, other.value / own.unwrap_or(size)));
        let values: Vec<_> = [(stride, meant)].into_iter().chain(alike).collect();
        let kind =
            RepairKind::SetInputs(values.iter().map(|(it, value)| (it.id, *value)).collect());
        let edits = values.iter().map(|(input, value)| input.set(*value)).collect();
        let others = others.iter().map(|(other, _)| other.id).collect();
        let mistake = OversizedStride::InBytes { stride: stride.id, element: size, others };

        // A kernel that reads a few columns of a wide matrix leaves the same gaps between its rows.
        let is_dense =
            rows.used >= SHORTEST_TELLING_ROW && Rows { stride: meant, ..*rows }.is_padded();
        // Short rows that are padded for alignment can have just that stride, and rightly.
        let is_aligned = ROW_ALIGNMENTS.iter().any(|it| meant.next_multiple_of(*it) == rows.stride);
        let adjoin = spare == 0
            && !is_aligned
            && !may_join_inputs(facts, extent, meant)
            && !facts.is_limit(stride)
            && (touching || is_dense && !rows.is_padded());
        let fit = Clue::RowsFit { rows: rows.count, stride: meant };
        let is_unlikely = !touching && rows.is_padded() || facts.is_limit(stride);
        let (of_tensor, undone) = (rows.tensor_stride(extent, meant), facts.undoes(&values));
        // Fewer rows at the stride as given may make up that copy just as well.
        let rests_on_copy =
            copy.is_some() && pitch.is_none() && of_tensor.is_none() && undone.is_none();
        Some(
            blaming(facts, extent, Standing::Conjecture, mistake)
                .at_most(if rests_on_copy { Confidence::Likely } else { Confidence::Confirmed })
                .prior(if is_unlikely { -2 } else { 1 })
                .argument(stride.argument)
                .explaining(extent.size_is_count(facts).or((spare == 0 || touching).then_some(fit)))
                .explaining(adjoin.then_some(Clue::RowsAdjoin { stride: meant }))
                .explaining(of_tensor)
                .explaining(copy.map(|(clue, _)| clue))
                .explaining(pitch.map(Clue::AllocatedPitch))
                .explaining(undone)
                .repair(kind, edits, expect),
        )
    };
    // What is added to a char pointer is rightly in bytes.
    let divides = |size: &u64| {
        *size > 1 && rows.stride.is_multiple_of(*size) && rows.scale.is_multiple_of(*size)
    };
    extent.element_sizes().into_iter().filter(divides).filter_map(by).collect()
}

/// The host steps a pointer from one chunk of a buffer to the next by a size in bytes.
pub fn pointer_offset(facts: &Facts) -> Option<Hypothesis> {
    let bad = facts.bad?;
    let pointer = facts.input(bad.base?).filter(|it| facts.case.host_at(it.value).is_none())?;
    let below = |value: u64| {
        let below = facts.case.live().filter(|it| it.variable().is_none() && it.address.0 <= value);
        below.max_by_key(|buffer| buffer.address)
    };
    let buffer = below(pointer.value)?;
    let (offset, size) = (pointer.value - buffer.address.0, u64::from(bad.access.element));
    let meant =
        offset.checked_div(size).filter(|meant| size > 1 && (1..buffer.size).contains(meant))?;
    // Inside a buffer that is no whole number of chunks, it is rather the last chunk that is too long.
    let is_chunk = |chunk: u64| {
        offset.is_multiple_of(chunk.saturating_mul(size))
            && (offset > buffer.size || buffer.size.is_multiple_of(chunk))
    };
    let chunks = facts.counts().into_iter().filter(|count| facts.is_limit(count));
    let chunks = chunks.map(|count| count.value).chain([bad
        .launch
        .call
        .shape
        .grid
        .count()
        .saturating_mul(bad.launch.call.shape.block.count())]);
    chunks.map(|count| count.saturating_mul(size)).find(|chunk| is_chunk(*chunk))?;

    let alike =
        bad.launch.spans().filter(|span| span.size == 8).filter_map(|span| facts.argument(span));
    let alike = alike
        .filter(|it| below(it.value).is_some_and(|own| own.offset_of(it.value) == offset as i64));
    let edits =
        alike.chain([pointer.clone()]).map(|it| it.set(it.value - offset + meant)).collect();
    let mistake = OversizedStride::OffsetInBytes {
        pointer: pointer.id,
        buffer: buffer.id,
        offset,
        element: size,
    };
    Some(
        Hypothesis::new(Standing::Conjecture, mistake)
            .argument(pointer.argument)
            .repair(RepairKind::MovePointer(meant), edits, Prediction::Clean)
            .prior(4)
            .explaining(Extent::of(facts).into_iter().flat_map(|it| it.buffer_is_right(facts))),
    )
}

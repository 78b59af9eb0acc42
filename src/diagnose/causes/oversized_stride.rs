//! A stride, pitch or leading dimension is too large.

use crate::capsule::{Buffer, BufferKind};
use crate::diagnose::address::varies;
use crate::diagnose::extent::Extent;
use crate::diagnose::input::Input;
use crate::diagnose::length::{Length, step_of};
use crate::diagnose::mistake::OversizedStride;
use crate::diagnose::{Exonerated, Facts, Hypothesis, Rival, Standing};
use crate::finding::{Prediction, RepairKind, Term, gcd};
use crate::trace::MemoryKind;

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
    found.extend(offset_in_bytes(facts));
    let extent = Extent::of(facts).filter(|extent| extent.overrun() > 0)?;
    let mut strides = facts.counts();
    strides.sort_by_key(|stride| std::cmp::Reverse(stride.value));
    let (mut first, mut rest) = (Vec::new(), Vec::new());
    for stride in &strides {
        let Some(mut rows) = Rows::new(&extent, scale(&extent, stride), stride.value) else {
            continue;
        };
        let is_limit = facts.is_limit(stride);
        let pitch = rows.scale * rows.stride;
        let is_sized_for = |size: &Length| size.count > 1 && size.step == pitch;
        // A width that bounds the rows too is wrong only if the grid or the other buffers agree.
        if is_limit && !extent.grid_covers(stride.value) {
            if rows.used < rows.stride || !extent.others_overrun(facts).is_empty() {
                rows.used = 1;
            }
            let doubtful = |hypothesis: Hypothesis| too_small_instead(hypothesis, &extent, stride);
            first.extend(in_bytes(&extent, stride, &rows, &[]).into_iter().map(doubtful));
        } else if !is_limit && !extent.stated_size().is_some_and(is_sized_for) {
            let others = other_byte_strides(facts, &extent, stride, &strides);
            if !others.is_empty() {
                first.extend(in_bytes(&extent, stride, &rows, &others));
            }
            first.extend(in_bytes(&extent, stride, &rows, &[]));
        }
        rest.extend(other_layout(&extent, stride, &strides, is_limit));
    }
    found.extend(first.into_iter().chain(rest).take(MOST_TRIES));
    found.extend(constant_stride(&extent));
    Some(())
}

/// The bytes that the address moves for one step of an index, if `stride` were 1.
fn scale(extent: &Extent, stride: &Input) -> u64 {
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

fn too_small_instead(hypothesis: Hypothesis, extent: &Extent, stride: &Input) -> Hypothesis {
    hypothesis.with_rival(Rival::TooSmall {
        buffer: extent.buffer.id,
        right: Exonerated::Input(stride.id),
    })
}

/// The inputs that are in bytes too if `stride` is, since the same slip is seldom made only once:
/// the coarser strides of its address, and those of the other buffers that the launch overruns.
/// Each of the latter comes with the size of its own buffer's elements.
fn other_byte_strides<'i>(
    facts: &Facts,
    extent: &Extent,
    stride: &Input,
    counts: &'i [Input],
) -> Vec<(&'i Input, Option<u64>)> {
    let free = || counts.iter().filter(|it| it.storage != stride.storage && !facts.is_limit(it));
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
    for other in free().filter(|other| !other.is_in(&extent.exact)) {
        let is_its_pitch = |(buffer, _): &&(&Buffer, u64)| {
            heights.iter().any(|height| height.checked_mul(other.value) == Some(buffer.size))
        };
        if let Some((buffer, needed)) = overrun.iter().find(is_its_pitch) {
            let size = needed.div_ceil(buffer.size.max(1)).checked_next_power_of_two();
            others.push((other, size.filter(|_| !extent.partial)));
        }
    }
    others
}

fn in_bytes(
    extent: &Extent,
    stride: &Input,
    rows: &Rows,
    others: &[(&Input, Option<u64>)],
) -> Vec<Hypothesis> {
    let divided = |size: u64| {
        // Any smaller, and the rows would overlap.
        let meant = Some(rows.stride / size).filter(|meant| *meant >= rows.used)?;
        let row = meant * rows.scale;
        let spare =
            if extent.partial { 0 } else { (extent.room() / row).saturating_sub(rows.count) };
        let pitched = matches!(extent.buffer.kind,
            BufferKind::Allocation(MemoryKind::Pitched { pitch, .. }) if row.is_multiple_of(pitch));
        // A stencil leaves a border out. In a framework's pool the buffer's end says nothing, but
        // rows that then touch do.
        let bordered = extent.room().is_multiple_of(row) && spare.saturating_mul(3) <= rows.count;
        let touching = meant == rows.used && meant >= SHORTEST_TELLING_ROW;
        // A part of a matrix lies in a buffer of whole rows, which those as given do not make up.
        let is_whole = |row: u64| extent.buffer.size.is_multiple_of(row);
        let is_part = is_whole(row) && !is_whole(row * size) && rows.count > 2;
        let expect = match spare {
            0 => extent.fills(row - 1),
            _ if pitched || touching => Prediction::Clean,
            _ if bordered => extent.fills((spare + 1) * row - 1),
            _ if is_part => Prediction::Clean,
            _ => return None,
        };

        let alike = others.iter().map(|(other, own)| (*other, other.value / own.unwrap_or(size)));
        let values: Vec<_> = [(stride, meant)].into_iter().chain(alike).collect();
        let kind =
            RepairKind::SetInputs(values.iter().map(|(it, value)| (it.id, *value)).collect());
        let edits = values.iter().map(|(input, value)| input.set(*value)).collect();
        let others = others.iter().map(|(other, _)| other.id).collect();
        let mistake = OversizedStride::InBytes { stride: stride.id, element: size, others };
        let hypothesis = Hypothesis::new(Standing::Conjecture, mistake)
            .argument(stride.argument)
            .repair(kind, edits, expect);

        let is_padding = |to: u64| rows.used > 1 && rows.used.next_multiple_of(to) == rows.stride;
        let padded = !touching && (0..=MOST_PADDING.ilog2()).any(|power| is_padding(1 << power));
        let short = meant < SHORTEST_TELLING_ROW && !extent.partial;
        let doubtful = !pitched && (spare > 0 || padded || short);
        Some(if doubtful { too_small_instead(hypothesis, extent, stride) } else { hypothesis })
    };
    let sizes = extent.element_sizes().into_iter();
    sizes
        // What is added to a char pointer is rightly in bytes.
        .filter(|size| {
            *size > 1 && rows.stride.is_multiple_of(*size) && rows.scale.is_multiple_of(*size)
        })
        .filter_map(divided)
        .collect()
}

/// The host steps a pointer from one chunk of a buffer to the next by a size in bytes.
fn offset_in_bytes(facts: &Facts) -> Option<Hypothesis> {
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
            .with_rival(Rival::TooSmall { buffer: buffer.id, right: Exonerated::Offset }),
    )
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
    let mistake = OversizedStride::OtherLayout {
        stride: stride.id,
        value: stride.value,
        buffer: extent.buffer.id,
        meant,
        meant_input: named.map(|other| other.id),
        rows: rows.count,
        is_limit,
    };
    let hypothesis = |standing| {
        let hypothesis = Hypothesis::new(standing, mistake);
        too_small_instead(hypothesis.argument(stride.argument), extent, stride)
    };
    // The kernel needs the value as a limit, so no argument can repair it.
    Some(if is_limit {
        hypothesis(Standing::Fits)
    } else {
        hypothesis(Standing::Conjecture).repair(
            RepairKind::SetInputs(vec![(stride.id, meant)]),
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
    let buffer = extent.buffer.id;
    let mistake = OversizedStride::Constant {
        value: rows.stride,
        buffer,
        meant: rows.used,
        rows: rows.count,
    };
    Some(
        Hypothesis::new(Standing::Fits, mistake)
            .argument(extent.argument)
            .with_rival(Rival::TooSmall { buffer, right: Exonerated::Stride }),
    )
}

//! A buffer holds elements of another type than the kernel reads.

use std::ops::RangeInclusive;

use crate::code::CodeLoc;
use crate::diagnose::address::{self, factors};
use crate::diagnose::elements::{Array, FEWEST_TELLING, Reading, dtype, kinds};
use crate::diagnose::extent::Extent;
use crate::diagnose::index::DataIndex;
use crate::diagnose::mistake::{ElementType, Held, Misreading};
use crate::diagnose::rejected::Rejected;
use crate::diagnose::size_clues::filled;
use crate::diagnose::{CallRole, Cell, Clue, Facts, Hypothesis, Standing};
use crate::finding::{Atom, Confidence, Encoding, Prediction, RepairKind, Scalar, ThreadFault};
use crate::trace::Span;

/// Indexes that are to be skipped are marked with small negative numbers.
const SENTINELS: RangeInclusive<i64> = -128..=-1;
/// Into a longer table, most 16-bit numbers are valid indexes.
const LONGEST_SHORT_TABLE: i64 = 1 << 13;
/// With no sign of the other type, a buffer that is half as long is far more often just short.
const UNSUPPORTED_PRIOR: i32 = -6;

pub fn examine(facts: &Facts, found: &mut Vec<Hypothesis>) -> Option<()> {
    let extent = Extent::of(facts);
    found.extend(extent.as_ref().and_then(|extent| overrun(facts, extent)));
    let index = bad_index(facts, extent.as_ref());
    let of_index = index.and_then(|(cell, valid)| misread_index(facts, cell, &valid));
    let steering = facts.involved().filter_map(|factor| match &factor.atom {
        Atom::Load(load) => facts.cell(load),
        _ => None,
    });
    let mut cells = facts.tested_cell().into_iter().chain(steering);
    found.extend(of_index.or_else(|| cells.find_map(|cell| misread_value(facts, cell))));
    Some(())
}

/// Where an index came from that is out of range, and the range. Offsets may equal a length.
fn bad_index<'a>(
    facts: &Facts<'a>,
    extent: Option<&Extent<'a>>,
) -> Option<(Cell<'a>, RangeInclusive<i64>)> {
    if let Some(rejected) = Rejected::of(facts).filter(Rejected::is_index) {
        let range = rejected.element.range().filter(|_| !rejected.element.is_computed)?;
        return Some((rejected.cell, range.first..=range.last));
    }
    let index = match (facts.fault()?, extent) {
        (ThreadFault::Access { address, within: Some(window), .. }, _) => {
            DataIndex::into_array(facts, address, window)
        }
        (_, extent) => DataIndex::into_buffer(facts, extent?),
    };
    let loaded = index.filter(|index| index.factor == index.source);
    loaded.map(|index| (index.cell, index.valid.start..=index.valid.end))
}

/// The array that a cell is an element of, if the kernel steps through it by whole elements.
fn array_of<'a>(facts: &Facts<'a>, cell: &Cell<'a>, read: Encoding) -> Option<Array<'a>> {
    let (size, address) = (u64::from(read.size()), &cell.load.address);
    let is_dense = address::unit(address).is_none_or(|unit| unit == size);
    (is_dense && cell.load.size == read.size() && !facts.is_unwritten(cell)).then_some(())?;
    let start = (facts.base_of(address)?.value as u64).checked_sub(cell.buffer.address.0)?;
    let usage = facts.usage(cell.buffer).cloned().unwrap_or_default();
    let strayed = usage.strayed.map(|range| range.end.max(0) as u64);
    let end = strayed.max(usage.touched.map(|range| range.end));
    let end = end.unwrap_or(cell.buffer.size).max(cell.offset + size);
    Some(Array { buffer: cell.buffer, start, count: end.checked_sub(start)? / size, read })
}

fn argument_of(facts: &Facts, cell: &Cell) -> Option<Span> {
    facts.argument_behind(facts.base_of(&cell.load.address)?)
}

fn blaming<'a>(
    facts: &Facts<'a>,
    standing: Standing,
    (array, cell): (&Array<'a>, &Cell<'a>),
    held: Encoding,
) -> Option<Hypothesis> {
    let (buffer, read) = (array.buffer.id, array.read);
    let bits = facts.memory.number(buffer, cell.offset, read.size())?;
    let effect = Misreading::Value(cell.id(), Scalar::new(bits, read));
    let mistake = ElementType { buffer, read, held: Held::Known(held), effect };
    let hypothesis = Hypothesis::new(standing, mistake)
        .argument(argument_of(facts, cell))
        .blame(CallRole::WroteData, facts.writer_stack(cell));
    Some(converting(facts, hypothesis, array, held))
}

fn converting(facts: &Facts, hypothesis: Hypothesis, array: &Array, held: Encoding) -> Hypothesis {
    let size =
        array.is_exactly(held.size()).then_some(Clue::SizeFitsType { elements: array.count });
    let hypothesis = hypothesis
        .explaining((array.dtype() == Some(held)).then_some(Clue::Dtype(held)))
        .explaining(size.filter(|_| held.size() != array.read.size()));
    match array.converted(facts, held) {
        Some(edits) => hypothesis.repair(RepairKind::Convert(array.read), edits, Prediction::Clean),
        None => hypothesis,
    }
}

/// Most of the indexes are out of range as the kernel reads them, and none is as another type.
fn misread_index<'a>(
    facts: &Facts<'a>,
    cell: Cell<'a>,
    valid: &RangeInclusive<i64>,
) -> Option<Hypothesis> {
    let array = array_of(facts, &cell, Encoding::Signed(cell.load.size))?;
    let whole = |value: &Scalar| match value.float() {
        Some(float) => (float.fract() == 0.0).then_some(float as i64),
        None => Some(value.rank()),
    };
    let is_valid = |value: &Scalar| whole(value).is_some_and(|it| valid.contains(&it));
    let is_sentinel = |value: &Scalar| whole(value).is_some_and(|it| SENTINELS.contains(&it));
    let guesses = match cell.load.size {
        8 => vec![Encoding::Signed(4), Encoding::Double, Encoding::Single],
        4 if *valid.end() <= LONGEST_SHORT_TABLE => vec![Encoding::Signed(2), Encoding::Single],
        4 => vec![Encoding::Single],
        _ => Vec::new(),
    };
    let types = array.dtype().map_or(guesses, |dtype| vec![dtype]);
    types.into_iter().filter(|held| differ(*held, array.read)).find_map(|held| {
        let values = array.sample(facts, held);
        let (good, others): (Vec<_>, Vec<_>) = values.iter().copied().partition(is_valid);
        (others.iter().all(is_sentinel) && good.len() > others.len()).then_some(())?;
        // Right indexes into a short table are valid in halves too, with a zero between each two.
        let spanned = values.len() * held.size() as usize / array.read.size() as usize;
        let as_read = Vec::from_iter(array.sample(facts, array.read).into_iter().take(spanned));
        let bad = as_read.iter().filter(|it| !is_valid(it) && !is_sentinel(it)).count();
        let uppers = Vec::from_iter(values.iter().skip(1).step_by(2).copied());
        // A tensor of narrower elements may be a workspace, and any byte is an index into most tables.
        let is_typed = array.dtype().is_some()
            && (held.size() >= array.read.size() || array.is_exactly(held.size()));
        let is_mostly_bad =
            held.size() > 1 && !kinds(&uppers).is_empty() && 4 * bad >= as_read.len();
        (is_typed || is_mostly_bad).then_some(())?;
        // Two small halves make up 8 bytes far more seldom than they make up 4.
        let fewest = if cell.load.size == 8 { 2 } else { FEWEST_TELLING };
        let is_sure = is_typed || kinds(&uppers).len() >= fewest;
        let standing = if is_sure { Standing::Apparent } else { Standing::Conjecture };
        let most = if is_sure { Confidence::Confirmed } else { Confidence::Likely };
        let hypothesis = blaming(facts, standing, (&array, &cell), held)?;
        Some(hypothesis.explaining([Clue::ValidAs(held)]).at_most(most))
    })
}

/// A value that steers the kernel is a part of an element, or is made of two.
fn misread_value<'a>(facts: &Facts<'a>, cell: Cell<'a>) -> Option<Hypothesis> {
    let (size, argument) = (cell.load.size, argument_of(facts, &cell));
    let is_pointer =
        facts.pointers().iter().any(|it| it.cell.is_some_and(|it| it.id() == cell.id()));
    (!is_pointer && factors(&cell.load.address).into_iter().any(address::varies)).then_some(())?;
    let read = scalar_read(facts, argument, cell.load.at, size).unwrap_or(Encoding::Signed(size));
    let array = array_of(facts, &cell, read)?;
    let (held, clue) = match (array.dtype(), array.reading(facts)) {
        (Some(dtype), _) if dtype.size() > 1 && array.is_exactly(dtype.size()) => (dtype, None),
        (None, Reading::Pairs(held)) if held.is_float() => (held, Some(Clue::PlausibleAs(held))),
        (dtype, _) => {
            let held =
                array.wider(facts).filter(|it| dtype.is_none_or(|dtype| !differ(dtype, *it)))?;
            (held, Some(Clue::PlausibleAs(held)))
        }
    };
    // A kernel may take a tensor apart on purpose, but then it goes through all of its bytes.
    let covers_all = array.is_exactly(size);
    let has_room = array.count.checked_mul(held.size().into())? <= array.room();
    (held.size() != size && has_room && !covers_all).then_some(())?;
    Some(blaming(facts, Standing::Conjecture, (&array, &cell), held)?.explaining(clue))
}

/// The buffer has just the launch's elements, if they are narrower than the kernel reads.
fn overrun<'a>(facts: &Facts<'a>, extent: &Extent<'a>) -> Option<Hypothesis> {
    let (buffer, size) = (extent.buffer, u32::try_from(extent.unit).ok()?);
    let is_forward = extent.wanted.start >= 0 && extent.grows_steadily();
    (is_forward && matches!(size, 2 | 4 | 8)).then_some(())?;
    let scalar = scalar_read(facts, extent.argument, facts.explanation()?.at, size);
    let (start, count) = (u64::try_from(extent.start).ok()?, extent.reach().div_ceil(extent.unit));
    // Machine code does not say that it loads a float, but data that is pairs of halves does.
    // With data that says nothing, the other type must still be ruled out.
    let scalar = scalar.or_else(|| {
        let floats = Array { buffer, start, count, read: Encoding::Single };
        let may_be_float = size == 4 && floats.dtype().is_none() && computes_only_singles(facts);
        let may_be_halves = || match floats.reading(facts) {
            Reading::Pairs(_) => true,
            reading => reading == Reading::Open && floats.is_exactly(2),
        };
        (may_be_float && may_be_halves()).then_some(floats.read)
    });
    let array = Array { buffer, start, count, read: scalar.unwrap_or(Encoding::Signed(size)) };
    let mistake = |held| {
        let effect = Misreading::Overrun { elements: count };
        ElementType { buffer: buffer.id, read: array.read, held, effect }
    };
    let sizes_agree = |hypothesis: Hypothesis| {
        hypothesis
            .argument(extent.argument)
            .blame(CallRole::Allocated, buffer.made.stack)
            .explaining(extent.partial_element(facts))
            .explaining(extent.count_is_right(facts))
    };
    let known = |held| {
        let hypothesis = Hypothesis::new(Standing::Apparent, mistake(Held::Known(held)));
        sizes_agree(converting(facts, hypothesis, &array, held))
    };
    let was_written = facts.case.writers(buffer, buffer.range()).next().is_some();
    if let Some(held) = array.dtype() {
        let fits = count.checked_mul(held.size().into())? <= array.room();
        // Bytes are also what a workspace is made of, and two floats may be a vector.
        let is_raw = held.size() == 1;
        let is_sure = scalar.is_some() && !is_raw;
        let is_possible = if is_raw { was_written } else { !held.is_float() };
        (fits && (is_sure || is_possible && array.is_exactly(held.size()))).then_some(())?;
        let most = if is_sure { Confidence::Confirmed } else { Confidence::Likely };
        return Some(known(held).at_most(most));
    }
    // A longer copy shows that the host has as many bytes as the kernel wants.
    (scalar.is_some() && extent.longer_call(facts).is_none()).then_some(())?;
    let reading = if was_written { array.reading(facts) } else { Reading::Open };
    match reading {
        Reading::Pairs(held) if count.checked_mul(held.size().into())? <= array.room() => {
            // A 64-bit key may well be two numbers.
            let is_sure = held.is_float() && array.is_exactly(held.size());
            let most = if is_sure { Confidence::Confirmed } else { Confidence::Likely };
            Some(known(held).explaining([Clue::PlausibleAs(held)]).at_most(most))
        }
        _ if array.is_exactly(1) && filled(facts, buffer).is_some() && array.is_noise(facts) => {
            Some(known(Encoding::Unsigned(1)).at_most(Confidence::Likely))
        }
        Reading::Open if size > 2 && array.is_exactly(size / 2) => {
            let hypothesis = Hypothesis::new(Standing::Fits, mistake(Held::Perhaps(size / 2)));
            Some(sizes_agree(hypothesis).prior(UNSUPPORTED_PRIOR))
        }
        _ => None,
    }
}

/// The type of an access of `size` bytes, if it is known to be of one number and not of a vector.
fn scalar_read(facts: &Facts, argument: Option<Span>, at: CodeLoc, size: u32) -> Option<Encoding> {
    if let Some(declared) = facts.declared_element(argument) {
        return (declared.size() == size).then_some(declared);
    }
    let accessed = facts.code?.value_type(at).filter(|ty| u32::from(ty.bits) == 8 * size)?;
    let buffer = argument.and_then(|span| facts.case.live_at(facts.case.launch()?.value(span)));
    let dtype = buffer.and_then(dtype);
    match size {
        8 if accessed.is_float() => Some(Encoding::Double),
        4 if accessed.is_float() => Some(Encoding::Single),
        8 if dtype.is_none_or(Encoding::is_float)
            && computes_only(facts, "f64", &[&["f64", "f32"]]) =>
        {
            Some(Encoding::Double)
        }
        4 if dtype == Some(Encoding::Half) && computes_only_singles(facts) => {
            Some(Encoding::Single)
        }
        _ => None,
    }
}

/// Machine code moves only bits, but a kernel must convert narrower floats to compute with them.
fn computes_only(facts: &Facts, wide: &str, narrow: &[&[&str]]) -> bool {
    let has = |modifiers: &[&str]| facts.has_instruction(modifiers);
    facts.lifted().is_some() && has(&[wide]) && !narrow.iter().any(|it| has(it))
}

fn computes_only_singles(facts: &Facts) -> bool {
    computes_only(facts, "f32", &[&["f16"], &["f16x2"], &["bf16"], &["bf16x2"]])
}

/// A sign makes no difference to an index.
fn differ(a: Encoding, b: Encoding) -> bool {
    a.size() != b.size() || a.is_float() != b.is_float()
}

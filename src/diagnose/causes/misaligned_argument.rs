//! An argument is packed at the wrong offset of the parameter buffer.

use crate::capsule::{Launch, Symptom, words};
use crate::diagnose::input::Storage;
use crate::diagnose::mistake::{MisalignedArgument, StructId};
use crate::diagnose::{CallRole, Clue, Facts, Hypothesis, Standing};
use crate::finding::{Edit, Prediction, RepairKind};
use crate::trace::{Packing, Span};

/// A larger buffer is data and not a struct of settings, and is too costly to search at every offset.
const LARGEST_STRUCT: u64 = 1 << 20;

pub fn examine(facts: &Facts, found: &mut Vec<Hypothesis>) -> Option<()> {
    let launch = facts.case.launch()?;
    found.extend(whole_arguments(facts, launch).or_else(|| struct_field(facts, launch)));
    Some(())
}

/// Where the host put each argument, and whether that is on record or only inferred.
fn host_layout(facts: &Facts, launch: &Launch) -> Option<(Vec<Span>, bool)> {
    let expected: Vec<_> = launch.spans().collect();
    if let Packing::Legacy(writes) = &launch.call.packing {
        let mut written: Vec<_> = writes.iter().map(|write| write.span).collect();
        written.sort_by_key(|span| span.offset);
        if written.iter().map(|span| span.size).eq(expected.iter().map(|span| span.size)) {
            return Some((written, true));
        }
    } else if launch.call.packing != Packing::Extra {
        return None;
    }
    let pointers = |layout: &[Span]| {
        let words = layout.iter().filter(|span| span.size == 8);
        words.filter(|&&span| facts.case.live_at(launch.value(span)).is_some()).count()
    };
    let fits_length = |layout: &[Span]| {
        let end = layout.last().map_or(0, |last| last.range().end);
        (end..=end.next_multiple_of(8)).contains(&launch.call.buffer.len())
    };
    // With no padding, with 4-byte alignment for everything, and with a slot of 8 for each.
    let packed = [1, 4, 8].map(|alignment| {
        let place = |end: &mut u32, span: &Span| {
            let offset = end.checked_next_multiple_of(alignment)?;
            *end = offset.checked_add(span.size)?;
            Some(Span { offset, size: span.size })
        };
        expected.iter().scan(0, place).collect::<Vec<_>>()
    });
    let score = |layout: &[Span]| (pointers(layout), fits_length(layout));
    let best = packed.into_iter().rev().max_by_key(|layout| score(layout))?;
    // One argument too many makes a buffer as long as wider slots would, but leaves no gaps.
    let gapless = best.windows(2).any(|pair| {
        let end = pair[0].offset + pair[0].size;
        !matches!(launch.value(Span { offset: end, size: pair[1].offset - end }), 0 | 0xffff_ffff)
    });
    let is_distinct = pointers(&best) > pointers(&expected) || !gapless;
    (is_distinct && score(&best) > score(&expected)).then_some((best, false))
}

fn whole_arguments(facts: &Facts, launch: &Launch) -> Option<Hypothesis> {
    let (layout, recorded) = host_layout(facts, launch)?;
    let moved: Vec<_> =
        launch.spans().zip(layout.iter().copied()).filter(|(read, put)| read != put).collect();
    let &(read, put) = moved.first()?;
    let mut edits = Vec::new();
    for (read, put) in &moved {
        let bytes = launch.call.buffer.iter().skip(put.offset as usize).take(put.size as usize);
        edits.push(Edit::Argument { offset: read.offset, bytes: bytes.copied().collect() });
    }
    let write = match &launch.call.packing {
        Packing::Legacy(writes) => writes.iter().find(|write| write.span == put),
        _ => None,
    };
    let refused = matches!(facts.case.symptom, Symptom::Refused { .. });
    let standing = if refused && write.is_some() { Standing::Seen } else { Standing::Fits };
    let mistake =
        MisalignedArgument::Argument { read, put, later: moved.len() as u64 - 1, recorded };
    let mut hypothesis = Hypothesis::new(standing, mistake)
        .explaining([Clue::Recognised])
        .argument(read)
        .blame(CallRole::Wrote, write.and_then(|write| write.stack))
        .repair(RepairKind::RepackArguments, edits, Prediction::Clean);
    hypothesis.host_layout = Some(layout);
    Some(hypothesis)
}

/// The host and the kernel disagree about a struct's padding: the pointer that the kernel wants
/// lies a few bytes from where it reads.
fn struct_field(facts: &Facts, launch: &Launch) -> Option<Hypothesis> {
    let bad = facts.bad.filter(|bad| bad.owner.is_none())?;
    let input = facts.input(bad.base?).filter(|input| input.size == 8)?;
    (!facts.is_known_address(input.value)).then_some(())?;
    let (within, bytes, read) = match input.storage {
        Storage::Argument(span) => {
            let param = launch.spans().nth(launch.signature.param_at(span.offset)?)?;
            let bytes = launch.params().get(param.range())?.to_vec();
            (StructId::Argument(param), bytes, span.offset.checked_sub(param.offset)? as usize)
        }
        Storage::Memory(at) => {
            let buffer = facts.case.live_at(at.0).filter(|buffer| buffer.size <= LARGEST_STRUCT)?;
            let mut bytes = vec![0; buffer.size as usize];
            facts.memory.read(buffer.id, 0, &mut bytes)?;
            (StructId::Buffer(buffer.id), bytes, buffer.offset_of(at.0) as usize)
        }
    };
    let misplaced =
        |&(at, word): &(usize, u64)| at % 8 != read % 8 && facts.case.live_at(word).is_some();
    let (put, _) = words(&bytes, 1).filter(misplaced).min_by_key(|(at, _)| at.abs_diff(read))?;
    let bytes = bytes.get(put..bytes.len().checked_sub(read.saturating_sub(put))?)?.to_vec();
    let edit = match input.storage {
        Storage::Argument(span) => Edit::Argument { offset: span.offset, bytes },
        Storage::Memory(address) => Edit::Memory { address, bytes },
    };
    Some(
        Hypothesis::new(Standing::Fits, MisalignedArgument::Field { within, read, put })
            .explaining([Clue::Recognised])
            .argument(input.argument)
            .repair(RepairKind::RepackStruct, vec![edit], Prediction::Clean),
    )
}

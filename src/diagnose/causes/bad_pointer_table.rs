//! The entries of a table of pointers are wrong in offset or in width.

use std::collections::HashMap;

use crate::capsule::Buffer;
use crate::cuda::DeviceAddr;
use crate::diagnose::facts::{Cell, Pointer};
use crate::diagnose::mistake::BadPointerTable;
use crate::diagnose::table::LookupTable;
use crate::diagnose::{CallRole, Clue, Facts, Hypothesis, Standing};
use crate::finding::{Edit, Prediction, RepairKind};
use crate::trace::AllocationId;

/// The sizes of types by which an offset may have been scaled once too often.
const SCALES: [u64; 5] = [2, 4, 8, 12, 16];
/// The most entries of a table whose width is questioned.
const MOST_NARROW: u64 = 1 << 16;

pub fn examine(facts: &Facts, found: &mut Vec<Hypothesis>) -> Option<()> {
    let pointer = *facts.pointers().first()?;
    let cell = pointer.cell.filter(|cell| cell.load.size == 8)?;
    let table = LookupTable::around(facts, cell)?;
    let finish = |hypothesis: Hypothesis| {
        let writer = facts.writer_stack(&cell);
        hypothesis.argument(pointer.argument).blame(CallRole::WroteTable, writer)
    };
    found.extend(too_narrow(facts, &table).map(finish));
    found.extend(scaled(facts, &table).map(finish));
    found.extend(leads_nowhere(facts, &pointer, &table).map(finish));
    Some(())
}

fn too_narrow(facts: &Facts, table: &LookupTable) -> Option<Hypothesis> {
    let Cell { buffer, .. } = table.cell;
    let resolves = |entry: &u64| facts.is_known_address(*entry);
    if !table.is_dense() || table.entries.iter().take(MOST_NARROW as usize).any(resolves) {
        return None;
    }
    let read = |step: u64| {
        let halves = (0..(buffer.size / step).min(MOST_NARROW))
            .map_while(|n| facts.memory.number(buffer.id, n * step, 4));
        halves
            .map_while(|half| facts.widen(half as u32).filter(|_| half != 0))
            .map(|(_, whole)| whole)
            .collect::<Vec<_>>()
    };
    let (packed, spaced) = (read(4), read(8));
    let (whole, packed) = if packed.len() >= 2 && table.entries[0] >> 32 != 0xffff_ffff {
        (packed, true)
    } else if spaced.len() >= table.entries.len().min(2) {
        (spaced, false)
    } else {
        return None;
    };
    let size = buffer.size.max(8 * whole.len() as u64);
    let bytes = whole.iter().flat_map(|pointer| pointer.to_le_bytes()).collect();
    let edits = vec![
        Edit::Resize { buffer: buffer.id, size },
        Edit::Memory { address: buffer.address, bytes },
    ];
    let (entries, first_into) = (whole.len() as u64, facts.case.live_at(whole[0])?.id);
    let mistake = BadPointerTable::NarrowEntries { table: buffer.id, packed, entries, first_into };
    Some(Hypothesis::new(Standing::Fits, mistake).explaining([Clue::Recognised]).repair(
        RepairKind::WidenEntries,
        edits,
        Prediction::Clean,
    ))
}

/// For each entry, the buffer that it was computed from. An entry that strays may land anywhere,
/// even on the start of another buffer, so one that continues an even run stays with the run.
fn anchors<'a>(facts: &Facts<'a>, entries: &[u64]) -> Option<Vec<&'a Buffer>> {
    let mut steps = HashMap::<u64, usize>::new();
    entries
        .windows(2)
        .for_each(|pair| *steps.entry(pair[1].wrapping_sub(pair[0])).or_default() += 1);
    let usual = steps
        .into_iter()
        .filter(|(_, times)| *times > 1)
        .max_by_key(|&(step, times)| (times, step));
    let starts: HashMap<DeviceAddr, &Buffer> =
        facts.case.live().map(|buffer| (buffer.address, buffer)).collect();
    let mut anchors = vec![facts.case.live_at(*entries.first()?)?];
    for pair in entries.windows(2) {
        let continues = usual.is_some_and(|(step, _)| pair[1].wrapping_sub(pair[0]) == step);
        let fresh = starts.get(&DeviceAddr(pair[1])).copied().filter(|_| !continues);
        anchors.push(fresh.unwrap_or(anchors[anchors.len() - 1]));
    }
    Some(anchors)
}

/// The table from which the bad pointer was loaded, and the offset of each entry in it that lies
/// outside the buffer that it was computed from.
pub fn strays(facts: &Facts) -> Option<(AllocationId, Vec<u64>)> {
    let cell = facts.pointers().first()?.cell.filter(|cell| cell.load.size == 8)?;
    let table = LookupTable::around(facts, cell)?;
    let entries = table.entries.iter().zip(anchors(facts, &table.entries)?).zip(table.offsets());
    let outside = entries.filter(|((entry, anchor), _)| !anchor.range().contains(entry));
    Some((cell.buffer.id, outside.map(|(_, offset)| offset).collect()))
}

fn scaled(facts: &Facts, table: &LookupTable) -> Option<Hypothesis> {
    let anchors = anchors(facts, &table.entries)?;
    let offsets = table
        .entries
        .iter()
        .zip(&anchors)
        .map(|(entry, anchor)| entry.wrapping_sub(anchor.address.0));
    let offsets: Vec<_> = offsets.zip(anchors.iter().copied()).collect();
    let outside =
        |scale: u64| offsets.iter().filter(move |(offset, anchor)| offset / scale >= anchor.size);
    let &(_, overrun) = outside(1).next()?;
    let divides = |scale: u64| offsets.iter().all(|(offset, _)| offset % scale == 0);
    let scale =
        SCALES.into_iter().find(|&scale| divides(scale) && outside(scale).next().is_none())?;
    let repaired: Vec<_> = offsets
        .iter()
        .map(|(offset, anchor)| anchor.address.0.wrapping_add(offset / scale))
        .collect();
    let step = offsets.iter().map(|(offset, _)| *offset).filter(|offset| *offset > 0).min()?;
    let mistake = BadPointerTable::Scaled {
        table: table.cell.buffer.id,
        buffer: overrun.id,
        scale,
        step,
        entries: offsets.len() as u64,
        outside: outside(1).count() as u64,
    };
    let edits = vec![table.rewritten(facts, &repaired)?];
    // Each piece may have padding after it, but no more than it has data.
    let expect = Prediction::Fills { buffer: overrun.id, slack: step / scale / 2 };
    Some(Hypothesis::new(Standing::Fits, mistake).explaining([Clue::Recognised]).repair(
        RepairKind::DivideOffsets(scale),
        edits,
        expect,
    ))
}

/// The entry is not null, freed or the host's, for each of which there is a better answer.
fn leads_nowhere(facts: &Facts, pointer: &Pointer, table: &LookupTable) -> Option<Hypothesis> {
    let known = pointer.value == 0 || facts.is_known_address(pointer.value);
    if known || facts.bad?.owner.is_some() || facts.is_setting(&table.cell) {
        return None;
    }
    let mistake = BadPointerTable::WildEntry {
        pointer: pointer.id(),
        value: DeviceAddr(pointer.value),
        evidence: facts.pointer_evidence(),
        provenance: facts.provenance_of(&table.cell),
    };
    Some(Hypothesis::new(Standing::Fits, mistake))
}

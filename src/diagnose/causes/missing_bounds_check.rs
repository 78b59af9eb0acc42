//! Threads beyond the data touch memory: there is no bounds check, or it is off by one.

use crate::diagnose::address::{Bound, factors, lone, step, varies};
use crate::diagnose::extent::Extent;
use crate::diagnose::length::step_of;
use crate::diagnose::mistake::{BoundsFlaw, MissingBoundsCheck, Quantity};
use crate::diagnose::{Facts, Hypothesis, Rival, Standing};
use crate::finding::{Atom, Factor, Relation, Term, ThreadFault};
use crate::frameworks::is_library_kernel;

/// How many entries are read to tell an array of offsets from data.
const OFFSETS_READ: u64 = 64;

pub fn examine(facts: &Facts, found: &mut Vec<Hypothesis>) -> Option<()> {
    let extent = Extent::of(facts).filter(|extent| extent.counted_as_bytes().is_none())?;
    // Thrust and CUB keep to the ranges that they are given.
    let (kernel, source) = (&extent.bad.launch.signature.name, &facts.explanation()?.source);
    let is_library = is_library_kernel(kernel, source.iter().map(|line| line.file.as_str()));
    (!is_library || extent.stated_size().is_some()).then_some(())?;
    let hypothesis = before_the_start(&extent).or_else(|| {
        (extent.overrun() > 0).then_some(())?;
        off_by_one(facts, &extent)
            .or_else(|| last_chunk(&extent))
            .or_else(|| no_check(facts, &extent))
            .or_else(|| loose_check(facts, &extent))
            .or_else(|| beyond_the_check(facts, &extent))
    })?;
    found.push(hypothesis.argument(extent.argument));
    Some(())
}

/// Whether the arguments ask for more than the buffer has, and so the kernel is right to.
fn is_asked_for(extent: &Extent) -> bool {
    extent.stated_need().is_some_and(|need| !need.of_grid && need.bytes() > extent.room())
}

fn mistake(extent: &Extent, flaw: BoundsFlaw) -> MissingBoundsCheck {
    let stated = extent.stated_size().map(|length| length.product.clone());
    MissingBoundsCheck { buffer: extent.buffer.id, flaw, stated }
}

/// The kernel is clearly to blame only if the launch's numbers give the length that the buffer has,
/// and do not also ask for more.
fn judged(extent: &Extent, flaw: BoundsFlaw) -> Hypothesis {
    let is_stated = extent.stated_size().is_some();
    let standing = if is_stated { Standing::Seen } else { Standing::Fits };
    let hypothesis = Hypothesis::new(standing, mistake(extent, flaw));
    if is_stated && !is_asked_for(extent) {
        hypothesis
    } else {
        hypothesis.with_rival(too_small(extent))
    }
}

fn too_small(extent: &Extent) -> Rival {
    Rival::NeedsBytes { buffer: extent.buffer.id, bytes: extent.wanted.end.max(0) as u64 }
}

/// One more step of each index: how far a slip at the edge of the data can take the address.
fn edge(extent: &Extent) -> u64 {
    let mut steps: Vec<_> = extent.moving_terms().map(|term| step_of(term).0).collect();
    steps.sort_unstable();
    steps.dedup();
    steps.into_iter().fold(0, u64::saturating_add).max(extent.bad.access.size.into())
}

/// What the address adds to its pointer in every thread.
fn shift(extent: &Extent) -> i64 {
    let offsets = extent.exact.terms.iter().filter(|term| lone(term) != extent.bad.base);
    let steady = offsets.filter(|term| !term.factors.iter().any(varies));
    steady.map(|term| term.value()).fold(0, i64::wrapping_add)
}

/// The first elements read a neighbour that they do not have. With an unsigned index that is far
/// past the end instead.
fn before_the_start(extent: &Extent) -> Option<Hypothesis> {
    let offset = extent.buffer.offset_of(extent.exact.value() as u64);
    let allowed = shift(extent).min(0).unsigned_abs().max(edge(extent));
    let inside = (0..=extent.buffer.size as i64).contains(&extent.start);
    (inside && offset < 0 && offset.unsigned_abs() <= allowed.min(extent.buffer.size))
        .then_some(())?;
    let hypothesis = judged(extent, BoundsFlaw::BelowZero { distance: offset.unsigned_abs() });
    Some(match hypothesis.rival {
        Some(_) => hypothesis.with_rival(Rival::NeedsBorder(extent.buffer.id)),
        None => hypothesis,
    })
}

/// A bounds check lets the index equal its limit, or a loop makes one round more than a count says.
fn off_by_one(facts: &Facts, extent: &Extent) -> Option<Hypothesis> {
    let stated = extent.stated_size();
    let is_at_limit = |bound: &Bound| {
        // `i <= last` is right where the buffer ends before `last`.
        let plausible = stated.is_some()
            || extent.others_that_fit(facts).is_empty()
            || !extent.others_overrun(facts).is_empty();
        let is_input = matches!(&bound.limit.terms[..], [term] if lone(term).is_some());
        bound.inclusive && is_input && plausible && bound.index.value() == bound.limit.value()
    };
    let overrun = extent.overrun();
    let flaw = match (facts.bounds().find(is_at_limit), facts.fault()?) {
        (Some(bound), _) => {
            let limit = facts.input(lone(&bound.limit.terms[0])?);
            let limit = limit.map_or_else(
                || Quantity::Formula(bound.limit.clone()),
                |input| Quantity::Input(input.id),
            );
            BoundsFlaw::Inclusive { limit, overrun }
        }
        (None, ThreadFault::Access { iterations: Some(rounds), .. }) => {
            let length = stated.filter(|length| length.count.checked_add(1) == Some(*rounds))?;
            (!is_asked_for(extent) && extent.overrun() <= length.step).then_some(())?;
            BoundsFlaw::ExtraIteration { iterations: *rounds, overrun }
        }
        _ => return None,
    };
    Some(judged(extent, flaw))
}

/// The host works through a buffer in equal chunks, and does not shorten the last.
fn last_chunk(extent: &Extent) -> Option<Hypothesis> {
    let chunk = extent.stated_need().filter(|need| !need.of_grid)?;
    let start = u64::try_from(extent.start).ok().filter(|start| *start > 0)?;
    (start.is_multiple_of(chunk.bytes()) && start < extent.buffer.size).then_some(())?;
    let flaw = BoundsFlaw::LastChunk {
        chunk: chunk.product.clone(),
        room: extent.room(),
        chunks_before: start / chunk.bytes(),
    };
    Some(Hypothesis::new(Standing::Fits, mistake(extent, flaw)).with_rival(too_small(extent)))
}

/// The most that the last block along an axis can add to the launch's reach.
fn last_block(extent: &Extent, axis: char) -> u64 {
    let blocks =
        extent.bad.grid().into_iter().find(|along| along.0 == axis).map_or(1, |along| along.1);
    match step(&extent.exact, |factor| factor.is_builtin("blockIdx", axis)).unsigned_abs() {
        // The block's number is taken apart, as into a tile's row and column.
        0 => {
            let is_tiled = |term: &&Term| {
                factors(&(*term).clone().into()).iter().any(|it| it.is_builtin("blockIdx", axis))
            };
            let tile = extent.moving_terms().filter(is_tiled).map(|term| step_of(term).0);
            tile.fold(0, u64::saturating_add).max(extent.reach().div_ceil(blocks.max(1)))
        }
        step => step,
    }
}

/// Nothing stops the threads that rounding the grid up has added.
fn no_check(facts: &Facts, extent: &Extent) -> Option<Hypothesis> {
    // A limit that comes from data is a bounds check too.
    let is_builtin = |factor: &&Factor| matches!(factor.atom, Atom::Builtin(_)) && varies(factor);
    let tests = facts.explanation()?.conditions.iter().filter(|test| {
        matches!(test.relation, Relation::Less | Relation::LessOrEqual)
            && !factors(&test.right).iter().any(is_builtin)
    });
    let checked: Vec<_> = tests.flat_map(|test| factors(&test.left)).collect();
    let used = factors(&extent.exact);
    let has =
        |among: &[&Factor], name, axis| among.iter().any(|factor| factor.is_builtin(name, axis));
    let is_open = |&(axis, ..): &(char, u64, u64)| {
        ["blockIdx", "threadIdx"]
            .iter()
            .any(|name| has(&used, name, axis) && !has(&checked, name, axis))
    };
    let open: Vec<_> = extent.bad.grid().into_iter().filter(is_open).collect();
    let rounding =
        open.iter().map(|(axis, ..)| last_block(extent, *axis)).fold(0, u64::saturating_add);
    let fitting = !extent.others_that_fit(facts).is_empty();
    let rounded = extent.overrun() < rounding && facts.evidence.coverage.is_some();
    let suits = match extent.stated_size() {
        // A grid of just the stated size has no threads to spare, and the index itself is wrong.
        Some(length) => {
            let exact = open.iter().any(|&(_, blocks, threads)| blocks * threads == length.count);
            let gridded =
                extent.stated_need().is_some_and(|need| need.of_grid && need.step == length.step);
            (rounded && (!exact || open.len() > 1) && !(fitting && is_asked_for(extent)))
                || (gridded && extent.twin(facts).is_none() && !is_asked_for(extent))
        }
        // Where every buffer is too short for the grid, the grid is the odd one out.
        None if !fitting
            && !extent.others_overrun(facts).is_empty()
            && extent.stated_need().is_some_and(|need| need.of_grid) =>
        {
            true
        }
        None => {
            // `n / threads + 1` adds a whole block, and a block for each element far more.
            let elements = extent.room() / extent.unit;
            let is_idiom = |&(_, blocks, _): &(char, u64, u64)| {
                blocks > 4 && (extent.overrun() == rounding || blocks == elements)
            };
            (rounded || open.iter().any(is_idiom))
                && !is_asked_for(extent)
                && open.iter().any(|along| {
                    has(&used, "threadIdx", along.0) && !has(&checked, "threadIdx", along.0)
                })
                && !matches_another(facts, extent)
        }
    };
    (suits && !open.is_empty()).then_some(())?;
    let (elements, excess) =
        (extent.buffer.size / extent.unit, extent.overrun().div_ceil(extent.unit));
    Some(judged(extent, BoundsFlaw::Absent { elements, excess }))
}

/// Whether another buffer has just the size that this one needs.
fn matches_another(facts: &Facts, extent: &Extent) -> bool {
    extent.others_that_fit(facts).iter().any(|other| other.size == extent.reach())
}

/// The bounds check's limit is beyond the grid, which ends within a block of the data.
fn loose_check(facts: &Facts, extent: &Extent) -> Option<Hypothesis> {
    let is_loose = |bound: &Bound| {
        extent.bad.grid().into_iter().any(|(axis, blocks, threads)| {
            let per_thread = step(bound.index, |factor| factor.is_builtin("threadIdx", axis));
            per_thread == 1
                && step(bound.index, |factor| factor.is_builtin("blockIdx", axis)) <= threads as i64
                && factors(bound.index).iter().all(|factor| matches!(factor.atom, Atom::Builtin(_)))
                && bound.limit.value() > (blocks * threads) as i64
                && extent.overrun() < last_block(extent, axis)
        })
    };
    let bound = facts.bounds().find(is_loose).filter(|_| !is_asked_for(extent))?;
    Some(judged(
        extent,
        BoundsFlaw::Loose { limit: bound.limit.clone(), overrun: extent.overrun() },
    ))
}

/// The index passes its bounds check, but the access is further on: a neighbour, the rest of a
/// vector, or an index that counts down from the length.
fn beyond_the_check(facts: &Facts, extent: &Extent) -> Option<Hypothesis> {
    let length = extent.stated_size().filter(|_| !is_asked_for(extent))?;
    let unrolled = match facts.fault()? {
        ThreadFault::Access { iterations: Some(rounds), address, .. } => {
            step(address, |factor| factor.atom == Atom::Iteration)
                .unsigned_abs()
                .saturating_mul(*rounds)
        }
        _ => 0,
    };
    let allowed = edge(extent).saturating_add(shift(extent).max(0) as u64).max(unrolled);
    if extent.overrun() > allowed.min(length.bytes() / 2) || holds_offsets(facts, extent) {
        return None;
    }
    Some(
        judged(extent, BoundsFlaw::Partial { overrun: extent.overrun() })
            .with_rival(too_small(extent)),
    )
}

/// Whether the buffer's integers rise from 0, as the starts of rows do. Such an array rightly has
/// one entry more than there are rows.
fn holds_offsets(facts: &Facts, extent: &Extent) -> bool {
    let (buffer, size) = (extent.buffer, extent.bad.access.element);
    let offsets = (0..buffer.size).step_by(size.max(1) as usize).take(OFFSETS_READ as usize);
    let entries: Vec<_> =
        offsets.map_while(|at| facts.memory.number(buffer.id, at, size)).collect();
    let small = entries.last().is_some_and(|last| (1..1 << 23).contains(last));
    let counting = entries.iter().copied().eq(0..entries.len() as u64);
    size >= 4 && small && entries[0] == 0 && entries.is_sorted() && !counting
}

//! Nothing but the size of the grid keeps the threads inside the buffer, and the grid is larger.

use super::flaw::flawed;
use crate::cuda::{Dim3, Shape};
use crate::diagnose::address::{factors, step, varies};
use crate::diagnose::extent::Extent;
use crate::diagnose::length::{Length, Role, step_of};
use crate::diagnose::mistake::{BoundsFlaw, LargeGrid};
use crate::diagnose::size_clues::{filled, stated};
use crate::diagnose::{Clue, Facts, Hypothesis, Standing};
use crate::finding::{Atom, Edit, Factor, Relation, RepairKind, Term};

/// An axis of the grid, with its blocks and their threads.
type Axis = (char, u64, u64);

pub fn hypotheses<'a>(facts: &Facts<'a>, extent: &Extent<'a>) -> Vec<Hypothesis> {
    let open = open_axes(facts, extent);
    if open.is_empty() || extent.overrun() == 0 || !extent.grows_steadily() || !facts.was_checked()
    {
        return Vec::new();
    }
    let rounding = open.iter().map(|(axis, ..)| last_block(extent, *axis));
    // Rounding up never puts a whole row of blocks beyond the data.
    let is_rounding = rounding.clone().max() != Some(extent.overrun())
        && extent.overrun() < rounding.fold(0, u64::saturating_add);
    let grid = open.iter().find_map(|axis| large_grid(extent, axis)).filter(|_| !is_rounding);

    // An array of edges or offsets has one entry more than the count.
    let length = extent.stated_size().or(extent
        .stated_sizes(1)
        .first()
        .copied()
        .filter(|it| it.role == Role::Unused));
    let flaw = BoundsFlaw::Absent {
        elements: extent.buffer.size / extent.record,
        excess: extent.overrun().div_ceil(extent.record),
        untested: length.filter(|it| it.role == Role::Unused).map(|it| it.product.clone()),
        grid,
    };
    // Where the kernel does test a count that asks for more, the grid is not what takes it so far.
    let is_asked_for = extent.asked_for().is_some();
    let has_company = !extent.others_overrun(facts).is_empty();
    let is_the_data =
        length.is_some_and(|it| it.role == Role::Unused) && filled(facts, extent.buffer).is_some();
    let agreed = length.filter(|_| !is_asked_for && (is_rounding || has_company || is_the_data));
    // A grid of just the stated size has no threads to spare, so the index itself is wrong.
    let is_exact = |&(_, blocks, threads): &Axis| {
        length.is_some_and(|it| it.role == Role::Tested && it.count == blocks * threads)
    };
    if open.iter().all(is_exact) {
        return Vec::new();
    }
    let absent = flawed(facts, extent, Standing::Apparent, flaw)
        .explaining(length.map(stated))
        .explaining(agreed.map(|length| Clue::AgreedSize(length.product.clone())))
        .explaining(facts.grid_change())
        .explaining(shorter_copy(facts, extent));
    let usual = if is_asked_for { -4 } else { 0 };
    let mut stories =
        vec![absent.clone().prior(usual - 1).explaining(extent.count_is_a_capacity(facts))];
    stories.push(match grid {
        _ if is_rounding => absent.prior(usual + 3),
        // As in `n / threads + 1`, or a grid for the size in bytes.
        Some(LargeGrid { blocks, enough, .. })
            if blocks.is_multiple_of(enough) || blocks == enough + 1 =>
        {
            let clue = extent.size_is_count(facts).unwrap_or(Clue::NearMiss);
            absent.prior(usual - i32::from(!has_company)).explaining([clue])
        }
        _ => absent.prior(usual).explaining(extent.size_is_count(facts)),
    });
    stories.extend(exchanged_axes(facts, extent, &open));
    stories
}

/// The grid has the blocks of one axis on another.
fn exchanged_axes<'a>(facts: &Facts<'a>, extent: &Extent<'a>, open: &[Axis]) -> Option<Hypothesis> {
    let shape = extent.bad.launch.call.shape;
    let (x, y) = (shape.grid.y, shape.grid.x);
    let grid = open.iter().find_map(|axis| large_grid(extent, axis));
    let has_both = ['x', 'y'].into_iter().all(|axis| {
        factors(&extent.exact).iter().any(|factor| factor.is_builtin("blockIdx", axis))
    });
    let fits = |it: &LargeGrid| has_both && it.axis != 'z' && it.enough == u64::from(x.min(y));
    let LargeGrid { axis, blocks, enough } = grid.filter(fits)?;
    let exchanged = Shape { grid: Dim3 { x, y, ..shape.grid }, ..shape };
    let flaw = BoundsFlaw::ExchangedAxes(LargeGrid { axis, blocks, enough });
    // A row may have padding, but less than it has data.
    let expect = extent.fills((extent.row(&[]) / 2).saturating_sub(1));
    Some(
        flawed(facts, extent, Standing::Conjecture, flaw)
            .prior(2)
            .explaining([Clue::GridFitsExchanged])
            .explaining(extent.size_is_count(facts))
            .explaining(facts.only_grid_was(exchanged.grid).or(facts.grid_change()))
            .repair(RepairKind::Grid(exchanged.grid), vec![Edit::Shape(exchanged)], expect),
    )
}

fn shorter_copy<'a>(facts: &Facts<'a>, extent: &Extent<'a>) -> Option<Clue> {
    let need = extent.stated_need()?;
    let of_sibling = extent.shorter_copy(facts, extent.room() / need.step.max(1), need.count);
    // In a workspace the data is what was copied, if an argument or the grid is for that.
    of_sibling.or_else(|| {
        let (copy, size) = extent.own_shorter_copy(facts)?;
        let is_for = |count: u64| count > 1 && extent.grid_covers(count);
        let is_given = |length: &Length| length.role == Role::Unused && length.bytes() == size;
        (need.role == Role::Grid
            && (is_for(size)
                || is_for(size / need.step.max(1))
                || extent.lengths().iter().any(is_given)))
        .then_some(copy)
    })
}

/// The axes along which the address moves, and no comparison stopped the failing thread.
fn open_axes(facts: &Facts, extent: &Extent) -> Vec<Axis> {
    // A limit that comes from data is a bounds check too.
    let is_builtin = |factor: &&Factor| matches!(factor.atom, Atom::Builtin(_)) && varies(factor);
    let conditions = facts.explanation().into_iter().flat_map(|found| &found.conditions);
    let tests = conditions.filter(|test| {
        matches!(test.relation, Relation::Less | Relation::LessOrEqual)
            && !factors(&test.right).iter().any(is_builtin)
    });
    let checked = Vec::from_iter(tests.flat_map(|test| factors(&test.left)));
    let used = factors(&extent.exact);
    let has =
        |among: &[&Factor], name, axis| among.iter().any(|factor| factor.is_builtin(name, axis));
    let is_open = |&(axis, blocks, threads): &Axis| {
        [("blockIdx", blocks), ("threadIdx", threads)]
            .iter()
            .any(|(name, count)| *count > 1 && has(&used, name, axis) && !has(&checked, name, axis))
    };
    extent.bad.grid().into_iter().filter(is_open).collect()
}

/// The fewer blocks along an axis that would keep the launch inside the buffer, and fill it.
fn large_grid(extent: &Extent, &(axis, blocks, _): &Axis) -> Option<LargeGrid> {
    let block =
        Some(last_block(extent, axis)).filter(|block| extent.room().is_multiple_of(*block))?;
    let enough = Some(extent.room().checked_div(block)?).filter(|it| (1..blocks).contains(it))?;
    Some(LargeGrid { axis, blocks, enough })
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

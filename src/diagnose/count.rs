//! The limits that end a launch beyond its buffer, and the lower ones that would fit.

use super::address::{Bound, factors, indexes_of_grid, lone, step, varies};
use super::clue::Clue;
use super::extent::Extent;
use super::facts::Facts;
use super::input::Input;
use super::mistake::{Excess, Quantity};
use super::size_clues::is_round;
use crate::finding::{Atom, Factor};

/// A limit of the launch, and the lower one that would keep it inside the buffer.
#[derive(Clone)]
pub struct Count {
    pub limit: Quantity,
    /// The input that it is, if a repair can change that alone.
    pub input: Option<Input>,
    pub value: u64,
    pub meant: u64,
    /// How far the launch counts: to the limit, unless the grid ends first.
    needs: u64,
    /// The copy of the buffer that `meant` is taken from, if it is not from the buffer's size.
    copy: Option<Clue>,
    /// The bytes that one more adds to the launch's reach.
    step: u64,
    /// The blocks along its axis and the indexes in each, if it stops an index in the grid.
    grid: Option<(u64, u64)>,
}

/// One way in which a count could have become too large.
pub struct Slip {
    pub excess: Excess,
    pub prior: i32,
    /// What that way explains, and no other.
    pub clues: Vec<Clue>,
}

impl Count {
    pub fn all<'a>(facts: &Facts<'a>, extent: &Extent<'a>) -> Vec<Self> {
        let mut counts =
            Vec::from_iter(facts.bounds().filter_map(|it| of_bound(facts, extent, &it)));
        if counts.is_empty() {
            counts.extend(of_length(facts, extent));
        }
        let copied = counts.iter().filter_map(|count| as_copied(facts, extent, count));
        copied.chain(counts.iter().cloned()).collect()
    }

    /// What shows that `meant` is the data's length, however the count came to differ from it.
    pub fn is_too_large<'a>(&self, facts: &Facts<'a>, extent: &Extent<'a>) -> Vec<Clue> {
        let copy = self.copy.clone().or_else(|| extent.shorter_copy(facts, self.meant, self.needs));
        // The data may as well have grown, so what has changed is never a witness here.
        let earlier = self.input.as_ref().and_then(|input| facts.undoes(&[(input, self.meant)]));
        copy.into_iter().chain(grid_for_less(self)).chain(earlier.map(|_| Clue::Changed)).collect()
    }

    pub fn slips<'a>(&self, facts: &Facts<'a>, extent: &Extent<'a>) -> Vec<Slip> {
        slips(facts, extent, self)
    }
}

/// A comparison whose index moves the address. Where the failing thread stood gives the right limit.
fn of_bound<'a>(facts: &Facts<'a>, extent: &Extent<'a>, bound: &Bound<'a>) -> Option<Count> {
    let per_index = |factor: &Factor| {
        let (in_address, in_index) =
            (step(&extent.exact, |it| it == factor), step(bound.index, |it| it == factor));
        let bytes = in_address.checked_div(in_index)?;
        (bytes > 0 && bytes.wrapping_mul(in_index) == in_address).then_some(bytes as u64)
    };
    let moving = factors(bound.index).into_iter().filter(|factor| varies(factor));
    let bytes = moving.filter_map(per_index).min()?;
    let end = extent.buffer.offset_of(extent.exact.value() as u64);
    let last = end.checked_add(i64::from(extent.bad.access.size) - 1)?;
    let beyond = u64::try_from(last).ok()?.checked_sub(extent.buffer.size)?;
    let fits = u64::try_from(bound.index.value()).ok()?.checked_sub(beyond / bytes)?;
    let meant = fits.checked_sub(bound.inclusive.into()).filter(|meant| *meant > 0)?;
    let value = u64::try_from(bound.limit.value()).ok().filter(|value| *value > meant)?;
    let needs = meant.checked_add(extent.overrun().div_ceil(bytes)).filter(|it| *it <= value)?;
    let inputs = factors(bound.limit).into_iter().filter(|it| !matches!(it.atom, Atom::Builtin(_)));
    let input = match &bound.limit.terms[..] {
        [term] => lone(term).and_then(|factor| facts.input(factor)),
        _ => None,
    };
    let is_of_data =
        |factor: &&'a Factor| matches!(factor.atom, Atom::Load(_)) && facts.input(factor).is_none();
    (!inputs.clone().any(|factor| is_of_data(&factor))).then_some(())?;
    let grid = extent.bad.grid().into_iter().find_map(|axis| indexes_of_grid(bound.index, axis));
    let has = |is_it: fn(&Atom) -> bool| factors(&extent.exact).iter().any(|it| is_it(&it.atom));
    let loops = has(|atom| *atom == Atom::Iteration);
    let strides = has(|atom| matches!(atom, Atom::Builtin(name) if name.starts_with("gridDim")));
    // The limit is the one that ends the launch, unless the grid does, with no loop over it.
    let ends_with_grid = match grid {
        Some((blocks, threads)) if !extent.partial => needs == blocks * threads && !strides,
        _ => !loops,
    };
    (needs == value || ends_with_grid).then_some(())?;
    Some(Count {
        needs,
        copy: None,
        limit: input
            .as_ref()
            .map_or(Quantity::Formula(bound.limit.clone()), |it| Quantity::Input(it.id)),
        input: input.filter(|input| !input.is_in(&extent.exact)),
        value,
        meant,
        step: bytes,
        grid,
    })
}

/// The compiler leaves no plain comparison in an unrolled loop, but the launch ends at the count.
fn of_length<'a>(facts: &Facts<'a>, extent: &Extent<'a>) -> Option<Count> {
    let need = extent.asked_for()?;
    let input = facts.counts().into_iter().find(|input| {
        input.value == need.count && need.product.0.first() == Some(&Quantity::Input(input.id))
    })?;
    let meant = need.count.checked_sub(extent.overrun().div_ceil(need.step.max(1)))?;
    (meant > 0 && need.step > 0).then(|| Count {
        limit: Quantity::Input(input.id),
        input: Some(input).filter(|input| !input.is_in(&extent.exact)),
        value: need.count,
        needs: need.count,
        copy: None,
        meant,
        step: need.step,
        grid: None,
    })
}

/// The buffer is a workspace, and the data is what was copied. A kernel may as well fill the rest
/// itself, so the count or the grid has to follow from the copy's size.
fn as_copied<'a>(facts: &Facts<'a>, extent: &Extent<'a>, count: &Count) -> Option<Count> {
    let (copy, size) = extent.own_shorter_copy(facts)?;
    let meant = size.is_multiple_of(count.step).then_some(size / count.step)?;
    let count = Count { meant, copy: Some(copy), ..count.clone() };
    let is_slip = |Slip { excess, .. }: &Slip| {
        matches!(excess, Excess::InBytes | Excess::OfScalars { .. } | Excess::RoundedUp { .. })
    };
    let follows =
        grid_for_less(&count).is_some() || slips(facts, extent, &count).iter().any(is_slip);
    (meant > 1 && follows).then_some(count)
}

/// The host sized the grid for what the buffer holds, so it knew the right count. In a loop over
/// the grid, which may be of any size, that says nothing.
fn grid_for_less(count: &Count) -> Option<Clue> {
    let (blocks, threads) = count.grid?;
    let covers = |count: u64| [count.div_ceil(threads), count / threads + 1].contains(&blocks);
    (count.needs <= blocks * threads && covers(count.meant) && count.value > blocks * threads)
        .then_some(Clue::GridForOther { count: count.meant })
}

/// Each way in which the count could have become so large, how common that is, and what it explains.
fn slips<'a>(facts: &Facts<'a>, extent: &Extent<'a>, count: &Count) -> Vec<Slip> {
    let Count { value, meant, step, .. } = *count;
    let mut all = Vec::new();
    // Data hardly grows to just the bytes or the scalars that it had, in buffers that stay as they are.
    let was_meant = count.input.as_ref().and_then(|input| facts.undoes(&[(input, meant)]));
    let earlier = was_meant.and(facts.same_buffer(extent));
    let is_whole = value == meant.saturating_mul(step)
        || extent
            .fellows(facts)
            .iter()
            .any(|other| other.size == value && value.is_multiple_of(meant));
    if step > 1 && (is_whole || value == extent.room()) {
        // A count that is a whole number of elements by chance is rare, unless it is a round one.
        let clue = extent.size_is_count(facts).unwrap_or(Clue::NearMiss);
        let prior = match (is_whole, is_round(value)) {
            (true, false) => 1,
            (true, true) => -1,
            (false, _) => -2,
        };
        all.push((Excess::InBytes, prior, [clue].into_iter().chain(earlier.clone()).collect()));
    }
    let (lanes, is_vector) = (value / meant.max(1), step > extent.bad.access.element.into());
    if is_vector
        && step == extent.record
        && lanes > 1
        && step.is_multiple_of(lanes)
        && step > lanes
        && value / lanes == meant
    {
        all.push((
            Excess::OfScalars { lanes },
            1,
            [Clue::NearMiss].into_iter().chain(earlier).collect(),
        ));
    }
    let is_whole_steps = extent.room().is_multiple_of(step) || count.copy.is_some();
    if value == meant + 1 {
        all.push((Excess::OneMore, 0, vec![Clue::NearMiss]));
    }
    if let Some((_, threads)) = count
        .grid
        .filter(|(_, it)| is_whole_steps && meant.checked_next_multiple_of(*it) == Some(value))
    {
        all.push((Excess::RoundedUp { threads }, 3, Vec::new()));
    }
    let chunk = value.saturating_mul(step);
    if let Some(start) =
        u64::try_from(extent.start).ok().filter(|it| *it > 0 && it.is_multiple_of(chunk))
    {
        // Whole chunks less one element are as well a buffer that is one short.
        let clues = Vec::from_iter((value - meant > 1).then_some(Clue::Recognised));
        all.push((Excess::LastChunk { chunks_before: start / chunk }, 3, clues));
    }
    all.push(match extent.siblings(facts).first() {
        Some(other) => (Excess::Capacity(other.id), -1, extent.count_is_a_capacity(facts)),
        None => (Excess::Unknown, -1, Vec::new()),
    });
    all.into_iter().map(|(excess, prior, clues)| Slip { excess, prior, clues }).collect()
}

//! An index that the kernel loads from memory is out of range.

use crate::capsule::count;
use crate::diagnose::address::{factors, step};
use crate::diagnose::extent::Extent;
use crate::diagnose::table::Table;
use crate::diagnose::{Facts, Hypothesis, Standing};
use crate::finding::{Atom, Cause, Factor, Formula, Prediction, Relation};

pub fn examine(facts: &Facts, found: &mut Vec<Hypothesis>) -> Option<()> {
    let extent = Extent::of(facts)?;
    found.extend(loaded_index(facts, &extent).or_else(|| loaded_limit(facts, &extent)));
    Some(())
}

/// How far the address moves for each step of `index`, also where the product wrapped.
fn scale(formula: &Formula, index: &Factor) -> i64 {
    let wrapped =
        formula.terms.iter().flat_map(|term| &term.factors).map(|outer| match &outer.atom {
            Atom::Wrapped(wrap) => {
                scale(&wrap.exact, index).wrapping_mul(step(formula, |factor| factor == outer))
            }
            _ => 0,
        });
    wrapped.fold(step(formula, |factor| factor == index), i64::wrapping_add)
}

fn loaded_index(facts: &Facts, extent: &Extent) -> Option<Hypothesis> {
    let (bad, buffer) = (extent.bad, extent.buffer);
    let room = buffer.range().end.checked_sub(bad.base?.value as u64)?;
    let (index, cell, limit) = factors(bad.address).into_iter().find_map(|index| {
        let Atom::Load(load) = &index.atom else { return None };
        let scale = u64::try_from(scale(bad.address, index)).ok().filter(|scale| *scale > 0)?;
        let limit = room.div_ceil(scale);
        (Some(index) != bad.base && index.value as u64 >= limit).then_some((
            index,
            facts.cell(load)?,
            limit,
        ))
    })?;
    let table = Table::around(facts, cell)?;
    let outside = table.entries.iter().filter(|entry| **entry >= limit).count();
    let highest = table.entries.iter().copied().max()?;
    // Most of the indexes being too large, and none wild, speaks of the buffer and not of them.
    if outside * 3 > table.entries.len()
        && outside > 1
        && highest < limit.saturating_mul(extent.unit.max(2))
    {
        return None;
    }
    let (name, elements) = (facts.cell_name(&cell, "index"), count(limit, "element"));
    let summary =
        format!("{name} is {}, but it indexes {}, which has {elements}", index.value, extent.name);
    let clamped: Vec<_> =
        table.entries.iter().map(|&entry| if entry < limit { entry } else { 0 }).collect();
    let hypothesis = Hypothesis::new(Cause::BadIndex, Standing::Fits, summary)
        .argument(facts.argument_behind(index))
        .because(format!(
            "{outside} of the {} that the launch reads lie out of range",
            count(table.entries.len() as u64, "index")
        ))
        .note(facts.provenance(&cell))
        .blame("the indexes are written here", facts.writer(&cell).and_then(|record| record.stack))
        .help("validate the indexes where they are made, or have the kernel skip a sentinel")
        .repair(
            "those indexes set to 0",
            vec![table.rewritten(facts, &clamped)?],
            Prediction::Clean,
        );
    // Several different indexes that carry on from the last valid one may be the right ones.
    let mut just_beyond =
        table.entries.iter().filter(|entry| (limit..limit.saturating_mul(2)).contains(entry));
    let first = just_beyond.next();
    Some(if just_beyond.any(|entry| Some(entry) != first) {
        hypothesis.or_else(
            Cause::UndersizedAllocation,
            format!("{} should have {}", extent.name, count(highest.saturating_add(1), "element")),
        )
    } else {
        hypothesis
    })
}

/// A loop runs to a limit that was loaded, as over a row of a sparse matrix.
fn loaded_limit(facts: &Facts, extent: &Extent) -> Option<Hypothesis> {
    let elements = extent.buffer.size / extent.unit;
    let mut conditions = facts
        .explanation()?
        .conditions
        .iter()
        .rev()
        .filter(|condition| condition.relation == Relation::Less);
    let (limit, cell) = conditions.find_map(|condition| {
        factors(&condition.right).into_iter().find_map(|limit| match &limit.atom {
            Atom::Load(load) if limit.value > elements as i64 => Some((limit, facts.cell(load)?)),
            _ => None,
        })
    })?;
    let summary = format!(
        "{} is {} and bounds a loop over {}, which has {}",
        facts.cell_name(&cell, "value"),
        limit.value,
        extent.name,
        count(elements, "element")
    );
    Some(
        Hypothesis::new(Cause::BadIndex, Standing::Fits, summary)
            .argument(facts.argument_behind(limit))
            .because("the replay's first bad access is within that limit")
            .note(facts.provenance(&cell))
            .or_else(
                Cause::UndersizedAllocation,
                format!("the limit is right and {} is too small", extent.name),
            ),
    )
}

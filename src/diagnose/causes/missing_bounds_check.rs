//! Threads beyond the data touch memory: there is no guard, or it is off by one.

use crate::capsule::{bytes, count};
use crate::diagnose::address::{axes, step, varies};
use crate::diagnose::extent::Extent;
use crate::diagnose::{Facts, Hypothesis, Standing};
use crate::finding::{Atom, Cause};

pub fn examine(facts: &Facts, found: &mut Vec<Hypothesis>) -> Option<()> {
    let extent = Extent::of(facts).filter(|extent| extent.counted_as_bytes().is_none())?;
    let hypothesis = off_by_one(facts, &extent)
        .or_else(|| no_guard(facts, &extent))
        .or_else(|| neighbour(facts, &extent))?;
    found.push(hypothesis.argument(extent.argument));
    Some(())
}

/// How the arguments state the buffer's length, if they do: then the buffer is as it was meant.
fn stated_length(facts: &Facts, extent: &Extent) -> Option<String> {
    let (launch, counts) = (extent.bad.launch, facts.counts());
    let is_length = |count: u64| {
        extent
            .element_sizes()
            .iter()
            .any(|size| count.checked_mul(*size) == Some(extent.buffer.size))
    };
    let mut products: Vec<_> = counts
        .iter()
        .enumerate()
        .map(|(at, (span, value))| (at, launch.label(*span), *value))
        .collect();
    for _ in 0..3 {
        if let Some((_, names, _)) = products.iter().find(|(.., value)| is_length(*value)) {
            return Some(names.clone());
        }
        let longer = products.iter().flat_map(|(from, names, product)| {
            let rest = counts.iter().enumerate().skip(*from).take(8);
            rest.filter_map(move |(at, (span, value))| {
                Some((
                    at,
                    format!("{names} * {}", launch.label(*span)),
                    product.checked_mul(*value)?,
                ))
            })
        });
        products = longer.collect();
    }
    None
}

fn judged(facts: &Facts, extent: &Extent, summary: String) -> Hypothesis {
    let hypothesis = |standing| Hypothesis::new(Cause::MissingBoundsCheck, standing, &summary);
    let name = &extent.name;
    match stated_length(facts, extent) {
        Some(length) => hypothesis(Standing::Seen)
            .because(format!("{name} has just the length that the launch is given ({length}), and the replay's bad accesses lie outside that")),
        None => hypothesis(Standing::Fits)
            .because(format!("the replay strays only at the edge of {name}, though no argument gives its length"))
            .or_else(Cause::UndersizedAllocation, format!("{name} should have {}", bytes(extent.wanted.end.abs_diff(extent.wanted.start.min(0))))),
    }
}

/// The guard lets the index equal its limit.
fn off_by_one(facts: &Facts, extent: &Extent) -> Option<Hypothesis> {
    let limit = facts.bounds().find_map(|bound| {
        bound.argument().filter(|_| bound.inclusive && bound.index.value() == bound.limit.value())
    })?;
    let limit = extent.bad.launch.argument(limit);
    let summary = format!(
        "the guard lets the index equal {limit}, so the kernel goes {} past the end of {}",
        bytes(extent.overrun()),
        extent.name
    );
    (extent.overrun() > 0).then(|| judged(facts, extent, summary).help("compare with <, not <="))
}

/// Nothing stops the threads that rounding the grid up has added.
fn no_guard(facts: &Facts, extent: &Extent) -> Option<Hypothesis> {
    let (address, shape) = (extent.bad.address, extent.bad.launch.call.shape);
    let guarded: Vec<_> = facts.bounds().flat_map(|bound| axes(bound.index)).collect();
    let unguarded: Vec<_> =
        axes(address).into_iter().filter(|axis| !guarded.contains(axis)).collect();
    let one_block = |axis: &char| {
        let along = |name: &str| {
            step(address, |factor| factor.atom == Atom::Builtin(format!("{name}.{axis}")))
        };
        let single = match axis {
            'x' => shape.grid.x,
            'y' => shape.grid.y,
            _ => shape.grid.z,
        } == 1;
        if single { u64::MAX } else { along("blockIdx").unsigned_abs() }
    };
    let rounding = unguarded.iter().map(one_block).fold(0, u64::saturating_add);
    let stated = stated_length(facts, extent).is_some() && extent.others_that_fit(facts).is_empty();
    if unguarded.is_empty() || extent.overrun() == 0 || (extent.overrun() > rounding && !stated) {
        return None;
    }
    let summary = format!(
        "no guard stops the threads beyond the data: {} has {}, and the launch goes {} past its end",
        extent.name,
        count(extent.buffer.size / extent.unit, "element"),
        count(extent.overrun().div_ceil(extent.unit), "element"),
    );
    Some(
        judged(facts, extent, summary)
            .help("compare the index with the length first: if (i < n), or a mask in Triton"),
    )
}

/// A stencil reads a neighbour that the first or last element does not have.
fn neighbour(facts: &Facts, extent: &Extent) -> Option<Hypothesis> {
    let terms = extent.bad.address.terms.iter().filter(|term| !term.factors.iter().any(varies));
    let shift = terms
        .map(|term| term.value())
        .fold(0, i64::wrapping_add)
        .wrapping_sub(extent.bad.base?.value);
    let (outside, side) = match extent.buffer.offset_of(extent.bad.access.address) {
        offset if offset < 0 => (offset, "before the start"),
        _ => (extent.overrun() as i64, "past the end"),
    };
    if outside.signum() != shift.signum() || outside.unsigned_abs() > shift.unsigned_abs() {
        return None;
    }
    stated_length(facts, extent).or((outside < 0).then(String::new))?;
    let summary = format!(
        "the index has an offset that the guard does not allow for, and goes {} {side} of {}",
        bytes(outside.unsigned_abs()),
        extent.name
    );
    let hypothesis = judged(facts, extent, summary)
        .help("leave the edge elements out, or clamp the neighbour's index");
    // An array of offsets has one element more than there are rows.
    Some(match outside > 0 {
        true => hypothesis.or_else(
            Cause::UndersizedAllocation,
            format!("{} should have room for the neighbour", extent.name),
        ),
        false => hypothesis,
    })
}

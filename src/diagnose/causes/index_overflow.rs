//! Index arithmetic wrapped before it was widened.

use crate::capsule::Buffer;
use crate::diagnose::address::{factors, step, unwrapped, varies};
use crate::diagnose::facts::BadAccess;
use crate::diagnose::mistake::{IndexOverflow, WrapEffect, WrappedSource};
use crate::diagnose::{Facts, Hypothesis, Standing};
use crate::finding::{Atom, Factor};

pub fn examine(facts: &Facts, found: &mut Vec<Hypothesis>) -> Option<()> {
    let bad = facts.bad?;
    let owner = bad.owner?;
    found.extend(in_the_kernel(facts, bad, owner).or_else(|| before_the_launch(facts, bad, owner)));
    Some(())
}

fn in_the_kernel<'a>(facts: &Facts<'a>, bad: BadAccess<'a>, owner: &Buffer) -> Option<Hypothesis> {
    let (factor, wrap) =
        factors(bad.address).into_iter().find_map(|factor| match &factor.atom {
            Atom::Wrapped(wrap) => Some((factor, wrap)),
            _ => None,
        })?;
    let (meant, exact) = (unwrapped(bad.address).value() as u64, unwrapped(&wrap.exact).value());
    let slipped_past = facts.bounds().find(|bound| {
        bound.index.value() < 0 && unwrapped(bound.index).value() >= bound.limit.value()
    });
    let in_operation = !bad.address.terms.iter().any(|term| term.factors.contains(factor));
    let (standing, effect) = if owner.range().contains(&meant) {
        (Standing::Seen, WrapEffect::LeavesBuffer(owner.offset_of(meant)))
    } else if let Some(bound) = slipped_past {
        (Standing::Seen, WrapEffect::PassesCheck(bound.limit.clone()))
    } else if in_operation && factor.value < 0 && exact > 0 && bad.access.address < owner.address.0
    {
        (Standing::Fits, WrapEffect::GoesBelow)
    } else {
        // It would stray even with unlimited bits, so the wrap is a consequence and not the cause.
        return None;
    };
    let mistake = IndexOverflow::InKernel {
        wrap: (**wrap).clone(),
        exact,
        wrapped: factor.value,
        buffer: owner.id,
        effect,
    };
    let inputs = factors(&wrap.exact).into_iter().filter_map(|factor| facts.input(factor));
    let largest = inputs.max_by_key(|input| input.value).and_then(|input| input.argument);
    Some(Hypothesis::new(standing, mistake).argument(largest))
}

/// The host or an earlier kernel made a negative number, which read as unsigned is right.
fn before_the_launch<'a>(
    facts: &Facts<'a>,
    bad: BadAccess<'a>,
    owner: &Buffer,
) -> Option<Hypothesis> {
    // Nearer to zero, it is a sentinel or a slip of the sign.
    let is_wrapped = |factor: &&Factor| {
        let scale = step(bad.address, |other| other == *factor);
        let meant = bad.access.address.wrapping_add((scale as u64).wrapping_shl(32));
        (i32::MIN.into()..-(1 << 20)).contains(&factor.value) && owner.range().contains(&meant)
    };
    let factor = factors(bad.address).into_iter().find(is_wrapped)?;
    let source = match &factor.atom {
        Atom::Load(load) if varies(factor) => {
            let cell = facts.cell(load)?;
            WrappedSource::Data(cell.id(), facts.provenance_of(&cell))
        }
        _ => WrappedSource::Input(facts.input(factor)?.id),
    };
    let mistake = IndexOverflow::BeforeLaunch { source, value: factor.value, buffer: owner.id };
    Some(Hypothesis::new(Standing::Fits, mistake).argument(facts.argument_behind(factor)))
}

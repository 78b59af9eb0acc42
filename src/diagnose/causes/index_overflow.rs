//! Index arithmetic wrapped before it was widened.

use crate::capsule::Buffer;
use crate::diagnose::address::{factors, step, unwrapped, varies};
use crate::diagnose::facts::BadAccess;
use crate::diagnose::{Facts, Hypothesis, Standing};
use crate::finding::{Atom, Cause, Factor, Wrap};

/// A longer formula is left to the line that gives the address.
const LONGEST_QUOTED: usize = 80;

const WIDEN: &str =
    "widen an operand before the multiplication: (size_t)row * width, or .to(tl.int64) in Triton";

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
    let name = facts.case.buffer_name(owner);
    let in_operation = !bad.address.terms.iter().any(|term| term.factors.contains(factor));
    let (standing, because) = if owner.range().contains(&meant) {
        let at = owner.offset_of(meant);
        (
            Standing::Seen,
            format!("computed in 64 bits, the same access is at byte {at} of {name}, inside it"),
        )
    } else if let Some(bound) = slipped_past {
        let limit = bad.launch.render(bound.limit);
        (
            Standing::Seen,
            format!("computed in 64 bits, the index is not below {limit}, and the guard stops it"),
        )
    } else if in_operation && factor.value < 0 && exact > 0 && bad.access.address < owner.address.0
    {
        (Standing::Fits, format!("the negative result is what takes the access below {name}"))
    } else {
        // It would stray even with unlimited bits, so the wrap is a consequence and not the cause.
        return None;
    };
    let index = Some(bad.launch.render(&wrap.exact)).filter(|text| text.len() <= LONGEST_QUOTED);
    let summary = format!(
        "{} is {exact}, which does not fit in {} bits and wraps to {}",
        index.as_deref().unwrap_or("the index"),
        wrap.bits,
        factor.value
    );
    let inputs = factors(&wrap.exact).into_iter().filter_map(|factor| facts.input(factor));
    let largest = inputs.max_by_key(|input| input.value).and_then(|input| input.argument);
    Some(
        Hypothesis::new(Cause::IndexOverflow, standing, summary)
            .argument(largest)
            .because(because)
            .note(first_overflow(facts, wrap))
            .help(WIDEN),
    )
}

/// As in "the multiplication 32768 * 65536 overflows first, at mosaic.cu:17".
fn first_overflow(facts: &Facts, wrap: &Wrap) -> String {
    let what = match (wrap.operator, &wrap.operands[..]) {
        (Some('*'), [a, b] | [a, b, 0]) => format!("the multiplication {a} * {b}"),
        (Some('*'), [a, b, c]) => format!("the multiplication {a} * {b} + {c}"),
        (Some('+'), [a, b]) => format!("the addition {a} + {b}"),
        (Some('-'), [a, b]) => format!("the subtraction {a} - {b}"),
        _ => "a conversion".into(),
    };
    format!("{what} overflows at {}", facts.place(wrap.at))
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
    let (name, note) = match &factor.atom {
        Atom::Load(load) if varies(factor) => {
            let cell = facts.cell(load)?;
            (facts.cell_name(&cell, "index"), Some(facts.provenance(&cell)))
        }
        _ => (facts.input(factor)?.name, None),
    };
    let summary = format!(
        "{name} is {}, which is what {} wraps to in 32 bits",
        factor.value, factor.value as u32
    );
    Some(
        Hypothesis::new(Cause::IndexOverflow, Standing::Fits, summary)
            .argument(facts.argument_behind(factor))
            .because(format!(
                "with that value the access is inside {}",
                facts.case.buffer_name(owner)
            ))
            .note(note)
            .help("compute it, store it and pass it in 64 bits"),
    )
}

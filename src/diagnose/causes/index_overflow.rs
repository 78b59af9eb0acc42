//! Index arithmetic wrapped before it was widened.

use crate::diagnose::address::{factors, span_of};
use crate::diagnose::{Facts, Hypothesis, Standing};
use crate::finding::{Atom, Cause, Formula};

pub fn examine(facts: &Facts, found: &mut Vec<Hypothesis>) -> Option<()> {
    let bad = facts.bad?;
    let owner = bad.owner?;
    let (factor, wrap) =
        factors(bad.address).into_iter().find_map(|factor| match &factor.atom {
            Atom::Wrapped(wrap) => Some((factor, wrap)),
            _ => None,
        })?;
    // If it would stray even with unlimited bits, the wrap is a consequence and not the cause.
    let meant = exactly(bad.address) as u64;
    if !owner.range().contains(&meant) {
        return None;
    }
    let summary = format!(
        "{} is {}, which does not fit in {} bits and wraps to {}",
        bad.launch.render(&wrap.exact),
        exactly(&wrap.exact),
        wrap.bits,
        factor.value
    );
    let operands: Vec<_> = wrap.operands.iter().map(i64::to_string).collect();
    let largest = factors(&wrap.exact)
        .into_iter()
        .filter_map(|factor| Some((factor.value, span_of(factor)?)));
    let name = facts.case.buffer_name(owner);
    found.push(
        Hypothesis::new(Cause::IndexOverflow, Standing::Seen, summary)
            .argument(largest.max_by_key(|(value, _)| *value).map(|(_, span)| span))
            .because(format!("computed in 64 bits, the same access is at byte {} of {name}, inside it", owner.offset_of(meant)))
            .note(format!("the first result that does not fit is on line {} of the PTX, from {}", wrap.ptx_line, operands.join(" and ")))
            .help("widen an operand before the multiplication: (size_t)row * width, or .to(tl.int64) in Triton"),
    );
    Some(())
}

/// The formula's value had nothing wrapped.
fn exactly(formula: &Formula) -> i64 {
    let terms = formula.terms.iter().map(|term| {
        let values = term.factors.iter().map(|factor| match &factor.atom {
            Atom::Wrapped(wrap) => exactly(&wrap.exact),
            _ => factor.value,
        });
        values.fold(term.coefficient, i64::wrapping_mul)
    });
    terms.fold(0, i64::wrapping_add)
}

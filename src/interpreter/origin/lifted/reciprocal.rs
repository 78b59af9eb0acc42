//! Division by a variable, for which a GPU has no instruction.
//!
//! The code converts the divisor to a float, rounding up, refines its reciprocal, multiplies by the
//! dividend and corrects the result. All that is made from that float is marked, until the quotient
//! comes out.

use std::rc::Rc;

use super::halves;
use super::quotient::MOST_SHORT;
use crate::code::ptx::Type;
use crate::interpreter::ir::{Meaning, mask};
use crate::interpreter::origin::arithmetic::Computation;
use crate::interpreter::origin::poly::{Leaf, Poly};
use crate::interpreter::origin::value::{Division, Misfit, Origin, Value, leaf, operation};

/// The halves of the divisor and of the dividend.
const MOST_FACTORS: usize = 4;

fn division(value: &Value) -> Option<&Rc<Division>> {
    match &value.origin {
        Origin::Dividing(division) => Some(division),
        _ => None,
    }
}

/// The origin of the result, if `c` is a step of a division.
pub fn follow(c: &Computation) -> Option<Origin> {
    if let (Meaning::RoundedUp { from }, [divisor]) = (c.meaning, c.args) {
        let (divisor, factors) = (divisor.clone(), Vec::new());
        let division = Division { divisor, bits: from.bits, factors, is_remainder: false };
        return Some(Origin::Dividing(Rc::new(division)));
    }
    let furthest = |it: &&Rc<Division>| (it.factors.len(), it.is_remainder);
    let known = c.args.iter().filter_map(division).max_by_key(furthest)?;
    let is_high = c.meaning == Meaning::Named("mulhi");
    let other = c.args.iter().take(2).find(|arg| division(arg).is_none());
    let multiplies = c.args.iter().take(2).any(|arg| division(arg).is_some())
        && (is_high
            || c.meaning == Meaning::Multiply { wide: true }
            || known.bits == 64 && matches!(c.meaning, Meaning::Multiply { .. }));
    let mut known = known.clone();
    match (c.meaning, other) {
        (Meaning::Compare { .. }, _) => return Some(Origin::Opaque),
        (_, Some(factor)) if multiplies && known.factors.len() < MOST_FACTORS => {
            let is_same = |it: &Value| {
                it.bits == factor.bits && it.poly(32).minus(&factor.poly(32)).terms().is_empty()
            };
            if known.bits == 32 || !known.factors.iter().any(is_same) {
                Rc::make_mut(&mut known).factors.push(factor.clone());
            }
        }
        (Meaning::Add | Meaning::Sub, Some(term))
            if known.factors.len() > 2 && term.node().is_some() =>
        {
            Rc::make_mut(&mut known).is_remainder = true;
        }
        _ => {}
    }
    let takes_high = is_high || matches!(c.meaning, Meaning::Part { start: 4, .. } | Meaning::Shr);
    let estimate = (known.bits == 32 && takes_high).then(|| estimate(c, &known)).flatten();
    Some(estimate.unwrap_or(Origin::Dividing(known)))
}

/// The quotient less a constant, which the corrections that follow then cancel.
fn estimate(c: &Computation, known: &Division) -> Option<Origin> {
    let operands = [known.factors.last()?, &known.divisor];
    let exact =
        Type::U32.extend(operands[0].bits).checked_div(Type::U32.extend(operands[1].bits))?;
    let short =
        Some(exact as i64 - c.mark.value as i64).filter(|it| (0..=MOST_SHORT).contains(it))?;
    let polys = operands.map(|operand| operand.exactly(Type::U32, Misfit::Casts));
    let quotient = match polys.iter().all(Poly::is_constant) {
        true => Poly::from(exact as i64),
        false => leaf(operation("/", polys.into()), exact, 32).into(),
    };
    Some(result(c, operands, quotient.minus(&short.into())))
}

/// The subroutines for 64 bits end by choosing between their result and the -1 of a division by 0.
pub fn long_result(c: &Computation) -> Option<Origin> {
    let (Meaning::Select, [a, b, chooser]) = (c.meaning, c.args) else { return None };
    let (chosen, other) = if chooser.bits & 1 == 1 { (a, b) } else { (b, a) };
    let known = division(chosen).filter(|known| known.bits == 64)?;
    (other.is_constant() && other.bits as u32 == u32::MAX).then_some(())?;
    let divisor = known.divisor.bits;
    let lows = known.factors.iter().skip(2);
    let mut pairs = lows.flat_map(|low| known.factors.iter().rev().map(move |high| (low, high)));
    pairs.find_map(|(low, high)| {
        let whole = high.bits << 32 | low.bits & mask(32u8);
        let (name, exact) = match known.is_remainder {
            true => ("%", whole.checked_rem(divisor)?),
            false => ("/", whole.checked_div(divisor)?),
        };
        let gives = |sign: &i64| (exact as i64).wrapping_mul(*sign) as u32 == c.mark.value as u32;
        let sign = [1, -1].into_iter().find(gives)?;
        let dividend = Value { bits: whole, origin: halves::joined(low, high, c.mark.loc) };
        let operands = [&dividend, &known.divisor];
        let kind = operation(name, operands.map(|operand| operand.poly(64)).into());
        Some(result(c, operands, Poly::from(Leaf::new(kind, exact as i64)).scaled(sign)))
    })
}

/// As though one instruction had made `poly` of the dividend and the divisor.
fn result(c: &Computation, operands: [&Value; 2], poly: Poly) -> Origin {
    let args = &operands.map(Value::clone);
    Computation { meaning: Meaning::Named("/"), args, mark: c.mark.clone(), ..*c }.traced(poly)
}

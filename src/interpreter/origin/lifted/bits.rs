//! Operations on bits, as the plain arithmetic that they stand for.

use std::rc::Rc;

use crate::interpreter::ir::{Meaning, mask};
use crate::interpreter::origin::arithmetic::Computation;
use crate::interpreter::origin::poly::{Kind, Leaf, Term};
use crate::interpreter::origin::trail::Mark;
use crate::interpreter::origin::value::{Origin, Value, signed};

pub fn fold(c: &Computation) -> Option<Origin> {
    c.args.iter().find_map(Value::node)?;
    match (c.meaning, c.args) {
        (Meaning::Named("lop3"), [a, b, third, table]) => {
            spliced(c, [a, b, third], table.bits as u8)
        }
        // These widen a byte or a short, which leaves a value that fits as it was.
        (Meaning::Named("prmt"), [a, _, selector]) => {
            let keeps = selector.is_constant() && selector.bits & 15 == 0 && a.bits == c.mark.value;
            keeps.then(|| a.origin.clone())
        }
        (Meaning::Named("szext"), [a, _]) => (a.bits == c.mark.value).then(|| a.origin.clone()),
        // Signed division works on magnitudes, and puts the sign back afterwards.
        (Meaning::Named("abs"), [a]) => {
            let poly = a.exactly(signed(c.ty.bits), c.wraps());
            Some(c.traced(poly.scaled(if poly.value() < 0 { -1 } else { 1 })))
        }
        (Meaning::Or, [a, b]) if b.is_constant() && a.bits & b.bits == 0 && is_address(a) => {
            Some(c.traced(a.poly(32).plus(&b.poly(32))))
        }
        _ => None,
    }
}

/// The compiler writes `|` for `+` where it knows how a variable is aligned.
fn is_address(value: &Value) -> bool {
    let is_variable = |leaf: &Rc<Leaf>| matches!(leaf.kind, Kind::Variable { .. });
    value.poly(32).terms().iter().filter_map(Term::leaf).any(is_variable)
}

/// A `lop3` that takes some bits from one operand and the rest from another, by a constant mask.
fn spliced(c: &Computation, operands: [&Value; 3], table: u8) -> Option<Origin> {
    const ROWS: [u8; 3] = [0xf0, 0xcc, 0xaa];
    let orders = [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]];
    let [by, inside, outside] = orders.into_iter().find(|&[by, inside, outside]| {
        operands[by].is_constant() && ROWS[by] & ROWS[inside] | !ROWS[by] & ROWS[outside] == table
    })?;
    let step = |meaning, args: &[Value], bits| {
        let mark = Mark { value: bits, ..c.mark.clone() };
        Value { bits, origin: Computation { meaning, args, mark, ..*c }.origin() }
    };
    let kept = operands[by].bits & mask(32u8);
    let parts = [(inside, kept), (outside, !kept & mask(32u8))].map(|(operand, bits)| {
        let args = [operands[operand].clone(), Value { bits, origin: Origin::Constant }];
        step(Meaning::And, &args, args[0].bits & bits)
    });
    Some(step(Meaning::Or, &parts, c.mark.value).origin)
}

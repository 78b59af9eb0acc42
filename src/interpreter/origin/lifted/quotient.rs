//! Division by a constant, as the high half of a product and some shifts; and remainders.

use std::rc::Rc;

use crate::code::ptx::Type;
use crate::interpreter::ir::Meaning;
use crate::interpreter::origin::arithmetic::Computation;
use crate::interpreter::origin::division;
use crate::interpreter::origin::poly::{Kind, Leaf, Poly, Term};
use crate::interpreter::origin::value::{Misfit, Node, Origin, Value, leaf, operation};

/// The most by which a first estimate falls short of a quotient.
pub const MOST_SHORT: i64 = 2;

pub fn fold(c: &Computation) -> Option<Origin> {
    c.args.iter().find_map(Value::node)?;
    let poly = match (c.meaning, c.ty.bits, c.args) {
        (Meaning::Part { start: 4, of: 8 }, _, [whole]) => high_half(whole, c.mark.value)?,
        (Meaning::Shr, 32, [value, _]) => {
            by_constant(&value.poly(32), c.constant(1).filter(|&by| by < 31)?, c.mark.value)?
        }
        (Meaning::Add | Meaning::Sub | Meaning::Multiply { wide: false }, 32, args) => {
            let has_quotient = |arg: &Value| {
                arg.node().is_some_and(|node| node.poly.leaves().any(|it| operands(it).is_some()))
            };
            args.iter().any(has_quotient).then_some(())?;
            remainder(&c.poly())?
        }
        _ => return None,
    };
    Some(c.traced(poly))
}

/// The dividend and the divisor, if the leaf is a quotient.
fn operands(leaf: &Leaf) -> Option<(&Poly, &Poly)> {
    match &leaf.kind {
        Kind::Op { name: "/", operands } => Some((operands.first()?, operands.get(1)?)),
        _ => None,
    }
}

/// The upper 32 bits of a product, and of whatever was added to those bits alone.
fn high_half(whole: &Value, bits: u64) -> Option<Poly> {
    let poly = &whole.node()?.poly;
    if let Some(quotient) = by_constant(poly, 32, bits) {
        return Some(quotient);
    }
    // The high half of an address is of no interest.
    (!poly.terms().iter().any(Term::is_base)).then_some(())?;
    let is_raised = |term: &&Term| term.coefficient.trailing_zeros() >= 32;
    let raised = Poly::sum(poly.terms().iter().filter(is_raised).cloned());
    let (rest, added) = (poly.minus(&raised), raised.with_coefficients(|it| it >> 32));
    // A multiplier that the host worked out, as PyTorch's are, is a factor of every term.
    let divides = |leaf: &&Rc<Leaf>| {
        let has = |term: &Term| term.factors.iter().any(|factor| factor.id == leaf.id);
        matches!(leaf.kind, Kind::Param { .. }) && rest.terms().iter().all(has)
    };
    let multiplier = rest.leaves().filter(divides).max_by_key(|leaf| leaf.value.unsigned_abs());
    let kind = match multiplier.map(|leaf| (rest.multiplier(leaf), leaf)) {
        Some((other, leaf)) if !other.is_constant() => {
            operation("mulhi", vec![other, Leaf::clone(leaf).into()])
        }
        _ if added.is_constant() => return None,
        _ => operation(">>", vec![rest, 32.into()]),
    };
    Some(Poly::from(leaf(kind, bits.wrapping_sub(added.value() as u64), 32)).plus(&added))
}

/// `value >> shift` as a quotient, if it is one.
///
/// A multiplier of 33 bits takes several shifts and sums, which come to one shift of one product.
fn by_constant(value: &Poly, shift: u64, result: u64) -> Option<Poly> {
    let (mut product, mut shift) = (value.clone(), u32::try_from(shift).ok()?);
    loop {
        if let Some(operands) = division::recognise(&product, shift, Type::U32, result) {
            // A shift that leaves only the sign passes for a division by something huge.
            let is_word = operands[1].value() <= i32::MAX.into();
            return is_word.then(|| leaf(operation("/", operands), result, 32).into());
        }
        let (shifted, inner, by) = product.terms().iter().find_map(|term| {
            let shifted = term.leaf()?;
            let Kind::Op { name, operands } = &shifted.kind else { return None };
            match (*name, &operands[..]) {
                (">>", [inner, by]) if by.is_constant() => {
                    Some((shifted, inner.clone(), by.value()))
                }
                ("mulhi", [a, b]) if b.is_constant() => Some((shifted, a.times(b), 32)),
                _ => None,
            }
        })?;
        let by = u32::try_from(by).ok().filter(|&by| by <= 32)?;
        shift = shift.checked_add(by).filter(|&shift| shift < 96)?;
        product = product.minus(&Leaf::clone(shifted).into()).scaled(1 << by).plus(&inner);
    }
}

/// `a - a / b * b` as `a % b`, also while the quotient is still an estimate.
fn remainder(poly: &Poly) -> Option<Poly> {
    let mut quotients = poly.leaves().filter_map(|leaf| Some((leaf, operands(leaf)?)));
    quotients.find_map(|(quotient, (a, b))| {
        let rest = poly.plus(&b.times(&Leaf::clone(quotient).into()));
        let short = (0..=MOST_SHORT).map(|short| b.scaled(short)).find(|short| {
            let poly = rest.minus(short);
            let bits = Type::U32.extend(poly.value() as u64);
            let origin = Origin::Traced(Rc::new(Node { poly: poly.clone(), ..Node::default() }));
            let cast = || Value { bits, origin }.exactly(Type::U32, Misfit::Casts);
            poly.minus(a).terms().is_empty() || cast().minus(a).terms().is_empty()
        })?;
        let value = a.value().checked_rem(b.value())? as u64;
        let kind = operation("%", vec![a.clone(), b.clone()]);
        Some(Poly::from(leaf(kind, value, 32)).plus(&short))
    })
}

//! Recognises what a compiler makes of a division by a constant, and of a remainder.

use super::poly::{Kind, Leaf, Poly};
use crate::code::ptx::Type;
use crate::finding::gcd;

/// The smallest multiplier that is taken for a reciprocal.
const SMALLEST: u64 = 1 << 24;

/// The dividend and the divisor, if `product >> shift` is a division that gives `result`.
pub fn recognise(product: &Poly, shift: u32, ty: Type, result: u64) -> Option<Vec<Poly>> {
    let (dividend, reciprocal, shift) = match product.leaf().map(|leaf| &leaf.kind) {
        Some(Kind::Op { name: "mulhi", operands }) if operands[1].is_constant() => {
            (operands[0].clone(), operands[1].value() as u64, shift + u32::from(ty.bits))
        }
        _ => {
            let common = product.terms().iter().map(|term| term.coefficient).fold(0, gcd).max(1);
            (product.with_coefficients(|coefficient| coefficient / common), common as u64, shift)
        }
    };
    let power = 1u128.checked_shl(shift).filter(|_| reciprocal >= SMALLEST)?;
    let divisor = i64::try_from(power.div_ceil(reciprocal.into())).ok()?;
    let is_rounded_up = power.div_ceil(divisor as u128) == u128::from(reciprocal);
    (is_rounded_up && divisor > 1 && dividend.value() as u64 / divisor as u64 == result)
        .then(|| vec![dividend, divisor.into()])
}

/// The dividend and the divisor, if `whole - part` is `a - a / b * b`.
pub fn remainder(whole: &Poly, part: &Poly) -> Option<Vec<Poly>> {
    let same = |a: &Poly, b: &Poly| a.minus(b).terms().is_empty();
    part.leaves().find_map(|quotient| match &quotient.kind {
        Kind::Op { name: "/", operands } if same(&operands[0], whole) => {
            let rounded = operands[1].times(&Leaf::clone(quotient).into());
            same(&rounded, part).then(|| operands.clone())
        }
        _ => None,
    })
}

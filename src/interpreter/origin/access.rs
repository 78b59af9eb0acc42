//! The origins that the tracer and the observer both give to an access.

use std::rc::Rc;

use super::poly::{Kind, Leaf, Poly};
use super::value::{Misfit, Origin, Value, leaf, operation, signed};
use crate::code::ptx::{Access, Space};
use crate::finding::{Atom, CopyFlaw, Formula, SurfaceAccess, TensorCopy};
use crate::interpreter::tracker::{At, Copying};

/// `what` follows the location in the reason.
pub fn unknown(at: At, what: &str) -> Origin {
    Origin::Unknown(Rc::new(format!("{} {what}", at.inst.loc)))
}

/// The base of an access with the instruction's offset added, and any generic window taken off.
pub fn address_of(access: Access, base: &Value) -> Poly {
    let poly = base.poly(64);
    if matches!(access.space, Space::Global | Space::Const) {
        let poly = without_rounding(&poly).unwrap_or(poly);
        let offset = (access.address as i64).wrapping_sub(poly.value());
        return if offset == 0 { poly } else { poly.plus(&offset.into()) };
    }
    let offset = (access.address as i64).wrapping_sub(poly.value());
    let constant = poly.coefficient(0);
    poly.plus(&i64::from(constant.wrapping_add(offset) as i32).wrapping_sub(constant).into())
}

/// The byte or the short that an access to the word around it is for, and its address.
pub fn element_of(access: Access, base: &Value) -> Option<(Access, Poly)> {
    let is_word = access.space == Space::Global && access.size == 4 && access.address == base.bits;
    let rounded = is_word.then(|| base.poly(64))?;
    // What is added after the rounding steps through whole words.
    let formula = without_rounding(&rounded)
        .filter(|it| rounded.leaf().is_some() || it.terms().len() < rounded.terms().len())?;
    let address = formula.value() as u64;
    let is_even = formula.terms().iter().all(|term| term.is_base() || term.coefficient % 2 == 0);
    let size = if is_even && address.is_multiple_of(2) { 2 } else { 1 };
    Some((Access { address, size, element: size, ..access }, formula))
}

/// An atomic on a byte or a short works on the word around it, at `p & -4` or `p - (p & 3)`. This
/// gives `p`, in which the pointer and the index show.
fn without_rounding(address: &Poly) -> Option<Poly> {
    address.terms().iter().find_map(|term| {
        let [leaf] = &term.factors[..] else { return None };
        let (masked, mask) = masking(leaf)?;
        let rest = address.minus(&Poly::sum([term.clone()]));
        let is_pointer = masked.terms().iter().any(|it| it.is_base() && it.value() >> 32 != 0);
        match (term.coefficient, mask) {
            (1, -4..0) if is_pointer => Some(rest.plus(masked)),
            // The low bits are often taken from the low half alone.
            (-1, 1..4) if masked.value() as u32 == rest.value() as u32 => Some(rest),
            _ => None,
        }
    })
}

/// The operands of `value & constant`.
fn masking(leaf: &Leaf) -> Option<(&Poly, i64)> {
    let Kind::Op { name: "&", operands } = &leaf.kind else { return None };
    operands[1].is_constant().then(|| (&operands[0], operands[1].value()))
}

/// The copy with the formula of each operand.
pub fn tensor_copy(copy: &Copying<Origin>, mut flaw: CopyFlaw) -> TensorCopy {
    if let (CopyFlaw::SharedRoom { room, is_dynamic }, Some(shared)) = (&mut flaw, &copy.shared)
        && let Some(window) = shared.poly(32).window(Space::Shared)
    {
        *room = window.start.saturating_add(window.size).saturating_sub(shared.bits);
        *is_dynamic = window.variable.is_none();
    }
    let formula = |value: &Value| value.exactly(signed(32), Misfit::Casts).formula();
    TensorCopy {
        kind: copy.kind,
        space: copy.space,
        map_address: copy.map_address,
        map: copy.map.clone(),
        base: copy.base.poly(64).formula(),
        coordinates: copy.coordinates.iter().map(formula).collect(),
        flaw,
    }
}

pub fn texel_address(at: At, handle: &Value, base: u64, steps: &[(Value, u64)]) -> Poly {
    let start = leaf(operation(Atom::TEXTURE, vec![handle.poly(64)]), base, 64);
    let named = steps.iter().zip(["column", "row"]);
    named.fold(start.into(), |address: Poly, ((index, step), name)| {
        let mut poly = index.exactly(signed(32), Misfit::Wraps(at.inst.loc));
        // What is left of a float is a bare number, which would read as one more factor.
        if steps.len() > 1 {
            poly = leaf(operation(name, vec![poly]), index.bits, 32).into();
        }
        address.plus(&poly.scaled(*step as i64))
    })
}

/// The access with the formula of each operand.
pub fn surface_access(access: &SurfaceAccess<Value>) -> SurfaceAccess<Formula> {
    let formula = |value: &Value| value.exactly(signed(32), Misfit::Casts).formula();
    SurfaceAccess {
        kind: access.kind,
        bytes: access.bytes,
        is_layered: access.is_layered,
        extent: access.extent.clone(),
        handle: access.handle.poly(64).formula(),
        coordinates: access.coordinates.iter().map(formula).collect(),
    }
}

//! The origins that the tracer and the observer both give to an access.

use std::rc::Rc;

use super::poly::Poly;
use super::value::{Origin, Value};
use crate::code::ptx::{Access, Space};
use crate::interpreter::tracker::At;

/// `what` follows the location in the reason.
pub fn unknown(at: At, what: &str) -> Origin {
    Origin::Unknown(Rc::new(format!("{} {what}", at.inst.loc)))
}

/// The base of an access with the instruction's offset added, and any generic window taken off.
pub fn address_of(access: Access, base: &Value) -> Poly {
    let poly = base.poly(64);
    let offset = (access.address as i64).wrapping_sub(poly.value());
    if matches!(access.space, Space::Global | Space::Const) {
        return if offset == 0 { poly } else { poly.plus(&offset.into()) };
    }
    let constant = poly.coefficient(0);
    poly.plus(&i64::from(constant.wrapping_add(offset) as i32).wrapping_sub(constant).into())
}

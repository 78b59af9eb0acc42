//! Origins in lifted machine code, where the compiler has taken the source's arithmetic apart.
//!
//! Each file folds one family of idioms back into what the kernel's PTX would have said. What none of
//! them claims is computed as for any PTX.

mod bits;
mod halves;
mod inputs;
mod quotient;
mod reciprocal;
mod words;

pub use inputs::Params;

use super::arithmetic::Computation;
use super::value::{Origin, Value};
use crate::code::ptx::Type;
use crate::interpreter::ir::Meaning;

pub fn origin(c: &Computation, params: &Params) -> Origin {
    let is_unknown = |arg: &Value| matches!(arg.origin, Origin::Unknown(_));
    if c.ty == Type::PREDICATE || c.args.iter().any(is_unknown) {
        return c.origin();
    }
    if c.meaning == Meaning::Select {
        return reciprocal::long_result(c).unwrap_or_else(|| c.origin());
    }
    if let Some(origin) = reciprocal::follow(c) {
        return origin;
    }
    match (c.meaning, c.args) {
        (Meaning::Pack, [low, high]) if c.ty.bits == 64 => halves::joined(low, high, c.mark.loc),
        // Machine code also makes its constants with floating-point instructions.
        (Meaning::Opaque, args) if args.iter().all(Value::is_constant) => Origin::Constant,
        // PTX has its constants last.
        (
            Meaning::And | Meaning::Or | Meaning::Multiply { .. } | Meaning::Named("mulhi"),
            [a, b, ..],
        ) if a.is_constant() && !b.is_constant() => {
            let mut args = c.args.to_vec();
            args.swap(0, 1);
            origin(&Computation { args: &args, mark: c.mark.clone(), ..*c }, params)
        }
        _ => params.half(c).unwrap_or_else(|| {
            let folded = quotient::fold(c).or_else(|| bits::fold(c));
            words::annotated(c, folded.unwrap_or_else(|| c.origin()))
        }),
    }
}

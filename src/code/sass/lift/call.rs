//! Calls and returns.
//!
//! A function in the kernel's own section shares its registers, so a call is a branch there, and a return
//! is a branch to one of the places that it was called from. The driver's functions are really called.

use super::control::branch_among;
use super::emitter::{Emitter, Value, Width, register_value};
use super::flow::last_offset;
use crate::code::sass::disassembly::Relocation;
use crate::code::sass::parse::{Instruction, Operand, Register};

use Width::{B32, B64};

/// The name, the result and the parameters of each function that the driver provides.
const EXTERNALS: [(&str, Option<Width>, &[Width]); 4] = [
    ("__assertfail", None, &[B64, B64, B32, B64, B64]),
    ("vprintf", Some(B32), &[B64, B64]),
    ("malloc", Some(B64), &[B64]),
    ("free", None, &[B64]),
];

/// Arguments start here, with pairs aligned, and the result comes back here.
const FIRST_ARGUMENT: u8 = 4;

pub fn lift(e: &mut Emitter, i: &Instruction) -> Option<()> {
    match (i.opcode, &i.modifiers[..], &i.operands[..]) {
        ("CALL", ["REL", "NOINC"], [_]) => {
            let label = e.flow.label(last_offset(i)?)?;
            e.emit(format!("bra {label}"));
            Some(())
        }
        ("CALL", ["REL", "NOINC"], [pointer, _]) if last_offset(i) == Some(0) => {
            through_pointer(e, pointer)
        }
        ("CALL", ["ABS", "NOINC"], [function]) => {
            let entry = e.number_in(function.register().filter(|found| found.number.is_some())?)?;
            let Relocation::Function(name) = e.kernel.addresses.get(&entry)? else { return None };
            external(e, name)
        }
        ("RET", ["REL", "NODEC"], [address, _]) => {
            let address = register_value(address.register()?);
            branch_among(e, &address, last_offset(i)?, e.flow.return_sites(i.offset))
        }
        // Only the driver's functions read this return address, so an offset will do for it.
        ("LEPC", [], [to]) => e.assign64(to, &Value::Number(i.offset.into())),
        ("LEPC", [], [to, _]) => e.assign64(to, &Value::Number(last_offset(i)?.into())),
        _ => None,
    }
}

/// A pointer to a function is its offset. Any other is really called, so that it fails as it did.
fn through_pointer(e: &mut Emitter, pointer: &Operand) -> Option<()> {
    let pointer = e.source64(pointer)?;
    let pointer = e.in_register(B64, &pointer);
    for &function in e.kernel.functions.keys() {
        let is_it = e.compute(Width::Pred, "setp.eq.u64", &[&pointer, &function]);
        e.emit_if(&is_it, format!("bra {}", e.flow.label(function)?));
    }
    let prototype = format!("$L_prototype_{}", e.lines.len());
    e.note(format!("{prototype}: .callprototype ()_ ();"));
    e.emit(format!("call {pointer}, (), {prototype}"));
    Some(())
}

fn register(number: u8) -> Register {
    Register { uniform: false, number: Some(number) }
}

fn external(e: &mut Emitter, name: &str) -> Option<()> {
    let (_, result, parameters) = EXTERNALS.into_iter().find(|(found, ..)| *found == name)?;
    let declare = |width: Width, name: &str| format!(".param .{} {name}", width.name());
    let names: Vec<_> =
        (0..parameters.len()).map(|number| format!("__argument_{number}")).collect();
    let declared: Vec<_> =
        parameters.iter().zip(&names).map(|(&w, name)| declare(w, name)).collect();
    let returned = result.map(|width| declare(width, "__result"));
    let returns = returned.as_ref().map(|found| format!("({found}) ")).unwrap_or_default();
    e.module_declarations.insert(format!(".extern .func {returns}{name}({})", declared.join(", ")));

    // The statements that pass parameters can have no guard, so a branch goes round them.
    let skip = e.guard_value().map(|runs| {
        let label = format!("$L_after_call_{}", e.lines.len());
        e.unguarded(format!("@!{runs} bra {label}"));
        label
    });
    e.note("    {".to_owned());
    declared.iter().chain(&returned).for_each(|found| e.note(format!("    {found};")));
    let mut next = FIRST_ARGUMENT;
    for (&width, name) in parameters.iter().zip(&names) {
        let count = if width == B64 { 2 } else { 1 };
        next = next.next_multiple_of(count);
        let [low, high] = [next, next + 1].map(|number| register_value(register(number)));
        let value = if width == B64 { e.pack(&low, &high) } else { low };
        e.unguarded(format!("st.param.{} [{name}], {value}", width.name()));
        next += count;
    }
    let returns = if result.is_some() { "(__result), " } else { "" };
    e.unguarded(format!("call {returns}{name}, ({})", names.join(", ")));
    if let Some(width) = result {
        let value = e.temporary(width);
        e.unguarded(format!("ld.param.{} {value}, [__result]", width.name()));
        let words = if width == B64 { e.unpack(&value).to_vec() } else { vec![value] };
        for (number, word) in (FIRST_ARGUMENT..).zip(&words) {
            e.set_register(register(number), word);
        }
    }
    e.note("    }".to_owned());
    if let Some(label) = skip {
        e.note(format!("{label}:"));
    }
    Some(())
}

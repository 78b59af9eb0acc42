//! Reads and writes an instruction's operands.

use super::emitter::{Emitter, Value, Width, predicate_value, register_value};
use crate::code::sass::parse::{Kind, Operand};

impl Emitter<'_> {
    /// The 32 bits of a register, a constant or an integer. Its sign, bars and suffixes are left to the
    /// caller.
    pub fn bits(&mut self, operand: &Operand) -> Option<Value> {
        match operand.kind {
            Kind::Register(register) => Some(register_value(register)),
            Kind::Integer(value) => {
                (-(1 << 31)..1 << 32).contains(&value).then_some(Value::word(value as u32))
            }
            Kind::Constant(constant) => self.constant(constant, 4),
            _ => None,
        }
    }

    /// `bits` for a pair of registers, or 8 bytes of a constant bank.
    pub fn bits64(&mut self, operand: &Operand) -> Option<Value> {
        if let Kind::Constant(constant) = operand.kind {
            return self.constant(constant, 8);
        }
        let [low, high] = self.halves(operand)?;
        Some(self.pack(&low, &high))
    }

    /// `bits64` as its low and high half.
    pub fn halves(&mut self, operand: &Operand) -> Option<[Value; 2]> {
        match operand.kind {
            Kind::Register(low) => Some([low, low.plus(1)?].map(register_value)),
            Kind::Integer(value) => Some(self.unpack(&Value::Number(value))),
            Kind::Constant(constant) => self.constant_halves(constant),
            _ => None,
        }
    }

    /// `bits` for an operand that must be plain.
    pub fn source(&mut self, operand: &Operand) -> Option<Value> {
        operand.is_plain().then(|| self.bits(operand))?
    }

    pub fn source64(&mut self, operand: &Operand) -> Option<Value> {
        operand.is_plain().then(|| self.bits64(operand))?
    }

    /// A register and those after it.
    pub fn sources(&mut self, operand: &Operand, count: u8) -> Option<Vec<Value>> {
        let first = operand.register().filter(|_| operand.is_plain())?;
        (0..count).map(|place| first.plus(place).map(register_value)).collect()
    }

    /// A 32-bit integer, with its `-` or `~` applied.
    pub fn integer(&mut self, operand: &Operand) -> Option<Value> {
        (!operand.absolute && operand.suffixes.is_empty()).then_some(())?;
        let value = self.bits(operand)?;
        Some(match (operand.negated, operand.inverted, value.number()) {
            (false, false, _) => value,
            (true, false, Some(number)) => Value::word((number as u32).wrapping_neg()),
            (true, false, None) => self.word("neg.s32", &[&value]),
            (false, true, _) => self.not(Width::B32, &value),
            (true, true, _) => return None,
        })
    }

    /// A predicate, with its `!` applied. `PT` is the number 1.
    pub fn condition(&mut self, operand: &Operand) -> Option<Value> {
        let predicate = operand.predicate()?;
        let value = predicate_value(predicate);
        Some(if predicate.negated { self.not(Width::Pred, &value) } else { value })
    }

    pub fn not(&mut self, width: Width, value: &Value) -> Value {
        match value.number() {
            Some(number) if width == Width::Pred => Value::Number(number ^ 1),
            Some(number) => Value::Number(!number),
            None => self.compute(width, &format!("not.{}", width.name()), &[value]),
        }
    }

    /// A 32-bit sum, with no statement where none is needed.
    pub fn plus(&mut self, a: &Value, b: &Value) -> Value {
        match (a.number(), b.number()) {
            (Some(a), Some(b)) => Value::word((a as u32).wrapping_add(b as u32)),
            (Some(0), _) => b.clone(),
            (_, Some(0)) => a.clone(),
            _ => self.word("add.s32", &[a, b]),
        }
    }

    pub fn shifted_left(&mut self, value: &Value, amount: u32) -> Value {
        match value.number() {
            Some(number) => Value::word((number as u32).unbounded_shl(amount)),
            None if amount == 0 => value.clone(),
            None => self.word("shl.b32", &[value, &amount]),
        }
    }

    /// From 8 or 16 bits.
    pub fn sign_extended(&mut self, value: &Value, bits: u32) -> Value {
        let value = self.in_register(Width::B32, value);
        self.word(&format!("cvt.s32.s{bits}"), &[&value])
    }

    /// `yes` where a condition holds, and `no` elsewhere.
    pub fn select(&mut self, width: Width, condition: &Value, yes: &Value, no: &Value) -> Value {
        match condition.number() {
            Some(0) => no.clone(),
            Some(_) => yes.clone(),
            None => self.compute(width, &format!("selp.{}", width.name()), &[yes, no, condition]),
        }
    }

    /// A value in a register, for the statements that take no number.
    pub fn in_register(&mut self, width: Width, value: &Value) -> Value {
        match value {
            Value::Number(_) => self.compute(width, &format!("mov.{}", width.name()), &[value]),
            Value::Name(_) => value.clone(),
        }
    }

    /// The name of a register or a predicate that the next `emit` writes.
    pub fn destination(&mut self, operand: &Operand) -> Option<Value> {
        match operand.kind {
            Kind::Register(register) if operand.is_plain() => Some(self.written(register)),
            Kind::Predicate(found) if !found.negated => Some(self.written_predicate(found)),
            _ => None,
        }
    }

    /// `destination` for a register and those after it.
    pub fn destinations(&mut self, operand: &Operand, count: u8) -> Option<Vec<Value>> {
        let first = operand.register().filter(|_| operand.is_plain())?;
        (0..count).map(|place| Some(self.written(first.plus(place)?))).collect()
    }

    /// Writes a register or a predicate.
    pub fn assign(&mut self, operand: &Operand, value: &Value) -> Option<()> {
        match operand.kind {
            Kind::Register(register) if operand.is_plain() => self.set_register(register, value),
            Kind::Predicate(found) if !found.negated => self.set_predicate(found, value),
            _ => return None,
        }
        Some(())
    }

    /// Writes a pair of registers.
    pub fn assign64(&mut self, operand: &Operand, value: &Value) -> Option<()> {
        if value.number().is_some() {
            let halves = self.unpack(value);
            return self.assign_halves(operand, &halves);
        }
        let halves = self.destinations(operand, 2)?;
        self.pure(true, "mov.b64", &[&halves[0], &halves[1]], value.to_string());
        Some(())
    }

    /// Pairs are aligned, so writing the low half cannot change the high half of another.
    pub fn assign_halves(&mut self, operand: &Operand, [low, high]: &[Value; 2]) -> Option<()> {
        let first = operand.register().filter(|_| operand.is_plain())?;
        self.set_register(first, low);
        self.set_register(first.plus(1)?, high);
        Some(())
    }
}

/// Values as a PTX vector, or the only one as it is.
pub fn vector(values: &[Value]) -> String {
    let names: Vec<_> = values.iter().map(Value::to_string).collect();
    if let [only] = &names[..] { only.clone() } else { format!("{{{}}}", names.join(", ")) }
}

/// The predicates at the start of some operands, and the rest.
pub fn leading_predicates<'o, 'a>(
    operands: &'o [Operand<'a>],
) -> (&'o [Operand<'a>], &'o [Operand<'a>]) {
    operands.split_at(operands.iter().take_while(|found| found.predicate().is_some()).count())
}

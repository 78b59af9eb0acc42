//! What the floating-point families share: formats, operands and modifiers.

use half::{bf16, f16};

use super::emitter::{Emitter, Value, Width};
use crate::code::sass::parse::{Instruction, Kind, Operand};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Half,
    Brain,
    Single,
    Double,
}

impl Format {
    pub fn parse(modifier: &str) -> Option<Self> {
        let all = [Self::Half, Self::Brain, Self::Single, Self::Double];
        all.into_iter().find(|format| format.name().eq_ignore_ascii_case(modifier))
    }

    /// As a PTX type.
    pub fn name(self) -> &'static str {
        ["f16", "bf16", "f32", "f64"][self as usize]
    }

    pub fn width(self) -> Width {
        [Width::B16, Width::B16, Width::B32, Width::B64][self as usize]
    }

    /// The bits of the nearest value.
    pub fn encode(self, value: f64) -> u64 {
        match self {
            Self::Half => f16::from_f64(value).to_bits().into(),
            Self::Brain => bf16::from_f64(value).to_bits().into(),
            Self::Single => (value as f32).to_bits().into(),
            Self::Double => value.to_bits(),
        }
    }
}

/// The modifiers of an instruction that are yet to be accounted for.
pub struct Modifiers<'a>(Vec<&'a str>);

impl<'a> Modifiers<'a> {
    pub fn of(i: &Instruction<'a>) -> Self {
        Self(i.modifiers.clone())
    }

    /// Takes the first that has a meaning.
    pub fn take<T>(&mut self, meaning: impl Fn(&'a str) -> Option<T>) -> Option<T> {
        let mut places = self.0.iter().enumerate();
        let (place, found) = places.find_map(|(place, name)| Some((place, meaning(name)?)))?;
        self.0.remove(place);
        Some(found)
    }

    pub fn flag(&mut self, name: &str) -> bool {
        self.take(|found| (found == name).then_some(())).is_some()
    }

    /// Takes one of `names`, and gives it as a PTX modifier with its dot, or else nothing.
    pub fn suffix(&mut self, names: &[&str]) -> String {
        let same = |found: &str| names.iter().find(|name| name.eq_ignore_ascii_case(found));
        self.take(same).map_or(String::new(), |name| format!(".{name}"))
    }

    /// The mode is always spelt out, which also keeps ptxas from fusing a product with a sum.
    pub fn rounding(&mut self) -> String {
        let mode = self.suffix(&["rn", "rz", "rm", "rp"]);
        if mode.is_empty() { ".rn".to_owned() } else { mode }
    }

    /// Fails if any is left.
    pub fn finish(self) -> Option<()> {
        self.0.is_empty().then_some(())
    }
}

impl Emitter<'_> {
    /// The bits of the instruction's immediate, for a NaN, whose payload is not in the text.
    pub fn nan_bits(&self, i: &Instruction) -> Option<u32> {
        self.kernel.nans.get(&i.offset).copied()
    }

    /// A float of any format, with its bars and sign applied, as an operand of arithmetic.
    pub fn real(&mut self, i: &Instruction, operand: &Operand, format: Format) -> Option<Value> {
        if format.width() == Width::B16 {
            return self.half(operand);
        }
        (!operand.inverted && operand.suffixes.is_empty()).then_some(())?;
        let (is_double, name) = (format == Format::Double, format.name());
        let mut value = match operand.kind {
            Kind::Float(value) if value.is_nan() => {
                Value::Number(i64::from(self.nan_bits(i)?) << if is_double { 32 } else { 0 })
            }
            Kind::Float(value) => Value::Number(format.encode(value) as i64),
            Kind::Integer(_) => return None,
            _ if is_double => self.bits64(operand)?,
            _ => self.bits(operand)?,
        };
        if let Some(bits) = value.number() {
            let sign = 1 << if is_double { 63 } else { 31 };
            let bits = bits & !(sign * i64::from(operand.absolute));
            let bits = bits ^ (sign * i64::from(operand.negated));
            return Some(Value::Name(match is_double {
                true => format!("0d{bits:016X}"),
                false => format!("0f{:08X}", bits as u32),
            }));
        }
        for (opcode, applies) in [("abs", operand.absolute), ("neg", operand.negated)] {
            if applies {
                value = self.compute(format.width(), &format!("{opcode}.{name}"), &[&value]);
            }
        }
        Some(value)
    }

    /// Applies an operand's bars and sign to the sign bits of a word, and leaves all else as it is.
    pub fn with_signs(&mut self, operand: &Operand, word: Value, signs: u32) -> Option<Value> {
        (!operand.inverted).then_some(())?;
        let cleared = if operand.absolute { signs } else { 0 };
        let flipped = if operand.negated { signs } else { 0 };
        if let Some(number) = word.number() {
            return Some(Value::word(number as u32 & !cleared ^ flipped));
        }
        let word = match cleared {
            0 => word,
            _ => self.word("and.b32", &[&word, &Value::word(!cleared)]),
        };
        Some(if flipped == 0 {
            word
        } else {
            self.word("xor.b32", &[&word, &Value::word(flipped)])
        })
    }

    /// The 16 bits of a register that its suffix picks.
    pub fn half(&mut self, operand: &Operand) -> Option<Value> {
        let is_high = match operand.suffixes[..] {
            [] | ["H0" | "H0_H0"] => false,
            ["H1" | "H1_H1"] => true,
            _ => return None,
        };
        let word = self.bits(operand)?;
        let word = self.with_signs(operand, word, 0x8000_8000)?;
        let word = self.in_register(Width::B32, &word);
        let halves = [self.temporary(Width::B16), self.temporary(Width::B16)];
        self.pure(false, "mov.b32", &[&halves[0], &halves[1]], word.to_string());
        Some(halves[usize::from(is_high)].clone())
    }

    /// Writes a result of any width. One of 16 bits clears the rest of its register.
    pub fn assign_sized(&mut self, to: &Operand, width: Width, value: &Value) -> Option<()> {
        to.register()?;
        match width {
            Width::B64 => self.assign64(to, value),
            Width::B16 => {
                let word = self.word("cvt.u32.u16", &[value]);
                self.assign(to, &word)
            }
            _ => self.assign(to, value),
        }
    }

    /// `compute` for any number of values.
    pub fn apply(&mut self, width: Width, opcode: &str, values: &[Value]) -> Value {
        let result = self.temporary(width);
        let operands: Vec<_> = values.iter().map(Value::to_string).collect();
        self.pure(false, opcode, &[&result], operands.join(", "));
        result
    }

    /// The least of some values where a predicate holds, and the greatest elsewhere.
    pub fn extreme(&mut self, wants_least: &Operand, ty: &str, values: &[Value]) -> Option<Value> {
        let (wants_least, (first, rest)) = (self.condition(wants_least)?, values.split_first()?);
        let [least, greatest] = ["min", "max"].map(|name| {
            rest.iter().fold(first.clone(), |a, b| self.word(&format!("{name}{ty}"), &[&a, b]))
        });
        Some(self.select(Width::B32, &wants_least, &least, &greatest))
    }
}

/// A comparison of floats, and how its outcome is joined with another predicate.
pub struct Comparison {
    /// The opcode, less its type.
    pub setp: String,
    join: String,
}

impl Comparison {
    pub fn take(modifiers: &mut Modifiers) -> Option<Self> {
        let relation = modifiers.suffix(&[
            "eq", "ne", "lt", "le", "gt", "ge", "equ", "neu", "ltu", "leu", "gtu", "geu", "num",
            "nan",
        ]);
        let join = modifiers.suffix(&["and", "or", "xor"]).strip_prefix('.')?.to_owned();
        (!relation.is_empty()).then(|| Self { setp: format!("setp{relation}"), join })
    }

    pub fn joined(&self, e: &mut Emitter, outcome: Value, other: &Value) -> Value {
        match other.number() {
            Some(truth) if (truth == 1) == (self.join == "and") => outcome,
            _ => e.compute(Width::Pred, &format!("{}.pred", self.join), &[&outcome, other]),
        }
    }
}

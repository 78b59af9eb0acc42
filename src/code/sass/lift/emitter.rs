//! The state of one kernel's lifting, and the ways in which a family emits PTX.
//!
//! A family reads its operands (`operands.rs`), works out temporaries with `compute`, and then writes
//! its results with `assign` or `emit`. Only those last two are under the instruction's guard. A result
//! may be one of the operands, so it is written after the last read.

use std::collections::{BTreeSet, HashMap};
use std::fmt::{self, Display};

use super::body::{Line, Pure, TEMPORARIES, is_temporary};
use super::flow::{Flow, label};
use super::frame::Frame;
use crate::code::sass::disassembly::Disassembly;
use crate::code::sass::parse::{Instruction, Predicate, Register};

/// A PTX operand.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    /// One of 32 bits is sign-extended, and a predicate is 0 or 1.
    Number(i64),
    /// A register, or any other text.
    Name(String),
}

impl Value {
    pub const ZERO: Self = Self::Number(0);

    pub fn word(bits: u32) -> Self {
        Self::Number((bits as i32).into())
    }

    pub fn number(&self) -> Option<i64> {
        if let Self::Number(number) = *self { Some(number) } else { None }
    }
}

impl Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Name(name) => name.fmt(f),
        }
    }
}

/// The type of a register. Floats are kept in the same ones as integers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Width {
    Pred,
    B16,
    B32,
    B64,
}

impl Width {
    pub const ALL: [Self; 4] = [Self::Pred, Self::B16, Self::B32, Self::B64];

    pub fn name(self) -> &'static str {
        ["pred", "b16", "b32", "b64"][self as usize]
    }
}

/// One operand of a sum.
#[derive(Clone, Debug, PartialEq)]
pub struct Term {
    pub value: Value,
    /// Negated in a low half, and inverted in a high one.
    pub subtracted: bool,
}

/// What set a predicate, where that may be the low half of a 64-bit operation.
#[derive(Clone, Debug, PartialEq)]
pub enum LowHalf {
    /// The predicate is a carry of this sum. `carries` add up to all that it carries.
    Sum { terms: Vec<Term>, carries: Vec<Predicate>, shifted: Option<(Register, u32)> },
    /// The predicate is this unsigned comparison.
    Comparison { relation: &'static str, operands: [Value; 2] },
}

pub struct Emitter<'a> {
    pub kernel: &'a Disassembly,
    pub code: &'a [Instruction<'a>],
    pub flow: &'a Flow,
    pub frame: &'a Frame,
    pub lines: Vec<Line>,
    /// How many temporaries there are of each width.
    pub temporaries: [usize; 4],
    /// What the module declares before the kernel, and what the kernel declares before its code.
    pub module_declarations: BTreeSet<String>,
    pub declarations: BTreeSet<String>,
    /// The guard of the instruction being lifted, and its text.
    guard: Option<Predicate>,
    prefix: String,
    guard_is_written: bool,
    /// What is known since the last label. A low half comes with the guard under which it ran.
    numbers: HashMap<Register, u32>,
    low_halves: HashMap<Predicate, (Option<Predicate>, LowHalf)>,
}

impl<'a> Emitter<'a> {
    pub fn new(
        kernel: &'a Disassembly,
        code: &'a [Instruction<'a>],
        flow: &'a Flow,
        frame: &'a Frame,
    ) -> Self {
        Self {
            kernel,
            code,
            flow,
            frame,
            lines: Vec::new(),
            temporaries: [0; 4],
            module_declarations: BTreeSet::new(),
            declarations: BTreeSet::new(),
            guard: None,
            prefix: String::new(),
            guard_is_written: false,
            numbers: HashMap::new(),
            low_halves: HashMap::new(),
        }
    }

    pub fn start_block(&mut self, offset: u32) {
        self.note(format!("{}:", label(offset)));
        self.numbers.clear();
        self.low_halves.clear();
    }

    /// Lets a family try an instruction, and takes back its statements if it gives up.
    pub fn attempt(
        &mut self,
        i: &Instruction,
        family: fn(&mut Emitter, &Instruction) -> Option<()>,
    ) -> bool {
        let start = (self.lines.len(), self.temporaries);
        self.set_guard(i);
        let lifted = family(self, i).is_some();
        if !lifted {
            self.lines.truncate(start.0);
            self.temporaries = start.1;
        }
        lifted
    }

    fn set_guard(&mut self, i: &Instruction) {
        self.guard = i.guard.filter(|guard| guard.number.is_some() || guard.negated);
        self.guard_is_written = false;
        self.prefix.clear();
        let Some(guard) = self.guard else { return };
        let mut value = predicate_value(guard);
        // The instruction may write its own guard before its last statement.
        let mut named = i.operands.iter().filter_map(|operand| operand.predicate());
        if guard.number.is_none()
            || named.any(|found| found == positive(guard))
            || i.opcode.contains("R2")
        {
            value = self.compute(Width::Pred, "mov.pred", &[&value]);
        }
        self.prefix = format!("@{}{value} ", if guard.negated { "!" } else { "" });
    }

    /// A line that is no statement, or that has its own semicolon.
    pub fn note(&mut self, line: String) {
        self.lines.push(Line::Note(line));
    }

    /// A statement under the instruction's guard, given with no semicolon.
    pub fn emit(&mut self, statement: impl Display) {
        self.lines.push(Line::Effect(format!("{}{statement}", self.prefix)));
    }

    /// A statement that runs whatever the guard.
    pub fn unguarded(&mut self, statement: String) {
        self.lines.push(Line::Effect(statement));
    }

    /// A statement that runs only if a predicate holds too.
    pub fn emit_if(&mut self, condition: &Value, statement: impl Display) {
        match condition.number() {
            Some(0) => {}
            Some(_) => self.emit(statement),
            None => {
                let both = match self.guard_value() {
                    Some(guard) => self.compute(Width::Pred, "and.pred", &[&guard, condition]),
                    None => condition.clone(),
                };
                self.lines.push(Line::Effect(format!("@{both} {statement}")));
            }
        }
    }

    /// A predicate that holds where the instruction runs, if it has a guard.
    pub fn guard_value(&mut self) -> Option<Value> {
        let guard = self.prefix.strip_prefix('@')?.trim_end().to_owned();
        Some(match guard.strip_prefix('!') {
            Some(opposite) => self.compute(Width::Pred, "not.pred", &[&opposite]),
            None => Value::Name(guard),
        })
    }

    pub fn temporary(&mut self, width: Width) -> Value {
        let count = &mut self.temporaries[width as usize];
        *count += 1;
        Value::Name(format!("{}{}", TEMPORARIES[width as usize], *count - 1))
    }

    /// A new temporary, set whatever the guard. The statement must have no effect and never fault.
    pub fn compute(&mut self, width: Width, opcode: &str, operands: &[&dyn Display]) -> Value {
        let result = self.temporary(width);
        let operands: Vec<_> = operands.iter().map(ToString::to_string).collect();
        self.pure(false, opcode, &[&result], operands.join(", "));
        result
    }

    /// `compute` for a result of 32 bits.
    pub fn word(&mut self, opcode: &str, operands: &[&dyn Display]) -> Value {
        self.compute(Width::B32, opcode, operands)
    }

    pub fn pack(&mut self, low: &Value, high: &Value) -> Value {
        match (low.number(), high.number()) {
            (Some(low), Some(high)) => Value::Number(high << 32 | low & 0xffff_ffff),
            _ => self.compute(Width::B64, "mov.b64", &[&format!("{{{low}, {high}}}")]),
        }
    }

    /// The low and the high half.
    pub fn unpack(&mut self, whole: &Value) -> [Value; 2] {
        if let Some(number) = whole.number() {
            return [number, number >> 32].map(|half| Value::word(half as u32));
        }
        let halves = [self.temporary(Width::B32), self.temporary(Width::B32)];
        self.pure(false, "mov.b64", &[&halves[0], &halves[1]], whole.to_string());
        halves
    }

    /// A value that later instructions cannot change.
    pub fn keep(&mut self, value: &Value) -> Value {
        match value {
            Value::Name(name) if !is_temporary(name) => self.word("mov.b32", &[value]),
            _ => value.clone(),
        }
    }

    pub(super) fn pure(&mut self, guarded: bool, opcode: &str, to: &[&Value], operands: String) {
        self.lines.push(Line::Pure(Pure {
            guard: if guarded { self.prefix.clone() } else { String::new() },
            opcode: opcode.to_owned(),
            results: to.iter().map(ToString::to_string).collect(),
            operands,
        }));
    }

    /// The name of a register that is about to be written. `RZ` gives a temporary.
    pub fn written(&mut self, register: Register) -> Value {
        if register.number.is_none() {
            return self.temporary(Width::B32);
        }
        self.numbers.remove(&register);
        for (_, half) in self.low_halves.values_mut() {
            if let LowHalf::Sum { shifted, .. } = half {
                shifted.take_if(|(source, _)| *source == register);
            }
        }
        register_value(register)
    }

    /// The name of a predicate that is about to be written. `PT` gives a temporary.
    pub fn written_predicate(&mut self, predicate: Predicate) -> Value {
        if predicate.number.is_none() {
            return self.temporary(Width::Pred);
        }
        let is_it = |other: Predicate| positive(other) == positive(predicate);
        self.guard_is_written |= self.guard.is_some_and(is_it);
        self.low_halves.retain(|&key, (guard, _)| !is_it(key) && !guard.is_some_and(is_it));
        predicate_value(predicate)
    }

    pub fn set_register(&mut self, register: Register, value: &Value) {
        let name = self.written(register);
        self.pure(true, "mov.b32", &[&name], value.to_string());
        if let (Some(number), Some(_), None) = (value.number(), register.number, self.guard) {
            self.numbers.insert(register, number as u32);
        }
    }

    pub fn set_predicate(&mut self, predicate: Predicate, value: &Value) {
        let name = self.written_predicate(predicate);
        self.pure(true, "mov.pred", &[&name], value.to_string());
    }

    /// The number that a register is sure to hold here.
    pub fn number_in(&self, register: Register) -> Option<u32> {
        register.number.map_or(Some(0), |_| self.numbers.get(&register).copied())
    }

    /// Notes what has just set a predicate. Its values must be ones to `keep`.
    pub fn remember(&mut self, predicate: Predicate, half: LowHalf) {
        if predicate.number.is_some() && !self.guard_is_written {
            self.low_halves.insert(predicate, (self.guard, half));
        }
    }

    /// What is sure to have set a predicate, wherever this instruction runs.
    pub fn recall(&self, predicate: Predicate) -> Option<LowHalf> {
        let (guard, half) = self.low_halves.get(&predicate)?;
        (guard.is_none() || *guard == self.guard).then(|| half.clone())
    }
}

fn positive(predicate: Predicate) -> Predicate {
    Predicate { negated: false, ..predicate }
}

pub fn register_value(Register { uniform, number }: Register) -> Value {
    let file = if uniform { "%ur" } else { "%r" };
    number.map_or(Value::ZERO, |number| Value::Name(format!("{file}{number}")))
}

/// Its `!` aside.
pub fn predicate_value(Predicate { uniform, number, .. }: Predicate) -> Value {
    let file = if uniform { "%up" } else { "%p" };
    number.map_or(Value::Number(1), |number| Value::Name(format!("{file}{number}")))
}

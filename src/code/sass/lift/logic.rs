//! Functions of three inputs that are given by their truth tables.

use super::emitter::{Emitter, Value, Width};
use super::operands::leading_predicates;
use crate::code::sass::parse::{Instruction, Operand};

/// The rows of a table in which each input is true.
const ROWS: [u8; 3] = [0xf0, 0xcc, 0xaa];

pub fn lift(e: &mut Emitter, i: &Instruction) -> Option<()> {
    (i.modifiers == ["LUT"]).then_some(())?;
    match i.family() {
        "LOP3" => words(e, i),
        "PLOP3" => predicates(e, i),
        _ => None,
    }
}

/// The predicate before the result says whether any of its bits is set, or the last operand holds.
fn words(e: &mut Emitter, i: &Instruction) -> Option<()> {
    let (any @ ([] | [_]), [to, a, b, c, table, other]) = leading_predicates(&i.operands) else {
        return None;
    };
    let other = e.condition(other)?;
    let inputs = [e.source(a)?, e.source(b)?, e.source(c)?];
    let result = function(e, Width::B32, u8::try_from(table.integer()?).ok()?, &inputs);
    if let [any] = any {
        let mut is_set = e.compute(Width::Pred, "setp.ne.u32", &[&result, &0]);
        if other != Value::ZERO {
            is_set = e.compute(Width::Pred, "or.pred", &[&is_set, &other]);
        }
        e.assign(any, &is_set)?;
    }
    e.assign(to, &result)
}

fn predicates(e: &mut Emitter, i: &Instruction) -> Option<()> {
    let [first, second, a, b, c, first_table, second_table] = &i.operands[..] else { return None };
    let inputs = [input(e, a)?, input(e, b)?, input(e, c)?];
    let mut results = Vec::new();
    for (to, table) in [(second, second_table), (first, first_table)] {
        to.predicate()?;
        let result = function(e, Width::Pred, u8::try_from(table.integer()?).ok()?, &inputs);
        // It may be an input, which the other result could overwrite.
        results.push((to, e.compute(Width::Pred, "mov.pred", &[&result])));
    }
    results.iter().rev().try_for_each(|(to, result)| e.assign(to, result))
}

fn input(e: &mut Emitter, operand: &Operand) -> Option<Value> {
    if operand.suffixes != ["SIGN"] {
        return e.condition(operand);
    }
    let value = e.source(&Operand { suffixes: Vec::new(), ..operand.clone() })?;
    Some(e.compute(Width::Pred, "setp.lt.s32", &[&value, &0]))
}

/// The table with one input fixed.
fn given(table: u8, input: usize, truth: bool) -> u8 {
    let distance = 4 >> input;
    let low = if truth { (table & ROWS[input]) >> distance } else { table & !ROWS[input] };
    low | low << distance
}

/// Peels off one input at a time with `and`, `or` or `xor`, which formulas can show.
fn function(e: &mut Emitter, width: Width, mut table: u8, inputs: &[Value; 3]) -> Value {
    let all = Value::Number(if width == Width::Pred { 1 } else { -1 });
    for (number, input) in inputs.iter().enumerate() {
        if *input == Value::ZERO || *input == all {
            table = given(table, number, *input == all);
        }
    }
    match table {
        0 => return Value::ZERO,
        0xff => return all,
        _ => {}
    }
    let join = |e: &mut Emitter, name: &str, a: &Value, b: &Value| {
        // A mask is expected second.
        let (a, b) = if a.number().is_some() { (b, a) } else { (a, b) };
        e.compute(width, &format!("{name}.{}", width.name()), &[a, b])
    };
    for (number, input) in inputs.iter().enumerate().rev() {
        let (name, inverts, rest) = match (given(table, number, false), given(table, number, true))
        {
            (0, 0xff) => return input.clone(),
            (0xff, 0) => return e.not(width, input),
            (0, rest) => ("and", false, rest),
            (rest, 0) => ("and", true, rest),
            (rest, 0xff) => ("or", false, rest),
            (0xff, rest) => ("or", true, rest),
            (rest, opposite) if rest == !opposite => ("xor", false, rest),
            _ => continue,
        };
        let rest = function(e, width, rest, inputs);
        let input = if inverts { e.not(width, input) } else { input.clone() };
        return join(e, name, &rest, &input);
    }
    let [a, b, c] = inputs;
    if width == Width::B32 {
        return e.word("lop3.b32", &[a, b, c, &table]);
    }
    let [with, without] = [ROWS[0], !ROWS[0]].map(|rows| function(e, width, table & rows, inputs));
    join(e, "or", &with, &without)
}

//! Shuffles, votes and the other instructions that a warp's lanes run together.
//!
//! The machine's take no mask: they act among the lanes that are there, which `activemask` gives.

use super::emitter::{Emitter, Value, Width};
use crate::code::sass::parse::{Instruction, Operand};

pub fn lift(e: &mut Emitter, i: &Instruction) -> Option<()> {
    match (i.opcode, &i.modifiers[..], &i.operands[..]) {
        ("SHFL", [mode @ ("IDX" | "UP" | "DOWN" | "BFLY")], [in_range, to, value, lane, clamp]) => {
            let value = in_register(e, value, Width::B32)?;
            let inputs = format!("{value}, {}, {}, ", e.source(lane)?, e.source(clamp)?);
            let opcode = format!("shfl.sync.{}.b32", mode.to_lowercase());
            together(e, &opcode, to, Some(in_range), &inputs)
        }
        ("VOTE" | "VOTEU", [mode], [ballot @ .., to, vote]) => {
            self::vote(e, mode, ballot, to, vote)
        }
        ("MATCH", [mode, size @ ..], [agrees @ .., to, value]) => {
            let (mode, agrees) = match (*mode, agrees) {
                ("ANY", []) => ("any", None),
                ("ALL", [agrees]) => ("all", Some(agrees)),
                _ => return None,
            };
            let width = match size {
                [] => Width::B32,
                ["U64"] => Width::B64,
                _ => return None,
            };
            let inputs = format!("{}, ", in_register(e, value, width)?);
            together(e, &format!("match.{mode}.sync.{}", width.name()), to, agrees, &inputs)
        }
        ("REDUX" | "CREDUX", modifiers, [to, value]) => {
            let operation = match modifiers {
                [] => "and.b32",
                ["OR"] => "or.b32",
                ["XOR"] => "xor.b32",
                ["SUM"] | ["SUM", "S32"] => "add.s32",
                ["MIN"] => "min.u32",
                ["MAX"] => "max.u32",
                ["MIN", "S32"] => "min.s32",
                ["MAX", "S32"] => "max.s32",
                _ => return None,
            };
            let inputs = format!("{}, ", in_register(e, value, Width::B32)?);
            together(e, &format!("redux.sync.{operation}"), to, None, &inputs)
        }
        ("ELECT", [], [is_leader, leader, all]) if all.truth() == Some(true) => {
            together(e, "elect.sync", leader, Some(is_leader), "")
        }
        _ => None,
    }
}

fn in_register(e: &mut Emitter, operand: &Operand, width: Width) -> Option<Value> {
    let value = if width == Width::B64 { e.source64(operand) } else { e.source(operand) }?;
    Some(e.in_register(width, &value))
}

fn active_lanes(e: &mut Emitter) -> Value {
    let lanes = e.temporary(Width::B32);
    e.emit(format!("activemask.b32 {lanes}"));
    lanes
}

/// A statement that sets a register and perhaps a predicate. Each input ends with its comma.
fn together(
    e: &mut Emitter,
    opcode: &str,
    to: &Operand,
    flag: Option<&Operand>,
    inputs: &str,
) -> Option<()> {
    let lanes = active_lanes(e);
    let mut results = to.register().and(e.destination(to))?.to_string();
    if let Some(flag) = flag {
        results += &format!("|{}", flag.predicate().and(e.destination(flag))?);
    }
    e.emit(format!("{opcode} {results}, {inputs}{lanes}"));
    Some(())
}

fn vote(
    e: &mut Emitter,
    mode: &str,
    ballot: &[Operand],
    to: &Operand,
    vote: &Operand,
) -> Option<()> {
    let mode = match mode {
        "ANY" => "any",
        "ALL" => "all",
        "EQ" => "uni",
        _ => return None,
    };
    let vote = e.condition(vote)?;
    let (vote, lanes) = (e.in_register(Width::Pred, &vote), active_lanes(e));
    match ballot {
        [] => {}
        [ballot] => {
            let ballot = ballot.register().and(e.destination(ballot))?;
            e.emit(format!("vote.sync.ballot.b32 {ballot}, {vote}, {lanes}"));
        }
        _ => return None,
    }
    if to.predicate()?.number.is_some() {
        let to = e.destination(to)?;
        e.emit(format!("vote.sync.{mode}.pred {to}, {vote}, {lanes}"));
    }
    Some(())
}

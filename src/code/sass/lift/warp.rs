//! Shuffles, votes and the other instructions that a warp's lanes run together.
//!
//! The machine's take no mask: they act among the lanes that are there, which `activemask` gives.

use super::control::EXCLUSIVE_LANES;
use super::emitter::{Emitter, Value, Width};
use super::flow::INSTRUCTION_SIZE;
use crate::code::sass::parse::{Instruction, Operand};

pub fn lift(e: &mut Emitter, i: &Instruction) -> Option<()> {
    match (i.opcode, &i.modifiers[..], &i.operands[..]) {
        ("SHFL", [mode @ ("IDX" | "UP" | "DOWN" | "BFLY")], [in_range, to, value, lane, clamp]) => {
            let value = in_register(e, value, Width::B32)?;
            let inputs = format!("{value}, {}, {}, ", e.source(lane)?, e.source(clamp)?);
            let opcode = format!("shfl.sync.{}.b32", mode.to_lowercase());
            together(e, i, &opcode, to, Some(in_range), &inputs)
        }
        ("VOTE" | "VOTEU", [mode], [ballot @ .., to, vote]) => {
            self::vote(e, i, mode, ballot, to, vote)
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
            together(e, i, &format!("match.{mode}.sync.{}", width.name()), to, agrees, &inputs)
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
            together(e, i, &format!("redux.sync.{operation}"), to, None, &inputs)
        }
        // Says whether a lane's value is other than the one that a uniform register would get.
        ("R2UR", [], [differs, unused, value]) if unused.register()?.number.is_none() => {
            let (value, lanes) = (in_register(e, value, Width::B32)?, lanes(e, i)?);
            let (reversed, chosen) = (e.word("brev.b32", &[&lanes]), e.temporary(Width::B32));
            let first = e.word("clz.b32", &[&reversed]);
            e.emit(format!("shfl.sync.idx.b32 {chosen}, {value}, {first}, 31, {lanes}"));
            let is_other = e.compute(Width::Pred, "setp.ne.b32", &[&value, &chosen]);
            differs.predicate().and(e.assign(differs, &is_other))
        }
        ("ELECT", [], [is_leader, leader, all]) if all.truth() == Some(true) => {
            together(e, i, "elect.sync", leader, Some(is_leader), "")
        }
        _ => None,
    }
}

fn in_register(e: &mut Emitter, operand: &Operand, width: Width) -> Option<Value> {
    let value = if width == Width::B64 { e.source64(operand) } else { e.source(operand) }?;
    Some(e.in_register(width, &value))
}

/// The lanes that take part. On the slow path for a warp that has split, the instruction before names them.
fn lanes(e: &mut Emitter, i: &Instruction) -> Option<Value> {
    let before = e.code[..e.code.partition_point(|found| found.offset < i.offset)].iter().rev();
    if let Some(before) =
        before.clone().next().filter(|it| it.opcode == "WARPSYNC" && it.has("COLLECTIVE"))
        && let [mask, _] = &before.operands[..]
    {
        return e.source(mask).map(|mask| e.keep(&mask));
    }
    let lanes = e.temporary(Width::B32);
    e.emit(format!("activemask.b32 {lanes}"));
    let mut in_block =
        before.take_while(|it| !e.flow.is_target(it.offset.saturating_add(INSTRUCTION_SIZE)));
    let gathering = in_block.find(|it| matches!(it.opcode, "WARPSYNC" | "BSYNC"));
    if gathering.is_some_and(|it| {
        it.modifiers == ["EXCLUSIVE"] && it.guard.is_none_or(|_| it.guard == i.guard)
    }) {
        return Some(e.word("and.b32", &[&lanes, &EXCLUSIVE_LANES]));
    }
    Some(lanes)
}

/// A statement that sets a register and perhaps a predicate. Each input ends with its comma.
fn together(
    e: &mut Emitter,
    i: &Instruction,
    opcode: &str,
    to: &Operand,
    flag: Option<&Operand>,
    inputs: &str,
) -> Option<()> {
    let lanes = lanes(e, i)?;
    let mut results = to.register().and(e.destination(to))?.to_string();
    if let Some(flag) = flag {
        results += &format!("|{}", flag.predicate().and(e.destination(flag))?);
    }
    e.emit(format!("{opcode} {results}, {inputs}{lanes}"));
    Some(())
}

fn vote(
    e: &mut Emitter,
    i: &Instruction,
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
    let (vote, lanes) = (e.in_register(Width::Pred, &vote), lanes(e, i)?);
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

//! Branches, barriers and the ways in which a thread ends.
//!
//! The instructions that bring a warp back together after a branch are dropped, since ptxas adds its own.

use super::emitter::{Emitter, Value, Width, register_value};
use super::flow::{INSTRUCTION_SIZE, last_offset};
use crate::code::sass::parse::{Instruction, Operand};

/// Where `BAR.RED` leaves its result for `B2R`.
const BARRIER_COUNT: &str = "%barrier_count";
const BARRIER_VOTE: &str = "%barrier_vote";

/// The mask of the last `WARPSYNC.EXCLUSIVE`.
pub const EXCLUSIVE_LANES: &str = "%exclusive_lanes";

pub fn lift(e: &mut Emitter, i: &Instruction) -> Option<()> {
    match (i.opcode, &i.modifiers[..], &i.operands[..]) {
        ("NOP" | "YIELD" | "ENDCOLLECTIVE", [], _) => {}
        ("BSSY" | "BSYNC", [] | ["RECONVERGENT" | "RELIABLE"], [barrier, ..])
            if is_barrier(barrier) && needs_convergence(e) =>
        {
            let lanes = format!("%lanes_of_{}", barrier.name()?);
            e.declarations.insert(format!(".reg .b32 {lanes}"));
            let opcode = if i.opcode == "BSSY" { "activemask.b32" } else { "bar.warp.sync" };
            e.emit(format!("{opcode} {lanes}"));
        }
        ("BSSY" | "BSYNC" | "BREAK", [] | ["RECONVERGENT" | "RELIABLE"], _) => {}
        // The first scoreboard counts asynchronous copies, and waiting for those is not dropped.
        ("DEPBAR", _, [board, ..]) if board.name() != Some("SB0") || !has_copies(e) => {}
        ("BMOV", ["32"] | ["32", "CLEAR"], [to, from]) => {
            match (is_barrier(to), is_barrier(from)) {
                (true, _) => {}
                (_, true) => e.assign(to, &Value::ZERO).filter(|()| to.register().is_some())?,
                _ => return None,
            }
        }
        ("BRA", [] | ["U"], [conditions @ .., _]) => {
            let label = e.flow.label(last_offset(i)?)?;
            emit_under(e, conditions, &format!("bra {label}"))?;
        }
        // These choose between two ways to do the same, by whether the lanes in a mask are together.
        ("BRA", [test @ ("DIV" | "CONV")], [mask @ .., _]) => {
            let label = e.flow.label(last_offset(i)?)?;
            // They are not, if the guard holds for only some of them.
            if let Some(guard) = e.guard_value().filter(|_| *test == "DIV") {
                let (lanes, agree) = (e.temporary(Width::B32), e.temporary(Width::Pred));
                e.unguarded(format!("activemask.b32 {lanes}"));
                e.unguarded(format!("vote.sync.uni.pred {agree}, {guard}, {lanes}"));
                e.unguarded(format!("@!{agree} bra {label}"));
            }
            synchronize_warp(e, mask)?;
            if *test == "CONV" {
                e.emit(format!("bra {label}"));
            }
        }
        ("BRX" | "BRXU", [], [register, distance @ ..]) => indirect(e, i, register, distance)?,
        ("EXIT", [], conditions) => emit_under(e, conditions, "exit")?,
        ("BPT", ["TRAP"], _) => e.emit("trap"),
        // Lanes with another mask wait their turn, so what follows is among these alone.
        ("WARPSYNC", ["EXCLUSIVE"], [mask]) => {
            let mask = e.integer(mask)?;
            e.declarations.insert(format!(".reg .b32 {EXCLUSIVE_LANES}"));
            e.emit(format!("mov.b32 {EXCLUSIVE_LANES}, {mask}"));
            e.emit(format!("bar.warp.sync {mask}"));
        }
        ("WARPSYNC", [], mask @ [_]) | ("WARPSYNC", ["ALL"], mask @ []) => {
            synchronize_warp(e, mask)?;
        }
        ("WARPSYNC", ["COLLECTIVE"] | ["COLLECTIVE", "ALL"], [mask @ .., _]) => {
            synchronize_warp(e, mask)?;
        }
        ("NANOSLEEP", [], [time]) => {
            let time = e.source(time)?;
            e.emit(format!("nanosleep.u32 {time}"));
        }
        ("BAR", ..) => barrier(e, i)?,
        ("B2R", ["RESULT"], [count, vote @ ..]) if vote.len() <= 1 => {
            declare_barrier_results(e);
            count.register()?;
            e.assign(count, &Value::Name(BARRIER_COUNT.to_owned()))?;
            for vote in vote {
                vote.predicate()?;
                e.assign(vote, &Value::Name(BARRIER_VOTE.to_owned()))?;
            }
        }
        _ => return None,
    }
    Some(())
}

/// Shuffles and votes act among the lanes that are there, so those that a branch has parted must meet
/// again where the machine's do. A lane that `BREAK`s out would never come, and `BMOV` swaps barriers.
fn needs_convergence(e: &Emitter) -> bool {
    let has = |opcodes: &[&str]| e.code.iter().any(|found| opcodes.contains(&found.opcode));
    has(&["SHFL", "VOTE", "VOTEU", "MATCH", "REDUX"]) && !has(&["BREAK", "BMOV"])
}

fn has_copies(e: &Emitter) -> bool {
    e.code.iter().any(|found| found.opcode == "LDGDEPBAR")
}

/// Whether it is one of the registers that say which lanes are to come together.
fn is_barrier(operand: &Operand) -> bool {
    operand.name().and_then(|name| name.strip_prefix('B')?.parse::<u8>().ok()).is_some()
}

/// A branch may have a second predicate besides its guard.
fn emit_under(e: &mut Emitter, conditions: &[Operand], statement: &str) -> Option<()> {
    let condition = match conditions {
        [] => Value::Number(1),
        [condition] => e.condition(condition)?,
        _ => return None,
    };
    e.emit_if(&condition, statement);
    Some(())
}

fn synchronize_warp(e: &mut Emitter, mask: &[Operand]) -> Option<()> {
    let mask = match mask {
        [] => Value::Number(-1),
        [mask] => e.integer(mask)?,
        _ => return None,
    };
    e.emit(format!("bar.warp.sync {mask}"));
    Some(())
}

/// The register holds the target's distance from a place that is given from the next instruction.
fn indirect(e: &mut Emitter, i: &Instruction, register: &Operand, from: &[Operand]) -> Option<()> {
    let from = match from {
        [] => 0,
        [from] => from.integer()?,
        _ => return None,
    };
    let origin = i.offset.wrapping_add(INSTRUCTION_SIZE).wrapping_add(from as u32);
    let distance = register_value(register.register()?);
    let targets = e.kernel.branch_targets.get(&i.offset).filter(|found| !found.is_empty())?;
    branch_among(e, &distance, origin, targets)
}

/// Goes to the target that is `distance` bytes from `origin`. The machine would run wild at any other.
pub fn branch_among(e: &mut Emitter, distance: &Value, origin: u32, targets: &[u32]) -> Option<()> {
    let mut targets = targets.to_vec();
    targets.sort_unstable();
    targets.dedup();
    for target in targets {
        let wanted = Value::word(target.wrapping_sub(origin));
        let is_it = e.compute(Width::Pred, "setp.eq.u32", &[distance, &wanted]);
        e.emit_if(&is_it, format!("bra {}", e.flow.label(target)?));
    }
    e.emit("trap");
    Some(())
}

fn barrier(e: &mut Emitter, i: &Instruction) -> Option<()> {
    let modifiers: Vec<_> =
        i.modifiers.iter().copied().filter(|&m| m != "DEFER_BLOCKING").collect();
    let mut operands = &i.operands[..];
    let (opcode, result) = match modifiers[..] {
        ["SYNC"] => ("sync", None),
        ["ARV"] => ("arrive", None),
        ["RED", "POPC"] => ("red.popc.u32", Some(BARRIER_COUNT)),
        ["RED", "AND"] => ("red.and.pred", Some(BARRIER_VOTE)),
        ["RED", "OR"] => ("red.or.pred", Some(BARRIER_VOTE)),
        _ => return None,
    };
    let mut vote = None;
    if result.is_some() {
        declare_barrier_results(e);
        let (last, rest) = operands.split_last()?;
        let condition = e.condition(last)?;
        (operands, vote) = (rest, Some(e.in_register(Width::Pred, &condition)));
    }
    let values = match operands {
        [number] if opcode != "arrive" => vec![e.source(number)?],
        // One register that is named twice holds both, in fields.
        [number, count] if number != count || number.integer().is_some() => {
            vec![e.source(number)?, e.source(count)?]
        }
        _ => return None,
    };
    let values = values.iter().chain(&vote).map(Value::to_string);
    let operands: Vec<_> = result.map(str::to_owned).into_iter().chain(values).collect();
    e.emit(format!("bar.{opcode} {}", operands.join(", ")));
    Some(())
}

fn declare_barrier_results(e: &mut Emitter) {
    e.declarations.insert(format!(".reg .b32 {BARRIER_COUNT}"));
    e.declarations.insert(format!(".reg .pred {BARRIER_VOTE}"));
}

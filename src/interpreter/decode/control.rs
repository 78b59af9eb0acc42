//! Branches, calls and the ways in which a thread ends.

use super::decoder::Decoder;
use crate::code::ptx::{Instruction, Kind, Operand, Type};
use crate::interpreter::ir::{Op, Passed};

/// Each `brx` gets a copy of its table, so many of them with one long table would cost its square.
const MOST_BRANCH_TARGETS: usize = 1 << 20;

pub fn decode(d: &mut Decoder, i: &Instruction) -> Option<()> {
    let mut srcs = Vec::new();
    let op = match (i.opcode(), &i.operands[..]) {
        ("bra", [label]) => Op::Branch(d.scopes.label(label.name()?)?),
        ("brx", [index, table]) => {
            srcs.push(d.src(index, Type::U32)?);
            let after_label = d.scopes.label(table.name()?)? + 1;
            let body = d.launch.program.ptx().body(d.function);
            let Kind::BranchTargets(labels) = &body.get(after_label)?.kind else { return None };
            d.branch_targets += labels.len();
            (d.branch_targets <= MOST_BRANCH_TARGETS).then_some(())?;
            Op::BranchTable(
                labels.iter().map(|label| d.scopes.label(label)).collect::<Option<_>>()?,
            )
        }
        ("call", operands) => {
            let callee = operands.iter().position(|operand| operand.name().is_some())?;
            srcs.push(d.src(&operands[callee], Type::U64)?);
            let returns = list(d, operands[..callee].first())?;
            Op::Call { args: list(d, operands.get(callee + 1))?, returns }
        }
        ("ret", []) => Op::Return,
        ("exit", []) => Op::Exit,
        ("trap", []) => Op::Trap,
        ("nanosleep", _) => Op::Sleep,
        _ => return None,
    };
    d.emit(op, Type::U64, [], srcs);
    Some(())
}

fn list(d: &mut Decoder, operand: Option<&Operand>) -> Option<Box<[Passed]>> {
    let Some(Operand::List(members)) = operand else { return Some(Box::default()) };
    members.iter().map(|member| d.passed(member)).collect()
}

//! Lifts one kernel's machine code to PTX, one family of instructions a file.
//!
//! A family returns `None` for another's opcode, and for any form that it does not know to be right,
//! an unfamiliar modifier included. An instruction that no family takes is marked as unlifted.

mod add;
mod address;
mod atomic;
mod bits;
mod body;
mod call;
mod compare;
mod constants;
mod control;
mod convert;
mod copy;
mod emitter;
mod float;
mod flow;
mod frame;
mod logic;
mod matrix;
mod memory;
mod module;
mod movement;
mod multiply;
mod operands;
mod packed;
mod real;
mod special;
mod unlifted;
mod warp;

pub use frame::{STACK, STATIC_SHARED};

use anyhow::{Result, ensure};

use super::disassembly::Disassembly;
use super::parse::{Instruction, parse};
use emitter::Emitter;
use frame::Frame;
use module::SourceMap;

type Family = fn(&mut Emitter, &Instruction) -> Option<()>;

const FAMILIES: &[Family] = &[
    movement::lift,
    add::lift,
    multiply::lift,
    compare::lift,
    logic::lift,
    bits::lift,
    special::lift,
    memory::lift,
    control::lift,
    call::lift,
    float::lift,
    packed::lift,
    convert::lift,
    warp::lift,
    atomic::lift,
    copy::lift,
    matrix::lift,
];

/// As `lift`, for a program that may have raised its threads' stack limit.
pub fn lift_with_stack(mut kernel: Disassembly, limit: u64) -> Result<String> {
    if kernel.text.contains("CALL.REL") {
        let raised = u32::try_from(limit)?.saturating_sub(frame::DEFAULT_STACK_LIMIT);
        kernel.frame_size = kernel.frame_size.saturating_add(raised);
    }
    lift(&kernel)
}

/// One self-contained PTX module with the kernel as its only entry.
pub fn lift(kernel: &Disassembly) -> Result<String> {
    let code = parse(&kernel.text);
    ensure!(!code.is_empty(), "the disassembly of `{}` has no instructions", kernel.symbol);
    ensure!(
        code.is_sorted_by(|a, b| a.offset < b.offset),
        "the instructions of `{}` are out of order",
        kernel.symbol
    );
    let flow = flow::Flow::new(kernel, &code);
    let frame = Frame::new(kernel, flow.is_open_ended)?;
    let mut e = Emitter::new(kernel, &code, &flow, &frame);
    let mut sources = SourceMap::default();
    for i in &code {
        if flow.is_target(i.offset) {
            e.start_block(i.offset);
        }
        sources.directives(kernel, i.offset).into_iter().for_each(|line| e.note(line));
        e.note(format!("// @{:#06x} {}", i.offset, printable(i.text)));
        if i.malformed || !FAMILIES.iter().any(|&family| e.attempt(i, family)) {
            e.attempt(i, unlifted::lift);
        }
    }
    Ok(module::text(e, &sources))
}

/// PTX is ASCII, even in its comments.
fn printable(text: &str) -> String {
    text.replace(|found: char| !found.is_ascii_graphic(), " ")
}

//! The way from lifted PTX back to the machine code, by the comments that the lifter writes.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

const HEADING: &str = "// Lifted by cufault from ";

/// Whether this PTX was lifted from machine code.
pub fn is_lifted(ptx: &str) -> bool {
    ptx.starts_with(HEADING)
}

pub struct OffsetMap {
    /// In the order of the text.
    instructions: Vec<MachineInstruction>,
    by_offset: BTreeMap<u32, usize>,
    /// The opcodes, with their modifiers, that have no PTX.
    pub unlifted: BTreeSet<String>,
}

pub struct MachineInstruction {
    pub offset: u32,
    /// As nvdisasm prints it.
    pub text: String,
    /// The lines of the PTX that it became, from 1.
    pub lines: Range<u32>,
}

impl OffsetMap {
    /// `None` if the text was not lifted.
    pub fn of(ptx: &str) -> Option<Self> {
        is_lifted(ptx).then_some(())?;
        let (mut instructions, mut unlifted) = (Vec::<MachineInstruction>::new(), BTreeSet::new());
        for (line, number) in ptx.lines().map(str::trim).zip(1..) {
            if let Some(opcode) = line.strip_prefix("// unlifted: ") {
                unlifted.insert(opcode.to_owned());
            } else if let Some((offset, text)) = marker(line) {
                instructions.last_mut().into_iter().for_each(|last| last.lines.end = number);
                instructions.push(MachineInstruction { offset, text, lines: number..u32::MAX });
            }
        }
        let by_offset = instructions.iter().map(|it| it.offset).zip(0..).collect();
        Some(Self { instructions, by_offset, unlifted })
    }

    /// The lines that set the registers up count as the first instruction's.
    pub fn offset_of(&self, line: u32) -> u32 {
        let started = self.instructions.partition_point(|it| it.lines.start <= line);
        self.instructions[..started].last().map_or(0, |it| it.offset)
    }

    pub fn get(&self, offset: u32) -> Option<&MachineInstruction> {
        Some(&self.instructions[*self.by_offset.get(&offset)?])
    }

    /// By offset.
    pub fn instructions(&self) -> impl Iterator<Item = &MachineInstruction> {
        self.by_offset.values().map(|&number| &self.instructions[number])
    }
}

fn marker(line: &str) -> Option<(u32, String)> {
    let (offset, text) = line.strip_prefix("// @0x")?.split_once(' ')?;
    let words = Vec::from_iter(text.trim_end_matches(';').split_whitespace());
    Some((u32::from_str_radix(offset, 16).ok()?, words.join(" ")))
}

//! A cubin's line tables.
//!
//! They are DWARF, but every function's addresses start at 0: only a relocation says which
//! function a sequence of rows belongs to.

use std::collections::HashMap;
use std::path::PathBuf;

use gimli::{
    AttributeValue, DebugLine, DebugLineOffset, DwLne, EndianSlice, LineInstruction, LineRow,
    LittleEndian, Reader,
};

use super::cubin::ElfFile;

/// Maps machine code to the source.
pub const SOURCE: &str = ".debug_line";
/// Maps machine code to the lines of the PTX that it was made from.
pub const PTX: &str = ".nv_debug_line_sass";

/// NVIDIA's own instruction: the rows from here on were inlined at the row with this number,
/// counted from 1 in the sequence. 0 ends the inlining.
const INLINED_CALL: DwLne = DwLne(0x90);

#[derive(Default)]
pub struct LineTable {
    pub files: Vec<String>,
    /// Each file with its time in seconds and its size, which are 0 if not known.
    pub stamps: Vec<(String, u64, u64)>,
    /// In order of address, and at one address from the caller to what it inlined.
    pub rows: Vec<Row>,
    /// The same rows in the order of the file, which is how one refers to another.
    written: Vec<Row>,
}

#[derive(Clone, Copy)]
pub struct Row {
    /// The index of the function's symbol, and the offset in that function.
    pub address: (usize, u32),
    /// An index into `files`. The PTX table names no file.
    pub file: Option<usize>,
    pub line: u32,
    /// The earlier row in `written` at which this code was inlined.
    caller: Option<usize>,
}

/// Puts the index of a relocation's symbol in the upper half of the address that it applies to.
#[derive(Clone, Debug)]
struct Relocations<'a>(&'a HashMap<usize, u64>);

impl gimli::Relocate for Relocations<'_> {
    fn relocate_address(&self, offset: usize, value: u64) -> gimli::Result<u64> {
        Ok(self.0.get(&offset).map_or(value, |base| base.wrapping_add(value)))
    }

    fn relocate_offset(&self, _: usize, value: usize) -> gimli::Result<usize> {
        Ok(value)
    }
}

impl LineTable {
    /// The table in this section, as far as it can be read.
    pub fn read(cubin: &ElfFile, section: &str) -> Self {
        let mut table = Self::default();
        let Some((index, data)) = cubin.section(section) else { return table };
        let relocations = cubin
            .relocations(index)
            .map(|it| {
                let base = ((it.r_sym as u64) << 32).wrapping_add_signed(it.r_addend.unwrap_or(0));
                (it.r_offset as usize, base)
            })
            .collect();
        let data = EndianSlice::new(data, LittleEndian);
        let programs = DebugLine::from(gimli::RelocateReader::new(data, Relocations(&relocations)));
        let mut offset = 0;
        while let Ok(length) = table.append(&programs, offset) {
            offset += length;
        }
        table.rows = table.written.clone();
        table.rows.sort_by_key(|row| row.address);
        table
    }

    /// Adds the line program at `offset`, and returns its length.
    fn append<R: Reader<Offset = usize>>(
        &mut self,
        programs: &DebugLine<R>,
        offset: usize,
    ) -> gimli::Result<usize> {
        let mut program = programs.program(DebugLineOffset(offset), 8, None, None)?;
        let header = &program.header().clone();
        let length = header.unit_length() + usize::from(header.format().initial_length_size());
        let first_number = u64::from(header.version() < 5);
        let (first_file, file_count) = (self.files.len(), header.file_names().len() as u64);
        for file in header.file_names() {
            let mut path = PathBuf::new();
            for part in file.directory(header).into_iter().chain([file.path_name()]) {
                if let AttributeValue::String(part) = part {
                    path.push(&*part.to_string_lossy()?);
                }
            }
            self.files.push(path.to_string_lossy().into_owned());
            self.stamps.push((path.to_string_lossy().into_owned(), file.timestamp(), file.size()));
        }

        let (mut instructions, mut row) = (header.instructions(), LineRow::new(header));
        // Where each row of the current sequence is in `written`.
        let (mut sequence, mut caller) = (Vec::new(), None);
        while let Some(instruction) = instructions.next_instruction(header)? {
            if let LineInstruction::UnknownExtended(INLINED_CALL, operands) = &instruction {
                let number = operands.clone().read_uleb128()? as usize;
                caller = sequence.get(number.wrapping_sub(1)).copied().flatten();
            }
            if !row.execute(instruction, &mut program)? {
                continue;
            }
            if row.end_sequence() {
                (sequence, caller) = (Vec::new(), None);
            } else {
                sequence.push(row.line().map(|_| self.written.len()));
                let file = row.file_index().checked_sub(first_number).filter(|&it| it < file_count);
                self.written.extend(row.line().map(|line| Row {
                    address: ((row.address() >> 32) as usize, row.address() as u32),
                    file: file.map(|file| first_file + file as usize),
                    line: line.get() as u32,
                    caller,
                }));
            }
            row.reset(header);
        }
        Ok(length)
    }

    /// A row, and then each call that its code was inlined through.
    pub fn inlined_through(&self, row: Row) -> impl Iterator<Item = Row> {
        std::iter::successors(Some(row), |row| Some(self.written[row.caller?]))
    }

    /// The rows of `address`'s function, from its start to those that apply at `address`.
    pub fn up_to(&self, address: (usize, u32)) -> &[Row] {
        let start = self.rows.partition_point(|row| row.address.0 < address.0);
        &self.rows[start..self.rows.partition_point(|row| row.address <= address)]
    }
}

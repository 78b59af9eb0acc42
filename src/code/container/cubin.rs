//! Cubins: ELF files of machine code, whose `.nv.info` sections describe each kernel.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use goblin::elf::{Elf, Reloc, SectionHeader};

use super::fatbin::field;
use crate::trace::Span;

const EM_CUDA: u16 = 190;
/// The bit of a symbol's `st_other` that marks a kernel.
const ENTRY_POINT: u8 = 0x10;

/// With a kernel's symbol, the name of the section that describes it.
const INFO: &str = ".nv.info.";
/// The one attribute format that has a payload after its four-byte header.
const SIZED: u8 = 4;
const PARAM_INFO: u8 = 0x17;
/// Replaces `PARAM_INFO` when the parameters take more than 4 KiB.
const LARGE_PARAM_INFO: u8 = 0x45;

/// The architecture of the cubin in `bytes`; `None` if they are anything else.
pub fn architecture(bytes: &[u8]) -> Option<u32> {
    let header = Elf::parse_header(bytes).ok().filter(|header| header.e_machine == EM_CUDA)?;
    // Version 8 of the ABI moved the number up by a byte.
    let shift = if header.e_ident[8] >= 8 { 8 } else { 0 };
    Some(header.e_flags >> shift & 0xff)
}

/// An ELF file with its bytes: a cubin, or the host file that holds fatbins.
pub struct ElfFile<'a> {
    pub elf: Elf<'a>,
    bytes: &'a [u8],
}

impl<'a> ElfFile<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        Ok(Self { elf: Elf::parse(bytes).context("the ELF file is damaged")?, bytes })
    }

    /// The index, name and contents of each section that has contents.
    pub fn sections(&self) -> impl Iterator<Item = (usize, &'a str, &'a [u8])> {
        let read = |(index, header): (usize, &SectionHeader)| {
            let name = self.elf.shdr_strtab.get_at(header.sh_name)?;
            Some((index, name, self.bytes.get(header.file_range()?)?))
        };
        self.elf.section_headers.iter().enumerate().filter_map(read)
    }

    pub fn section(&self, wanted: &str) -> Option<(usize, &'a [u8])> {
        self.sections().find(|&(_, name, _)| name == wanted).map(|(index, _, data)| (index, data))
    }

    /// The contents of the section with this index, if it has any.
    pub fn contents(&self, index: usize) -> Option<&'a [u8]> {
        self.bytes.get(self.elf.section_headers.get(index)?.file_range()?)
    }

    /// The relocations that apply to the section with this index.
    pub fn relocations(&self, index: usize) -> impl Iterator<Item = Reloc> {
        let applies = move |at: usize| {
            self.elf.section_headers.get(at).is_some_and(|it| it.sh_info as usize == index)
        };
        let tables = self.elf.shdr_relocs.iter().filter(move |(at, _)| applies(*at));
        tables.flat_map(|(_, relocations)| relocations.iter())
    }

    /// The architecture of the PTX that this cubin was compiled from, where it says.
    pub fn virtual_architecture(&self) -> Option<u32> {
        let header = &self.elf.header;
        let number = if header.e_ident[8] >= 8 {
            // The note has a header of 12 bytes, a name of 12 and a version of 2.
            let (_, note) = self.section(".note.nv.cuinfo").or(self.section(".note.nv.cuver"))?;
            field(note.get(26..28)?, 0, 2) as u32
        } else {
            header.e_flags >> 16 & 0xff
        };
        Some(number).filter(|&number| number > 0)
    }

    /// The symbols of the kernels that this cubin defines.
    pub fn kernels(&self) -> impl Iterator<Item = &'a str> {
        let symbols = self.elf.syms.iter();
        symbols
            .filter(|it| it.is_function() && it.st_other & ENTRY_POINT != 0 && it.st_shndx != 0)
            .filter_map(|symbol| self.elf.strtab.get_at(symbol.st_name))
    }

    /// Where each of a kernel's parameters lies; `None` if there is no such kernel.
    pub fn layout(&self, symbol: &str) -> Result<Option<Vec<Span>>> {
        if !self.kernels().any(|kernel| kernel == symbol) {
            return Ok(None);
        }
        let info = self.section(&format!("{INFO}{symbol}"));
        info.map(|(_, info)| kernel_layout(symbol, info)).transpose()
    }

    /// As `layout` for every kernel, in one pass.
    pub fn layouts(&self) -> impl Iterator<Item = (&'a str, Result<Vec<Span>>)> {
        let info =
            |(_, name, data): (usize, &'a str, &'a [u8])| Some((name.strip_prefix(INFO)?, data));
        let infos: HashMap<_, _> = self.sections().filter_map(info).collect();
        self.kernels()
            .filter_map(move |symbol| Some((symbol, kernel_layout(symbol, infos.get(symbol)?))))
    }
}

fn kernel_layout(symbol: &str, info: &[u8]) -> Result<Vec<Span>> {
    layout(info).with_context(|| format!("the cubin's record of {symbol} is damaged"))
}

/// The attributes in an `.nv.info` section: each one's number, and its payload if it has one.
pub fn attributes(mut info: &[u8]) -> Result<Vec<(u8, &[u8])>> {
    let mut attributes = Vec::new();
    while let Some((header, rest)) = info.split_first_chunk::<4>() {
        let length = if header[0] == SIZED { field(header, 2, 2) as usize } else { 0 };
        let (payload, rest) = rest.split_at_checked(length).context("an attribute is cut short")?;
        attributes.push((header[1], payload));
        info = rest;
    }
    Ok(attributes)
}

fn layout(info: &[u8]) -> Result<Vec<Span>> {
    let mut params = Vec::new();
    for (attribute, payload) in attributes(info)? {
        let size = match attribute {
            PARAM_INFO if payload.len() >= 12 => field(payload, 8, 4) >> 18,
            LARGE_PARAM_INFO if payload.len() >= 12 => field(payload, 8, 2),
            _ => continue,
        };
        let span = Span { offset: field(payload, 6, 2) as u32, size: size as u32 };
        params.push((field(payload, 4, 2), span));
    }
    params.sort_by_key(|&(ordinal, _)| ordinal);
    let complete = params.iter().zip(0..).all(|(&(ordinal, _), expected)| ordinal == expected);
    ensure!(complete, "a parameter is missing or repeated");
    Ok(params.into_iter().map(|(_, span)| span).collect())
}

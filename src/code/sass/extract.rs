//! Takes one kernel out of its cubin: the instructions by way of nvdisasm, all else from the ELF.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use goblin::elf::section_header::SHN_UNDEF;
use goblin::elf::sym::STT_OBJECT;
use goblin::elf::{Reloc, Sym};

use super::disassembly::ARCHITECTURES;
use super::{Disassembly, Relocation, Unavailable, nvdisasm};
use crate::code::container::Image;
use crate::code::container::cubin::{self, ElfFile};
use crate::code::container::lines::{self, LineTable, Row};

// Attributes in `.nv.info`.
const PARAM_CBANK: u8 = 0x0a;
const FRAME_SIZE: u8 = 0x11;
const MIN_STACK_SIZE: u8 = 0x12;
const INDIRECT_BRANCH_TARGETS: u8 = 0x34;

const CONSTANT: &str = ".nv.constant";
const VARIABLE_BANK: u32 = 3;
const ADDRESS_BANK: u32 = 4;

/// A larger variable's first value is left out. No string is this long.
const MAX_INITIAL_BYTES: u64 = 64 << 10;
const MAX_INLINING: usize = 64;

/// The kernel as a GPU of this architecture runs it. The caller answers for the licence: see
/// `frameworks::is_nvidia_library`.
pub fn disassemble(
    image: &Image,
    symbol: &str,
    gpu_architecture: u32,
) -> Result<Disassembly, Unavailable> {
    let (mut kernel, code) = extract(image, symbol, gpu_architecture)?;
    kernel.text = nvdisasm::instructions(&code, kernel.architecture)?;
    kernel.nans = nans(&kernel.text, &code);
    Ok(kernel)
}

/// The payload matters: the high word of an infinite double is one. An immediate is an instruction's
/// second word.
fn nans(text: &str, code: &[u8]) -> BTreeMap<u32, u32> {
    let instructions = text.lines().zip(code.chunks_exact(nvdisasm::INSTRUCTION_SIZE));
    let found = (0..).step_by(nvdisasm::INSTRUCTION_SIZE).zip(instructions);
    found
        .filter(|(_, (line, _))| line.contains("QNAN") || line.contains("SNAN"))
        .map(|(offset, (_, bytes))| (offset, words(bytes)[1]))
        .collect()
}

/// Everything but the text, and the code that the text is to be made from.
pub fn extract(
    image: &Image,
    symbol: &str,
    gpu: u32,
) -> Result<(Disassembly, Vec<u8>), Unavailable> {
    let bytes = image.cubin(gpu).map_err(damaged)?.ok_or(Unavailable::NoMachineCode(gpu))?;
    let architecture = cubin::architecture(&bytes).context("it holds no cubin").map_err(damaged)?;
    if !ARCHITECTURES.contains(&architecture) {
        return Err(Unavailable::Architecture(architecture));
    }
    let cubin = ElfFile::parse(&bytes).map_err(damaged)?;
    let layout = cubin.layout(symbol).map_err(damaged)?.ok_or(Unavailable::NoMachineCode(gpu))?;
    let mut kernel = Disassembly {
        symbol: symbol.to_owned(),
        architecture,
        parameters: layout.iter().map(|span| (span.offset, span.size)).collect(),
        ..Disassembly::default()
    };
    let code = read(&cubin, &mut kernel).map_err(damaged)?;
    Ok((kernel, code))
}

fn damaged(error: anyhow::Error) -> Unavailable {
    error.downcast().unwrap_or_else(|error| Unavailable::Damaged(format!("{error:#}")))
}

fn read(cubin: &ElfFile, kernel: &mut Disassembly) -> Result<Vec<u8>> {
    let is_kernel = |(_, it): &(usize, Sym)| it.is_function() && name(cubin, it) == kernel.symbol;
    let (index, entry) = cubin.elf.syms.iter().enumerate().find(is_kernel).context("no symbol")?;
    let code = cubin.contents(entry.st_shndx).context("the kernel has no code")?;
    let is_whole = !code.is_empty() && code.len() % nvdisasm::INSTRUCTION_SIZE == 0;
    ensure!(is_whole, "the kernel's code is cut short");
    if let Some(relocation) = cubin.relocations(entry.st_shndx).next() {
        let symbol = name(cubin, &target(cubin, &relocation)?);
        return Err(Unavailable::Unlinked(symbol.to_owned()).into());
    }

    read_attributes(cubin, index, kernel)?;
    read_constants(cubin, kernel)?;
    let shared = format!(".nv.shared.{}", kernel.symbol);
    let mut headers = cubin.elf.section_headers.iter();
    let shared = headers.find(|it| cubin.elf.shdr_strtab.get_at(it.sh_name) == Some(&shared));
    kernel.shared_size = shared.map_or(Ok(0), |it| it.sh_size.try_into())?;

    let table = LineTable::read(cubin, lines::SOURCE);
    for (at, function) in cubin.elf.syms.iter().enumerate() {
        if !function.is_function() || function.st_shndx != entry.st_shndx {
            continue;
        }
        let start = u32::try_from(function.st_value)?;
        if at != index {
            kernel.functions.insert(start, name(cubin, &function).to_owned());
        }
        // Of the rows at one address the last stands.
        for &row in table.up_to((at, u32::MAX)) {
            let place = |row: Row| Some((table.files[row.file?].clone(), row.line));
            let places = table.inlined_through(row).take(MAX_INLINING).filter_map(place);
            kernel.lines.insert(start.wrapping_add(row.address.1), places.collect());
        }
    }
    // A function with no lines must not take the last line of the one before it.
    if !kernel.lines.is_empty() {
        for &start in kernel.functions.keys() {
            kernel.lines.entry(start).or_default();
        }
    }
    Ok(code.to_vec())
}

fn read_attributes(cubin: &ElfFile, index: usize, kernel: &mut Disassembly) -> Result<()> {
    let contents = |name: &str| cubin.section(name).map_or(&[][..], |(_, data)| data);
    // A kernel with no parameters has no attribute for them, and its bank ends where they would start.
    kernel.parameter_base = contents(&format!("{CONSTANT}0.{}", kernel.symbol)).len() as u32;
    let own = cubin::attributes(contents(&format!(".nv.info.{}", kernel.symbol)))?;
    for (attribute, payload) in own {
        match (attribute, &words(payload)[..]) {
            (PARAM_CBANK, [_, place]) => kernel.parameter_base = place & 0xffff,
            (INDIRECT_BRANCH_TARGETS, words) => kernel.branch_targets.extend(branches(words)?),
            _ => {}
        }
    }
    for (attribute, payload) in cubin::attributes(contents(".nv.info"))? {
        // Recursion makes the least stack size unknown, which is written as -1.
        if let (FRAME_SIZE | MIN_STACK_SIZE, &[function, size]) = (attribute, &words(payload)[..])
            && function as usize == index
            && size != u32::MAX
        {
            kernel.frame_size = kernel.frame_size.max(size);
        }
    }
    Ok(())
}

/// Each branch has its offset, a word of flags, a count and that many targets.
fn branches(mut words: &[u32]) -> Result<BTreeMap<u32, Vec<u32>>> {
    let mut branches = BTreeMap::new();
    while let [offset, _, count, rest @ ..] = words {
        let (targets, rest) =
            rest.split_at_checked(*count as usize).context("a branch's targets are cut short")?;
        branches.insert(*offset, targets.to_vec());
        words = rest;
    }
    Ok(branches)
}

fn read_constants(cubin: &ElfFile, kernel: &mut Disassembly) -> Result<()> {
    for (index, section, data) in cubin.sections() {
        // A bank is the module's, as `.nv.constant3`, or one kernel's, as `.nv.constant2.kernel`.
        let Some(rest) = section.strip_prefix(CONSTANT) else { continue };
        let (bank, owner) = rest.split_once('.').unwrap_or((rest, &kernel.symbol));
        let Some(bank) = bank.parse().ok().filter(|&bank| bank != 0 && owner == kernel.symbol)
        else {
            continue;
        };
        if bank == ADDRESS_BANK {
            for relocation in cubin.relocations(index) {
                let offset = u32::try_from(relocation.r_offset)?;
                let stored = data.get(offset as usize..).and_then(<[u8]>::first_chunk);
                let stored = i64::from_le_bytes(*stored.context("an address is outside its bank")?);
                let addend = relocation.r_addend.unwrap_or(stored) as u64;
                kernel
                    .addresses
                    .insert(offset, address(cubin, &target(cubin, &relocation)?, addend));
            }
            continue;
        }
        kernel.constants.insert(bank, data.to_vec());
        if bank == VARIABLE_BANK {
            let is_variable = |it: &Sym| it.st_shndx == index && it.st_type() == STT_OBJECT;
            for it in cubin.elf.syms.iter().filter(is_variable) {
                let symbol = name(cubin, &it).to_owned();
                kernel.constant_variables.push((it.st_value.try_into()?, symbol, it.st_size));
            }
            kernel.constant_variables.sort();
        }
    }
    Ok(())
}

fn address(cubin: &ElfFile, target: &Sym, offset: u64) -> Relocation {
    let symbol = name(cubin, target).to_owned();
    if target.is_function() {
        return Relocation::Function(symbol);
    }
    let size = target.st_size;
    let is_known = target.st_shndx != SHN_UNDEF as usize && size <= MAX_INITIAL_BYTES;
    let bytes = (cubin.contents(target.st_shndx).filter(|_| is_known))
        .and_then(|data| data.get(target.st_value as usize..)?.get(..size as usize));
    Relocation::Variable { symbol, offset, size, bytes: bytes.map(<[u8]>::to_vec) }
}

fn target(cubin: &ElfFile, relocation: &Reloc) -> Result<Sym> {
    cubin.elf.syms.get(relocation.r_sym).context("a relocation has no symbol")
}

fn name<'a>(cubin: &ElfFile<'a>, symbol: &Sym) -> &'a str {
    cubin.elf.strtab.get_at(symbol.st_name).unwrap_or_default()
}

fn words(payload: &[u8]) -> Vec<u32> {
    payload.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    // All are made from `tests/fixtures/layout.cu`.
    const WITH_LINES: &[u8] = include_bytes!("../../../tests/fixtures/lineinfo.cubin");
    const COMPRESSED: &[u8] = include_bytes!("../../../tests/fixtures/lz4.fatbin");
    const PTX: &[u8] = include_bytes!("../../../tests/fixtures/plain.fatbin");

    fn kernel(bytes: &[u8], symbol: &str, gpu: u32) -> Result<Disassembly, Unavailable> {
        Ok(extract(&Image::parse(bytes).map_err(damaged)?, symbol, gpu)?.0)
    }

    #[test]
    fn takes_the_cubin_that_the_gpu_runs() {
        let fill = kernel(COMPRESSED, "fill", 86).unwrap();
        assert_eq!((fill.architecture, fill.parameter_base), (80, 0x160));
        assert_eq!(fill.parameters, [(0, 4), (8, 8)]);
        assert!(fill.lines.is_empty());
        for (bytes, symbol, gpu) in
            [(COMPRESSED, "fill", 90), (COMPRESSED, "fil", 80), (PTX, "fill", 80)]
        {
            assert_eq!(kernel(bytes, symbol, gpu), Err(Unavailable::NoMachineCode(gpu)));
        }
    }

    #[test]
    fn each_kernel_has_its_own_lines() {
        let fill = kernel(WITH_LINES, "fill", cubin::architecture(WITH_LINES).unwrap()).unwrap();
        let places: Vec<_> = fill.lines.values().flatten().collect();
        assert!(places.iter().all(|(file, line)| file.ends_with("layout.cu") && *line >= 16));
        assert!(places.iter().any(|(_, line)| *line == 17), "{places:?}");
    }

    #[test]
    fn an_old_architecture_is_named() {
        let mut old = WITH_LINES.to_vec();
        // The second byte of the header's flags.
        old[0x31] = 70;
        assert_eq!(kernel(&old, "fill", 70), Err(Unavailable::Architecture(70)));
    }

    #[test]
    fn branches_have_all_their_targets_or_are_an_error() {
        let words = [0x30, 0, 2, 0x40, 0x80, 0x90, 0, 1, 0xa0];
        let expected = [(0x30, vec![0x40, 0x80]), (0x90, vec![0xa0])];
        assert_eq!(branches(&words).unwrap(), expected.into());
        assert!(branches(&words[..8]).is_err());
    }

    #[test]
    fn damage_is_an_answer_and_no_panic() {
        let gpu = cubin::architecture(WITH_LINES).unwrap();
        let mut refused = 0;
        for at in (0..WITH_LINES.len()).step_by(3) {
            let mut bytes = WITH_LINES.to_vec();
            bytes[at] ^= 0xff;
            refused +=
                usize::from(matches!(kernel(&bytes, "fill", gpu), Err(Unavailable::Damaged(_))));
        }
        assert!(refused > 0);
        assert!(kernel(&WITH_LINES[..WITH_LINES.len() / 2], "fill", gpu).is_err());
    }
}

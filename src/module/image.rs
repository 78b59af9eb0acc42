//! A module as a program hands it to the driver, and the questions that can be asked of it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};

use super::cubin::{self, ElfFile};
use super::fatbin::{self, Entry, Kind};
use super::lines::{self, LineTable};
use super::{embedded_ptx, mangled, signature_from_layout};
use crate::ptx::{Module, Signature, SourceLine};

const ELF_MAGIC: &[u8] = b"\x7fELF";

/// PTX text, a cubin or a fatbin.
pub struct Image<'a> {
    bytes: &'a [u8],
    entries: Vec<Entry<'a>>,
}

/// Every image in a file: the file itself, or the fatbins of an executable, library or object.
pub fn images(file: &[u8]) -> Result<Vec<Image<'_>>> {
    if file.starts_with(&fatbin::MAGIC) {
        return fatbins(file);
    }
    if !file.starts_with(ELF_MAGIC) || cubin::architecture(file).is_some() {
        return Ok(vec![Image::parse(file)?]);
    }
    let mut images = Vec::new();
    for (_, name, data) in ElfFile::parse(file)?.sections() {
        if matches!(name, ".nv_fatbin" | "__nv_relfatbin") {
            images.extend(fatbins(data).with_context(|| format!("in section {name}"))?);
        }
    }
    Ok(images)
}

/// The fatbins that follow one another in `bytes`, with whatever the linker put between them.
fn fatbins(mut bytes: &[u8]) -> Result<Vec<Image<'_>>> {
    let mut images = Vec::new();
    while let Some(start) = bytes.windows(4).position(|word| word == fatbin::MAGIC) {
        let (entries, rest) = fatbin::parse(&bytes[start..])?;
        images.push(Image { bytes: &bytes[start..bytes.len() - rest.len()], entries });
        bytes = rest;
    }
    Ok(images)
}

impl<'a> Image<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let entries = if bytes.starts_with(&fatbin::MAGIC) {
            fatbin::parse(bytes)?.0
        } else if bytes.starts_with(ELF_MAGIC) {
            let architecture = cubin::architecture(bytes).context("the ELF file is no cubin")?;
            vec![Entry::plain(Kind::Cubin, architecture, bytes)]
        } else {
            let Some(target) = Target::of(&text(bytes)) else {
                bail!("it is not a cubin, a fatbin, or PTX with a `.target` line");
            };
            vec![Entry::plain(Kind::Ptx, target.architecture, bytes)]
        };
        Ok(Self { bytes, entries })
    }

    /// What the driver would be given.
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// The newest PTX that defines the kernel and that `sm_<architecture>` can compile.
    pub fn ptx(&self, symbol: &str, architecture: u32) -> Result<Option<String>> {
        self.find(architecture, |entry| {
            if entry.architecture > architecture {
                return Ok(None);
            }
            for text in ptx_texts(entry, symbol)? {
                let fits = Target::of(&text).is_some_and(|target| target.fits(architecture));
                if fits && Module::parse(&text)?.signature(symbol).is_some() {
                    return Ok(Some(text));
                }
            }
            Ok(None)
        })
    }

    /// The kernel's parameters: from PTX, which has their types, or else from machine code.
    pub fn signature(&self, symbol: &str, architecture: u32) -> Result<Option<Signature>> {
        let from_ptx = self.find(architecture, |entry| {
            for text in ptx_texts(entry, symbol)? {
                if let Some(signature) = Module::parse(&text)?.signature(symbol) {
                    return Ok(Some(mangled::described(signature)));
                }
            }
            Ok(None)
        });
        if let Ok(Some(_)) = from_ptx {
            return from_ptx;
        }
        let layout = self.find(architecture, |entry| match entry.kind {
            Kind::Ptx => Ok(None),
            Kind::Cubin => ElfFile::parse(&entry.bytes()?)?.layout(symbol),
        })?;
        layout.map_or(from_ptx, |layout| Ok(Some(signature_from_layout(symbol, &layout))))
    }

    /// Every kernel's signature, each from the newest architecture that has the kernel.
    pub fn signatures(&self) -> Result<Vec<Signature>> {
        let mut found = BTreeMap::new();
        for entry in self.ranked(u32::MAX) {
            let bytes = entry.bytes()?;
            if entry.kind == Kind::Ptx {
                for signature in Module::parse(&text(&bytes))?.signatures() {
                    let typed = |it: &Signature| it.params.iter().all(|it| it.ptx_type.is_some());
                    if !found.get(&signature.symbol).is_some_and(typed) {
                        let signature = mangled::described(signature);
                        found.insert(signature.symbol.clone(), signature);
                    }
                }
                continue;
            }
            let cubin = ElfFile::parse(&bytes)?;
            for symbol in cubin.kernels() {
                if !found.contains_key(symbol)
                    && let Some(layout) = cubin.layout(symbol)?
                {
                    found.insert(symbol.to_owned(), signature_from_layout(symbol, &layout));
                }
            }
        }
        Ok(found.into_values().collect())
    }

    /// Where the kernel is defined, if it was built with line information.
    pub fn kernel_source(&self, symbol: &str, architecture: u32) -> Option<SourceLine> {
        self.kernel_sources(&[symbol], architecture).pop().flatten()
    }

    /// As `kernel_source` for each of `symbols`, reading each entry once.
    pub fn kernel_sources(&self, symbols: &[&str], architecture: u32) -> Vec<Option<SourceLine>> {
        let mut sources = vec![None; symbols.len()];
        for entry in self.ranked(architecture) {
            if sources.iter().all(Option::is_some) {
                break;
            }
            let Ok(bytes) = entry.bytes() else { continue };
            let missing = sources.iter_mut().zip(symbols).filter(|(source, _)| source.is_none());
            if entry.kind == Kind::Ptx {
                let text = text(&bytes);
                let Ok(module) = Module::parse(&text) else { continue };
                missing.for_each(|(source, symbol)| *source = module.kernel_source(symbol));
            } else if let Ok(cubin) = ElfFile::parse(&bytes) {
                let table = LineTable::read(&cubin, lines::SOURCE);
                missing.for_each(|(source, symbol)| *source = first_line(&cubin, &table, symbol));
            }
        }
        sources
    }

    /// The entries from the best fit for `architecture` to the worst, PTX first among equals.
    fn ranked(&self, architecture: u32) -> Vec<Entry<'a>> {
        let mut entries = self.entries.clone();
        entries
            .sort_by_key(|it| (it.architecture > architecture, Reverse(it.architecture), it.kind));
        entries
    }

    /// The answer of the best entry that has one. A damaged entry matters only if none has.
    fn find<T>(
        &self,
        architecture: u32,
        ask: impl Fn(&Entry) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let mut outcome = Ok(None);
        for entry in self.ranked(architecture) {
            match ask(&entry) {
                Ok(None) => {}
                Ok(answer) => return Ok(answer),
                Err(error) => outcome = outcome.and(Err(error)),
            }
        }
        outcome
    }
}

/// The PTX in an entry that may define `symbol`.
fn ptx_texts(entry: &Entry, symbol: &str) -> Result<Vec<String>> {
    let bytes = entry.bytes()?;
    Ok(match entry.kind {
        Kind::Ptx => Some(text(&bytes)).into_iter().filter(|it| it.contains(symbol)).collect(),
        Kind::Cubin => embedded_ptx::recover(&ElfFile::parse(&bytes)?, symbol),
    })
}

fn first_line(cubin: &ElfFile, table: &LineTable, symbol: &str) -> Option<SourceLine> {
    table.rows.first()?;
    let named = |it: goblin::elf::Sym| cubin.elf.strtab.get_at(it.st_name) == Some(symbol);
    let function = cubin.elf.syms.iter().position(named)?;
    let row = table.up_to((function, u32::MAX)).first()?;
    Some(SourceLine { file: table.files[row.file?].clone(), line: row.line })
}

/// PTX ends at its first NUL, as the driver reads it.
fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
}

/// What PTX's `.target` asks of the GPU.
struct Target {
    architecture: u32,
    /// `a` for that architecture alone, `f` for its family.
    suffix: Option<char>,
}

impl Target {
    fn of(ptx: &str) -> Option<Self> {
        let code = ptx.lines().filter_map(|line| line.split("//").next());
        let mut words =
            code.flat_map(|line| line.split([' ', '\t', ','])).filter(|it| !it.is_empty());
        words.find(|&word| word == ".target")?;
        let name = words.find_map(|it| it.strip_prefix("sm_").or(it.strip_prefix("compute_")))?;
        let number = name.trim_end_matches(['a', 'f']);
        Some(Self {
            architecture: number.parse().ok()?,
            suffix: name[number.len()..].chars().next(),
        })
    }

    fn fits(&self, gpu: u32) -> bool {
        match self.suffix {
            Some('a') => gpu == self.architecture,
            Some(_) => gpu >= self.architecture && gpu / 10 == self.architecture / 10,
            None => gpu >= self.architecture,
        }
    }
}

#[cfg(test)]
mod tests;

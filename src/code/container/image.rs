//! A module as a program hands it to the driver, and the questions that can be asked of it.

mod debug_info;
mod stamps;

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use memmap2::Mmap;

use super::cubin::{self, ElfFile};
use super::fatbin::{self, Entry, Kind};
use super::lines::{self, LineTable};
use super::{embedded_ptx, mangled, signature_from_layout};
use crate::code::ptx;
use crate::code::ptx::{Features, Module, Signature, SourceLine, Target};

const ELF_MAGIC: &[u8] = b"\x7fELF";

/// PTX text, a cubin or a fatbin. The fatbin of code that was linked from several files has no PTX,
/// so the fatbins of those files may follow it.
pub struct Image<'a> {
    bytes: &'a [u8],
    entries: Vec<Entry<'a>>,
    /// The PTX of the files that it was linked from.
    units: Vec<Entry<'a>>,
    /// Whether it is such a file's, in an executable or a library.
    is_unit: bool,
}

/// The bytes of a compiler's or a linker's output.
#[allow(unsafe_code)]
pub fn map(path: &Path) -> Result<Mmap> {
    ensure!(path.metadata()?.is_file(), "it is not a regular file");
    let file = File::open(path)?;
    // SAFETY: the mapping is only read, and compilers and linkers replace their output rather than
    // rewrite it in place.
    Ok(unsafe { Mmap::map(&file) }?)
}

/// Every image in a file: the file itself, or the fatbins of an executable, library or object.
pub fn images(file: &[u8]) -> Result<Vec<Image<'_>>> {
    if file.starts_with(&fatbin::MAGIC) {
        return fatbins(file, false);
    }
    if !file.starts_with(ELF_MAGIC) || cubin::architecture(file).is_some() {
        return Ok(vec![Image::parse(file)?]);
    }
    let mut images = Vec::new();
    for (_, name, data) in ElfFile::parse(file)?.sections() {
        if matches!(name, ".nv_fatbin" | "__nv_relfatbin") {
            images.extend(
                fatbins(data, name != ".nv_fatbin")
                    .with_context(|| format!("in section {name}"))?,
            );
        }
    }
    Ok(images)
}

/// The fatbins that follow one another in `bytes`, with whatever the linker put between them.
fn fatbins(mut bytes: &[u8], is_unit: bool) -> Result<Vec<Image<'_>>> {
    let mut images = Vec::new();
    while let Some(start) = bytes.windows(4).position(|word| word == fatbin::MAGIC) {
        let (entries, rest) = fatbin::parse(&bytes[start..])?;
        let own = &bytes[start..bytes.len() - rest.len()];
        images.push(Image { bytes: own, entries, units: Vec::new(), is_unit });
        bytes = rest;
    }
    Ok(images)
}

impl<'a> Image<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let mut units = Vec::new();
        let entries = if bytes.starts_with(&fatbin::MAGIC) {
            let (entries, rest) = fatbin::parse(bytes)?;
            units.extend(fatbins(rest, true)?.into_iter().flat_map(|unit| unit.entries));
            units.retain(|entry| entry.kind == Kind::Ptx);
            entries
        } else if bytes.starts_with(ELF_MAGIC) {
            let architecture = cubin::architecture(bytes).context("the ELF file is no cubin")?;
            let target = Target { architecture, features: Features::Portable };
            vec![Entry::plain(Kind::Cubin, target, bytes)]
        } else {
            let Some(target) = Target::of(&text(bytes)) else {
                bail!("it is not a cubin, a fatbin, or PTX with a `.target` line");
            };
            vec![Entry::plain(Kind::Ptx, target, bytes)]
        };
        Ok(Self { bytes, entries, units, is_unit: false })
    }

    /// What the driver would be given, followed by what among `all` it may have been linked from.
    pub fn bytes_among(&self, all: &[Image]) -> Vec<u8> {
        let is_linked = self.entries.iter().all(|entry| entry.kind == Kind::Cubin);
        let units = all.iter().filter(|image| image.is_unit && is_linked);
        [self.bytes].into_iter().chain(units.map(|unit| unit.bytes)).collect::<Vec<_>>().concat()
    }

    /// The architectures that it has code for, in ascending order.
    pub fn architectures(&self) -> Vec<u32> {
        let all = self.entries.iter().chain(&self.units).map(|entry| entry.target.architecture);
        Vec::from_iter(BTreeSet::from_iter(all))
    }

    /// The entry that the driver takes for `sm_<gpu>`: any machine code that fits, before PTX.
    fn chosen(&self, gpu: u32) -> Option<&Entry<'a>> {
        let fits = |entry: &&Entry| match entry.kind {
            Kind::Cubin => entry.target.runs_on(gpu),
            Kind::Ptx => entry.target.compiles_for(gpu),
        };
        let all = self.entries.iter().chain(&self.units);
        all.filter(fits).max_by_key(|entry| (entry.kind == Kind::Cubin, entry.target))
    }

    /// The cubin that `sm_<gpu>` runs. `None` if the driver would compile PTX, or refuse the image.
    pub fn cubin(&self, gpu: u32) -> Result<Option<Cow<'a, [u8]>>> {
        self.chosen(gpu).filter(|entry| entry.kind == Kind::Cubin).map(Entry::bytes).transpose()
    }

    /// Asks about what `sm_<gpu>` runs. The other GPUs' machine code is left out and its own is
    /// decompressed once, since a framework's modules have megabytes of it for each of several.
    pub fn as_run_by<T>(&self, gpu: u32, ask: impl FnOnce(&Image) -> T) -> T {
        let Some((entry, Ok(Some(cubin)))) = self.chosen(gpu).map(|it| (it, self.cubin(gpu)))
        else {
            return ask(self);
        };
        let ptx = self.entries.iter().filter(|entry| entry.kind == Kind::Ptx).copied();
        let entries = ptx.chain([Entry::plain(Kind::Cubin, entry.target, &cubin)]).collect();
        ask(&Image { entries, units: self.units.clone(), ..*self })
    }

    /// The architectures that it has machine code for, in ascending order.
    pub fn cubin_architectures(&self) -> Vec<u32> {
        let cubins = self.entries.iter().filter(|entry| entry.kind == Kind::Cubin);
        Vec::from_iter(BTreeSet::from_iter(cubins.map(|entry| entry.target.architecture)))
    }

    /// The target of the PTX behind the code that `sm_<gpu>` runs. `None` if it can run none.
    pub fn compiled_from(&self, gpu: u32) -> Option<Target> {
        let entry = self.chosen(gpu)?;
        let as_the_cubin_says = || {
            let bytes = entry.bytes().ok()?;
            let cubin = ElfFile::parse(&bytes).ok()?;
            embedded_ptx::target(&cubin).or_else(|| {
                let architecture = cubin.virtual_architecture()?;
                Some(Target { architecture, ..entry.target })
            })
        };
        Some((entry.kind == Kind::Cubin).then(as_the_cubin_says).flatten().unwrap_or(entry.target))
    }

    /// The PTX of the kernel that `sm_<architecture>` runs. If that is machine code whose own PTX
    /// was left out, the newest that the GPU can compile: see `compiled_from`.
    pub fn ptx(&self, symbol: &str, architecture: u32) -> Result<Option<String>> {
        let own = self.compiled_from(architecture);
        let mut stand_in = None;
        let found = self.find(architecture, |entry, is_unit| {
            let is_wanted = |target: Target| {
                Some(target) == own || stand_in.is_none() && target.compiles_for(architecture)
            };
            // A cubin's PTX may be for an older target than the cubin is.
            let may_be_wanted = match entry.kind {
                Kind::Ptx => is_wanted(entry.target),
                Kind::Cubin => entry.target.architecture <= architecture,
            };
            let texts = if may_be_wanted { ptx_texts(entry, symbol)? } else { Vec::new() };
            for text in texts.into_iter().filter(|text| Target::of(text).is_some_and(is_wanted)) {
                let module = Module::parse(&text)?;
                if module.kernel(symbol).is_none() {
                    continue;
                }
                let whole = match self.other_units(entry, is_unit)? {
                    Some(others) => linked(module, &others, symbol)?,
                    None => Some(text),
                };
                if own.is_none() || whole.as_deref().and_then(Target::of) == own {
                    return Ok(whole);
                }
                stand_in = whole;
                break;
            }
            Ok(None)
        });
        if matches!(found, Ok(Some(_))) || stand_in.is_none() { found } else { Ok(stand_in) }
    }

    /// The PTX of all the files that were linked together, if an entry's code is of several.
    fn other_units(&self, entry: &Entry, is_unit: bool) -> Result<Option<Vec<String>>> {
        if is_unit {
            let alike = self.units.iter().filter(|unit| unit.target == entry.target);
            return alike.map(|unit| Ok(Some(text(&unit.bytes()?)))).collect();
        }
        if entry.kind == Kind::Ptx {
            return Ok(None);
        }
        let bytes = entry.bytes()?;
        let cubin = ElfFile::parse(&bytes)?;
        Ok(embedded_ptx::is_of_several(&cubin).then(|| embedded_ptx::recover(&cubin, "")))
    }

    /// The kernel's parameters: from PTX, which has their types, or else from machine code.
    pub fn signature(&self, symbol: &str, architecture: u32) -> Result<Option<Signature>> {
        let from_ptx = self.find(architecture, |entry, _| {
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
        let layout = self.find(architecture, |entry, _| match entry.kind {
            Kind::Ptx => Ok(None),
            Kind::Cubin => ElfFile::parse(&entry.bytes()?)?.layout(symbol),
        })?;
        layout.map_or(from_ptx, |layout| Ok(Some(signature_from_layout(symbol, &layout))))
    }

    /// Every kernel's signature, each from the newest architecture that has the kernel.
    pub fn signatures(&self) -> Result<Vec<Signature>> {
        let mut found = BTreeMap::new();
        for (entry, _) in self.ranked(u32::MAX) {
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
            for (symbol, layout) in ElfFile::parse(&bytes)?.layouts() {
                if !found.contains_key(symbol) {
                    found.insert(symbol.to_owned(), signature_from_layout(symbol, &layout?));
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
        for (entry, _) in self.ranked(architecture) {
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

    /// The entries from the best fit for `architecture` to the worst, PTX first among equals. Each
    /// comes with whether it is one of `units`.
    fn ranked(&self, architecture: u32) -> Vec<(&Entry<'a>, bool)> {
        let own = self.entries.iter().map(|entry| (entry, false));
        let mut entries: Vec<_> = own.chain(self.units.iter().map(|unit| (unit, true))).collect();
        entries.sort_by_key(|(it, _)| {
            (!it.target.compiles_for(architecture), Reverse(it.target), it.kind)
        });
        entries
    }

    /// The answer of the best entry that has one. A damaged entry matters only if none has.
    fn find<T>(
        &self,
        architecture: u32,
        mut ask: impl FnMut(&Entry, bool) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let mut outcome = Ok(None);
        for (entry, is_unit) in self.ranked(architecture) {
            match ask(entry, is_unit) {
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

/// Most kernels need nothing from the other files, which are then left unread.
fn linked(own: Module, all: &[String], symbol: &str) -> Result<Option<String>> {
    let mut units = vec![own];
    if let Some(alone) = ptx::link(&units, symbol)? {
        return Ok(Some(alone));
    }
    for text in all {
        if text != units[0].text() {
            units.push(Module::parse(text)?);
        }
    }
    ptx::link(&units, symbol)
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

#[cfg(test)]
mod tests;

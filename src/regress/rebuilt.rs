//! Puts a rebuilt kernel in the place of the recorded one.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use crate::capsule::{Buffer, BufferKind, Capsule, Contents, Data, Extent};
use crate::code::container;
use crate::code::container::Image;
use crate::code::ptx;
use crate::code::ptx::{Param, Signature, Space};
use crate::trace::ModuleId;

/// `file` is PTX, a cubin, a fatbin, a library or an executable.
pub fn with_module(recorded: &Capsule, file: &Path) -> Result<Capsule> {
    let replaced = || {
        ensure!(file.metadata()?.is_file(), "it is not a regular file");
        replace(recorded, &container::images(&fs::read(file)?)?)
    };
    replaced().with_context(|| format!("cannot take the kernel from {}", file.display()))
}

fn replace(recorded: &Capsule, images: &[Image]) -> Result<Capsule> {
    let (launch, architecture) = (recorded.sole_launch()?, recorded.case.device.architecture);
    let id = launch.kernel.module.context("the recorded launch has no module")?;
    // As the module alone gives it, since the source has other words for the same types.
    let old = recorded.image().and_then(|bytes| {
        Image::parse(bytes).ok()?.signature(&launch.kernel.name, architecture).ok()?
    });
    let old = old.as_ref().unwrap_or(&launch.signature);
    let (image, new) = find(images, old, architecture)?;
    ensure!(fits(old, &new), Mismatch(diff(&launch.signature, old, &new)));

    let mut capsule = recorded.clone();
    let bytes = image.bytes_among(images);
    let image = Image::parse(&bytes)?;
    if image.compiled_from(architecture).is_none() {
        // It was built for other GPUs than the one that the capsule is from.
        let built_for = image.architectures();
        let has_ptx = |gpu: &&u32| matches!(image.ptx(&new.symbol, **gpu), Ok(Some(_)));
        let nearest = built_for.iter().filter(has_ptx).min_by_key(|gpu| gpu.abs_diff(architecture));
        capsule.case.device.architecture = nearest.copied().unwrap_or(architecture);
    }
    capsule.images.insert(id, bytes[..].into());
    capsule.drop_lifted();
    let launch = &mut capsule.case.suspects[0];
    if let Some(source) = &launch.source {
        capsule.case.sources.remove(&source.file);
    }
    launch.source = image.kernel_source(&new.symbol, architecture);
    (launch.kernel.name, launch.signature.symbol) = (new.symbol.clone(), new.symbol);
    if let Some(program) = capsule.program()? {
        adopt_variables(&mut capsule, id, program.ptx())?;
    }
    Ok(capsule)
}

/// The kernel with the same symbol. A C++ kernel's symbol changes with its parameters' types, so
/// failing that, one with the same name.
fn find<'a>(
    images: &'a [Image<'a>],
    old: &Signature,
    architecture: u32,
) -> Result<(&'a Image<'a>, Signature)> {
    for image in images {
        if let Some(same) = image.signature(&old.symbol, architecture)? {
            return Ok((image, same));
        }
    }
    let mut all = Vec::new();
    for image in images {
        all.extend(image.signatures()?.into_iter().map(|signature| (image, signature)));
    }
    let namesakes = all.iter().filter(|(_, new)| new.name == old.name);
    if let Some(found) = namesakes.min_by_key(|(_, new)| !fits(old, new)) {
        return Ok(found.clone());
    }
    let names: Vec<_> = all.iter().take(8).map(|(_, found)| found.name.as_str()).collect();
    ensure!(!names.is_empty(), "it holds no kernels");
    let more = if all.len() > names.len() { " and more" } else { "" };
    bail!("it has no kernel `{}`, only {}{more}", old.name, names.join(", "))
}

/// The recorded arguments do not suit the rebuilt kernel. Holds the lines of a diff.
#[derive(Debug)]
pub struct Mismatch(pub Vec<String>);

impl std::fmt::Display for Mismatch {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("its signature has changed, so record the program again, or test its command")
    }
}

impl std::error::Error for Mismatch {}

fn fits(old: &Signature, new: &Signature) -> bool {
    old.params.len() == new.params.len() && old.params.iter().zip(&new.params).all(alike)
}

/// Whether the bytes that were right for one are right for the other, as far as both say.
fn alike((old, new): (&Param, &Param)) -> bool {
    let source = |param: &Param| {
        let kind = param.source_type.as_ref()?;
        Some(
            [" const", " volatile", " restrict"]
                .iter()
                .fold(kind.clone(), |kind, word| kind.replace(word, "")),
        )
    };
    // Newer compilers declare everything as mere bits.
    let is_float = |param: &Param| {
        let kind = param.ptx_type.as_ref().filter(|kind| !kind.starts_with(".b"))?;
        Some(kind.starts_with(".f"))
    };
    (old.offset, old.size) == (new.offset, new.size)
        && source(old).zip(source(new)).is_none_or(|(old, new)| old == new)
        && is_float(old).zip(is_float(new)).is_none_or(|(old, new)| old == new)
}

/// `named` is `old` with what the source added to it.
fn diff(named: &Signature, old: &Signature, new: &Signature) -> Vec<String> {
    let mut lines =
        vec![format!("--- {}, recorded", old.name), format!("+++ {}, rebuilt", new.name)];
    for index in 0..old.params.len().max(new.params.len()) {
        let line = |mark: char, param: &Param, name: &Option<String>| {
            let words = [&param.ptx_type, &param.source_type, name].into_iter().flatten();
            let words: String = words.map(|word| format!(" {word}")).collect();
            format!("{mark} param {index} at {:#04x}, {} bytes:{words}", param.offset, param.size)
        };
        let name = named.params.get(index).map_or(&None, |param| &param.name);
        match (old.params.get(index), new.params.get(index)) {
            (Some(old), Some(new)) if alike((old, new)) => lines.push(line(' ', old, name)),
            (old, new) => {
                lines.extend(old.map(|old| line('-', old, name)));
                lines.extend(new.map(|new| line('+', new, &new.name)));
            }
        }
    }
    lines
}

/// A variable keeps what the program wrote to it. One that is new, or was never written, starts as
/// the rebuilt module defines it.
fn adopt_variables(capsule: &mut Capsule, module: ModuleId, code: &ptx::Module) -> Result<()> {
    let in_memory = |variable: &&ptx::Variable| {
        matches!(variable.space, Space::Global | Space::Const) && !variable.external
    };
    for variable in code.variables().iter().filter(in_memory) {
        let kind = BufferKind::Variable { module, symbol: variable.name.clone() };
        let is_it = |buffer: &&mut Buffer| buffer.kind == kind;
        let id = match capsule.case.buffers.iter_mut().find(is_it) {
            Some(buffer) if buffer.size == variable.size => continue,
            Some(buffer) => {
                let mut extents =
                    capsule.memory.get(&buffer.id).into_iter().flat_map(|it| &it.extents);
                let unwritten = extents.all(|extent| extent.data == Data::Initial);
                ensure!(
                    unwritten,
                    "{}, which the program wrote, has changed its size",
                    buffer.name()
                );
                buffer.size = variable.size;
                buffer.id
            }
            None => capsule.case.add_variable(Default::default(), kind, variable.size, None),
        };
        let extents = vec![Extent { offset: 0, size: variable.size, data: Data::Initial }];
        capsule.memory.insert(id, Contents { extents, rebuilt: true, ..Contents::default() });
    }
    Ok(())
}

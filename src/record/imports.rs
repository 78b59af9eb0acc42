//! Finds the calls that a process may have made to the driver with no record of their effects.
#![allow(unsafe_code)]

use std::fs::File;

use goblin::elf::Elf;
use memmap2::Mmap;

use crate::cuda::entry_points::is_unlisted;
use crate::cuda::plain_name;
use crate::trace::{Object, State};

/// The shim sees an unknown entry point that is looked up, but not one that is linked. So each
/// that the process's CUDA code links counts as called.
pub fn opaque_calls(state: &State) -> Vec<String> {
    let mut calls = state.opaque.clone();
    calls.extend(state.objects.iter().filter_map(unlisted_imports).flatten());
    calls.into_iter().collect()
}

fn unlisted_imports(object: &Object) -> Option<Vec<String>> {
    let path = Some(&object.file.path).filter(|path| path.is_file())?;
    // SAFETY: the mapping is only read, and linkers replace their output rather than rewrite it.
    let bytes = unsafe { Mmap::map(&File::open(path).ok()?) }.ok()?;
    let elf = Elf::parse(&bytes).ok().filter(|elf| elf.libraries.contains(&"libcuda.so.1"))?;
    // The driver's symbols have no version, unlike those of libraries such as cuFile.
    let has_version = |index: usize| {
        elf.versym.as_ref().and_then(|all| all.get_at(index)).is_some_and(|it| it.version() > 1)
    };
    let symbols = elf.dynsyms.iter().enumerate();
    let imports = symbols.filter(|(index, symbol)| symbol.is_import() && !has_version(*index));
    let names = imports.filter_map(|(_, symbol)| elf.dynstrtab.get_at(symbol.st_name));
    Some(names.filter(|name| is_unlisted(name)).map(|name| plain_name(name).into()).collect())
}

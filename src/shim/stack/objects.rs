//! The executable and the libraries that are loaded: where they lie, and their unwind tables.
#![allow(unsafe_code)]

use std::ffi::{CStr, OsStr};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::OnceLock;

use framehop::x86_64::UnwinderX86_64;
use framehop::{ExplicitModuleSectionInfo, Module, Unwinder};
use libc::{Elf64_Phdr, dl_phdr_info};

use crate::shim::sys::loader::each_object;
use crate::trace::FileStamp;

/// The loader's counts of objects added and removed.
pub type Generation = (u64, u64);

pub struct Objects {
    pub generation: Generation,
    pub unwinder: UnwinderX86_64<&'static [u8]>,
    /// Where the shim itself is.
    pub shim: Range<u64>,
    /// In order of address.
    loaded: Vec<LoadedObject>,
}

pub struct LoadedObject {
    pub range: Range<u64>,
    pub bias: u64,
    name: PathBuf,
    segments: Vec<Elf64_Phdr>,
    file: OnceLock<Option<FileStamp>>,
}

pub fn generation() -> Generation {
    let mut generation = (0, 0);
    each_object(|object| {
        generation = (object.dlpi_adds, object.dlpi_subs);
        false
    });
    generation
}

impl Objects {
    pub fn scan() -> Self {
        let mut objects = Self {
            generation: (0, 0),
            unwinder: UnwinderX86_64::new(),
            shim: 0..0,
            loaded: Vec::new(),
        };
        each_object(|object| {
            objects.generation = (object.dlpi_adds, object.dlpi_subs);
            objects.add(object);
            true
        });
        objects.loaded.sort_by_key(|object| object.range.start);
        let shim = objects.at(generation as *const () as u64);
        objects.shim = shim.map(|shim| shim.range.clone()).unwrap_or_default();
        objects
    }

    fn add(&mut self, object: &dl_phdr_info) -> Option<()> {
        // SAFETY: the loader gives this many headers, and a name that is a C string.
        let (headers, name) = unsafe {
            let headers = std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into());
            (headers, CStr::from_ptr(object.dlpi_name).to_bytes())
        };
        let name = OsStr::from_bytes(if name.is_empty() { b"/proc/self/exe" } else { name }).into();
        let segments: Vec<_> =
            headers.iter().copied().filter(|h| h.p_type == libc::PT_LOAD).collect();
        let (first, last, bias) = (segments.first()?, segments.last()?, object.dlpi_addr);
        let range =
            bias.wrapping_add(first.p_vaddr)..bias.wrapping_add(last.p_vaddr + last.p_memsz);
        let loaded = LoadedObject { range, bias, name, segments, file: OnceLock::new() };
        let index = headers.iter().find(|header| header.p_type == libc::PT_GNU_EH_FRAME);
        if let Some(tables) = index.and_then(|index| loaded.unwind_tables(index)) {
            self.unwinder.add_module(Module::new(
                String::new(),
                loaded.range.clone(),
                bias,
                tables,
            ));
        }
        self.loaded.push(loaded);
        Some(())
    }

    pub fn includes(&self, file: &str) -> bool {
        self.loaded.iter().any(|object| object.name.ends_with(file))
    }

    pub fn at(&self, address: u64) -> Option<&LoadedObject> {
        let after = self.loaded.partition_point(|object| object.range.start <= address);
        self.loaded[..after].last().filter(|object| object.range.contains(&address))
    }
}

impl LoadedObject {
    pub fn file(&self) -> Option<&FileStamp> {
        self.file.get_or_init(|| self.name.canonicalize().and_then(FileStamp::of).ok()).as_ref()
    }

    /// Where in the file these bytes are, if the program cannot have changed them.
    pub fn offset_of(&self, address: u64, size: u64) -> Option<u64> {
        let start = address.wrapping_sub(self.bias);
        let segment = self.segment(start).filter(|segment| segment.p_flags & libc::PF_W == 0)?;
        let offset = start - segment.p_vaddr;
        (size <= segment.p_filesz - offset).then_some(segment.p_offset + offset)
    }

    fn segment(&self, at: u64) -> Option<&Elf64_Phdr> {
        self.segments
            .iter()
            .find(|found| (found.p_vaddr..found.p_vaddr + found.p_filesz).contains(&at))
    }

    /// The bytes from `at`, in the file's terms, to the end of their segment.
    fn rest_of_segment(&self, at: u64) -> Option<&'static [u8]> {
        let segment = self.segment(at).filter(|segment| segment.p_flags & libc::PF_R != 0)?;
        let size = segment.p_vaddr + segment.p_filesz - at;
        // SAFETY: the segment is mapped while its object is loaded. Its tables are read only to
        // unwind a live frame in it, after a check that the generation is still this one.
        Some(unsafe { std::slice::from_raw_parts(self.bias.wrapping_add(at) as _, size as usize) })
    }

    fn unwind_tables(
        &self,
        index: &Elf64_Phdr,
    ) -> Option<ExplicitModuleSectionInfo<&'static [u8]>> {
        /// Version 1, and a pointer to `.eh_frame` that is 32 bits relative to itself.
        const USUAL: [u8; 2] = [1, 0x1b];
        let header = self.rest_of_segment(index.p_vaddr)?.get(..index.p_filesz as usize)?;
        let distance = header.strip_prefix(&USUAL)?.get(2..)?.first_chunk()?;
        let start = (index.p_vaddr + 4).checked_add_signed(i32::from_le_bytes(*distance).into())?;
        let frames = self.rest_of_segment(start)?;
        Some(ExplicitModuleSectionInfo {
            eh_frame_hdr_svma: Some(index.p_vaddr..index.p_vaddr + index.p_filesz),
            eh_frame_hdr: Some(header),
            eh_frame_svma: Some(start..start + frames.len() as u64),
            eh_frame: Some(frames),
            ..Default::default()
        })
    }
}

//! Finds where a module's image lies in a file, or stores it in the trace.

use std::ffi::OsString;
use std::fs::{self, DirBuilder, OpenOptions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::xxh3_64;

use crate::shim::recording::stop::{is_stopped, stop_recording};
use crate::shim::session::process::Session;
use crate::shim::sys::peek;
use crate::shim::sys::thread::thread_id;
use crate::trace::{IMAGES, Image};

const WRAPPER_MAGIC: u32 = 0x4662_43b1;
/// The version of a wrapper around code that was linked from several files (`nvcc -rdc=true`).
const LINKED: u32 = 2;
const FATBIN_MAGIC: u32 = 0xba55_ed50;
const ELF_MAGIC: u32 = u32::from_le_bytes(*b"\x7fELF");

/// A header that claims more than this is damaged.
const LARGEST: u64 = 2 << 30;

/// Linked code is copied on every run, so a large library's is left in its file, without its PTX.
const LARGEST_LINKED: u64 = 64 << 20;

pub fn in_memory(session: &Session, address: u64) -> Image {
    if let Some(bytes) = with_units(address) {
        return store(session, Some(bytes));
    }
    let Some((address, size)) = extent(address) else { return Image::Missing };
    let objects = session.loaded_objects();
    let in_file = objects.at(address).and_then(|object| {
        let offset = object.offset_of(address, size)?;
        Some(Image::InFile { file: object.file()?.clone(), offset, size })
    });
    in_file.unwrap_or_else(|| store(session, peek::bytes(address, size)))
}

/// Such a file is copied, because programs often compile to one and then delete it.
pub fn in_file(session: &Session, path: u64) -> Image {
    let path = peek::c_string(path).map(|path| PathBuf::from(OsString::from_vec(path)));
    // Reading a pipe would take the bytes away from the driver.
    let fits =
        |path: &PathBuf| path.metadata().is_ok_and(|file| file.is_file() && file.len() <= LARGEST);
    store(session, path.filter(fits).and_then(|path| fs::read(path).ok()))
}

/// A linked fatbin, followed by those of the files that went into it, which alone have PTX. Its
/// wrapper points to a list of them that ends in a null.
fn with_units(wrapper: u64) -> Option<Vec<u8>> {
    (peek::read(wrapper) == Some(WRAPPER_MAGIC) && peek::read(wrapper + 4) == Some(LINKED))
        .then_some(())?;
    let list: u64 = peek::element(wrapper, 2)?;
    let units = (0..).map_while(|index| peek::element::<u64>(list, index).filter(|&it| it != 0));
    let (mut parts, mut total) = (Vec::new(), 0);
    for fatbin in [peek::element(wrapper, 1)?].into_iter().chain(units) {
        (peek::read(fatbin) == Some(FATBIN_MAGIC)).then_some(())?;
        let (address, size) = extent(fatbin)?;
        total += size;
        (total <= LARGEST_LINKED).then(|| parts.push((address, size)))?;
    }
    let parts = parts.into_iter().map(|(address, size)| peek::bytes(address, size));
    Some(parts.collect::<Option<Vec<_>>>()?.concat())
}

/// The driver is given no size: an image's own header tells it, or the end of its text.
fn extent(mut address: u64) -> Option<(u64, u64)> {
    if peek::read(address) == Some(WRAPPER_MAGIC) {
        address = peek::element(address, 1)?;
    }
    let size = match peek::read(address) {
        Some(FATBIN_MAGIC) => {
            let header: u16 = peek::read(address + 6)?;
            peek::read::<u64>(address + 8)?.checked_add(header.into())?
        }
        Some(ELF_MAGIC) => elf_size(address)?,
        _ => peek::string_length(address, LARGEST)?,
    };
    (1..=LARGEST).contains(&size).then_some(())?;
    peek::read::<u8>(address + size - 1).map(|_| (address, size))
}

/// The end of whichever comes last: a table of headers, or a section.
fn elf_size(elf: u64) -> Option<u64> {
    let half = |offset| peek::read::<u16>(elf + offset).map(u64::from);
    let (segments, sections): (u64, u64) = (peek::read(elf + 32)?, peek::read(elf + 40)?);
    let mut end = segments.checked_add(half(54)? * half(56)?)?;
    end = end.max(sections.checked_add(half(58)? * half(60)?)?);
    (end <= LARGEST).then_some(())?;
    for index in 0..half(60)? {
        let header = elf + sections + index * half(58)?;
        // NVIDIA's own kinds of section, such as shared memory, can have a size and no bytes.
        if matches!(peek::read::<u32>(header + 4)?, 1..=4 | 7 | 9) {
            end = end.max(peek::read::<u64>(header + 24)?.checked_add(peek::read(header + 32)?)?);
        }
    }
    Some(end)
}

fn store(session: &Session, bytes: Option<Vec<u8>>) -> Image {
    let Some(bytes) = bytes.filter(|_| !is_stopped()) else { return Image::Missing };
    let hash = xxh3_64(&bytes);
    if let Err(error) = write(session, &format!("{hash:016x}"), &bytes) {
        stop_recording(format_args!("cannot write the trace: {error}"));
    }
    Image::Stored { hash }
}

/// Other threads and processes may be storing the same image, so it appears whole or not at all.
fn write(session: &Session, name: &str, bytes: &[u8]) -> io::Result<()> {
    let images = session.trace.join(IMAGES);
    if images.join(name).exists() {
        return Ok(());
    }
    DirBuilder::new().recursive(true).mode(0o700).create(&images)?;
    let draft = session.folder.join(format!("{}.draft", thread_id()));
    let create =
        |path: &Path| OpenOptions::new().write(true).create_new(true).mode(0o600).open(path);
    let written = create(&draft).and_then(|mut file| file.write_all(bytes));
    written.and_then(|()| fs::rename(&draft, images.join(name))).inspect_err(|_| {
        let _ = fs::remove_file(&draft);
    })
}

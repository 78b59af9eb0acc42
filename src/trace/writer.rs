//! Appends records to mapped files, so that a crash of the process loses none.
#![allow(unsafe_code)]

use std::fs::OpenOptions;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::sync::atomic::{Ordering, compiler_fence};

use memmap2::MmapMut;
use rustix::fs::{FallocateFlags, fallocate};

use super::segment::{EXTENSION, HEADER, LENGTH, MAGIC};
use super::{Record, VERSION};

/// Files double from the first size to the second, so a short run leaves a small trace.
const SEGMENT_SIZES: (usize, usize) = (64 << 10, 8 << 20);

pub struct Writer {
    folder: PathBuf,
    segments: u32,
    map: Option<MmapMut>,
    used: usize,
    encoded: Vec<u8>,
}

impl Writer {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, segments: 0, map: None, used: 0, encoded: Vec::new() }
    }

    pub fn append(&mut self, record: &Record) -> io::Result<()> {
        self.encoded.clear();
        postcard::to_io(record, &mut self.encoded).map_err(io::Error::other)?;
        let length = u32::try_from(self.encoded.len()).map_err(io::Error::other)?;
        let needed = LENGTH + self.encoded.len();
        let map = match self.map.take() {
            Some(map) if self.used + needed <= map.len() => map,
            _ => self.next_segment(needed)?,
        };
        let map = self.map.insert(map);
        let (prefix, body) = map[self.used..][..needed].split_at_mut(LENGTH);
        body.copy_from_slice(&self.encoded);
        compiler_fence(Ordering::Release);
        prefix.copy_from_slice(&length.to_le_bytes());
        self.used += needed;
        Ok(())
    }

    fn next_segment(&mut self, needed: usize) -> io::Result<MmapMut> {
        let (first, largest) = SEGMENT_SIZES;
        let size = (first << self.segments.min(16)).min(largest).max(HEADER + needed);
        self.segments += 1;
        let path = self.folder.join(format!("{:08}.{EXTENSION}", self.segments));
        let file =
            OpenOptions::new().read(true).write(true).create_new(true).mode(0o600).open(path)?;
        // With the blocks reserved, a full disk is an error here and not a SIGBUS later.
        match fallocate(&file, FallocateFlags::empty(), 0, size as u64) {
            Err(rustix::io::Errno::OPNOTSUPP) => io::Write::write_all(&mut &file, &vec![0; size])?,
            other => other?,
        }
        // SAFETY: the file is new and private, and nothing else writes or shortens it.
        let mut map = unsafe { MmapMut::map_mut(&file) }?;
        map[..MAGIC.len()].copy_from_slice(MAGIC);
        map[MAGIC.len()..HEADER].copy_from_slice(&VERSION.to_le_bytes());
        self.used = HEADER;
        Ok(map)
    }
}

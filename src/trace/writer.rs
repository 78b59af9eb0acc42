//! Appends records to mapped files, so that a crash of the process loses none.
#![allow(unsafe_code)]

use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
use std::fs::OpenOptions;
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{Ordering, compiler_fence};
use std::thread::JoinHandle;

use memmap2::{Advice, MmapRaw};
use rustix::fs::{FallocateFlags, fallocate};
use rustix::process::{Resource, getrlimit};

use super::segment::{EXTENSION, FULL_SIZE, HEADER, LENGTH, MAGIC, weight};
use super::{Record, VERSION};

/// Files double from the first size to the second, so a short run leaves a small trace.
const SEGMENT_SIZES: (usize, usize) = (64 << 10, FULL_SIZE as usize);

/// Only a program that is busy enough to need a file of this size is worth a thread.
const PREPARED_FROM: usize = 1 << 20;

/// How much of the file beyond the last record is kept on its way into the cache.
const AHEAD: usize = 1024;

pub struct Writer {
    folder: PathBuf,
    segments: u32,
    map: Option<Arc<MmapRaw>>,
    used: usize,
    preparing: Option<JoinHandle<()>>,
    /// The weight of the files that were started since `has_grown` last said so.
    growth: u64,
}

impl Writer {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, segments: 0, map: None, used: 0, preparing: None, growth: 0 }
    }

    /// Appends the record, in a new file if need be.
    pub fn append(&mut self, record: &Record) -> io::Result<()> {
        while !self.append_in_place(record) {
            self.map = Some(self.next_segment(record)?);
        }
        Ok(())
    }

    /// Appends the record if the current file has room. It makes no system call.
    pub fn append_in_place(&mut self, record: &Record) -> bool {
        // SAFETY: the mapping is this long, and only this writer touches its bytes.
        let bytes = self.map.as_ref().map(|map| unsafe {
            &mut std::slice::from_raw_parts_mut(map.as_mut_ptr(), map.len())[self.used..]
        });
        // What does not fit is left with no length, and so ends the file.
        let Some((prefix, rest)) = bytes.and_then(<[u8]>::split_first_chunk_mut::<LENGTH>) else {
            return false;
        };
        let Ok(size) = postcard::to_slice(record, rest).map(|body| body.len()) else {
            return false;
        };
        compiler_fence(Ordering::Release);
        *prefix = (size as u32).to_le_bytes();
        self.used += LENGTH + size;
        let end = (size + AHEAD).min(rest.len());
        prefetch(&rest[size.max(AHEAD).min(end)..end]);
        true
    }

    /// Whether the log has grown by a full file's weight since this last said so.
    #[cfg(feature = "shim")]
    pub fn has_grown(&mut self) -> bool {
        let has_grown = self.growth >= FULL_SIZE;
        if has_grown {
            self.growth = 0;
        }
        has_grown
    }

    #[cold]
    fn next_segment(&mut self, record: &Record) -> io::Result<Arc<MmapRaw>> {
        let needed = HEADER + LENGTH + postcard::to_stdvec(record).map_err(io::Error::other)?.len();
        // The program may have set `ulimit -f` at any time, and a record's length has 32 bits.
        let limit = getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX).min(u32::MAX.into());
        if needed as u64 > limit {
            return Err(rustix::io::Errno::FBIG.into());
        }
        let (first, largest) = SEGMENT_SIZES;
        let size = (first << self.segments.min(16)).min(largest).clamp(needed, limit as usize);
        self.growth += weight(size as u64);
        self.segments += 1;
        let path = self.folder.join(format!("{:08}.{EXTENSION}", self.segments));
        let file =
            OpenOptions::new().read(true).write(true).create_new(true).mode(0o600).open(path)?;
        // With the blocks reserved, a full disk is an error here and not a SIGBUS later.
        match fallocate(&file, FallocateFlags::empty(), 0, size as u64) {
            Err(rustix::io::Errno::OPNOTSUPP) => io::Write::write_all(&mut &file, &vec![0; size])?,
            other => other?,
        }
        file.write_all_at(&[&MAGIC[..], &VERSION.to_le_bytes()].concat(), 0)?;
        let map = Arc::new(MmapRaw::map_raw(&file)?);
        if size >= PREPARED_FROM {
            // Each thread keeps two files mapped, so they must not pile up.
            let _ = self.preparing.take().map(JoinHandle::join);
            self.preparing = prepare(map.clone(), self.map.take()).ok();
        }
        self.used = HEADER;
        Ok(map)
    }
}

/// Faults a file's pages in ahead of the writer, on a short-lived thread. A page fault costs more
/// than all the records that fit in the page, above all in a virtual machine. The thread
/// unmaps the `last` file too.
fn prepare(map: Arc<MmapRaw>, last: Option<Arc<MmapRaw>>) -> io::Result<JoinHandle<()>> {
    // In small steps, since each holds up any `mmap` by the program.
    const STEP: usize = 32 << 10;
    std::thread::Builder::new().name("cufault-log".into()).spawn(move || {
        let populate = |at| map.advise_range(Advice::PopulateWrite, at, STEP.min(map.len() - at));
        _ = (0..map.len()).step_by(STEP).try_for_each(populate);
        drop(last);
    })
}

/// Starts to bring memory into the cache, and does not wait for it.
pub fn prefetch<T>(items: &[T]) {
    const LINE: usize = 64;
    let Range { start, end } = items.as_ptr_range();
    for line in (start as usize & !(LINE - 1)..end as usize).step_by(LINE) {
        // SAFETY: this is only a hint, and may be given any address.
        unsafe { _mm_prefetch::<_MM_HINT_T1>(line as *const i8) };
    }
}

//! Appends records to mapped files, so that a crash of the process loses none.
#![allow(unsafe_code)]

use std::fs::OpenOptions;
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::thread::JoinHandle;

use memmap2::{Advice, MmapRaw};
use rustix::fs::{FallocateFlags, fallocate};
use rustix::process::{Resource, getrlimit};

use super::prefetch::prefetch_after;
use super::segment::{EXTENSION, FULL_SIZE, HEADER, LENGTH, LONGEST, MAGIC, weight};
use super::tail::{Numbers, Tail};
use super::{Record, VERSION};

/// Files double from the first size to the second, so a short run leaves a small trace.
const SEGMENT_SIZES: (usize, usize) = (64 << 10, FULL_SIZE as usize);

/// Only a program that is busy enough to need a file of this size is worth a thread.
const PREPARED_FROM: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq)]
enum TailState {
    /// Launches may be appending, so the writer's own `used` and `numbers` are out of date.
    Open,
    Held,
    /// There is no file, or a record did not fit and has left some of its bytes.
    Ended,
}

pub struct Writer {
    folder: PathBuf,
    segments: u32,
    map: Option<Arc<MmapRaw>>,
    tail: Arc<Tail>,
    state: TailState,
    used: usize,
    numbers: Numbers,
    preparing: Option<JoinHandle<()>>,
    /// The weight of the files that were started since `has_grown` last said so.
    growth: u64,
}

impl Writer {
    pub fn new(folder: PathBuf) -> Self {
        Self {
            folder,
            segments: 0,
            map: None,
            tail: Arc::default(),
            state: TailState::Ended,
            used: 0,
            numbers: Numbers::default(),
            preparing: None,
            growth: 0,
        }
    }

    pub fn tail(&self) -> &Arc<Tail> {
        &self.tail
    }

    pub fn numbers(&self) -> Numbers {
        if self.state == TailState::Open { self.tail.numbers() } else { self.numbers }
    }

    /// Keeps launches from the tail until `release`, as appending a record does. Gives the numbers to go on from.
    pub fn hold(&mut self) -> &mut Numbers {
        if self.state == TailState::Open {
            self.state = TailState::Held;
            // SAFETY: this is the tail's writer, and it was open.
            (self.used, self.numbers) = unsafe { self.tail.hold() };
        }
        &mut self.numbers
    }

    pub fn release(&mut self) {
        if let (TailState::Held, Some(map)) = (self.state, &self.map) {
            let file = std::ptr::slice_from_raw_parts_mut(map.as_mut_ptr(), usable(map));
            // SAFETY: a whole record was written last, and the tail is closed before a file goes.
            unsafe { self.tail.open(file, self.used, self.numbers) };
            self.state = TailState::Open;
        }
    }

    /// Appends the record, in a new file if need be.
    pub fn append(&mut self, record: &Record) -> io::Result<()> {
        while !self.append_in_place(record) {
            self.tail.close();
            self.map = Some(self.next_segment(record)?);
        }
        Ok(())
    }

    /// Appends the record if the current file has room. It makes no system call.
    pub fn append_in_place(&mut self, record: &Record) -> bool {
        self.hold();
        self.state = TailState::Ended;
        let Some(map) = &self.map else { return false };
        // There is always room for one more length.
        let Some(size) = usable(map).checked_sub(self.used + 2 * LENGTH) else { return false };
        // SAFETY: both lie in the mapping. While the tail is held, other threads touch only the length.
        let (length, room) = unsafe {
            let at = map.as_mut_ptr().add(self.used);
            (AtomicU32::from_ptr(at.cast()), std::slice::from_raw_parts_mut(at.add(LENGTH), size))
        };
        // What does not fit is left with no length of its own, and so ends the file.
        let Ok(body) = postcard::to_slice(record, room) else { return false };
        let size = body.len().next_multiple_of(LENGTH);
        length.store(size as u32, Ordering::Release);
        self.used += LENGTH + size;
        self.state = TailState::Held;
        prefetch_after(body);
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
        let body = postcard::to_stdvec(record).map_err(io::Error::other)?.len();
        let needed = HEADER + LENGTH + body.next_multiple_of(LENGTH) + LENGTH;
        // The program may have set `ulimit -f` at any time.
        let limit = getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX).min(LONGEST.into());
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

impl Drop for Writer {
    fn drop(&mut self) {
        self.tail.close();
    }
}

/// Every length is aligned, so that it can be changed at one stroke.
fn usable(map: &MmapRaw) -> usize {
    map.len() / LENGTH * LENGTH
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

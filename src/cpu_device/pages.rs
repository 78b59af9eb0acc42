//! What the CPU device asks of the operating system: addresses that trap, and memory to share.

#![allow(unsafe_code)]

mod keeper;

use std::fs::File;
use std::ptr;

use memmap2::{MmapOptions, MmapRaw};
use rustix::mm::{self, Advice, MapFlags, ProtFlags};

pub use self::keeper::Location;
use self::keeper::{Held, Source};
use super::{HOST_PAGE, Outcome, require};
use crate::cuda::{CuResult, DeviceAddr, HostAddr};

/// A range of addresses that nothing else can take, and that the CPU cannot touch.
pub struct Reservation {
    pub start: DeviceAddr,
    pub size: u64,
}

impl Reservation {
    /// At `hint` if that is free, and otherwise anywhere.
    pub fn new(hint: DeviceAddr, size: u64, alignment: u64) -> Outcome<Self> {
        let exact = Self::map(hint, size)?;
        if exact.start.0.is_multiple_of(alignment) {
            return Ok(exact);
        }
        drop(exact);
        let mut wide = Self::map(
            DeviceAddr::NULL,
            size.checked_add(alignment).ok_or(CuResult::OUT_OF_MEMORY)?,
        )?;
        let (start, end) =
            (DeviceAddr(wide.start.0.next_multiple_of(alignment)), wide.start + wide.size);
        drop(Self { start: start + size, size: end - start - size });
        wide.size = start - wide.start;
        Ok(Self { start, size })
    }

    fn map(hint: DeviceAddr, size: u64) -> Outcome<Self> {
        let flags = MapFlags::PRIVATE | MapFlags::NORESERVE;
        // SAFETY: without `MAP_FIXED` the kernel replaces no mapping.
        let start =
            unsafe { mm::mmap_anonymous(hint.0 as _, size as usize, ProtFlags::empty(), flags) };
        let start = start.map_err(|_| CuResult::OUT_OF_MEMORY)?;
        Ok(Self { start: DeviceAddr(start as u64), size })
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        // SAFETY: this value owns the range, and nothing can refer into inaccessible pages.
        let _ = unsafe { mm::munmap(self.start.0 as _, self.size as usize) };
    }
}

/// Physical memory, which the driver reaches at an address of its own.
pub struct Pages {
    start: u64,
    size: u64,
    file: Option<Held>,
    mapping: Option<MmapRaw>,
}

impl Pages {
    pub fn private(size: u64) -> Outcome<Self> {
        let mapping = MmapOptions::new().len(size as usize).no_reserve_swap().map_anon();
        Ok(Self::own(mapping.map_err(|_| CuResult::OUT_OF_MEMORY)?.into(), None))
    }

    /// Memory that another process can map, given its file.
    pub fn shareable(size: u64) -> Outcome<Self> {
        let (file, mapping) =
            keeper::hold(&Source::New { size }).map_err(|_| CuResult::OUT_OF_MEMORY)?;
        Ok(Self::own(mapping, Some(file)))
    }

    pub fn import(path: String) -> Outcome<Self> {
        let (file, mapping) =
            keeper::hold(&Source::Path(path)).map_err(|_| CuResult::INVALID_VALUE)?;
        require(mapping.len() > 0)?;
        Ok(Self::own(mapping, Some(file)))
    }

    /// The program's own memory.
    ///
    /// # Safety
    /// It must stay mapped for as long as the result lives.
    pub unsafe fn borrowed(HostAddr(start): HostAddr, size: u64) -> Self {
        Self { start, size, file: None, mapping: None }
    }

    fn own(mapping: MmapRaw, file: Option<Held>) -> Self {
        let (start, size) = (mapping.as_ptr() as u64, mapping.len() as u64);
        Self { start, size, file, mapping: Some(mapping) }
    }

    pub fn host_address(&self) -> HostAddr {
        HostAddr(self.start)
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    /// Where its file is, if it is shareable.
    pub fn location(&self) -> Option<Location> {
        self.file.as_ref().map(|file| file.location)
    }

    /// A descriptor for the program.
    pub fn export(&self) -> Outcome<File> {
        let location = self.location().ok_or(CuResult::INVALID_VALUE)?;
        keeper::open(&location.path()).map_err(|_| CuResult::OUT_OF_MEMORY)
    }

    pub fn read(&self, offset: u64, bytes: &mut [u8]) {
        // SAFETY: `at` checks that the range is inside the mapping, and `copy` allows overlap.
        unsafe { ptr::copy(self.at(offset, bytes.len()), bytes.as_mut_ptr(), bytes.len()) }
    }

    pub fn write(&self, offset: u64, bytes: &[u8]) {
        // SAFETY: as in `read`; no reference into the mapping outlives a call.
        unsafe { ptr::copy(bytes.as_ptr(), self.at(offset, bytes.len()), bytes.len()) }
    }

    /// Gives whole pages back where it can, so that a large buffer costs only what a kernel touches.
    pub fn zero(&self, offset: u64, length: usize) {
        let start = self.at(offset, length);
        let is_anonymous = self.mapping.is_some() && self.file.is_none();
        let head = start.align_offset(HOST_PAGE as usize).min(length);
        let body = (length - head) / HOST_PAGE as usize * HOST_PAGE as usize;
        // SAFETY: as in `write`. A private anonymous page that has been given back reads as zeros.
        unsafe {
            let given_back = is_anonymous
                && mm::madvise(start.add(head).cast(), body, Advice::LinuxDontNeed).is_ok();
            let rest = if given_back { head + body } else { head };
            start.write_bytes(0, head);
            start.add(rest).write_bytes(0, length - rest);
        }
    }

    fn at(&self, offset: u64, length: usize) -> *mut u8 {
        assert!(offset <= self.size && length as u64 <= self.size - offset);
        (self.start + offset) as *mut u8
    }
}

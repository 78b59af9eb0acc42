//! The driver calls that make and unmake one guarded slot.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rustix::process::{Resource, getrlimit};

use super::policy::arena;
use crate::cuda::structs::{Access, FILE_DESCRIPTOR, Location, MemoryProperties, RESIDENT};
use crate::shim::entry::call::Call;
use crate::shim::entry::driver;
use crate::shim::entry::driver::get;
use crate::shim::hooks::contexts;
use crate::shim::supervisor::Kept;
use crate::trace::Share;

/// The smallest arena worth having, in pages.
const SMALLEST_ARENA: u64 = 16;
/// Where the address space is limited, the arena takes at most the limit divided by this.
const ARENA_SHARE: u64 = 16;

/// How many descriptors the supervisor holds for this process.
static DESCRIPTORS: AtomicU64 = AtomicU64::new(0);

/// Physical memory that can be read after a fault, at the cost of a descriptor in the supervisor.
pub struct Readable(Kept);

impl Readable {
    /// The supervisor may open as many files as the hard limit allows, and needs some for itself.
    /// Memory that `is_shared` by many buffers gets the last of those that it can spare.
    pub fn new(call: &Call, handle: u64, size: u64, is_shared: bool) -> Option<Self> {
        let limit = getrlimit(Resource::Nofile).maximum.unwrap_or(u64::MAX);
        if DESCRIPTORS.load(Relaxed) >= limit / 8 * if is_shared { 6 } else { 5 } {
            let text =
                "too few files may be open to capture all memory after a fault; raise `ulimit -Hn`";
            call.gap(text.into());
            return None;
        }
        let kept = call.session.supervisor.keep(handle, size)?;
        DESCRIPTORS.fetch_add(1, Relaxed);
        Some(Self(kept))
    }

    pub fn share(&self, offset: u64) -> Share {
        self.0.share(offset)
    }
}

impl Drop for Readable {
    fn drop(&mut self) {
        DESCRIPTORS.fetch_sub(1, Relaxed);
    }
}

pub struct Slot {
    pub start: u64,
    pub room: u64,
    pub device: u32,
    pub handle: u64,
    pub kept: Option<Readable>,
    /// The other devices that may use it.
    peers: Vec<u32>,
}

/// Access to a slot that a device is due, to be given once no lock is held.
pub struct Grant {
    start: u64,
    room: u64,
    device: u32,
}

fn properties(device: u32) -> MemoryProperties {
    // Network cards can reach the driver's own allocations, so they must reach these.
    const RDMA_WITH_MAPPINGS: u32 = 110;
    MemoryProperties {
        kind: RESIDENT,
        handle_types: FILE_DESCRIPTOR,
        location: Location::of(device),
        rdma: contexts::attribute(device, RDMA_WITH_MAPPINGS) as u8,
        ..MemoryProperties::default()
    }
}

pub fn page_size(device: u32) -> driver::Result<u64> {
    get(|bytes| driver::cuMemGetAllocationGranularity(bytes, &properties(device), 0))
}

pub fn reserve(page: u64) -> driver::Result<Range<u64>> {
    let share = getrlimit(Resource::As).current.map_or(u64::MAX, |limit| limit / ARENA_SHARE);
    let mut size = share.clamp(SMALLEST_ARENA * page, arena::SIZE) / page * page;
    loop {
        let reserve =
            |start: &mut u64| driver::cuMemAddressReserve(start, size, page, arena::BASE, 0);
        match driver::outside_capture(|| get(reserve)) {
            Err(_) if size / 4 >= SMALLEST_ARENA * page => size = size / 4 / page * page,
            reserved => return reserved.map(|start| start..start + size),
        }
    }
}

/// How many slots a process may have, if each takes one of its mappings. It keeps half for itself.
pub fn most_slots() -> usize {
    let limit = std::fs::read_to_string("/proc/sys/vm/max_map_count").unwrap_or_default();
    limit.trim().parse().unwrap_or(usize::MAX) / 2
}

fn allow(start: u64, room: u64, device: u32) -> driver::Result {
    const READ_AND_WRITE: u32 = 3;
    let access = Access { location: Location::of(device), flags: READ_AND_WRITE };
    driver::cuMemSetAccess(start, room, &access, 1)
}

/// Maps physical memory for one device to use.
pub fn attach(handle: u64, start: u64, room: u64, device: u32) -> driver::Result {
    driver::cuMemMap(start, room, 0, handle, 0)?;
    allow(start, room, device).inspect_err(|_| {
        let _ = driver::cuMemUnmap(start, room);
    })
}

impl Slot {
    pub fn map(
        call: &Call,
        device: u32,
        start: u64,
        room: u64,
        is_shared: bool,
    ) -> driver::Result<Self> {
        driver::outside_capture(|| {
            let handle = get(|handle| driver::cuMemCreate(handle, room, &properties(device), 0))?;
            attach(handle, start, room, device).inspect_err(|_| {
                let _ = driver::cuMemRelease(handle);
            })?;
            let kept = Readable::new(call, handle, room, is_shared);
            Ok(Self { start, room, device, handle, kept, peers: Vec::new() })
        })
    }

    pub fn unmap(self) -> driver::Result {
        driver::cuMemUnmap(self.start, self.room)?;
        driver::cuMemRelease(self.handle)
    }

    /// Of these pairs of an owner and a user, takes in those that are new to this slot.
    pub fn admit(&mut self, peers: &HashSet<(u32, u32)>) -> Vec<Grant> {
        let is_new =
            |&&(owner, user): &&(u32, u32)| owner == self.device && !self.peers.contains(&user);
        let (start, room) = (self.start, self.room);
        let grants: Vec<_> =
            peers.iter().filter(is_new).map(|&(_, device)| Grant { start, room, device }).collect();
        self.peers.extend(grants.iter().map(|grant| grant.device));
        grants
    }
}

impl Grant {
    pub fn apply(self) {
        let _ = driver::outside_capture(|| allow(self.start, self.room, self.device));
    }
}

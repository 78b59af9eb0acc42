//! The driver calls that make and unmake one guarded slot.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use super::contexts;
use super::driver::{self, get};
use super::supervisor::{Kept, Supervisor};
use crate::cuda::structs::{Access, FILE_DESCRIPTOR, Location, MemoryProperties, RESIDENT};
use crate::guard::arena;

/// The smallest arena worth having, where the address space is limited.
const SMALLEST_ARENA: u64 = 16 << 30;

pub struct Slot {
    pub start: u64,
    pub room: u64,
    pub device: u32,
    pub handle: u64,
    pub kept: Option<Kept>,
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
    let mut size = arena::SIZE;
    loop {
        let reserve =
            |start: &mut u64| driver::cuMemAddressReserve(start, size, page, arena::BASE, 0);
        match driver::outside_capture(|| get(reserve)) {
            Err(_) if size > SMALLEST_ARENA => size /= 4,
            reserved => return reserved.map(|start| start..start + size),
        }
    }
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
        supervisor: &Arc<Supervisor>,
        device: u32,
        start: u64,
        room: u64,
    ) -> driver::Result<Self> {
        driver::outside_capture(|| {
            let handle = get(|handle| driver::cuMemCreate(handle, room, &properties(device), 0))?;
            attach(handle, start, room, device).inspect_err(|_| {
                let _ = driver::cuMemRelease(handle);
            })?;
            let kept = supervisor.keep(handle, room);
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

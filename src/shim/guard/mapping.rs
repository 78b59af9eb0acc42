//! Reserves the arena, and maps and unmaps slots in it.

use std::ops::Range;
use std::sync::Mutex;

use rustix::process::{Resource, getrlimit};

use crate::cuda::{CuResult, DeviceAddr};
use crate::shim::policy::arena::{self, Arena};
use crate::shim::policy::placement;
use crate::shim::policy::pool::SlotPool;
use crate::shim::recording::log::Caller;
use crate::shim::session::call::Call;
use crate::shim::sys::driver::{self, get};
use crate::shim::sys::sync::lock;
use crate::shim::sys::vmm;
use crate::shim::tables::guard::shortage::Shortage;
use crate::shim::tables::guard::slot::Slot;
use crate::shim::tables::guard::slots::DeviceSlots;
use crate::shim::tables::guard::state::Guard;
use crate::shim::tracking::allocations;

/// The smallest arena worth having, in pages.
const SMALLEST_ARENA: u64 = 16;

/// Where the address space is limited, the arena takes at most the limit divided by this.
const ARENA_SHARE: u64 = 16;

impl Guard {
    /// A device's page size and its memory. The first use of each sets up its pool.
    pub(super) fn measure(&self, call: &Call, device: u32) -> Result<(u64, u64), Shortage> {
        if let Some(known) = lock(&self.table).devices.get(&device) {
            return Ok((known.page, known.memory));
        }
        let page = vmm::page_size(device)?;
        let memory = get(|bytes| driver::cuDeviceTotalMem_v2(bytes, device))?;
        // A second thread's reservation would take the fixed address or miss it by chance.
        static RESERVING: Mutex<()> = Mutex::new(());
        let _reserving = lock(&RESERVING);
        if lock(&self.table).arena.is_none() {
            let range = reserve_arena(page).map_err(|error| match error {
                CuResult::OUT_OF_MEMORY => Shortage::Addresses,
                _ => error.into(),
            })?;
            call.state().allocations.arena = range.clone();
            lock(&self.table).set_arena(Arena::new(range, page));
        }
        let pool = SlotPool::new(placement::budget(self.settings, memory));
        lock(&self.table).devices.entry(device).or_insert(DeviceSlots { page, memory, pool });
        Ok((page, memory))
    }

    pub(super) fn map(
        &self,
        call: &Call,
        device: u32,
        room: u64,
        is_pack: bool,
    ) -> Result<DeviceAddr, Shortage> {
        let start = lock(&self.table).arena.as_mut().and_then(|arena| arena.place(room));
        let start = start.ok_or(Shortage::Addresses)?;
        let slot = create_slot(call, device, start, room, is_pack);
        let slot = slot.inspect_err(|_| self.vacate(start))?;
        lock(&self.table).add(slot);
        Ok(start)
    }

    pub(super) fn unmap(&self, start: DeviceAddr) {
        let slot = lock(&self.table).remove(start);
        if slot.is_some_and(|slot| slot.unmap().is_ok()) {
            self.vacate(start);
        }
    }

    pub(super) fn unmap_idle(&self) {
        let evict = || {
            let table = &mut *lock(&self.table);
            let slot = table.devices.values_mut().find_map(|device| device.pool.evict());
            slot.or_else(|| table.packs.evict())
        };
        std::iter::from_fn(evict).for_each(|slot| self.unmap(slot));
    }

    pub(super) fn pool<T>(
        &self,
        device: u32,
        act: impl FnOnce(&mut SlotPool<DeviceAddr>) -> T,
    ) -> T {
        act(&mut lock(&self.table).devices.get_mut(&device).expect("the device was measured").pool)
    }

    /// Takes the caller's stack while the table's entry for this address is fetched into the
    /// caches.
    pub(super) fn caller_at(&self, call: &Call, address: DeviceAddr) -> Caller {
        lock(&self.table).prefetch(address);
        call.caller()
    }

    fn vacate(&self, start: DeviceAddr) {
        if let Some(arena) = &mut lock(&self.table).arena {
            arena.vacate(start);
        }
    }
}

fn reserve_arena(page: u64) -> driver::Result<Range<DeviceAddr>> {
    let share = getrlimit(Resource::As).current.map_or(u64::MAX, |limit| limit / ARENA_SHARE);
    let mut size = share.clamp(SMALLEST_ARENA * page, arena::SIZE) / page * page;
    loop {
        let reserve =
            |start: &mut DeviceAddr| driver::cuMemAddressReserve(start, size, page, arena::BASE, 0);
        match get(reserve) {
            Err(_) if size / 4 >= SMALLEST_ARENA * page => size = size / 4 / page * page,
            reserved => return reserved.map(|start| start..start + size),
        }
    }
}

fn create_slot(
    call: &Call,
    device: u32,
    start: DeviceAddr,
    room: u64,
    is_shared: bool,
) -> driver::Result<Slot> {
    let handle = get(|handle| driver::cuMemCreate(handle, room, &vmm::properties(device), 0))?;
    vmm::attach(handle, start, room, device).inspect_err(|_| {
        let _ = driver::cuMemRelease(handle);
    })?;
    let exported = allocations::export(call, handle, room, is_shared);
    Ok(Slot { start, room, device, handle, exported, peers: Vec::new() })
}

//! Serves allocations from slots with nothing mapped around them.
//!
//! A small buffer that can have no slot gets padding instead, and any other is left to the driver.
//! Either keeps a launch from being fully checked, and neither makes the program's call fail.

use std::sync::atomic::Ordering::Relaxed;

use super::request::AllocationRequest;
use super::sweep::{self, MOST_PENDING};
use crate::cuda::{CuResult, DeviceAddr};
use crate::frameworks::jax;
use crate::shim::policy::arena::Arena;
use crate::shim::policy::placement;
use crate::shim::policy::pool::SlotPool;
use crate::shim::recording::stop::is_stopped;
use crate::shim::session::call::Call;
use crate::shim::sys::driver::{self, get};
use crate::shim::sys::sync::lock;
use crate::shim::sys::vmm;
use crate::shim::tables::allocations::NewAllocation;
use crate::shim::tables::contexts::Context;
use crate::shim::tables::guard::shortage::Shortage;
use crate::shim::tables::guard::slot::PeerGrant;
use crate::shim::tables::guard::slots::GuardedBuffer;
use crate::shim::tables::guard::state::Guard;
use crate::trace::{MemoryKind, Share};

/// What the driver may need beyond the size that it is asked for, as when a pool grows.
const HEADROOM: u64 = 64 << 20;

impl Guard {
    /// Called from `cuInit`, by when XLA, which makes that call itself, is loaded.
    pub fn detect_frameworks(&self, call: &Call) {
        if self.settings.alignment < jax::ALIGNMENT
            && call.session.loaded_objects().includes(jax::PLUGIN_LIBRARY)
        {
            self.least_alignment.store(jax::ALIGNMENT, Relaxed);
            call.gap(
                "JAX needs buffers aligned to 256 bytes, whatever `--guard-align` says".into(),
            );
        }
    }

    /// Whether a slot is as good as memory from this pool, or from the device's current one.
    pub fn can_replace_pool(&self, call: &Call, pool: Option<u64>, device: u32) -> bool {
        let current = get(|pool| driver::cuDeviceGetMemPool(pool, device)).ok();
        let listed = pool.or(current).and_then(|pool| lock(&self.table).pools.get(&pool).copied());
        let is_plain =
            listed.map_or(pool.is_none() || pool == current, |home| home == Some(device));
        if !is_plain {
            call.gap("memory from a pool that is shared, capped or remote is not guarded".into());
        }
        is_plain
    }

    /// Returns the new buffer's address. Otherwise the request is for the driver, which will refuse
    /// it unless there is a shortage.
    pub fn allocate(
        &self,
        call: &Call,
        request: &AllocationRequest,
    ) -> Result<Option<DeviceAddr>, Shortage> {
        let &AllocationRequest { context, size, alignment, kind } = request;
        if size == 0 || context.handle == 0 || is_stopped() || call.session.fault().is_some() {
            return Ok(None);
        }
        let (start, cell) = match self.find_slot(call, request) {
            Ok(start) => (start, None),
            Err(shortage) => {
                let cell = self.find_cell(call, request).unwrap_or(None).ok_or(shortage)?;
                lock(&self.table).shortages[0] = Some(shortage);
                self.has_padded.store(true, Relaxed);
                (cell.pack, Some(cell))
            }
        };
        self.allocations.fetch_add(1, Relaxed);
        let caller = self.caller_at(call, start);
        let alignment = alignment.max(self.least_alignment.load(Relaxed));
        let (address, room, share) = {
            let table = &mut *lock(&self.table);
            let slot = &table.entry_at(start).expect("the slot is mapped").slot;
            let offset = match &cell {
                Some(cell) => cell.buffer.start - start,
                None => placement::offset(self.settings, slot.room, size, alignment),
            };
            (
                start + offset,
                slot.room,
                slot.exported.as_ref().map_or(Share::None, |exported| exported.share(offset)),
            )
        };
        // The margins may reach into the buffer's first and last words, so they come second.
        self.mark_unwritten(call, request, address);
        let margins = match &cell {
            Some(_) => None,
            None => self.fill_margins(call, request, start.range(room), address),
        };
        let (device, context) = (context.device, context.handle);
        let (id, seq) = {
            let state = &mut *call.state();
            let new = NewAllocation { address, size, kind, device, context, share };
            (
                state.allocations.record(&mut state.log, caller, new, cell.is_none()),
                state.log.last(),
            )
        };
        let buffer = GuardedBuffer {
            id,
            address,
            size,
            context,
            is_exported: false,
            captures: call.session.capturing.load(Relaxed).then(|| call.state().graphs.now()),
            is_retained: false,
            is_ordered: matches!(kind, MemoryKind::StreamOrdered(_)),
        };
        if let Some(cell) = cell {
            lock(&self.table).occupy_cell(cell, buffer, seq);
        } else {
            let peers = {
                let table = &mut *lock(&self.table);
                table.margins.extend(margins.map(|cell| (address, (cell, id, seq))));
                table.occupy(start, buffer)
            };
            peers.into_iter().for_each(PeerGrant::apply);
        }
        Ok(Some(address))
    }

    /// Notes a buffer that the driver made because it could be neither guarded nor padded.
    pub fn note_unguarded(&self, address: DeviceAddr, context: &Context, shortage: Shortage) {
        let table = &mut *lock(&self.table);
        table.unguarded.insert(address, context.handle);
        table.shortages[1] = Some(shortage);
        self.has_unguarded.store(true, Relaxed);
    }

    /// The start of a slot that holds no buffer.
    fn find_slot(&self, call: &Call, request: &AllocationRequest) -> Result<DeviceAddr, Shortage> {
        let &AllocationRequest { context, size, .. } = request;
        let device = context.device;
        let (page, memory) = self.measure(call, device)?;
        if size > memory {
            return Err(CuResult::OUT_OF_MEMORY.into());
        }
        let room = size.next_multiple_of(page);
        // The driver itself would give whole pages to any other buffer.
        let is_small = size <= page / 2;
        let (is_capturing, may_wait) =
            (call.session.capturing.load(Relaxed), request.may_wait(call));
        let pending = || self.pool(device, |pool| pool.pending());
        let take = || self.pool(device, |pool| pool.take(room, size));
        let evict = || self.pool(device, SlotPool::evict).map(|slot| self.unmap(slot)).is_some();
        let shortage = || self.shortage(request, room, is_small);

        let swept = || {
            self.sweep(call);
            take()
        };
        if let Some(slot) = take().or_else(swept) {
            return Ok(slot);
        }
        if may_wait && pending() > 0 && (shortage().is_some() || pending() > MOST_PENDING) {
            sweep::wait_for_pending(call, context)?;
            if let Some(slot) = take() {
                return Ok(slot);
            }
        }
        while !is_capturing && let Some(shortage) = shortage() {
            if evict() {
                continue;
            }
            if !is_small {
                break;
            }
            return Err(shortage);
        }
        let slot = self.map(call, device, room, false).or_else(|shortage| {
            if is_capturing {
                return Err(shortage);
            }
            if may_wait && pending() + lock(&self.table).packs.pending() > 0 {
                sweep::wait_for_pending(call, context)?;
            }
            self.unmap_idle();
            self.map(call, device, room, false)
        })?;
        self.pool(device, |pool| pool.grow(room, size));
        Ok(slot)
    }

    /// Why there can be no more slots, if so. Some addresses and mappings are saved for packs.
    fn shortage(&self, request: &AllocationRequest, room: u64, is_small: bool) -> Option<Shortage> {
        let waste = {
            let table = &*lock(&self.table);
            let pool = &table.devices[&request.context.device].pool;
            if !pool.affords(room, request.size) {
                return Some(Shortage::Budget);
            } else if table.arena.as_ref().is_some_and(Arena::is_crowded) {
                return Some(Shortage::Addresses);
            } else if table.slot_count() >= self.most_slots {
                return Some(Shortage::Mappings);
            }
            pool.waste()
        };
        // A live buffer's slack cannot be given back, so it takes at most half of what is spare.
        (is_small && is_short(request.context, waste)).then_some(Shortage::Memory)
    }

    /// Ahead of an allocation that is left to the driver, gives back idle memory that it may need.
    pub fn make_room(&self, call: &Call, size: u64) {
        let has_slots = lock(&self.table).slot_count() > 0;
        if has_slots && !call.session.capturing.load(Relaxed) && is_short(&call.context(), size) {
            self.sweep(call);
            self.unmap_idle();
        }
    }

    /// Says so if the memory that the driver could not find for `size` bytes is in guarding's
    /// slack.
    pub fn explain_out_of_memory(&self, call: &Call, size: u64) {
        let context = call.context();
        let waste = lock(&self.table).devices.get(&context.device).map_or(0, |it| it.pool.waste());
        let would_fit = |free| (free..=free + waste).contains(&size);
        if waste > 0
            && !call.session.capturing.load(Relaxed)
            && vmm::free_memory(context.handle).is_ok_and(would_fit)
        {
            call.gap("an allocation failed for want of memory that guard pages had taken; lower `--guard-budget`".into());
        }
    }
}

fn is_short(context: &Context, size: u64) -> bool {
    vmm::free_memory(context.handle).is_ok_and(|free| free < size.saturating_add(HEADROOM))
}

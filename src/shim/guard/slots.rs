//! `--guard`: serves allocations from slots with nothing mapped around them.
//!
//! A small buffer that can have no slot gets padding instead, and any other is left to the driver.
//! Either keeps a launch from being fully checked, and neither makes the program's call fail.

mod access;
mod packed;
mod shortage;

use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

pub use self::access::Access;
pub use self::shortage::Shortage;
use super::books::{Books, Device, Lease};
use super::physical::{self, Slot};
use super::policy::arena::Arena;
use super::policy::eras::Eras;
use super::policy::pool::{Fate, Pool};
use super::policy::settings::Settings;
use crate::cuda::CuResult;
use crate::frameworks::jax;
use crate::shim::entry::call::Call;
use crate::shim::entry::driver;
use crate::shim::entry::driver::get;
use crate::shim::hooks::allocations::New;
use crate::shim::hooks::contexts;
use crate::shim::hooks::contexts::Context;
use crate::shim::hooks::order;
use crate::shim::hooks::streams::Stream;
use crate::shim::log::Origin;
use crate::shim::session::Session;
use crate::shim::stack::stacks;
use crate::shim::{lock, log};
use crate::trace::{Attempt, Event, MemoryKind, Share, StreamId};

/// With more freed slots than this still waiting for marks, some stream has stopped giving any.
const MOST_COOLING: usize = 8192;

/// What the driver may need beyond the size that it is asked for, as when a pool grows.
const HEADROOM: u64 = 64 << 20;

pub struct Request<'a> {
    pub context: &'a Context,
    pub size: u64,
    /// What the buffer needs beyond the alignment that the user chose.
    pub alignment: u64,
    pub kind: MemoryKind,
}

impl Request<'_> {
    /// The frees that filled a pool would each have waited; stream-ordered ones would not.
    fn may_wait(&self, call: &Call) -> bool {
        !call.session.capturing.load(Relaxed) && !matches!(self.kind, MemoryKind::StreamOrdered(_))
    }
}

pub struct Guard {
    settings: Settings,
    /// What a framework in this process insists on.
    least_alignment: AtomicU64,
    most_slots: usize,
    pub books: Mutex<Books>,
    /// Whether any buffer has been padded, and whether any has been left to the driver.
    has_padded: AtomicBool,
    has_bare: AtomicBool,
    /// Held while padding is read, and while cells are recycled.
    checking: Mutex<()>,
    is_damaged: AtomicBool,
}

impl Guard {
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            least_alignment: AtomicU64::new(1),
            most_slots: physical::most_slots(),
            books: Mutex::new(Books::new()),
            has_padded: AtomicBool::new(false),
            has_bare: AtomicBool::new(false),
            checking: Mutex::new(()),
            is_damaged: AtomicBool::new(false),
        }
    }

    /// Called from `cuInit`, by when XLA, which makes that call itself, is loaded.
    pub fn meet_frameworks(&self, call: &Call) {
        if stacks::loaded(call.session).includes(jax::PLUGIN_LIBRARY) {
            self.least_alignment.store(jax::ALIGNMENT, Relaxed);
            call.gap(
                "JAX needs buffers aligned to 256 bytes, which can hide a smaller overrun".into(),
            );
        }
    }

    /// Whether a slot is as good as memory from this pool, or from the device's current one.
    pub fn stands_in_for(&self, call: &Call, pool: Option<u64>, device: u32) -> bool {
        let current = get(|pool| driver::cuDeviceGetMemPool(pool, device)).ok();
        let listed = pool.or(current).and_then(|pool| lock(&self.books).pools.get(&pool).copied());
        let is_plain =
            listed.map_or(pool.is_none() || pool == current, |home| home == Some(device));
        if !is_plain {
            call.gap("memory from a pool that is shared, capped or remote is not guarded".into());
        }
        is_plain
    }

    /// Returns the new buffer's address. Otherwise the request is for the driver, which will refuse
    /// it unless there is a shortage.
    pub fn allocate(&self, call: &Call, request: &Request) -> Result<Option<u64>, Shortage> {
        let &Request { context, size, alignment, kind } = request;
        if size == 0 || context.handle == 0 || log::stopped() || call.session.fault().is_some() {
            return Ok(None);
        }
        let (start, cell) = match self.find_slot(call, request) {
            Ok(start) => (start, None),
            Err(shortage) => {
                let cell = self.find_cell(call, request).unwrap_or(None).ok_or(shortage)?;
                lock(&self.books).shortages[0] = Some(shortage);
                self.has_padded.store(true, Relaxed);
                (cell.pack, Some(cell))
            }
        };
        let here = self.here(call, start);
        let alignment = alignment.max(self.least_alignment.load(Relaxed));
        let (address, share) = {
            let books = &mut *lock(&self.books);
            let slot = &books.lot_at(start).expect("the slot is mapped").slot;
            let offset = match &cell {
                Some(cell) => cell.buffer.start - start,
                None => self.settings.offset(slot.room, size, alignment),
            };
            (start + offset, slot.kept.as_ref().map_or(Share::None, |kept| kept.share(offset)))
        };
        let (device, context) = (context.device, context.handle);
        let (id, seq) = {
            let state = &mut *call.state();
            let new = New { address, size, kind, device, context, share };
            (state.allocations.record(&mut state.log, here, new, cell.is_none()), state.log.last())
        };
        let lease = Lease {
            id,
            address,
            size,
            context,
            is_exported: false,
            eras: call.session.capturing.load(Relaxed).then(|| call.state().graphs.now()),
            is_held: false,
            is_ordered: matches!(kind, MemoryKind::StreamOrdered(_)),
        };
        if let Some(cell) = cell {
            lock(&self.books).lend_cell(cell, lease, seq);
        } else {
            let peers = lock(&self.books).lend(start, lease);
            peers.into_iter().for_each(physical::Grant::apply);
        }
        Ok(Some(address))
    }

    /// Notes a buffer that the driver made because it could be neither guarded nor padded.
    pub fn note_bare(&self, address: u64, context: &Context, shortage: Shortage) {
        let books = &mut *lock(&self.books);
        books.bare.insert(address, context.handle);
        books.shortages[1] = Some(shortage);
        self.has_bare.store(true, Relaxed);
    }

    /// Notes a launch whose arguments point into these cells.
    pub fn note_launch(&self, call: &Call, cells: Vec<u64>) {
        if self.has_padded.load(Relaxed) || self.has_bare.load(Relaxed) {
            let reasons = {
                let books = &mut *lock(&self.books);
                books.schedule.launch(cells);
                books.unchecked()
            };
            reasons.into_iter().flatten().for_each(|why| call.unchecked(why));
        }
    }

    /// Takes the caller's stack while the books on this address are on their way.
    fn here(&self, call: &Call, address: u64) -> Origin {
        lock(&self.books).foresee(address);
        call.here()
    }

    /// The start of a slot that holds no buffer.
    fn find_slot(&self, call: &Call, request: &Request) -> Result<u64, Shortage> {
        let &Request { context, size, .. } = request;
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
        let cooling = || self.pool(device, |pool| pool.cooling());
        let take = || self.pool(device, |pool| pool.take(room, size));
        let evict = || self.pool(device, Pool::evict).map(|slot| self.unmap(slot)).is_some();
        let shortage = || self.shortage(request, room, is_small);

        let swept = || {
            self.sweep(call);
            take()
        };
        if let Some(slot) = take().or_else(swept) {
            return Ok(slot);
        }
        if may_wait && cooling() > 0 && (shortage().is_some() || cooling() > MOST_COOLING) {
            cool(call, context)?;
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
            if may_wait && cooling() + lock(&self.books).packs.cooling() > 0 {
                cool(call, context)?;
            }
            self.unmap_idle();
            self.map(call, device, room, false)
        })?;
        self.pool(device, |pool| pool.grow(room, size));
        Ok(slot)
    }

    /// What stands against one more slot. Addresses and mappings are left over for packs.
    fn shortage(&self, request: &Request, room: u64, is_small: bool) -> Option<Shortage> {
        let waste = {
            let books = &*lock(&self.books);
            let pool = &books.devices[&request.context.device].pool;
            if !pool.affords(room, request.size) {
                return Some(Shortage::Budget);
            } else if books.arena.as_ref().is_some_and(Arena::is_crowded) {
                return Some(Shortage::Addresses);
            } else if books.slots() >= self.most_slots {
                return Some(Shortage::Mappings);
            }
            pool.waste()
        };
        // A live buffer's slack cannot be given back, so it takes at most half of what is spare.
        (is_small && is_short(request.context, waste)).then_some(Shortage::Memory)
    }

    /// Ahead of an allocation that is left to the driver, gives back idle memory that it may need.
    pub fn make_room(&self, call: &Call, size: u64) {
        let has_slots = lock(&self.books).slots() > 0;
        if has_slots
            && !call.session.capturing.load(Relaxed)
            && is_short(&contexts::current(call), size)
        {
            self.sweep(call);
            self.unmap_idle();
        }
    }

    /// Says so if the memory that the driver could not find for `size` bytes is in guarding's slack.
    pub fn own_up(&self, call: &Call, size: u64) {
        let context = contexts::current(call);
        let waste = lock(&self.books).devices.get(&context.device).map_or(0, |it| it.pool.waste());
        let would_fit = |free| (free..=free + waste).contains(&size);
        if waste > 0
            && !call.session.capturing.load(Relaxed)
            && access::free_memory(&context).is_ok_and(would_fit)
        {
            call.gap("an allocation failed for want of memory that guard pages had taken; lower `--guard-budget`".into());
        }
    }

    fn unmap_idle(&self) {
        let evict = || {
            let books = &mut *lock(&self.books);
            let slot = books.devices.values_mut().find_map(|device| device.pool.evict());
            slot.or_else(|| books.packs.evict())
        };
        std::iter::from_fn(evict).for_each(|slot| self.unmap(slot));
    }

    fn pool<T>(&self, device: u32, act: impl FnOnce(&mut Pool<u64>) -> T) -> T {
        act(&mut lock(&self.books).devices.get_mut(&device).expect("the device was measured").pool)
    }

    /// A device's page size and its memory. The first use of each sets up its pool.
    fn measure(&self, call: &Call, device: u32) -> Result<(u64, u64), Shortage> {
        if let Some(known) = lock(&self.books).devices.get(&device) {
            return Ok((known.page, known.memory));
        }
        let page = physical::page_size(device)?;
        let memory = get(|bytes| driver::cuDeviceTotalMem_v2(bytes, device))?;
        // A second thread's reservation would take the fixed address or miss it by chance.
        static RESERVING: Mutex<()> = Mutex::new(());
        let _reserving = lock(&RESERVING);
        if lock(&self.books).arena.is_none() {
            let range = physical::reserve(page).map_err(|error| match error {
                CuResult::OUT_OF_MEMORY => Shortage::Addresses,
                _ => error.into(),
            })?;
            call.state().allocations.arena = range.clone();
            lock(&self.books).arena = Some(Arena::new(range, page));
        }
        let pool = Pool::new(self.settings.budget(memory));
        lock(&self.books).devices.entry(device).or_insert(Device { page, memory, pool });
        Ok((page, memory))
    }

    fn map(&self, call: &Call, device: u32, room: u64, is_pack: bool) -> Result<u64, Shortage> {
        let start = lock(&self.books).arena.as_mut().and_then(|arena| arena.place(room));
        let start = start.ok_or(Shortage::Addresses)?;
        let slot = Slot::map(call, device, start, room, is_pack);
        let slot = slot.inspect_err(|_| self.vacate(start))?;
        lock(&self.books).add(slot);
        Ok(start)
    }

    fn unmap(&self, start: u64) {
        let slot = lock(&self.books).remove(start);
        if slot.is_some_and(|slot| slot.unmap().is_ok()) {
            self.vacate(start);
        }
    }

    fn vacate(&self, start: u64) {
        if let Some(arena) = &mut lock(&self.books).arena {
            arena.vacate(start);
        }
    }

    /// Moves on the freed slots and cells that no work can still be using, and checks padding.
    pub fn sweep(&self, call: &Call) {
        if call.session.capturing.load(Relaxed) || call.session.fault().is_some() {
            return;
        }
        let (last, horizon) = progress(call.session);
        let mut cooled = Vec::new();
        for device in lock(&self.books).devices.values_mut() {
            cooled.append(&mut device.pool.advance(horizon));
        }
        for slot in cooled {
            call.session.await_report();
            self.unmap(slot);
        }
        if self.has_padded.load(Relaxed) {
            self.sweep_cells(call, last, horizon);
        }
    }

    /// Frees a guarded buffer. `None` means that the address is the driver's business.
    pub fn free(&self, call: &Call, address: u64, stream: Option<&Stream>) -> Option<CuResult> {
        if self.has_bare.load(Relaxed) {
            lock(&self.books).bare.remove(&address);
        }
        let now =
            Some(call.state()).filter(|it| it.allocations.arena.contains(&address))?.log.time();
        call.attempts(Attempt::Free { address });
        self.here(call, address);
        let (lease, is_rare) = {
            let books = &mut *lock(&self.books);
            match books.lease_at(address).map(|(lease, _)| *lease) {
                Some(it) if it.address == address => (it, books.rare.take(now) || it.is_exported),
                _ => return Some(CuResult::INVALID_VALUE),
            }
        };
        call.session.await_report();
        if let Some(fault) = call.session.fault() {
            return Some(fault);
        }
        let is_capturing = call.session.capturing.load(Relaxed);
        if stream.is_none()
            && !is_capturing
            && (is_rare || host_copy_in_flight(call))
            && let Err(error) = wait(call, &contexts::find(call, lease.context))
            && error.is_fault()
        {
            return Some(error);
        }
        let is_held = is_capturing || lease.eras.is_some();
        let eras = is_held.then(|| call.state().graphs.now());
        let eras = eras.map(|now| now.with(lease.eras.unwrap_or(now)));
        {
            let books = &mut *lock(&self.books);
            match books.entry(address).map(|(lease, _)| lease) {
                Some(now) if now.is_some_and(|now| now.id == lease.id && !now.is_held) => {
                    *now = is_held.then_some(Lease { is_held, eras, ..lease });
                }
                // Another thread has freed it meanwhile.
                _ => return Some(CuResult::INVALID_VALUE),
            }
            books.held.extend(is_held.then_some(address));
        }
        if !is_held {
            let fate = if is_rare { Fate::Unmap } else { Fate::Recycle };
            self.give_back(call, lease, stream.map(|stream| stream.id), fate);
        }
        if is_rare {
            self.sweep(call);
        }
        Some(CuResult::SUCCESS)
    }

    fn give_back(&self, call: &Call, lease: Lease, stream: Option<StreamId>, fate: Fate) {
        if lease.is_exported {
            call.state().ipc.withdraw(lease.id.0);
        }
        let after = call.record(Event::Free { id: lease.id, stream });
        lock(&self.books).give_back(lease, after.0, fate);
    }

    /// Frees what was kept for graphs, unless it was for one of the `living`.
    pub fn release_held(&self, call: &Call, living: &[Eras]) {
        let is_needed = |eras: Eras| living.iter().any(|graph| graph.meet(eras));
        let ended = lock(&self.books).end_held(|lease| !lease.eras.is_some_and(is_needed));
        if !ended.is_empty() {
            self.release(call, ended);
        }
    }

    /// Frees what the driver would have freed with this context.
    pub fn end_context(&self, call: &Call, context: u64) {
        {
            let books = &mut *lock(&self.books);
            books.accesses.retain(|access| access.context != context);
            books.bare.retain(|_, owner| *owner != context);
        }
        let ended = lock(&self.books).end_leases(|it| it.context == context && !it.is_ordered);
        self.release(call, ended);
        self.unmap_idle();
    }

    fn release(&self, call: &Call, ended: Vec<Lease>) {
        ended.into_iter().for_each(|lease| self.give_back(call, lease, None, Fate::Unmap));
        self.sweep(call);
    }
}

fn is_short(context: &Context, size: u64) -> bool {
    access::free_memory(context).is_ok_and(|free| free < size.saturating_add(HEADROOM))
}

/// The last record, and the last up to which all work has finished. Memory freed after the first
/// may have work that the second knows nothing of.
fn progress(session: &Session) -> (u64, u64) {
    let state = &mut *lock(&session.state);
    let last = state.log.last().0;
    (last, state.streams.horizon(&session.marks).min(last))
}

/// Waits for a context's work, as the driver's own free does.
pub fn wait(call: &Call, context: &Context) -> driver::Result {
    let since = call.state().log.last();
    driver::within(context.handle, driver::cuCtxSynchronize)?;
    order::context_finished(call, context, since);
    Ok(())
}

/// Lets freed memory cool. If a capture has just begun that cannot be done, and need not be.
fn cool(call: &Call, context: &Context) -> driver::Result {
    wait(call, context).or_else(|error| if error.is_fault() { Err(error) } else { Ok(()) })
}

/// A program may count on a free to wait for such a copy, and then use the host's end of it.
fn host_copy_in_flight(call: &Call) -> bool {
    let marks = &call.session.marks;
    let in_flight =
        |stream: &Stream| stream.last_host_copy.load(Relaxed) > stream.progress(marks).horizon();
    let streams = &mut call.state().streams;
    streams.may_copy_for_host =
        streams.may_copy_for_host && streams.busy(marks).iter().any(|stream| in_flight(stream));
    streams.may_copy_for_host
}

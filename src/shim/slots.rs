//! `--guard`: serves allocations from slots with nothing mapped around them.

use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::allocations::New;
use super::books::{Books, Device, Lease};
use super::call::Call;
use super::contexts::{self, Context};
use super::driver::{self, get};
use super::log::Origin;
use super::physical::{self, Slot};
use super::streams::Stream;
use super::{lock, log, order, stacks};
use crate::cuda::CuResult;
use crate::guard::arena::Arena;
use crate::guard::eras::Eras;
use crate::guard::pool::{Fate, Pool};
use crate::guard::settings::Settings;
use crate::trace::{Event, MemoryKind, Share, StreamId};

/// With more freed slots than this still waiting for marks, some stream has stopped giving any.
const MOST_COOLING: usize = 8192;

pub struct Request<'a> {
    pub context: &'a Context,
    pub size: u64,
    /// What the buffer needs beyond the alignment that the user chose.
    pub alignment: u64,
    pub kind: MemoryKind,
}

pub struct Guard {
    settings: Settings,
    /// What a framework in this process insists on.
    least_alignment: AtomicU64,
    pub books: Mutex<Books>,
}

impl Guard {
    pub fn new(settings: Settings) -> Self {
        Self { settings, least_alignment: AtomicU64::new(1), books: Mutex::new(Books::new()) }
    }

    /// XLA checks its buffers' alignment before it runs anything. It initialises the driver itself.
    pub fn meet_frameworks(&self, call: &Call) {
        if stacks::loaded(call.session).includes("xla_cuda_plugin.so") {
            self.least_alignment.store(256, Relaxed);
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

    /// Returns the new buffer's address, or `None` to leave the request to the driver.
    pub fn allocate(&self, call: &Call, request: &Request) -> Option<u64> {
        let &Request { context, size, alignment, kind } = request;
        if size == 0 || context.handle == 0 || log::stopped() || call.session.fault().is_some() {
            return None;
        }
        let start = self.find_slot(call, request).unwrap_or_else(|error| {
            // Out of memory, the driver is about to say so itself.
            if !error.is_fault() && error != CuResult::OUT_OF_MEMORY {
                call.gap(format!("some memory is not guarded: the driver answered {error}"));
            }
            None
        })?;
        let here = self.here(call, start);
        let alignment = alignment.max(self.least_alignment.load(Relaxed));
        let (address, share) = {
            let books = &mut *lock(&self.books);
            let slot = &books.lot_at(start)?.slot;
            let offset = self.settings.offset(slot.room, size, alignment);
            (start + offset, slot.kept.as_ref().map_or(Share::None, |kept| kept.share(offset)))
        };
        let (device, context) = (context.device, context.handle);
        let id = {
            let state = &mut *call.state();
            let new = New { address, size, kind, device, context, share };
            state.allocations.record(&mut state.log, here, new)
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
        let peers = lock(&self.books).lend(start, lease);
        peers.into_iter().for_each(physical::Grant::apply);
        Some(address)
    }

    /// Takes the caller's stack while the books on this address are on their way.
    fn here(&self, call: &Call, address: u64) -> Origin {
        lock(&self.books).foresee(address);
        call.here()
    }

    /// The start of a slot that holds no buffer.
    fn find_slot(&self, call: &Call, request: &Request) -> driver::Result<Option<u64>> {
        let &Request { context, size, kind, .. } = request;
        let (page, memory) = self.measure(call, context.device)?;
        if size > memory {
            return Ok(None);
        }
        let room = size.next_multiple_of(page);
        let is_capturing = call.session.capturing.load(Relaxed);
        // The frees that filled the pool would each have waited; stream-ordered ones would not.
        let may_wait = !is_capturing && !matches!(kind, MemoryKind::StreamOrdered(_));
        let device = context.device;
        let affords = || self.pool(device, |pool| pool.affords(room, size));
        let cooling = || self.pool(device, |pool| pool.cooling());
        let take = || self.pool(device, |pool| pool.take(room, size));
        let evict = || self.pool(device, Pool::evict).map(|slot| self.unmap(slot)).is_some();

        let swept = || {
            self.sweep(call);
            take()
        };
        if let Some(slot) = take().or_else(swept) {
            return Ok(Some(slot));
        }
        if may_wait && cooling() > 0 && (!affords() || cooling() > MOST_COOLING) {
            wait(call, context)?;
            if let Some(slot) = take() {
                return Ok(Some(slot));
            }
        }
        while !is_capturing && !affords() {
            if !evict() {
                call.gap("the budget for guarding ran out, so some memory is not guarded".into());
                return Ok(None);
            }
        }
        let slot = self.map(call, device, room).or_else(|error| {
            if error != CuResult::OUT_OF_MEMORY || is_capturing {
                return Err(error);
            }
            if may_wait {
                wait(call, context)?;
            }
            while evict() {}
            self.map(call, device, room)
        })?;
        self.pool(device, |pool| pool.grow(room, size));
        Ok(Some(slot))
    }

    fn pool<T>(&self, device: u32, act: impl FnOnce(&mut Pool<u64>) -> T) -> T {
        act(&mut lock(&self.books).devices.get_mut(&device).expect("the device was measured").pool)
    }

    /// A device's page size and its memory. The first use of each sets up its pool.
    fn measure(&self, call: &Call, device: u32) -> driver::Result<(u64, u64)> {
        if let Some(known) = lock(&self.books).devices.get(&device) {
            return Ok((known.page, known.memory));
        }
        let page = physical::page_size(device)?;
        let memory = get(|bytes| driver::cuDeviceTotalMem_v2(bytes, device))?;
        // A second thread's reservation would take the fixed address or miss it by chance.
        static RESERVING: Mutex<()> = Mutex::new(());
        let _reserving = lock(&RESERVING);
        if lock(&self.books).arena.is_none() {
            let range = physical::reserve(page)?;
            call.state().allocations.arena = range.clone();
            lock(&self.books).arena = Some(Arena::new(range, page));
        }
        let pool = Pool::new(self.settings.budget(memory));
        lock(&self.books).devices.entry(device).or_insert(Device { page, memory, pool });
        Ok((page, memory))
    }

    fn map(&self, call: &Call, device: u32, room: u64) -> driver::Result<u64> {
        let start = lock(&self.books).arena.as_mut().and_then(|arena| arena.place(room));
        let start = start.ok_or(CuResult::OUT_OF_MEMORY)?;
        let slot = Slot::map(&call.session.supervisor, device, start, room);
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

    /// Moves on the freed slots that no work can still be using.
    pub fn sweep(&self, call: &Call) {
        if call.session.capturing.load(Relaxed) || call.session.fault().is_some() {
            return;
        }
        // A slot freed after this point may have work that the horizon knows nothing of.
        let horizon = {
            let state = &mut *call.state();
            state.streams.horizon(&call.session.marks).min(state.log.last().0)
        };
        let mut cooled = Vec::new();
        for device in lock(&self.books).devices.values_mut() {
            cooled.append(&mut device.pool.advance(horizon));
        }
        for slot in cooled {
            call.session.await_report();
            self.unmap(slot);
        }
    }

    /// Frees a guarded buffer. `None` means that the address is the driver's business.
    pub fn free(&self, call: &Call, address: u64, stream: Option<&Stream>) -> Option<CuResult> {
        let now =
            Some(call.state()).filter(|it| it.allocations.arena.contains(&address))?.log.time();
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
            match books.lot_at(address).map(|lot| &mut lot.lease) {
                Some(now) if now.is_some_and(|now| now.id == lease.id && !now.is_held) => {
                    *now = is_held.then_some(Lease { is_held, eras, ..lease });
                }
                // Another thread has freed it meanwhile.
                _ => return Some(CuResult::INVALID_VALUE),
            }
            books.held += usize::from(is_held);
        }
        if lease.is_exported {
            call.state().ipc.withdraw(lease.id.0);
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
        let after = call.record(Event::Free { id: lease.id, stream });
        lock(&self.books).give_back(lease, after.0, fate);
    }

    /// Frees what was kept for graphs, unless it was for one of the `living`.
    pub fn release_held(&self, call: &Call, living: &[Eras]) {
        let is_needed = |eras: Eras| living.iter().any(|graph| graph.meet(eras));
        if lock(&self.books).held > 0 {
            self.release(call, |lease| lease.is_held && !lease.eras.is_some_and(is_needed));
        }
    }

    /// Frees what the driver would have freed with this context.
    pub fn end_context(&self, call: &Call, context: u64) {
        self.release(call, |lease| lease.context == context && !lease.is_ordered);
        let evict =
            || lock(&self.books).devices.values_mut().find_map(|device| device.pool.evict());
        std::iter::from_fn(evict).for_each(|slot| self.unmap(slot));
    }

    fn release(&self, call: &Call, meant: impl Fn(&Lease) -> bool) {
        let ended = lock(&self.books).end_leases(meant);
        ended.into_iter().for_each(|lease| self.give_back(call, lease, None, Fate::Unmap));
        self.sweep(call);
    }
}

/// Waits for a context's work, as the driver's own free does.
pub fn wait(call: &Call, context: &Context) -> driver::Result {
    let since = call.state().log.last();
    driver::within(context.handle, driver::cuCtxSynchronize)?;
    order::context_finished(call, context, since);
    Ok(())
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

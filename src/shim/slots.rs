//! `--guard`: serves allocations from slots with nothing mapped around them.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;

use super::allocations::{self, New};
use super::call::Call;
use super::contexts::{self, Context};
use super::driver::{self, get};
use super::hashing::WordMap;
use super::physical::{self, Slot};
use super::streams::Stream;
use super::{lock, log, order};
use crate::cuda::CuResult;
use crate::guard::arena::Arena;
use crate::guard::bucket::Bucket;
use crate::guard::pool::{Fate, Pool};
use crate::guard::settings::Settings;
use crate::trace::{MemoryKind, Share};

/// A free that unmaps must wait for the device, as the driver's own does. Only so many do.
const UNMAP_BURST: u64 = 128;
const UNMAPS_PER_SECOND: u64 = 4;

/// With more freed slots than this still waiting for marks, some stream has stopped giving any.
const MOST_COOLING: usize = 8192;

pub struct Request<'a> {
    pub context: &'a Context,
    pub size: u64,
    /// What the buffer needs beyond the alignment that the user chose.
    pub alignment: u64,
    pub kind: MemoryKind,
}

/// A guarded allocation, as the program knows it.
#[derive(Clone, Copy)]
pub struct Buffer {
    pub address: u64,
    pub size: u64,
    pub context: u64,
    /// Unique, although slots are reused.
    pub serial: u64,
}

pub struct Lease {
    pub buffer: Buffer,
    pub slot: Slot,
    /// Another process may have it mapped, so it must never hold a second buffer.
    pub is_exported: bool,
    /// It was made or freed during a capture. A framework's own pool would keep such memory for
    /// the graph, and that pool is switched off.
    is_for_graph: bool,
    /// Stream-ordered memory outlives its context.
    is_ordered: bool,
}

struct Device {
    page: u64,
    memory: u64,
    pool: Pool<Slot>,
}

pub struct Books {
    arena: Option<Arena>,
    devices: WordMap<u32, Device>,
    pub leases: BTreeMap<u64, Lease>,
    /// Freed by the program, and kept for its graphs.
    held: BTreeMap<u64, Lease>,
    /// Each pair is a device, and another that may use its memory.
    pub peers: HashSet<(u32, u32)>,
    /// The program's pools, each with its device if slots can stand in for its memory.
    pub pools: HashMap<u64, Option<u32>>,
    rare: Bucket,
    count: u64,
    pub frees: u64,
}

pub struct Guard {
    settings: Settings,
    pub books: Mutex<Books>,
}

impl Books {
    pub fn lease_at(&mut self, address: u64) -> Option<&mut Lease> {
        let (_, lease) = self.leases.range_mut(..=address).next_back()?;
        (address - lease.buffer.address < lease.buffer.size).then_some(lease)
    }

    /// The start of the slot at this address, if it is mapped and holds no buffer.
    pub fn vacant_slot_at(&self, address: u64) -> Option<u64> {
        let slot = self.arena.as_ref()?.slot_at(address)?;
        let is_let = |leases: &BTreeMap<u64, Lease>| leases.range(slot.clone()).next().is_some();
        (!is_let(&self.leases) && !is_let(&self.held)).then_some(slot.start)
    }

    /// Has these slots unmapped once they have cooled. Returns whether any has been freed.
    pub fn condemn(&mut self, starts: &[u64]) -> bool {
        let pools = self.devices.values_mut().map(|device| &mut device.pool);
        pools.map(|pool| pool.condemn(|slot| starts.contains(&slot.start))).sum::<usize>() > 0
    }

    fn give_back(&mut self, lease: Lease, after: u64, fate: Fate) {
        self.frees += 1;
        let Lease { buffer, slot, .. } = lease;
        if let Some(device) = self.devices.get_mut(&slot.device) {
            let room = slot.room;
            device.pool.free(slot, room, buffer.size, after, fate);
        }
    }
}

impl Guard {
    pub fn new(settings: Settings) -> Self {
        let books = Books {
            arena: None,
            devices: WordMap::default(),
            leases: BTreeMap::new(),
            held: BTreeMap::new(),
            peers: HashSet::new(),
            pools: HashMap::new(),
            rare: Bucket::new(UNMAP_BURST, UNMAPS_PER_SECOND),
            count: 0,
            frees: 0,
        };
        Self { settings, books: Mutex::new(books) }
    }

    pub fn buffer_at(&self, address: u64) -> Option<Buffer> {
        lock(&self.books).lease_at(address).map(|lease| lease.buffer)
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
        let mut slot = self.find_slot(call, request).unwrap_or_else(|error| {
            // Out of memory, the driver is about to say so itself.
            if !error.is_fault() && error != CuResult::OUT_OF_MEMORY {
                call.gap(format!("some memory is not guarded: the driver answered {error}"));
            }
            None
        })?;
        let offset = self.settings.offset(slot.room, size, alignment);
        let share = slot.kept.as_ref().map_or(Share::None, |kept| kept.share(offset));
        let (address, device, context) = (slot.start + offset, context.device, context.handle);
        let is_ordered = matches!(kind, MemoryKind::StreamOrdered(_));
        let is_for_graph = call.session.capturing.load(Relaxed);
        let peers = {
            let books = &mut *lock(&self.books);
            books.count += 1;
            let buffer = Buffer { address, size, context, serial: books.count };
            let peers = slot.admit(&books.peers);
            let lease = Lease { buffer, slot, is_exported: false, is_for_graph, is_ordered };
            books.leases.insert(address, lease);
            peers
        };
        peers.into_iter().for_each(physical::Grant::apply);
        let context = if is_ordered { 0 } else { context };
        allocations::add(call, New { address, size, kind, device, context, guarded: true, share });
        Some(address)
    }

    fn find_slot(&self, call: &Call, request: &Request) -> driver::Result<Option<Slot>> {
        let &Request { context, size, kind, .. } = request;
        let (page, memory) = self.measure(context.device)?;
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

    fn pool<T>(&self, device: u32, act: impl FnOnce(&mut Pool<Slot>) -> T) -> T {
        act(&mut lock(&self.books).devices.get_mut(&device).expect("the device was measured").pool)
    }

    /// A device's page size and its memory. The first use of each sets up its pool.
    fn measure(&self, device: u32) -> driver::Result<(u64, u64)> {
        if let Some(known) = lock(&self.books).devices.get(&device) {
            return Ok((known.page, known.memory));
        }
        let page = physical::page_size(device)?;
        let memory = get(|bytes| driver::cuDeviceTotalMem_v2(bytes, device))?;
        // A second thread's reservation would take the fixed address or miss it by chance.
        static RESERVING: Mutex<()> = Mutex::new(());
        let _reserving = lock(&RESERVING);
        if lock(&self.books).arena.is_none() {
            let arena = Arena::new(physical::reserve(page)?, page);
            lock(&self.books).arena = Some(arena);
        }
        let pool = Pool::new(self.settings.budget(memory));
        lock(&self.books).devices.entry(device).or_insert(Device { page, memory, pool });
        Ok((page, memory))
    }

    fn map(&self, call: &Call, device: u32, room: u64) -> driver::Result<Slot> {
        let start = lock(&self.books).arena.as_mut().and_then(|arena| arena.place(room));
        let start = start.ok_or(CuResult::OUT_OF_MEMORY)?;
        Slot::map(&call.session.supervisor, device, start, room).inspect_err(|_| self.vacate(start))
    }

    fn unmap(&self, slot: Slot) {
        let start = slot.start;
        if slot.unmap().is_ok() {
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
        let cooled: Vec<Slot> = (lock(&self.books).devices.values_mut())
            .flat_map(|device| device.pool.advance(horizon))
            .collect();
        for slot in cooled {
            call.session.await_report();
            self.unmap(slot);
        }
    }

    /// Frees a guarded buffer. `None` means that the address is the driver's business.
    pub fn free(&self, call: &Call, address: u64, stream: Option<&Stream>) -> Option<CuResult> {
        let now = call.state().log.time();
        let (context, is_rare) = {
            let books = &mut *lock(&self.books);
            books.arena.as_ref().filter(|arena| arena.contains(address))?;
            let Some(lease) = books.leases.get(&address) else {
                return Some(CuResult::INVALID_VALUE);
            };
            (lease.buffer.context, books.rare.take(now) || lease.is_exported)
        };
        call.session.await_report();
        if let Some(fault) = call.session.fault() {
            return Some(fault);
        }
        let is_capturing = call.session.capturing.load(Relaxed);
        if stream.is_none()
            && !is_capturing
            && (is_rare || host_copy_in_flight(call))
            && let Err(error) = wait(call, &contexts::find(call, context))
            && error.is_fault()
        {
            return Some(error);
        }
        let Some(lease) = lock(&self.books).leases.remove(&address) else {
            return Some(CuResult::INVALID_VALUE);
        };
        if lease.is_exported {
            call.state().ipc.withdraw(lease.buffer.serial);
        }
        if is_capturing || lease.is_for_graph {
            lock(&self.books).held.insert(address, lease);
            return Some(CuResult::SUCCESS);
        }
        allocations::remove(call, allocations::find(call, address), stream.map(|stream| stream.id));
        let after = call.state().log.last().0;
        lock(&self.books).give_back(
            lease,
            after,
            if is_rare { Fate::Unmap } else { Fate::Recycle },
        );
        if is_rare {
            self.sweep(call);
        }
        Some(CuResult::SUCCESS)
    }

    /// Frees what was kept for graphs, now that there are none.
    pub fn release_held(&self, call: &Call) {
        let held = std::mem::take(&mut lock(&self.books).held);
        self.release(call, held.into_values().collect());
    }

    /// Frees what the driver would have freed with this context.
    pub fn end_context(&self, call: &Call, context: u64) {
        let ends = |lease: &Lease| lease.buffer.context == context && !lease.is_ordered;
        let ended = {
            let books = &mut *lock(&self.books);
            let mut ended = Vec::new();
            for leases in [&mut books.leases, &mut books.held] {
                for (address, lease) in std::mem::take(leases) {
                    if ends(&lease) { ended.push(lease) } else { _ = leases.insert(address, lease) }
                }
            }
            ended
        };
        self.release(call, ended);
        let evict =
            || lock(&self.books).devices.values_mut().find_map(|device| device.pool.evict());
        std::iter::from_fn(evict).for_each(|slot| self.unmap(slot));
    }

    fn release(&self, call: &Call, leases: Vec<Lease>) {
        for lease in leases {
            allocations::remove(call, allocations::find(call, lease.buffer.address), None);
            let after = call.state().log.last().0;
            lock(&self.books).give_back(lease, after, Fate::Unmap);
        }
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
    call.state().streams.busy(marks).iter().any(|stream| in_flight(stream))
}

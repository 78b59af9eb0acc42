//! What memory is where: live allocations, recently freed ones, and modules' variables. Guarded
//! and padded buffers are recorded here, but listed only in the guard's slot table.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::ops::Range;

use foldhash::fast::FixedState;

use super::contexts::Context;
use super::tensor_request;
use crate::cuda::DeviceAddr;
use crate::shim::policy::blocks::BlockHistory;
use crate::shim::policy::usage::Usage;
use crate::shim::recording::log::{Caller, ProcessLog};
use crate::shim::sys::hashing::WordSet;
use crate::trace::{
    Allocation, AllocationId, BlockSource, Event, MemoryKind, ModuleId, Moment, Share, StackId,
    StreamId,
};

/// How many freed ranges a faulting host access is checked against.
const REMEMBERED: usize = 1024;

/// An allocation that is about to go on record.
pub struct NewAllocation {
    pub address: DeviceAddr,
    pub size: u64,
    pub kind: MemoryKind,
    pub device: u32,
    /// The context with which it ends, or zero.
    pub context: u64,
    pub share: Share,
}

#[derive(Clone, Copy)]
pub struct LiveAllocation {
    pub id: AllocationId,
    pub address: DeviceAddr,
    pub size: u64,
    pub kind: MemoryKind,
    pub context: u64,
}

#[derive(Default)]
pub struct AllocationTable {
    pub live: BTreeMap<DeviceAddr, LiveAllocation>,
    freed: VecDeque<Range<DeviceAddr>>,
    /// The end and the module of each variable, by its address.
    symbols: BTreeMap<DeviceAddr, (DeviceAddr, ModuleId)>,
    /// Where guarded buffers lie, and nothing else can.
    pub arena: Range<DeviceAddr>,
    pub textures: HashSet<u64>,
    /// What a framework has made of the allocations.
    pub blocks: BlockHistory<FixedState>,
    /// Under `--guard`: the stacks that go through PyTorch's allocator, and what they have allocated.
    pub pytorch_stacks: WordSet<StackId>,
    pub pytorch_usage: Usage<FixedState>,
    count: u64,
}

impl NewAllocation {
    /// An allocation by the driver in this context, which no other process can read.
    pub fn unshared(context: &Context, address: DeviceAddr, size: u64, kind: MemoryKind) -> Self {
        let (device, context) = (context.device, context.handle);
        Self { address, size, kind, device, context, share: Share::None }
    }
}

impl LiveAllocation {
    fn range(&self) -> Range<DeviceAddr> {
        self.address.range(self.size)
    }

    fn host_may_touch(&self) -> bool {
        matches!(self.kind, MemoryKind::Pinned | MemoryKind::Managed)
    }
}

impl AllocationTable {
    pub fn at(&self, address: DeviceAddr) -> Option<LiveAllocation> {
        let (_, live) = self.live.range(..=address).next_back()?;
        live.range().contains(&address).then_some(*live)
    }

    pub fn starting_in(&self, range: Range<DeviceAddr>) -> Vec<LiveAllocation> {
        self.live.range(range).map(|(_, live)| *live).collect()
    }

    /// Whether a copy that is given this address uses device memory.
    pub fn is_device(&self, address: DeviceAddr) -> bool {
        let symbol = || self.symbols.range(..=address).next_back();
        self.arena.contains(&address)
            || self.at(address).is_some_and(|live| live.kind != MemoryKind::Pinned)
            || symbol().is_some_and(|(_, &(end, _))| address < end)
    }

    /// Whether this is, or lately was, memory that the CPU cannot touch. Allocates nothing.
    pub fn is_device_only(&self, address: DeviceAddr) -> bool {
        match self.at(address) {
            Some(live) => !live.host_may_touch(),
            None => {
                self.is_device(address) || self.freed.iter().any(|range| range.contains(&address))
            }
        }
    }

    /// Returns whether the variable is new.
    pub fn add_symbol(&mut self, address: DeviceAddr, size: u64, module: ModuleId) -> bool {
        let symbol = (address.range(size).end, module);
        self.symbols.insert(address, symbol) != Some(symbol)
    }

    pub fn unload(&mut self, module: ModuleId) {
        self.symbols.retain(|_, (_, owner)| *owner != module);
    }

    pub fn record(
        &mut self,
        log: &mut ProcessLog,
        by: Caller,
        new: NewAllocation,
        guarded: bool,
    ) -> AllocationId {
        let NewAllocation { address, size, kind, device, share, .. } = new;
        self.count += 1;
        let id = AllocationId(self.count);
        let seq = log.put(
            by,
            Event::Allocation(Allocation { id, address, size, kind, device, guarded, share }),
        );
        // A framework with its pool off asks the driver for each tensor.
        if let Some(request) = tensor_request::current().filter(|it| it.size == size) {
            let made = Moment { seq, stack: by.stack };
            self.blocks.made(address, made, request, BlockSource::Driver);
        }
        let is_own = matches!(kind, MemoryKind::Device | MemoryKind::StreamOrdered(_));
        if is_own && by.stack.is_some_and(|stack| self.pytorch_stacks.contains(&stack)) {
            self.pytorch_usage.add(id.0, device, size);
        }
        id
    }

    /// Does nothing if a newer allocation has taken its place.
    pub fn free(
        &mut self,
        log: &mut ProcessLog,
        by: Caller,
        live: LiveAllocation,
        stream: Option<StreamId>,
    ) {
        if self.live.get(&live.address).is_some_and(|found| found.id == live.id) {
            self.live.remove(&live.address);
            self.pytorch_usage.remove(live.id.0);
            log.put(by, Event::Free { id: live.id, stream });
            if !live.host_may_touch() {
                self.freed.truncate(REMEMBERED - 1);
                self.freed.push_front(live.range());
            }
        }
    }

    pub fn end_context(&mut self, log: &mut ProcessLog, by: Caller, context: u64) {
        for live in self.starting_in(DeviceAddr::NULL..DeviceAddr::MAX) {
            if live.context == context {
                self.free(log, by, live, None);
            }
        }
    }
}

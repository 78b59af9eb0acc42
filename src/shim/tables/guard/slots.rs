//! Which slots are mapped, and what each holds: one buffer, or a pack of padded ones.
//!
//! With its pool off a framework allocates and frees more often than it launches, so an address
//! leads to its slot by hashing, and the tables change only when a slot is mapped or unmapped.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ops::RangeInclusive;
use std::sync::{Arc, OnceLock};

use super::padding_stream::PaddingStream;
use super::shortage::Shortage;
use super::slot::{PeerGrant, Slot};
use crate::cuda::DeviceAddr;
use crate::shim::policy::arena::Arena;
use crate::shim::policy::bucket::TokenBucket;
use crate::shim::policy::capture_range::CaptureRange;
use crate::shim::policy::cells::{Cell, Packs, SizeClass};
use crate::shim::policy::padding::CheckSchedule;
use crate::shim::policy::pool::{FreeAction, SlotPool};
use crate::shim::policy::vacant::VacantBlocks;
use crate::shim::sys::hashing::WordMap;
use crate::trace::{self, AllocationId, Seq};

/// A free that unmaps must wait for the device, as the driver's own does. Only so many do.
const UNMAP_BURST: i64 = 128;
const UNMAPS_PER_SECOND: i64 = 4;
/// Filling memory takes a wait too. Margins cost another at the free, so fewer buffers get them.
const MARGIN_BURST: i64 = 256;
const MARK_BURST: i64 = 4096;
const FILLS_PER_SECOND: i64 = 4;

/// A guarded allocation.
#[derive(Clone, Copy)]
pub struct GuardedBuffer {
    pub id: AllocationId,
    pub address: DeviceAddr,
    pub size: u64,
    pub context: u64,
    /// Another process may have it mapped, so its slot must never hold a second buffer.
    pub is_exported: bool,
    /// The captures that may have used it, if it was made or freed during one.
    pub captures: Option<CaptureRange>,
    /// The program has freed it, and it is kept for the program's graphs.
    pub is_retained: bool,
    /// Stream-ordered memory outlives its context.
    pub is_ordered: bool,
}

/// A mapped slot, and the buffer in it.
pub struct SlotEntry {
    pub slot: Slot,
    pub buffer: Option<GuardedBuffer>,
}

/// A cell whose padding is watched: from its buffer's allocation until no work can use it.
#[derive(Clone)]
pub struct PaddedBuffer {
    pub cell: Cell,
    pub id: AllocationId,
    /// No work up to this has damaged the padding.
    pub intact: Seq,
    buffer: Option<GuardedBuffer>,
    is_reusable: bool,
}

pub struct DeviceSlots {
    pub page: u64,
    pub memory: u64,
    /// Of slots, by their starts.
    pub pool: SlotPool<DeviceAddr>,
}

pub struct SlotTable {
    pub arena: Option<Arena>,
    pub devices: WordMap<u32, DeviceSlots>,
    entries: Vec<SlotEntry>,
    /// For each block of the arena that a slot reaches into, its index in `entries`.
    by_block: WordMap<u32, u32>,
    /// Set up with the arena.
    vacant: Arc<OnceLock<VacantBlocks>>,
    /// Each pair is a device, and another that may use its memory.
    pub peers: HashSet<(u32, u32)>,
    /// The program's pools, each with its device if slots can stand in for its memory.
    pub pools: HashMap<u64, Option<u32>>,
    /// Limits how many frees unmap their slot.
    pub unmap_rate: TokenBucket,
    /// How many slots have been freed.
    pub frees: u64,
    /// The addresses of the buffers that are retained for graphs.
    pub retained: BTreeSet<DeviceAddr>,
    pub packs: Packs,
    /// By the starts of their cells.
    pub padded: BTreeMap<DeviceAddr, PaddedBuffer>,
    pub schedule: CheckSchedule,
    /// By their addresses: the buffers in slots whose margins hold the pattern, each with the record
    /// before which that was written.
    pub margins: BTreeMap<DeviceAddr, (Cell, AllocationId, Seq)>,
    pub margin_rate: TokenBucket,
    /// Limits how many new buffers are marked as unwritten.
    pub mark_rate: TokenBucket,
    pub padding_streams: Vec<PaddingStream>,
    /// The addresses of the live buffers that had to be left to the driver, and their contexts.
    pub unguarded: WordMap<DeviceAddr, u64>,
    /// Why the latest padded buffer has no guard page, and why the latest unguarded one has none.
    pub shortages: [Option<Shortage>; 2],
}

impl SlotTable {
    pub fn new(vacant: Arc<OnceLock<VacantBlocks>>) -> Self {
        Self {
            arena: None,
            devices: Default::default(),
            entries: Vec::new(),
            by_block: Default::default(),
            vacant,
            peers: Default::default(),
            pools: Default::default(),
            unmap_rate: TokenBucket::new(UNMAP_BURST, UNMAPS_PER_SECOND),
            frees: 0,
            retained: Default::default(),
            packs: Default::default(),
            padded: Default::default(),
            schedule: Default::default(),
            margins: Default::default(),
            margin_rate: TokenBucket::new(MARGIN_BURST, FILLS_PER_SECOND),
            mark_rate: TokenBucket::new(MARK_BURST, FILLS_PER_SECOND),
            padding_streams: Vec::new(),
            unguarded: Default::default(),
            shortages: [None; 2],
        }
    }

    pub fn set_arena(&mut self, arena: Arena) {
        self.vacant.get_or_init(|| VacantBlocks::new(&arena));
        self.arena = Some(arena);
    }

    pub fn slot_count(&self) -> usize {
        self.entries.len()
    }

    /// Why a launch that is made now cannot be fully checked. It may reach any live buffer.
    pub fn unchecked(&self) -> [Option<String>; 2] {
        let [padded, unguarded] = self.shortages;
        [
            padded.filter(|_| self.padded.len() > self.packs.pending()).map(|why| why.reason(true)),
            unguarded.filter(|_| !self.unguarded.is_empty()).map(|why| why.reason(false)),
        ]
    }

    fn block(&self, address: DeviceAddr) -> u32 {
        (address.0 >> self.arena.as_ref().map_or(0, |arena| arena.block().ilog2())) as u32
    }

    fn blocks(&self, index: usize) -> RangeInclusive<u32> {
        let Slot { start, room, .. } = self.entries[index].slot;
        self.block(start)..=self.block(start + (room - 1))
    }

    fn set_vacant(&mut self, index: usize, is_vacant: bool) {
        let Slot { start, room, .. } = self.entries[index].slot;
        self.vacant.get().expect("a slot lies in the arena").set(start.range(room), is_vacant);
    }

    /// The starts of the cells that these words point into.
    pub fn find_cells(&self, words: &[[u8; 8]]) -> impl Iterator<Item = DeviceAddr> {
        words.iter().filter_map(|&word| self.cell_at(DeviceAddr(u64::from_le_bytes(word))))
    }

    fn cell_at(&self, address: DeviceAddr) -> Option<DeviceAddr> {
        let (&start, padded) = self.padded.range(..=address).next_back()?;
        padded.cell.range.contains(&address).then_some(start)
    }

    /// Makes a pack of a new slot, and gives the access that other devices are due.
    pub fn add_pack(&mut self, start: DeviceAddr, class: SizeClass) -> Vec<PeerGrant> {
        let index = self.index_at(start).expect("the slot is mapped");
        let slot = &mut self.entries[index].slot;
        self.packs.add(slot.device, class, start, slot.room);
        slot.grant_peers(&self.peers)
    }

    /// Puts a buffer in its cell, whose padding was written before the record `intact`.
    pub fn occupy_cell(&mut self, cell: Cell, buffer: GuardedBuffer, intact: Seq) {
        let padded =
            PaddedBuffer { cell, id: buffer.id, intact, buffer: Some(buffer), is_reusable: true };
        self.padded.insert(padded.cell.range.start, padded);
    }

    /// Stops watching a freed cell that no work can use. Gives its pack if that is now to be
    /// unmapped.
    pub fn recycle(&mut self, cell: &Cell) -> Option<DeviceAddr> {
        let padded = self.padded.remove(&cell.range.start)?;
        self.packs.recycle(cell, padded.is_reusable)
    }

    pub fn add(&mut self, slot: Slot) {
        self.entries.push(SlotEntry { slot, buffer: None });
        self.index_blocks(self.entries.len() - 1);
    }

    fn index_blocks(&mut self, index: usize) {
        self.by_block.extend(self.blocks(index).map(|block| (block, index as u32)));
    }

    pub fn remove(&mut self, start: DeviceAddr) -> Option<Slot> {
        let index = self.index_at(start)?;
        self.set_vacant(index, false);
        self.blocks(index).for_each(|block| _ = self.by_block.remove(&block));
        let SlotEntry { slot, .. } = self.entries.swap_remove(index);
        if index < self.entries.len() {
            self.index_blocks(index);
        }
        Some(slot)
    }

    fn index_at(&self, address: DeviceAddr) -> Option<usize> {
        let index = *self.by_block.get(&self.block(address))? as usize;
        let slot = &self.entries[index].slot;
        address.is_within(slot.start, slot.room).then_some(index)
    }

    /// Starts to fetch the entry at this address, which is seldom in the caches.
    pub fn prefetch(&self, address: DeviceAddr) {
        if let Some(&index) = self.by_block.get(&self.block(address)) {
            trace::prefetch(&self.entries[index as usize..][..1]);
        }
    }

    pub fn entry_at(&mut self, address: DeviceAddr) -> Option<&mut SlotEntry> {
        self.index_at(address).map(|index| &mut self.entries[index])
    }

    /// Where the buffer at this address is listed, if there is one, and its slot.
    pub fn buffer_entry(
        &mut self,
        address: DeviceAddr,
    ) -> Option<(&mut Option<GuardedBuffer>, &Slot)> {
        let (index, cell) = (self.index_at(address)?, self.cell_at(address));
        let SlotEntry { slot, buffer } = &mut self.entries[index];
        let padded = cell.and_then(|start| self.padded.get_mut(&start));
        Some((padded.map_or(buffer, |padded| &mut padded.buffer), slot))
    }

    /// The buffer that the program has at this address, and its slot.
    pub fn buffer_at(&mut self, address: DeviceAddr) -> Option<(&mut GuardedBuffer, &Slot)> {
        let (buffer, slot) = self.buffer_entry(address)?;
        let buffer = buffer.as_mut().filter(|buffer| !buffer.is_retained)?;
        address.is_within(buffer.address, buffer.size).then_some((buffer, slot))
    }

    /// Puts a buffer in its slot, and gives the access that other devices are still due.
    pub fn occupy(&mut self, start: DeviceAddr, buffer: GuardedBuffer) -> Vec<PeerGrant> {
        let index = self.index_at(start).expect("the slot is mapped");
        self.set_vacant(index, false);
        let entry = &mut self.entries[index];
        entry.buffer = Some(buffer);
        if self.peers.is_empty() { Vec::new() } else { entry.slot.grant_peers(&self.peers) }
    }

    /// Lets one device use another's slots.
    pub fn grant_peers(&mut self, owner: u32, user: u32) -> Vec<PeerGrant> {
        self.peers.insert((owner, user));
        let occupied = self
            .entries
            .iter_mut()
            .filter(|entry| entry.buffer.is_some() || self.packs.contains(entry.slot.start));
        occupied.flat_map(|entry| entry.slot.grant_peers(&self.peers)).collect()
    }

    /// Takes the chosen buffers out of their slots. Each must then be given to `reclaim`.
    pub fn take_buffers(
        &mut self,
        is_chosen: impl Fn(&GuardedBuffer) -> bool,
    ) -> Vec<GuardedBuffer> {
        let buffers = self.entries.iter_mut().map(|entry| &mut entry.buffer);
        let buffers = buffers.chain(self.padded.values_mut().map(|padded| &mut padded.buffer));
        let ended: Vec<_> =
            buffers.filter_map(|buffer| buffer.take_if(|it| is_chosen(it))).collect();
        ended.iter().for_each(|buffer| _ = self.retained.remove(&buffer.address));
        ended
    }

    /// Like `take_buffers`, for those that are retained.
    pub fn take_retained(
        &mut self,
        is_chosen: impl Fn(&GuardedBuffer) -> bool,
    ) -> Vec<GuardedBuffer> {
        let (mut retained, mut ended) = (std::mem::take(&mut self.retained), Vec::new());
        retained.retain(|&address| {
            let buffer = self
                .buffer_entry(address)
                .and_then(|(buffer, _)| buffer.take_if(|it| is_chosen(it)));
            ended.extend(buffer);
            buffer.is_none()
        });
        self.retained = retained;
        ended
    }

    /// Takes back the slot or cell of a buffer that work numbered up to `after` may still use.
    pub fn reclaim(&mut self, buffer: GuardedBuffer, after: u64, action: FreeAction) -> Option<()> {
        if let Some(start) = self.cell_at(buffer.address) {
            let padded = self.padded.get_mut(&start)?;
            padded.is_reusable = !buffer.is_exported;
            self.packs.free(padded.cell.clone(), after);
            return Some(());
        }
        self.frees += 1;
        self.margins.remove(&buffer.address);
        let index = self.index_at(buffer.address)?;
        let Slot { start, room, device, .. } = self.entries[index].slot;
        self.set_vacant(index, true);
        self.devices.get_mut(&device)?.pool.free(start, room, buffer.size, after, action);
        Some(())
    }

    /// Unmaps these freed slots once no queued work can use them. Returns whether any was in a
    /// pool.
    pub fn schedule_unmap(&mut self, starts: &[DeviceAddr]) -> bool {
        let pools = self.devices.values_mut().map(|device| &mut device.pool);
        pools.map(|pool| pool.schedule_unmap(|start| starts.contains(start))).sum::<usize>() > 0
    }
}

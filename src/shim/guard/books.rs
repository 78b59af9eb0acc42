//! `--guard`: which slots are mapped, and what each holds: one buffer, or a pack of padded ones.
//!
//! With its pool off a framework allocates and frees more often than it launches, so an address
//! leads to its slot by hashing, and the tables change only when a slot is mapped or unmapped.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ops::RangeInclusive;

use super::physical::{Grant, Slot};
use super::policy::arena::Arena;
use super::policy::bucket::Bucket;
use super::policy::cells::{Cell, Class, Packs};
use super::policy::eras::Eras;
use super::policy::padding::Schedule;
use super::policy::pool::{Fate, Pool};
use super::slots::{Access, Shortage};
use crate::shim::hashing::{WordMap, WordSet};
use crate::trace::{AllocationId, Seq, prefetch};

/// A free that unmaps must wait for the device, as the driver's own does. Only so many do.
const UNMAP_BURST: i64 = 128;
const UNMAPS_PER_SECOND: i64 = 4;

/// A guarded allocation.
#[derive(Clone, Copy)]
pub struct Lease {
    pub id: AllocationId,
    pub address: u64,
    pub size: u64,
    pub context: u64,
    /// Another process may have it mapped, so its slot must never hold a second buffer.
    pub is_exported: bool,
    /// The captures that may have used it, if it was made or freed during one.
    pub eras: Option<Eras>,
    /// The program has freed it, and it is kept for the program's graphs.
    pub is_held: bool,
    /// Stream-ordered memory outlives its context.
    pub is_ordered: bool,
}

pub struct Lot {
    pub slot: Slot,
    pub lease: Option<Lease>,
}

/// A cell whose padding is watched: from its buffer's allocation until it has cooled.
#[derive(Clone)]
pub struct Padded {
    pub cell: Cell,
    pub id: AllocationId,
    /// No work up to this has damaged the padding.
    pub intact: Seq,
    lease: Option<Lease>,
    is_reusable: bool,
}

pub struct Device {
    pub page: u64,
    pub memory: u64,
    /// Of slots, by their starts.
    pub pool: Pool<u64>,
}

pub struct Books {
    pub arena: Option<Arena>,
    pub devices: WordMap<u32, Device>,
    lots: Vec<Lot>,
    /// For each block of the arena that a slot reaches into, its place in `lots`.
    places: WordMap<u32, u32>,
    /// The blocks of the arena that hold a slot whose buffer was freed. Every word of every launch is
    /// looked up here, and a miss reads less than one in `places` does.
    vacant: WordSet<u32>,
    /// Each pair is a device, and another that may use its memory.
    pub peers: HashSet<(u32, u32)>,
    /// The program's pools, each with its device if slots can stand in for its memory.
    pub pools: HashMap<u64, Option<u32>>,
    pub rare: Bucket,
    pub frees: u64,
    /// The addresses of the leases that are held.
    pub held: BTreeSet<u64>,
    pub packs: Packs,
    /// By the starts of their cells.
    pub padded: BTreeMap<u64, Padded>,
    pub schedule: Schedule,
    pub accesses: Vec<Access>,
    /// The addresses of the live buffers that had to be left to the driver, and their contexts.
    pub bare: WordMap<u64, u64>,
    /// Why the latest padded buffer has no guard page, and why the latest bare one has none.
    pub shortages: [Option<Shortage>; 2],
}

impl Books {
    pub fn new() -> Self {
        let (arena, devices, lots, places, vacant, peers, pools, frees, held) = Default::default();
        let rare = Bucket::new(UNMAP_BURST, UNMAPS_PER_SECOND);
        let (packs, padded, schedule, accesses, bare, shortages) = Default::default();
        Self {
            arena,
            devices,
            lots,
            places,
            vacant,
            peers,
            pools,
            rare,
            frees,
            held,
            packs,
            padded,
            schedule,
            accesses,
            bare,
            shortages,
        }
    }

    pub fn slots(&self) -> usize {
        self.lots.len()
    }

    /// Why a launch that is made now cannot be fully checked. It may reach any live buffer.
    pub fn unchecked(&self) -> [Option<String>; 2] {
        let [padded, bare] = self.shortages;
        [
            padded.filter(|_| self.padded.len() > self.packs.cooling()).map(|why| why.reason(true)),
            bare.filter(|_| !self.bare.is_empty()).map(|why| why.reason(false)),
        ]
    }

    fn block(&self, address: u64) -> u32 {
        (address >> self.arena.as_ref().map_or(0, |arena| arena.block().ilog2())) as u32
    }

    fn blocks(&self, place: usize) -> RangeInclusive<u32> {
        let Slot { start, room, .. } = self.lots[place].slot;
        self.block(start)..=self.block(start + room - 1)
    }

    fn set_vacant(&mut self, place: usize, is_vacant: bool) {
        for block in self.blocks(place) {
            _ = if is_vacant { self.vacant.insert(block) } else { self.vacant.remove(&block) };
        }
    }

    /// Gives `found` the start of each slot that a word points into, and whose buffer was freed.
    pub fn find_vacant(&mut self, words: &[[u8; 8]], mut found: impl FnMut(u64)) {
        let Some(arena) = &self.arena else { return };
        let (range, shift) = (arena.range(), arena.block().ilog2());
        for word in words.iter().map(|&word| u64::from_le_bytes(word)) {
            if range.contains(&word)
                && self.vacant.contains(&((word >> shift) as u32))
                && let Some(Lot { slot, lease: None }) = self.lot_at(word)
            {
                found(slot.start);
            }
        }
    }

    /// The starts of the cells that these words point into.
    pub fn find_cells(&self, words: &[[u8; 8]]) -> impl Iterator<Item = u64> {
        words.iter().filter_map(|&word| self.cell_at(u64::from_le_bytes(word)))
    }

    fn cell_at(&self, address: u64) -> Option<u64> {
        let (&start, padded) = self.padded.range(..=address).next_back()?;
        padded.cell.range.contains(&address).then_some(start)
    }

    /// Makes a pack of a new slot, and gives the access that other devices are due.
    pub fn add_pack(&mut self, start: u64, class: Class) -> Vec<Grant> {
        let place = self.place(start).expect("the slot is mapped");
        let slot = &mut self.lots[place].slot;
        self.packs.add(slot.device, class, start, slot.room);
        slot.admit(&self.peers)
    }

    /// Puts a buffer in its cell, whose padding was written before the record `intact`.
    pub fn lend_cell(&mut self, cell: Cell, lease: Lease, intact: Seq) {
        let padded = Padded { cell, id: lease.id, intact, lease: Some(lease), is_reusable: true };
        self.padded.insert(padded.cell.range.start, padded);
    }

    /// Stops watching a cell that has cooled. Gives its pack if that is now to be unmapped.
    pub fn recycle(&mut self, cell: &Cell) -> Option<u64> {
        let padded = self.padded.remove(&cell.range.start)?;
        self.packs.recycle(cell, padded.is_reusable)
    }

    pub fn add(&mut self, slot: Slot) {
        self.lots.push(Lot { slot, lease: None });
        self.index(self.lots.len() - 1);
    }

    fn index(&mut self, place: usize) {
        self.places.extend(self.blocks(place).map(|block| (block, place as u32)));
    }

    pub fn remove(&mut self, start: u64) -> Option<Slot> {
        let place = self.place(start)?;
        self.set_vacant(place, false);
        self.blocks(place).for_each(|block| _ = self.places.remove(&block));
        let Lot { slot, .. } = self.lots.swap_remove(place);
        if place < self.lots.len() {
            self.index(place);
        }
        Some(slot)
    }

    fn place(&self, address: u64) -> Option<usize> {
        let place = *self.places.get(&self.block(address))? as usize;
        let slot = &self.lots[place].slot;
        (address.wrapping_sub(slot.start) < slot.room).then_some(place)
    }

    /// Starts to fetch the lot at this address, which is seldom in the caches.
    pub fn foresee(&self, address: u64) {
        if let Some(&place) = self.places.get(&self.block(address)) {
            prefetch(&self.lots[place as usize..][..1]);
        }
    }

    pub fn lot_at(&mut self, address: u64) -> Option<&mut Lot> {
        self.place(address).map(|place| &mut self.lots[place])
    }

    /// Where the lease on this address is kept, if it has one, and its slot.
    pub fn entry(&mut self, address: u64) -> Option<(&mut Option<Lease>, &Slot)> {
        let (place, cell) = (self.place(address)?, self.cell_at(address));
        let Lot { slot, lease } = &mut self.lots[place];
        let padded = cell.and_then(|start| self.padded.get_mut(&start));
        Some((padded.map_or(lease, |padded| &mut padded.lease), slot))
    }

    /// The buffer that the program has at this address, and its slot.
    pub fn lease_at(&mut self, address: u64) -> Option<(&mut Lease, &Slot)> {
        let (lease, slot) = self.entry(address)?;
        let lease = lease.as_mut().filter(|lease| !lease.is_held)?;
        (address.wrapping_sub(lease.address) < lease.size).then_some((lease, slot))
    }

    /// Puts a buffer in its slot, and gives the access that other devices are still due.
    pub fn lend(&mut self, start: u64, lease: Lease) -> Vec<Grant> {
        let place = self.place(start).expect("the slot is mapped");
        self.set_vacant(place, false);
        let lot = &mut self.lots[place];
        lot.lease = Some(lease);
        if self.peers.is_empty() { Vec::new() } else { lot.slot.admit(&self.peers) }
    }

    /// Lets one device use another's slots.
    pub fn admit(&mut self, owner: u32, user: u32) -> Vec<Grant> {
        self.peers.insert((owner, user));
        let lent = self
            .lots
            .iter_mut()
            .filter(|lot| lot.lease.is_some() || self.packs.contains(lot.slot.start));
        lent.flat_map(|lot| lot.slot.admit(&self.peers)).collect()
    }

    /// Takes the buffers that are `meant` out of their slots, which await `give_back`.
    pub fn end_leases(&mut self, meant: impl Fn(&Lease) -> bool) -> Vec<Lease> {
        let leases = self.lots.iter_mut().map(|lot| &mut lot.lease);
        let leases = leases.chain(self.padded.values_mut().map(|padded| &mut padded.lease));
        let ended: Vec<_> = leases.filter_map(|lease| lease.take_if(|it| meant(it))).collect();
        ended.iter().for_each(|lease| _ = self.held.remove(&lease.address));
        ended
    }

    /// The same, of those that are held.
    pub fn end_held(&mut self, meant: impl Fn(&Lease) -> bool) -> Vec<Lease> {
        let (mut held, mut ended) = (std::mem::take(&mut self.held), Vec::new());
        held.retain(|&address| {
            let lease = self.entry(address).and_then(|(lease, _)| lease.take_if(|it| meant(it)));
            ended.extend(lease);
            lease.is_none()
        });
        self.held = held;
        ended
    }

    /// Takes back the slot or cell of a buffer that work numbered up to `after` may still use.
    pub fn give_back(&mut self, lease: Lease, after: u64, fate: Fate) -> Option<()> {
        if let Some(start) = self.cell_at(lease.address) {
            let padded = self.padded.get_mut(&start)?;
            padded.is_reusable = !lease.is_exported;
            self.packs.free(padded.cell.clone(), after);
            return Some(());
        }
        self.frees += 1;
        let place = self.place(lease.address)?;
        let Slot { start, room, device, .. } = self.lots[place].slot;
        self.set_vacant(place, true);
        self.devices.get_mut(&device)?.pool.free(start, room, lease.size, after, fate);
        Some(())
    }

    /// Has these slots unmapped once they have cooled. Returns whether any was in a pool.
    pub fn condemn(&mut self, starts: &[u64]) -> bool {
        let pools = self.devices.values_mut().map(|device| &mut device.pool);
        pools.map(|pool| pool.condemn(|start| starts.contains(start))).sum::<usize>() > 0
    }
}

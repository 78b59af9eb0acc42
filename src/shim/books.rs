//! `--guard`: which slots are mapped, and what each holds.
//!
//! With its pool off a framework allocates and frees more often than it launches, so an address
//! leads to its slot by hashing, and the tables change only when a slot is mapped or unmapped.

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;

use super::hashing::{WordMap, WordSet};
use super::physical::{Grant, Slot};
use crate::guard::arena::Arena;
use crate::guard::bucket::Bucket;
use crate::guard::eras::Eras;
use crate::guard::pool::{Fate, Pool};
use crate::trace::{AllocationId, prefetch};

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
    /// How many leases are held.
    pub held: usize,
}

impl Books {
    pub fn new() -> Self {
        let (arena, devices, lots, places, vacant, peers, pools, frees, held) = Default::default();
        let rare = Bucket::new(UNMAP_BURST, UNMAPS_PER_SECOND);
        Self { arena, devices, lots, places, vacant, peers, pools, rare, frees, held }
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

    /// The buffer that the program has at this address, and its slot.
    pub fn lease_at(&mut self, address: u64) -> Option<(&mut Lease, &Slot)> {
        let Lot { slot, lease } = self.lot_at(address)?;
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
        let lent = self.lots.iter_mut().filter(|lot| lot.lease.is_some());
        lent.flat_map(|lot| lot.slot.admit(&self.peers)).collect()
    }

    /// Takes the buffers that are `meant` out of their slots, which await `give_back`.
    pub fn end_leases(&mut self, meant: impl Fn(&Lease) -> bool) -> Vec<Lease> {
        let leases = self.lots.iter_mut().map(|lot| &mut lot.lease);
        let ended: Vec<_> = leases.filter_map(|lease| lease.take_if(|it| meant(it))).collect();
        self.held -= ended.iter().filter(|lease| lease.is_held).count();
        ended
    }

    /// Returns to its pool the slot of a buffer that work numbered up to `after` may still use.
    pub fn give_back(&mut self, lease: Lease, after: u64, fate: Fate) -> Option<()> {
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

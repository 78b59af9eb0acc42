//! `--guard`: which slots are mapped, and what each holds.
//!
//! With its pool off a framework allocates and frees more often than it launches, so an address
//! leads to its slot by hashing, and the tables change only when a slot is mapped or unmapped.

use std::collections::{HashMap, HashSet};

use super::hashing::{WordMap, WordSet};
use super::physical::{Grant, Slot};
use crate::guard::arena::Arena;
use crate::guard::bucket::Bucket;
use crate::guard::eras::Eras;
use crate::guard::pool::{Fate, Pool};
use crate::trace::AllocationId;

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
    /// By their starts.
    lots: WordMap<u64, Lot>,
    /// For each page of a slot but its first, the slot's start.
    later_pages: WordMap<u64, u64>,
    /// The blocks of the arena that hold a slot whose buffer was freed. Every word of every launch is
    /// looked up here, and this is far smaller than `lots`.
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
        let (arena, devices, lots, later_pages, vacant, peers, pools, frees, held) =
            Default::default();
        let rare = Bucket::new(UNMAP_BURST, UNMAPS_PER_SECOND);
        Self { arena, devices, lots, later_pages, vacant, peers, pools, rare, frees, held }
    }

    fn pages_after_first(&self, slot: &Slot) -> impl Iterator<Item = u64> + use<> {
        let page = self.arena.as_ref().map_or(slot.room, Arena::page);
        (slot.start..slot.start + slot.room).step_by(page as usize).skip(1)
    }

    fn set_vacant(&mut self, start: u64, room: u64, is_vacant: bool) {
        let shift = self.arena.as_ref().map_or(0, |arena| arena.block().ilog2());
        for block in (start >> shift) as u32..=((start + room - 1) >> shift) as u32 {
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
        self.later_pages.extend(self.pages_after_first(&slot).map(|page| (page, slot.start)));
        self.lots.insert(slot.start, Lot { slot, lease: None });
    }

    pub fn remove(&mut self, start: u64) -> Option<Slot> {
        let Lot { slot, .. } = self.lots.remove(&start)?;
        self.pages_after_first(&slot).for_each(|page| _ = self.later_pages.remove(&page));
        self.set_vacant(start, slot.room, false);
        Some(slot)
    }

    pub fn lot_at(&mut self, address: u64) -> Option<&mut Lot> {
        let arena = self.arena.as_ref().filter(|arena| arena.range().contains(&address))?;
        let page = address & !(arena.page() - 1);
        self.lots.get_mut(self.later_pages.get(&page).unwrap_or(&page))
    }

    /// The buffer that the program has at this address, and its slot.
    pub fn lease_at(&mut self, address: u64) -> Option<(&mut Lease, &Slot)> {
        let Lot { slot, lease } = self.lot_at(address)?;
        let lease = lease.as_mut().filter(|lease| !lease.is_held)?;
        (address.wrapping_sub(lease.address) < lease.size).then_some((lease, slot))
    }

    /// Puts a buffer in its slot, and gives the access that other devices are still due.
    pub fn lend(&mut self, start: u64, lease: Lease) -> Vec<Grant> {
        let lot = self.lots.get_mut(&start).expect("the slot is mapped");
        lot.lease = Some(lease);
        let grants = if self.peers.is_empty() { Vec::new() } else { lot.slot.admit(&self.peers) };
        let room = lot.slot.room;
        self.set_vacant(start, room, false);
        grants
    }

    /// Lets one device use another's slots.
    pub fn admit(&mut self, owner: u32, user: u32) -> Vec<Grant> {
        self.peers.insert((owner, user));
        let lent = self.lots.values_mut().filter(|lot| lot.lease.is_some());
        lent.flat_map(|lot| lot.slot.admit(&self.peers)).collect()
    }

    /// Takes the buffers that are `meant` out of their slots, which await `give_back`.
    pub fn end_leases(&mut self, meant: impl Fn(&Lease) -> bool) -> Vec<Lease> {
        let leases = self.lots.values_mut().map(|lot| &mut lot.lease);
        let ended: Vec<_> = leases.filter_map(|lease| lease.take_if(|it| meant(it))).collect();
        self.held -= ended.iter().filter(|lease| lease.is_held).count();
        ended
    }

    /// Returns to its pool the slot of a buffer that work numbered up to `after` may still use.
    pub fn give_back(&mut self, lease: Lease, after: u64, fate: Fate) -> Option<()> {
        self.frees += 1;
        let Slot { start, room, device, .. } = self.lot_at(lease.address)?.slot;
        self.set_vacant(start, room, true);
        self.devices.get_mut(&device)?.pool.free(start, room, lease.size, after, fate);
        Some(())
    }

    /// Has these slots unmapped once they have cooled. Returns whether any was in a pool.
    pub fn condemn(&mut self, starts: &[u64]) -> bool {
        let pools = self.devices.values_mut().map(|device| &mut device.pool);
        pools.map(|pool| pool.condemn(|start| starts.contains(start))).sum::<usize>() > 0
    }
}

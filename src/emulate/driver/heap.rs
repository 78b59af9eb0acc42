//! Allocations, and the blocks of mapped memory that they sit in.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::pages::{Pages, Reservation};
use super::space::{AddressSpace, Mapping, Permission};
use super::{GRANULE, HOST_PAGE, Handle, Outcome, require};
use crate::cuda::CuResult;

/// The device's nominal size. Pages cost nothing until they are written.
pub const CAPACITY: u64 = 16 << 30;

/// Allocations up to this size share blocks, at multiples of `STEP`.
const SMALL: u64 = GRANULE / 2;
pub const STEP: u64 = 512;

/// The call that made an allocation, which decides the calls that accept it.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Device,
    Pool,
    Global,
    Imported,
    Managed,
    Pinned,
    Registered,
}

#[derive(Clone, Copy)]
pub struct Allocation {
    pub start: u64,
    pub size: u64,
    pub kind: Kind,
    /// The context or module that takes it along when it goes.
    pub owner: Handle,
}

struct Block {
    size: u64,
    kind: Kind,
    /// `None` for host memory, which the device sees at the host's address.
    _addresses: Option<Reservation>,
}

#[derive(Default)]
pub struct Heap {
    pub space: AddressSpace,
    allocations: BTreeMap<u64, Allocation>,
    blocks: BTreeMap<u64, Block>,
}

impl Heap {
    pub fn allocate(&mut self, size: u64, kind: Kind, owner: Handle) -> Outcome<u64> {
        require(size > 0)?;
        if size > self.available() {
            return Err(CuResult::OUT_OF_MEMORY);
        }
        if let Some(start) = self.gap(size, kind) {
            self.allocations.insert(start, Allocation { start, size, kind, owner });
            return Ok(start);
        }
        let pages = match kind {
            Kind::Device => Pages::shareable(size.next_multiple_of(GRANULE)),
            Kind::Pinned | Kind::Managed => Pages::private(size.next_multiple_of(HOST_PAGE)),
            _ => Pages::private(size.next_multiple_of(GRANULE)),
        };
        self.adopt(pages?, Allocation { start: 0, size, kind, owner })
    }

    /// Maps `pages` as a new block, with one allocation whose `start` is an offset into it.
    pub fn adopt(&mut self, pages: Pages, allocation: Allocation) -> Outcome<u64> {
        let Allocation { start: offset, kind, .. } = allocation;
        let size = pages.size();
        require(offset < size && allocation.size <= size - offset)?;
        let addresses = match kind {
            Kind::Managed | Kind::Pinned | Kind::Registered => None,
            _ => Some(self.space.reserve(0, size, GRANULE)?),
        };
        let base = addresses.as_ref().map_or(pages.host_address(), |range| range.start);
        let pages = Arc::new(pages);
        self.space.map(base, Mapping { pages, size, permission: Permission::ReadWrite })?;
        self.blocks.insert(base, Block { size, kind, _addresses: addresses });
        self.allocations.insert(base + offset, Allocation { start: base + offset, ..allocation });
        Ok(base + offset)
    }

    /// Room for a small allocation beside others of its kind.
    fn gap(&self, size: u64, kind: Kind) -> Option<u64> {
        if size > SMALL || !matches!(kind, Kind::Device | Kind::Pool | Kind::Global) {
            return None;
        }
        let mut blocks = self.blocks.iter().filter(|(_, it)| it.kind == kind && it.size == GRANULE);
        blocks.find_map(|(&base, _)| {
            let mut free = base;
            for (&start, neighbour) in self.allocations.range(base..base + GRANULE) {
                if neighbour.size > SMALL {
                    return None;
                }
                if start - free >= size {
                    break;
                }
                free = (start + neighbour.size).next_multiple_of(STEP);
            }
            (free + size <= base + GRANULE).then_some(free)
        })
    }

    /// Frees the allocation at `start` if it is of one of these kinds, and its block with the last.
    pub fn free(&mut self, start: u64, kinds: &[Kind]) -> Outcome {
        require(self.allocations.get(&start).is_some_and(|it| kinds.contains(&it.kind)))?;
        self.allocations.remove(&start);
        let (base, size) = self.block(start).ok_or(CuResult::UNKNOWN)?;
        if self.allocations.range(base..base + size).next().is_none() {
            self.space.unmap(base, size)?;
            self.blocks.remove(&base);
        }
        Ok(())
    }

    pub fn free_all_of(&mut self, owner: Handle) -> Outcome {
        let owned: Vec<_> =
            self.allocations.values().filter(|it| it.owner == owner).copied().collect();
        owned.into_iter().try_for_each(|allocation| self.free(allocation.start, &[allocation.kind]))
    }

    pub fn allocation(&self, address: u64) -> Option<Allocation> {
        let (_, &found) = self.allocations.range(..=address).next_back()?;
        (address - found.start < found.size).then_some(found)
    }

    /// The start and size of the allocation, or the program's own mapping, that holds `address`.
    pub fn range(&self, address: u64) -> Option<(u64, u64)> {
        match self.block(address) {
            Some(_) => self.allocation(address).map(|found| (found.start, found.size)),
            None => self.space.find(address).map(|(start, mapping)| (start, mapping.size)),
        }
    }

    /// Unlike a kernel, a copy may not leave its allocation. It may cross the program's mappings.
    pub fn check_copy(&self, address: u64, length: u64) -> Outcome {
        let (start, size) = self.range(address).ok_or(CuResult::INVALID_VALUE)?;
        require(length <= start + size - address || self.block(address).is_none())
    }

    pub fn available(&self) -> u64 {
        CAPACITY.saturating_sub(self.blocks.values().map(|block| block.size).sum())
    }

    fn block(&self, address: u64) -> Option<(u64, u64)> {
        let (&base, block) = self.blocks.range(..=address).next_back()?;
        (address - base < block.size).then_some((base, block.size))
    }
}

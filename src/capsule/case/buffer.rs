//! The device memory that a case knows of.

use std::ops::Range;

use super::launch::Launch;
use super::tensor::Tensor;
use crate::cuda::DeviceAddr;
use crate::finding::Layout;
use crate::trace::{Allocation, AllocationId, Clock, MemoryKind, ModuleId, Moment, Seq, StreamId};

/// Where variables whose address the program never asked for are given one. Neither the
/// driver nor the kernel places anything here.
pub(super) const SYNTHETIC_ADDRESSES: Range<u64> = 0x1800_0000_0000..0x2800_0000_0000;
pub(super) const SYNTHETIC_GAP: u64 = 1 << 28;

/// An allocation, a module's variable, or a tensor in a framework's pool.
#[derive(Clone, Debug, PartialEq)]
pub struct Buffer {
    pub id: AllocationId,
    pub address: DeviceAddr,
    pub size: u64,
    pub kind: BufferKind,
    pub guarded: bool,
    pub made: Moment,
    pub freed: Option<Moment>,
    pub tensor: Option<Tensor>,
    /// Set if it was freed after the first suspect was launched, by a call that does not wait.
    pub release: Option<Release>,
    /// Set if some of the process's other devices are known to have no access to it.
    pub closed: Option<Closed>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Closed {
    /// The device that it lies on.
    pub owner: u32,
    pub to: Vec<u32>,
}

/// A free that takes effect whether or not the device has finished with the memory.
#[derive(Clone, Debug, PartialEq)]
pub struct Release {
    pub made: Moment,
    /// Where the free is stream-ordered.
    pub stream: Option<StreamId>,
    /// The work that is sure to have finished before it.
    pub after: Clock,
    /// It may also wait for any work up to here, by means that the trace does not show.
    pub maybe_after: Seq,
}

#[derive(Clone, Debug, PartialEq)]
pub enum BufferKind {
    Allocation(MemoryKind),
    /// If the program never asked for its address, cufault has made one up.
    Variable {
        module: ModuleId,
        symbol: String,
    },
}

impl Buffer {
    /// One that has always been there.
    pub fn new(id: AllocationId, address: DeviceAddr, size: u64, kind: BufferKind) -> Self {
        let (made, freed, tensor, release, closed) = Default::default();
        Self { id, address, size, kind, guarded: false, made, freed, tensor, release, closed }
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.address.0 < other.range().end && other.address.0 < self.range().end
    }

    pub fn of_allocation(allocation: &Allocation, made: Moment, freed: Option<Moment>) -> Self {
        let &Allocation { id, address, size, kind, guarded, .. } = allocation;
        Self { guarded, made, freed, ..Self::new(id, address, size, BufferKind::Allocation(kind)) }
    }

    pub fn range(&self) -> Range<u64> {
        self.address.0..self.address.0.saturating_add(self.size)
    }

    pub fn offset_of(&self, address: u64) -> i64 {
        address.wrapping_sub(self.address.0) as i64
    }

    /// How far `--guard-align` moved an access off the alignment that it would have had. A kernel
    /// that rounds its addresses to a `granule` aligns them itself.
    pub fn guard_shift(&self, address: u64, granule: u64) -> u64 {
        let shift = self.address.0 % Layout::PROMISED_ALIGNMENT;
        let is_rounded = address.is_multiple_of(granule) && !shift.is_multiple_of(granule);
        if is_rounded { 0 } else { shift }
    }

    pub fn is_live_at(&self, seq: Seq) -> bool {
        self.made.seq <= seq && self.freed.is_none_or(|freed| freed.seq > seq)
    }

    /// Its free, if that comes after the launch was made and nothing makes it wait for the launch.
    pub fn freed_under(&self, launch: &Launch) -> Option<&Release> {
        let seq = launch.made.seq;
        self.release.as_ref().filter(|free| {
            self.is_live_at(seq) && free.maybe_after < seq && !free.after.covers(launch.stream, seq)
        })
    }

    pub fn variable(&self) -> Option<&str> {
        match &self.kind {
            BufferKind::Variable { symbol, .. } => Some(symbol),
            BufferKind::Allocation(_) => None,
        }
    }

    /// Whether it is a variable whose address cufault made up.
    pub fn has_synthetic_address(&self) -> bool {
        self.variable().is_some() && SYNTHETIC_ADDRESSES.contains(&self.address.0)
    }

    pub fn is_variable_of(&self, launch: &Launch) -> bool {
        matches!(self.kind, BufferKind::Variable { module, .. } if Some(module) == launch.kernel.module)
    }
}

//! Records about memory: allocations, copies and fills.

use serde::{Deserialize, Serialize};

use super::{AllocationId, StreamId};
use crate::cuda::{DeviceAddr, HostAddr};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Allocation {
    pub id: AllocationId,
    pub address: DeviceAddr,
    /// In bytes, as the program asked for it.
    pub size: u64,
    pub kind: MemoryKind,
    pub device: u32,
    /// Whether it sits in a slot of its own, against a guard page.
    pub guarded: bool,
    pub share: Share,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum MemoryKind {
    Device,
    /// `size` is `pitch` times the number of rows, each of which holds `width` bytes.
    Pitched {
        pitch: u64,
        width: u64,
    },
    StreamOrdered(StreamId),
    /// One `cuMemMap` by the program. Neighbouring ones form a single buffer.
    Mapped,
    Managed,
    /// Host memory that the driver allocated or registered, which kernels may use.
    Pinned,
    /// Memory that another process, a graphics API or another device owns.
    Imported,
}

/// How a second process can read an allocation after a fault.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Share {
    None,
    /// The 64 bytes of a `CUipcMemHandle`.
    Ipc(Vec<u8>),
    /// At `offset` in `size` bytes of physical memory, whose descriptor the supervisor holds.
    Physical {
        key: u64,
        size: u64,
        offset: u64,
    },
    /// At this address in the process's own memory.
    Host(HostAddr),
    /// In the pool that the process calls `key`. A log has no `exports`, since they are made after
    /// the fault. They are to be imported in order, and the last is the allocation's own.
    Pool {
        key: u64,
        exports: Vec<PoolExport>,
    },
}

/// A `CUmemPoolPtrExportData`.
pub type PoolExport = [u64; 8];

/// The most bytes of a copy from the host that a record keeps. Tables and symbols fit.
#[cfg(feature = "shim")]
pub const KEPT_BYTES: u64 = 64 << 10;

/// A copy, on record before it is made. Only the rows' extent is kept of a 2D or 3D copy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Copy {
    pub to: CopyEnd,
    pub from: CopyEnd,
    /// The distance from the first byte written to just past the last.
    pub size: u64,
    pub stream: StreamId,
    /// Whether the call is one of the `Async` forms.
    pub asynchronous: bool,
    /// What was written, for an unbroken copy from the host of at most `KEPT_BYTES`.
    #[serde(with = "serde_bytes")]
    pub contents: Option<Vec<u8>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum CopyEnd {
    Host(HostAddr),
    Device(DeviceAddr),
    Array,
}

/// A `cuMemset`, on record before it is made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fill {
    pub to: DeviceAddr,
    /// The distance from the first byte written to just past the last.
    pub size: u64,
    /// The value, repeated to fill four bytes; `None` for a 2D fill with gaps between its rows.
    pub pattern: Option<u32>,
    pub stream: StreamId,
}

/// Whether the kernels of device `user` may use some memory, from now on. Each pair of devices gets
/// its refusals when the later is first used, so a log that has none says nothing of peers.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Grant {
    pub memory: Granted,
    pub user: u32,
    pub allowed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Granted {
    /// Peer access to what `cuMemAlloc` has given out on this device.
    Device(u32),
    /// By the program's handle.
    Pool(u64),
    /// A mapping, or a graph's own memory.
    Allocation(AllocationId),
}

/// What a program says of its own pool, through NVTX's memory calls. A heap is a range that is
/// handed out in regions, and each is known by its address.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Annotation {
    Heap {
        address: DeviceAddr,
        size: u64,
    },
    /// All the heap's regions are freed. Unless it `stays`, it is ordinary memory again.
    Reset {
        heap: DeviceAddr,
        stays: bool,
    },
    Region {
        address: DeviceAddr,
        size: u64,
    },
    Resized {
        address: DeviceAddr,
        size: u64,
    },
    Freed {
        address: DeviceAddr,
    },
}

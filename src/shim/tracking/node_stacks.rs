//! Remembers the host stack at which each node of a graph was captured or added.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use super::kernels;
use crate::cuda::DeviceAddr;
use crate::shim::session::call::Call;
use crate::shim::tables::kernels::Function;
use crate::trace::{CopyEnd, KernelCall, NodeTransfer, StackId};

/// Past this many, the stacks of nodes are forgotten.
const REMEMBERED: usize = 1 << 18;

/// What tells one node from another, if it is no kernel.
#[derive(Clone, Copy, Hash)]
pub enum Place {
    /// The destination, the source and the size.
    Transfer(u64, u64, u64),
    Allocation(DeviceAddr),
    Free(DeviceAddr),
}

impl Place {
    /// The driver may give an end back as another kind of memory, so only its address counts.
    pub fn of(transfer: &NodeTransfer) -> Self {
        let address = |end| match end {
            CopyEnd::Host(address) => address.0,
            CopyEnd::Device(address) => address.0,
            CopyEnd::Array => 0,
        };
        match transfer {
            NodeTransfer::Copy(it) => Self::Transfer(address(it.to), address(it.from), it.size),
            NodeTransfer::Fill(it) => Self::Transfer(it.to.0, 0, it.size),
        }
    }
}

fn hash(identity: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(identity)
}

fn fingerprint(function: &Function, gathered: &KernelCall) -> u64 {
    // The driver may give a packed buffer back as slots, and so at another length.
    let used = gathered.buffer.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
    hash((&function.name, gathered.shape, &gathered.buffer[..used]))
}

/// Notes that a node is being made here. Of equal calls in one graph the first would fail first.
#[cold]
pub fn note(call: &Call, function: &Function, gathered: &KernelCall) {
    remember(call, fingerprint(function, gathered));
}

pub fn note_place(call: &Call, place: Place) {
    remember(call, hash(place));
}

fn remember(call: &Call, key: u64) {
    let stack = call.caller().stack;
    let table = &mut call.state().graphs;
    if table.node_stacks.len() >= REMEMBERED {
        table.node_stacks.clear();
    }
    if table.node_stacks.get(&key).is_none_or(|&(_, round)| round != table.round) {
        table.node_stacks.insert(key, (stack, table.round));
    }
}

/// Where such a node was made, or failing that where its graph is being instantiated.
pub fn find(call: &Call, function: u64, gathered: &KernelCall) -> Option<StackId> {
    recall(call, fingerprint(&kernels::find(call, function), gathered))
}

pub fn find_place(call: &Call, place: Place) -> Option<StackId> {
    recall(call, hash(place))
}

fn recall(call: &Call, key: u64) -> Option<StackId> {
    let known = call.state().graphs.node_stacks.get(&key).copied();
    known.map_or_else(|| call.caller().stack, |(stack, _)| stack)
}

//! Remembers the host stack at which each kernel node of a graph was captured or added.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use super::kernels;
use crate::shim::session::call::Call;
use crate::shim::tables::kernels::Function;
use crate::trace::{KernelCall, StackId};

/// Past this many, the stacks of nodes are forgotten.
const REMEMBERED: usize = 1 << 18;

fn fingerprint(function: &Function, gathered: &KernelCall) -> u64 {
    // The driver may give a packed buffer back as slots, and so at another length.
    let used = gathered.buffer.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
    let identity = (&function.name, gathered.shape, &gathered.buffer[..used]);
    BuildHasherDefault::<DefaultHasher>::default().hash_one(identity)
}

/// Notes that a node is being made here. Of equal calls in one graph the first would fail first.
pub fn note(call: &Call, function: &Function, gathered: &KernelCall) {
    let (key, stack) = (fingerprint(function, gathered), call.caller().stack);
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
    let key = fingerprint(&kernels::find(call, function), gathered);
    let known = call.state().graphs.node_stacks.get(&key).copied();
    known.map_or_else(|| call.caller().stack, |(stack, _)| stack)
}

//! The blocks that run together, as a cluster's do, and how they reach each other's shared memory.

use std::collections::HashMap;

use super::state::{Block, Machine, State, Thread};
use crate::cuda::Dim3;
use crate::interpreter::ir::Scope;
use crate::interpreter::layout::{self, GRID_WORKSPACE, LARGEST_CLUSTER};
use crate::interpreter::tracker::{Gate, Touch, Tracker, Value};

/// The first block of the box of this size that `block` is in.
pub fn corner(block: Dim3, size: Dim3) -> Dim3 {
    Dim3::new(block.x / size.x * size.x, block.y / size.y * size.y, block.z / size.z * size.z)
}

fn member(corner: Dim3, size: Dim3, index: u64) -> Dim3 {
    let Dim3 { x, y, z } = size.position(index);
    Dim3::new(corner.x + x, corner.y + y, corner.z + z)
}

/// `address` itself, or the same place in each block whose rank has a bit in `receivers`.
pub(super) fn multicast(address: u64, receivers: Option<u64>) -> Vec<u64> {
    let Some(receivers) = receivers else { return vec![address] };
    let ranks = (0..LARGEST_CLUSTER).filter(|rank| receivers >> rank & 1 == 1);
    ranks.map(|rank| layout::in_block(address, rank)).collect()
}

impl<'p, T: Tracker<'p>> Machine<'p, T> {
    /// Sets up `first`, as the running block, and the blocks that it cannot run without.
    pub(super) fn gather(&mut self, first: Dim3) {
        let size = self.kernel.together;
        let blank = vec![T::Byte::default(); self.kernel.shared_size as usize];
        let block = |position, shared| Block { position, shared, arrived: Default::default() };
        let members = (0..size.count()).map(|index| member(corner(first, size), size, index));
        let peers = members.filter(|&it| it != first).map(|it| block(it, blank.clone()));
        self.group = std::iter::once(block(first, Vec::new())).chain(peers).collect();
        (self.running, self.block, self.shared) = (0, first, blank);
        self.workspace.chunks_mut(4).for_each(|word| T::split(&Value::default(), word));
        self.mbarriers.clear();
        self.signals_lost = false;
    }

    pub(super) fn switch_to(&mut self, index: usize) {
        std::mem::swap(&mut self.shared, &mut self.group[self.running].shared);
        std::mem::swap(&mut self.shared, &mut self.group[index].shared);
        (self.running, self.block) = (index, self.group[index].position);
    }

    /// The block of the group that a shared address points into, and the offset there.
    pub(super) fn holder(&self, address: u64) -> Option<(usize, u64)> {
        let mapped = layout::block_of(address).filter(|_| self.kernel.scope >= Scope::Cluster);
        let Some((rank, offset)) = mapped else { return Some((self.running, address)) };
        let cluster = self.kernel.cluster;
        let wanted =
            (rank < cluster.count()).then(|| member(corner(self.block, cluster), cluster, rank))?;
        Some((self.group.iter().position(|block| block.position == wanted)?, offset))
    }

    /// The `Touch::place` of a shared address.
    pub(super) fn shared_place(&self, address: u64) -> u64 {
        let is_workspace = self.kernel.scope == Scope::Grid && address >= GRID_WORKSPACE;
        let (block, offset) =
            self.holder(address).filter(|_| !is_workspace).unwrap_or((0, address));
        Touch::in_shared(block, offset)
    }

    /// `None` unless all of them are in the shared memory of one block of the cluster.
    pub(super) fn shared_bytes(&mut self, address: u64, size: usize) -> Option<&mut [T::Byte]> {
        let (area, offset) = match self.holder(address)? {
            _ if self.kernel.scope == Scope::Grid && address >= GRID_WORKSPACE => {
                (&mut self.workspace[..], address - GRID_WORKSPACE)
            }
            (index, offset) if index == self.running => (&mut self.shared[..], offset),
            (index, offset) => (&mut self.group[index].shared[..], offset),
        };
        area.get_mut(offset as usize..)?.get_mut(..size)
    }

    /// Lets a thread past `barrier.cluster.wait` once all that have not ended have arrived as often.
    pub(super) fn release_clusters(&mut self, threads: &mut [Thread<'p, T>]) {
        if self.kernel.scope == Scope::Block {
            return;
        }
        let (group, cluster) = (&self.group, self.kernel.cluster);
        let cluster_of = |thread: &Thread<'p, T>| corner(group[thread.block].position, cluster);
        let mut fewest = HashMap::new();
        for thread in threads.iter().filter(|thread| thread.state != State::Ended) {
            let least = fewest.entry(cluster_of(thread)).or_insert(u64::MAX);
            *least = thread.cluster_arrivals.min(*least);
        }
        for thread in threads.iter_mut().filter(|thread| thread.state == State::AtCluster) {
            if fewest[&cluster_of(thread)] >= thread.cluster_arrivals {
                thread.state = State::Ready;
                self.tracker.met(Gate::Cluster, &[], &[thread.index]);
            }
        }
    }
}

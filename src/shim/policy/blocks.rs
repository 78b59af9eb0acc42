//! What is remembered of the blocks that a framework's allocator hands out.
//!
//! There are more of them than launches, so none goes in the log until there is a fault. Each event
//! is appended to a queue, and the oldest are folded into a table a batch at a time, while that is
//! in the caches.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::hash::BuildHasher;

use crate::cuda::DeviceAddr;
use crate::frameworks::pytorch_allocator::Request;
use crate::trace::{Block, BlockSource, Moment, Seq, prefetch_after};

/// The host runs at most about a thousand launches ahead of the one that fails, and this many events
/// reach much further back.
const RECENT: usize = 1 << 14;
const BATCH: usize = RECENT / 4;
const REMADE_SLOTS: usize = 1024;
/// As a fraction of 2^64. To multiply by it spreads aligned addresses over the top bits.
const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;

#[derive(Clone, Copy)]
struct Change {
    address: DeviceAddr,
    at: Moment,
    /// `None` for a free.
    made: Option<(Request, BlockSource)>,
}

#[derive(Clone, Copy, PartialEq)]
struct Life {
    request: Request,
    source: BlockSource,
    made: Moment,
    freed: Option<Moment>,
}

/// The latest block to start at each address.
type Latest<S> = HashMap<DeviceAddr, Life, S>;

/// `S` is the table's hasher.
#[derive(Default)]
pub struct BlockHistory<S> {
    recent: VecDeque<Change>,
    older: Latest<S>,
    /// How many of `older` were left when it was last pruned.
    kept: usize,
    complete_from: Seq,
}

impl<S: BuildHasher + Clone> BlockHistory<S> {
    pub fn made(&mut self, address: DeviceAddr, at: Moment, request: Request, source: BlockSource) {
        self.push(Change { address, at, made: Some((request, source)) });
    }

    pub fn freed(&mut self, address: DeviceAddr, at: Moment) {
        self.push(Change { address, at, made: None });
    }

    fn push(&mut self, change: Change) {
        if self.recent.len() == RECENT {
            self.fold();
        }
        self.recent.push_back(change);
        // The queue is far larger than the nearer caches.
        prefetch_after(std::slice::from_ref(&self.recent[self.recent.len() - 1]));
    }

    #[cold]
    fn fold(&mut self) {
        // A pool hands the same addresses out again and again, and only the last life at each stays.
        // So the others are picked out first, with a table that is small enough to be quick.
        let (mut remade, mut lasting) = (vec![None; REMADE_SLOTS], Vec::with_capacity(BATCH));
        for change in self.recent.range(..BATCH).rev() {
            let hash = change.address.0.wrapping_mul(GOLDEN_RATIO) >> (64 - REMADE_SLOTS.ilog2());
            let slot = &mut remade[hash as usize];
            let source = change.made.as_ref().map(|(_, source)| *source);
            if *slot != Some(change.address) || source.is_some_and(|it| it != BlockSource::Pool) {
                lasting.push(change);
                if let Some(source) = source {
                    *slot = (source == BlockSource::Pool).then_some(change.address);
                }
            }
        }
        lasting.into_iter().rev().for_each(|change| _ = apply(&mut self.older, *change));
        self.complete_from = self.recent[BATCH - 1].at.seq;
        self.recent.drain(..BATCH);
        if self.older.len() > 2 * self.kept + RECENT {
            self.older.retain(|_, life| match life.source {
                BlockSource::Pool => life.freed.is_none(),
                BlockSource::GraphPool => true,
                BlockSource::Driver => false,
            });
            self.kept = self.older.len();
        }
    }

    /// Every block that is remembered, and the record from which none that was live is missing.
    pub fn all(&self) -> (Vec<Block>, Seq) {
        let mut latest = self.older.clone();
        let replaced = |change: &Change| Some((change.address, apply(&mut latest, *change)?));
        let mut lives: Vec<_> = self.recent.iter().filter_map(replaced).collect();
        lives.extend(latest);
        let block = |(address, Life { request, source, made, freed }): (DeviceAddr, Life)| Block {
            address,
            size: request.size,
            is_exact: !request.is_rounded,
            made,
            freed,
            layout: request.layout(),
            source,
        };
        (lives.into_iter().map(block).collect(), self.complete_from)
    }
}

/// Gives the life that a new one has replaced.
fn apply<S: BuildHasher>(latest: &mut Latest<S>, change: Change) -> Option<Life> {
    let Change { address, at, made } = change;
    let Some((request, source)) = made else {
        latest.get_mut(&address)?.freed.get_or_insert(at);
        return None;
    };
    let new = Life { request, source, made: at, freed: None };
    let life = match latest.entry(address) {
        Entry::Occupied(entry) => entry.into_mut(),
        Entry::Vacant(entry) => {
            entry.insert(new);
            return None;
        }
    };
    let old = std::mem::replace(life, new);
    // `torch.compile` hands out a graph's memory again between its launches.
    if (old.source, source) == (BlockSource::GraphPool, BlockSource::Pool) {
        life.source = old.source;
    }
    Some(Life { freed: old.freed.or(Some(Moment { stack: None, ..at })), ..old })
}

#[cfg(test)]
mod tests {
    use std::hash::RandomState;

    use super::*;

    /// One block that stays, and then one a record, each freed at the next, at these addresses.
    fn after(rounds: u64, address: impl Fn(u64) -> u64) -> (Vec<Block>, Seq) {
        let (mut history, at) =
            (BlockHistory::<RandomState>::default(), |seq| Moment { seq: Seq(seq), stack: None });
        history.made(DeviceAddr(1), at(0), Request::of_bytes(7), BlockSource::Pool);
        for round in 1..=rounds {
            let address = DeviceAddr(512 * address(round));
            history.made(address, at(round), Request::of_bytes(round), BlockSource::Pool);
            history.freed(address, at(round + 1));
        }
        history.all()
    }

    fn live_sizes(blocks: &[Block], seq: u64) -> Vec<u64> {
        let is_live =
            |it: &&Block| it.made.seq.0 <= seq && it.freed.is_none_or(|it| it.seq.0 > seq);
        let mut sizes: Vec<_> = blocks.iter().filter(is_live).map(|block| block.size).collect();
        sizes.sort_unstable();
        sizes
    }

    #[test]
    fn each_life_of_an_address_is_known_from_the_record_that_is_promised() {
        const ROUNDS: u64 = 50_000;
        let (blocks, Seq(from)) = after(ROUNDS, |round| 1 + round % 3);
        assert!(from > 7 && from < ROUNDS - 5_000, "{from}");
        for seq in [from, from + 1, ROUNDS - 1, ROUNDS] {
            assert_eq!(live_sizes(&blocks, seq), [7, seq]);
        }
    }

    #[test]
    fn a_graphs_memory_stays_a_graphs() {
        let (mut history, at) = (BlockHistory::<RandomState>::default(), Moment::default());
        for source in [BlockSource::GraphPool, BlockSource::Pool] {
            history.made(DeviceAddr(512), at, Request::of_bytes(8), source);
            history.freed(DeviceAddr(512), at);
        }
        let sources = Vec::from_iter(history.all().0.iter().map(|block| block.source));
        assert_eq!(sources, [BlockSource::GraphPool; 2]);
    }

    #[test]
    fn folding_leaves_what_each_change_in_turn_would() {
        let (mut history, mut expected) =
            (BlockHistory::<RandomState>::default(), Latest::default());
        let sources = [BlockSource::GraphPool, BlockSource::Driver];
        for seq in 0..(RECENT + 4 * BATCH) as u64 {
            let random = xxhash_rust::xxh3::xxh3_64(&seq.to_le_bytes());
            let source = sources.get(random as usize % 16).copied().unwrap_or(BlockSource::Pool);
            let change = Change {
                address: DeviceAddr((random >> 8) % 1500 * 512),
                at: Moment { seq: Seq(seq), stack: None },
                made: (random >> 63 == 0).then_some((Request::of_bytes(seq), source)),
            };
            history.push(change);
            if seq < 4 * BATCH as u64 {
                apply::<RandomState>(&mut expected, change);
            }
        }
        assert!(history.older == expected);
    }

    #[test]
    fn addresses_that_never_recur_do_not_pile_up() {
        let (blocks, _) = after(200_000, |round| round);
        assert!(blocks.len() < 2 * RECENT, "{}", blocks.len());
        assert_eq!(live_sizes(&blocks, 200_000), [7, 200_000]);
    }
}

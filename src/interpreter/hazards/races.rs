//! Remembers the latest accesses to each word, and finds those that nothing orders.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::order::{Order, Time};
use super::suspicion::{Point, identity};
use crate::code::ptx::{Access, AccessKind, Space};
use crate::finding::Among;
use crate::interpreter::ir::Ordering;

/// How many accesses of one sort are kept for some bytes. With two, one is always another thread's.
const KEPT: usize = 2;
const MOST_RACES: usize = 256;
const WARP: u32 = 32;

/// An access to some bytes of one word.
#[derive(Clone, Copy)]
pub struct Visit<'p> {
    pub point: Point<'p>,
    pub time: Time,
    pub access: Access,
    /// It is atomic or volatile, and so is meant to meet others of its sort.
    pub is_strong: bool,
    /// 0xff for each byte of the word that it covers.
    pub bytes: u32,
    /// What a store wrote there, if that is known.
    pub value: Option<u32>,
    /// The instruction with which the same thread had just read the bytes.
    pub read_by: Option<usize>,
}

pub struct Race<'p> {
    pub first: Visit<'p>,
    pub second: Visit<'p>,
    pub among: Among,
}

pub struct Races<'p> {
    /// By `Touch::place` divided by 4.
    global: HashMap<u64, Vec<Visit<'p>>>,
    shared: HashMap<u64, Vec<Visit<'p>>>,
    /// One for each pair of instructions.
    found: Vec<Race<'p>>,
    /// The plain loads that some thread has followed with an atomic on the same word. A loop around
    /// a compare-and-swap starts so, and copes with a stale value.
    peeks: HashSet<usize>,
    /// Each word with a run and a thread that stored there the same value as another did, with no
    /// order between them. That thread reads the same whichever store it sees.
    agreeing: HashSet<(u64, u32, u32)>,
    /// Whether any atomic has run, and so may be a lock around volatile data.
    has_atomics: bool,
    /// The span of the words that `malloc` has handed out.
    heap: Option<(u64, u64)>,
    block_size: u32,
}

impl Visit<'_> {
    fn writes(&self) -> bool {
        self.access.kind != AccessKind::Read
    }

    fn inst(&self) -> usize {
        identity(self.point.at.inst)
    }
}

impl Race<'_> {
    /// Whether both threads read the word and write it back, so that an update can be lost.
    pub fn is_update(&self) -> bool {
        self.first.read_by == Some(self.second.inst())
    }

    /// Whether it is a race even among lanes that run in step.
    pub fn survives_lockstep(&self) -> bool {
        self.is_update() || self.first.inst() == self.second.inst()
    }

    /// Volatile does not make an update atomic, and an atomic for a block is none for the grid.
    fn is_despite_strength(&self, has_atomics: bool) -> bool {
        let is_volatile = self.first.point.at.inst.ordering == Ordering::Strong;
        let is_narrow = |it: &Visit| {
            let is_global = it.access.space == Space::Global;
            is_global && it.access.kind == AccessKind::Atomic && it.point.at.inst.is_for_block
        };
        self.is_update() && is_volatile && !has_atomics
            || self.among == Among::Grid && (is_narrow(&self.first) || is_narrow(&self.second))
    }

    fn instructions(&self) -> (usize, usize) {
        let (a, b) = (self.first.inst(), self.second.inst());
        (a.min(b), a.max(b))
    }
}

impl<'p> Races<'p> {
    pub fn new(block_size: u32) -> Self {
        let (global, shared, found, peeks, agreeing) = Default::default();
        Self { global, shared, found, peeks, agreeing, has_atomics: false, heap: None, block_size }
    }

    pub fn forget_shared_memory(&mut self) {
        self.shared.clear();
    }

    /// The allocator orders a block's new owner after its last.
    pub fn renew(&mut self, block: Range<u64>) {
        let words = block.start / 4..block.end.div_ceil(4);
        let (first, last) = self.heap.unwrap_or((words.start, words.end));
        self.heap = Some((first.min(words.start), last.max(words.end)));
        if words.end - words.start < self.global.len() as u64 {
            words.for_each(|word| _ = self.global.remove(&word));
        } else {
            self.global.retain(|word, _| !words.contains(word));
        }
    }

    pub fn visit(&mut self, word: u64, mut new: Visit<'p>, order: &Order) {
        let words =
            if new.access.space == Space::Shared { &mut self.shared } else { &mut self.global };
        let (earlier, thread) = (words.entry(word).or_default(), new.point.at.thread);
        let overlaps = |old: &&Visit| old.bytes & new.bytes != 0;
        let is_unordered = |old: &&Visit| !order.precedes(old.time, thread);
        let is_own =
            |old: &&Visit| (old.time.run, old.time.thread) == (new.time.run, thread as u32);
        let own_read = earlier.iter().filter(overlaps).filter(is_own).rfind(|old| !old.writes());
        new.read_by = own_read.filter(|_| new.writes()).map(Visit::inst);
        if new.access.kind == AccessKind::Atomic {
            self.peeks.extend(new.read_by.take());
            self.has_atomics = true;
        }
        let agrees = |old: &Visit| {
            let both = old.value.zip(new.value);
            old.writes()
                && new.writes()
                && both.is_none_or(|(a, b)| (a ^ b) & old.bytes & new.bytes == 0)
        };
        let mut rivals = earlier.iter().filter(overlaps).filter(is_unordered);
        let key = |it: &Visit| (word, it.time.run, it.time.thread);
        let partner = rivals.find(|old| agrees(old) && !old.is_strong);
        if let Some(partner) = partner.filter(|_| new.read_by.is_none()) {
            self.agreeing.extend([key(partner), key(&new)]);
        }
        // The last block to take a ticket may reset the counter: its atomic came after the others'.
        let own_atomic = |old: &Visit| is_own(&old) && old.access.kind == AccessKind::Atomic;
        let ticket = earlier.iter().rposition(own_atomic).filter(|_| order.is_fenced);
        let is_seen = |at, old: &Visit| Some(at) < ticket && old.is_strong && !new.is_strong;
        let unseen = earlier.iter().enumerate().filter(|&(at, old)| !is_seen(at, old));
        for &old in unseen.map(|(_, old)| old).filter(overlaps).filter(is_unordered) {
            let [a, b] = [old, new].map(|it| (it.time.run, it.time.thread / self.block_size));
            let [x, y] = [old, new].map(|it| it.time.thread % self.block_size / WARP);
            let among = match (a == b, x == y) {
                (false, _) => Among::Grid,
                (true, false) => Among::Block,
                (true, true) => Among::Warp,
            };
            let race = Race { first: old, second: new, among };
            let conflicts = match (old.writes(), new.writes()) {
                (false, false) => false,
                _ if old.is_strong && new.is_strong => race.is_despite_strength(self.has_atomics),
                (true, true) => !agrees(&old) || old.access.kind != new.access.kind,
                (true, false) => !self.agreeing.contains(&key(&new)),
                (false, true) => partner.is_none(),
            };
            if conflicts {
                note(&mut self.found, race);
            }
        }

        let is_covered = |old: &Visit| old.bytes & !new.bytes == 0;
        let is_alike = |old: &Visit| {
            is_covered(old) && (old.writes(), old.is_strong) == (new.writes(), new.is_strong)
        };
        if new.writes() && !new.is_strong {
            earlier.retain(|old| !is_covered(old));
        } else {
            earlier.retain(|old| !is_alike(old) || is_unordered(&old));
            if earlier.iter().filter(|old| is_alike(old)).count() >= KEPT {
                earlier.iter().rposition(is_alike).map(|last| earlier.remove(last));
            }
        }
        earlier.push(new);
    }

    /// Whether this thread of the current run is one side of a race.
    pub fn involves(&self, now: Time) -> bool {
        let is_it = |it: &Visit| (it.time.run, it.time.thread) == (now.run, now.thread);
        self.found.iter().any(|race| is_it(&race.first) || is_it(&race.second))
    }

    pub fn found(&self) -> impl Iterator<Item = &Race<'p>> {
        let is_peek = |read: &Visit, other: &Visit| {
            other.access.kind == AccessKind::Atomic && self.peeks.contains(&read.inst())
        };
        self.found
            .iter()
            .filter(move |it| !is_peek(&it.first, &it.second) && !is_peek(&it.second, &it.first))
    }

    /// The global memory that was used in each way, in order of address. The heap is left out,
    /// since another launch would be given other blocks of it.
    pub fn footprint(&self) -> Vec<(Range<u64>, AccessKind)> {
        let is_heap = |word| self.heap.is_some_and(|(first, last)| (first..last).contains(word));
        let used = self.global.iter().filter(|(word, _)| !is_heap(*word));
        let mut all = Vec::from_iter(used.flat_map(|(word, visits)| {
            visits.iter().map(move |it| {
                let [low, high] = [it.bytes.trailing_zeros(), it.bytes.leading_zeros()];
                (4 * word + u64::from(low / 8)..4 * word + u64::from(4 - high / 8), it.access.kind)
            })
        }));
        all.sort_unstable_by_key(|(range, kind)| (*kind as u8, range.start));
        all.dedup_by(|(next, kind), (run, same)| {
            let joins = kind == same && next.start <= run.end;
            run.end = if joins { run.end.max(next.end) } else { run.end };
            joins
        });
        all
    }
}

/// Neighbouring lanes meet first, but the threads furthest apart show what is missing.
fn note<'p>(found: &mut Vec<Race<'p>>, race: Race<'p>) {
    match found.iter().position(|it| it.instructions() == race.instructions()) {
        Some(known) if found[known].among < race.among => found[known] = race,
        None if found.len() < MOST_RACES => found.push(race),
        _ => {}
    }
}

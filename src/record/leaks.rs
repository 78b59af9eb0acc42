//! Finds allocations that pile up from one line.
//!
//! Memory that is live at exit is no leak: a pool's is, and so are a model's weights. A leak is a
//! call that allocates round after round, with launches between, and leaves what it made before
//! unused and unfreed.

use std::collections::{BTreeMap, HashMap};

use super::scan::LoggedFailure;
use crate::capsule::{Leak, Symptom, words};
use crate::trace::{AllocationId, CopyEnd, Event, Log, MemoryKind, Moment, StackId};

/// A call must have left this many behind, in as many rounds.
const LEAST_ABANDONED: usize = 12;
/// A buffer may still be used while this many later rounds begin, as in a pipeline.
const OVERLAP: usize = 2;
const MOST_FOUND: usize = 4;

struct Live {
    id: AllocationId,
    size: u64,
    made: Moment,
    time: u64,
    /// How many launches there had been when it was made, and when it was last used.
    born: u64,
    used: Option<u64>,
    /// Its address was copied to the device, where a kernel may use it unseen.
    has_escaped: bool,
}

#[derive(Default)]
struct Heap {
    live: BTreeMap<u64, Live>,
    addresses: HashMap<AllocationId, u64>,
    launches: u64,
}

impl Heap {
    fn at(&mut self, address: u64) -> Option<&mut Live> {
        let (start, live) = self.live.range_mut(..=address).next_back()?;
        (address - start < live.size).then_some(live)
    }

    fn note_use(&mut self, address: u64) {
        let now = self.launches;
        self.at(address).into_iter().for_each(|live| live.used = Some(now));
    }

    fn note_escapes(&mut self, bytes: &[u8]) {
        for (_, word) in words(bytes, 8) {
            self.at(word).into_iter().for_each(|live| live.has_escaped = true);
        }
    }
}

pub fn find(log: &Log) -> Vec<LoggedFailure> {
    let mut heap = Heap::default();
    for (_, record) in log.records() {
        match &record.event {
            // A program that dies has no chance to free anything.
            Event::Fault { .. } => return Vec::new(),
            // A pool that grows maps memory, and keeps it on purpose.
            Event::Allocation(it) if it.kind != MemoryKind::Mapped && record.stack.is_some() => {
                let (made, time, born) = (record.moment(), record.time, heap.launches);
                let live = Live {
                    id: it.id,
                    size: it.size,
                    made,
                    time,
                    born,
                    used: None,
                    has_escaped: false,
                };
                heap.addresses.insert(it.id, it.address.0);
                heap.live.insert(it.address.0, live);
            }
            Event::Free { id, .. } => {
                let address = heap.addresses.remove(id);
                let address = address.filter(|at| heap.live.get(at).is_some_and(|it| it.id == *id));
                address.map(|address| heap.live.remove(&address));
            }
            Event::Launch(launch) => {
                words(&launch.call.buffer, 8).for_each(|(_, word)| heap.note_use(word));
                heap.launches += 1;
            }
            Event::GraphLaunch(_) => heap.launches += 1,
            Event::Graph(graph) => {
                graph.nodes.iter().for_each(|it| heap.note_escapes(&it.call.buffer))
            }
            Event::Copy(copy) => {
                for end in [copy.from, copy.to] {
                    match end {
                        CopyEnd::Device(address) => heap.note_use(address.0),
                        CopyEnd::Host(address) => heap.note_use(address.0),
                        CopyEnd::Array => {}
                    }
                }
                heap.note_escapes(copy.contents.as_deref().unwrap_or_default());
            }
            Event::Fill(fill) => heap.note_use(fill.to.0),
            Event::Exported(address) => heap.note_escapes(&address.0.to_le_bytes()),
            _ => {}
        }
    }
    let mut by_call: BTreeMap<Option<StackId>, Vec<Live>> = BTreeMap::new();
    heap.live.into_values().for_each(|live| by_call.entry(live.made.stack).or_default().push(live));
    let mut leaks = Vec::from_iter(by_call.into_values().filter_map(leak));
    leaks.sort_by_key(|(leak, ..)| std::cmp::Reverse(leak.bytes));
    let failure = |(leak, seen, time)| LoggedFailure::of_host(seen, time, Symptom::Leak(leak));
    leaks.into_iter().take(MOST_FOUND).map(failure).collect()
}

/// With the latest of the call's allocations, and its time.
fn leak(mut all: Vec<Live>) -> Option<(Leak, Moment, u64)> {
    all.sort_by_key(|live| live.made.seq);
    let mut rounds = Vec::from_iter(all.iter().map(|live| live.born));
    rounds.dedup();
    let is_abandoned = |live: &&Live| {
        let later = rounds.get(rounds.partition_point(|born| *born <= live.born) + OVERLAP);
        !live.has_escaped && live.used.zip(later).is_some_and(|(used, later)| used < *later)
    };
    let abandoned = all.iter().filter(is_abandoned).count();
    let piles_up = abandoned.min(rounds.len()) >= LEAST_ABANDONED && 2 * abandoned > all.len();
    let (last, bytes) =
        (all.last()?, all.iter().map(|live| live.size).fold(0, u64::saturating_add));
    let leak = Leak { count: all.len() as u64, bytes, abandoned: abandoned as u64 };
    piles_up.then_some((leak, last.made, last.time))
}

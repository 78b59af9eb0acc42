//! Divides the allocations that a program has described as pools into the regions that it handed out.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use crate::capsule::{Buffer, Case, PoolTensor};
use crate::cuda::DeviceAddr;
use crate::trace::{AllocationId, Annotation, BlockSource, Event, Log, Moment};

struct Region {
    size: u64,
    made: Moment,
    freed: Option<Moment>,
}

/// As they are when the case's first launch is made.
#[derive(Default)]
struct Heaps {
    /// By their starts: each one's end, and when it was registered.
    heaps: BTreeMap<u64, (u64, Moment)>,
    /// The latest to start at each address.
    regions: BTreeMap<u64, Region>,
}

impl Heaps {
    fn apply(&mut self, annotation: Annotation, now: Moment) {
        let free = |region: &mut Region| _ = region.freed.get_or_insert(now);
        match annotation {
            Annotation::Heap { address, size } => {
                self.heaps.insert(address.0, (address.0.saturating_add(size), now));
            }
            Annotation::Reset { heap, stays } => {
                let Some(&(end, _)) = self.heaps.get(&heap.0) else { return };
                self.regions.range_mut(heap.0..end).for_each(|(_, region)| free(region));
                self.heaps.retain(|start, _| stays || *start != heap.0);
            }
            Annotation::Region { address, size } => {
                self.regions.insert(address.0, Region { size, made: now, freed: None });
            }
            Annotation::Resized { address, size } => {
                self.regions.entry(address.0).and_modify(|region| region.size = size);
            }
            Annotation::Freed { address } => {
                self.regions.get_mut(&address.0).into_iter().for_each(free)
            }
        }
    }

    /// The parts of an allocation: its heaps' regions, and whatever lies outside its heaps.
    fn parts(&self, whole: &Buffer) -> Vec<(Range<u64>, Moment, Option<Moment>)> {
        let (mut parts, mut next) = (Vec::new(), whole.address.0);
        for (&start, &(end, registered)) in self.heaps.range(whole.range()) {
            if start < next || end > whole.range().end || registered.seq < whole.made.seq {
                continue;
            }
            parts.push((next..start, whole.made, None));
            let regions =
                self.regions.range(start..end).filter(|(_, it)| it.made.seq > registered.seq);
            parts.extend(
                regions
                    .map(|(&at, it)| (at..at.saturating_add(it.size).min(end), it.made, it.freed)),
            );
            next = end;
        }
        if next > whole.address.0 {
            parts.push((next..whole.range().end, whole.made, None));
        }
        parts.retain(|(range, ..)| !range.is_empty());
        parts
    }
}

pub fn read(log: &Log, case: &mut Case) {
    let (mut heaps, now) = (Heaps::default(), case.now());
    for (_, record) in log.records().take_while(|(_, record)| record.seq < now) {
        match record.event {
            Event::Annotation(annotation) => heaps.apply(annotation, record.moment()),
            // A heap with some of its regions forgotten would make good accesses look bad.
            Event::Dropped(_) => return,
            _ => {}
        }
    }
    let taken = BTreeSet::from_iter(case.pool.tensors.iter().map(|it| it.segment));
    let ids = case.buffers.iter().chain(case.pool.tensors.iter().map(|it| &it.buffer));
    let mut id = ids.map(|it| it.id).max().unwrap_or_default();
    let mut all = Vec::new();
    for whole in case.live().filter(|it| !heaps.heaps.is_empty() && !taken.contains(&it.id)) {
        for (range, made, freed) in heaps.parts(whole) {
            id = AllocationId(id.0 + 1);
            let (address, size) = (DeviceAddr(range.start), range.end - range.start);
            let buffer = Buffer { id, address, size, made, freed, tensor: None, ..whole.clone() };
            all.push(PoolTensor { buffer, segment: whole.id, source: Some(BlockSource::Pool) });
        }
    }
    case.pool.tensors.extend(all);
}

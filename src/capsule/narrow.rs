//! Cuts a capsule with many suspects down to one of them, or to a few.

use std::collections::BTreeSet;
use std::ops::Range;

use super::{Capsule, Case, Launch, Write, words};
use crate::trace::Event;

impl Capsule {
    /// A copy that is about this suspect alone, without the memory that it cannot reach.
    pub fn narrowed(&self, suspect: usize) -> Self {
        let mut narrow = self.with_suspects(self.case.suspects.get(suspect).into_iter().cloned());
        if let Some(launch) = narrow.case.launch().cloned() {
            let kept = [launch.kernel.module, self.case.refused_module()];
            narrow.images.retain(|module, _| kept.contains(&Some(*module)));
            let case = &mut narrow.case;
            case.buffers.retain(|it| it.variable().is_none() || it.is_variable_of(&launch));
            if let Some(device) = std::mem::take(&mut case.other_devices).remove(&launch.stream) {
                case.device = device;
            }
            narrow.case.keep_earlier_nodes(&self.case.suspects[..suspect]);
            narrow.catch_up(self.case.now()..narrow.case.end_of_past());
            narrow.divide_pool();
            narrow.restore_inputs();
            let mut reachable = narrow.reachable();
            reachable.extend(narrow.case.pool.segments.iter().map(|segment| segment.id));
            narrow.memory.retain(|id, _| reachable.contains(id));
        }
        narrow
    }

    /// A copy with only what replays of these suspects need. Narrowing that costs no more for the
    /// other suspects, buffers and records, however many they are.
    pub fn among(&self, suspects: Range<usize>) -> Self {
        let mut few = self.with_suspects(self.case.suspects[suspects].iter().cloned());
        few.catch_up(self.case.now()..few.case.now());
        // A copy may have put a pointer where the captured memory no longer has it.
        let map = few.case.address_map();
        for record in &few.case.history {
            if let (Event::Copy(copy), Some(write)) = (&record.event, Write::of(&record.event)) {
                let copied = words(copy.contents.as_deref().unwrap_or_default(), 8);
                let pointers = copied.map(|(_, word)| word);
                let pointers: Vec<_> =
                    pointers.filter(|it| map.near(*it).next().is_some()).collect();
                for id in map.near(write.range.start) {
                    few.memory.entry(id).and_modify(|known| known.pointers.extend(&pointers));
                }
            }
        }
        let reachable: BTreeSet<_> = few.reachable_from(&few.case.suspects);
        few.memory.retain(|id, _| reachable.contains(id));
        few.case.buffers.retain(|buffer| reachable.contains(&buffer.id));
        few.case.pool.tensors.retain(|tensor| reachable.contains(&tensor.segment));
        few.case.lineage = Default::default();
        few.case.followed.clear();
        // A graph's kernel counts the writes that come before it, so those all stay.
        let launches = BTreeSet::from_iter(few.case.suspects.iter().map(|it| it.made.seq));
        few.case.history.retain(|record| {
            Write::of(&record.event).is_some_and(|write| {
                launches.contains(&record.seq)
                    || map.near(write.range.start).any(|id| reachable.contains(&id))
            })
        });
        // A launch's own stack tells whether its kernel may be lifted.
        let own: BTreeSet<_> = few.case.suspects.iter().flat_map(Launch::stacks).collect();
        few.case.stacks.retain(|id, _| own.contains(id));
        few.case.sources.clear();
        few
    }

    /// A copy with these in place of its suspects, which are not copied first.
    pub fn with_suspects(&self, suspects: impl IntoIterator<Item = Launch>) -> Self {
        let old = &self.case;
        let case = Case {
            process: old.process.clone(),
            device: old.device.clone(),
            other_devices: old.other_devices.clone(),
            symptom: old.symptom.clone(),
            suspects: suspects.into_iter().collect(),
            buffers: old.buffers.clone(),
            pool: old.pool.clone(),
            lineage: old.lineage.clone(),
            upstream: Vec::new(),
            history: old.history.clone(),
            followed: old.followed.clone(),
            bad_calls: old.bad_calls.clone(),
            stale_transfer: old.stale_transfer.clone(),
            kernels: old.kernels.clone(),
            host_memory: old.host_memory.clone(),
            stacks: old.stacks.clone(),
            sources: old.sources.clone(),
            gaps: old.gaps.clone(),
            opaque_calls: old.opaque_calls.clone(),
            blocks: old.blocks.clone(),
            checking: old.checking.clone(),
            ..*old
        };
        Self {
            case,
            diagnosis: self.diagnosis.clone(),
            images: self.images.clone(),
            memory: self.memory.clone(),
            outputs: self.outputs.clone(),
            programs: self.programs.clone(),
        }
    }
}

//! The buffers that are live at one point of a log, to look a launch's pointers up in.

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashMap};

use crate::capsule::{Buffer, Case, Target};
use crate::trace::{AllocationId, Event, MemoryKind};

#[derive(Clone, Copy)]
struct Place {
    id: AllocationId,
    size: u64,
    guarded: bool,
}

type ByAddress = BTreeMap<u64, Place>;

#[derive(Default)]
pub struct LiveBuffers {
    whole: ByAddress,
    mappings: ByAddress,
    /// Neighbouring mappings as one buffer, as a case has them.
    joined: OnceCell<ByAddress>,
    addresses: HashMap<AllocationId, u64>,
}

impl LiveBuffers {
    /// With the case's variables, which no allocation stands for.
    pub fn new(case: &Case) -> Self {
        let variables = case.buffers.iter().filter(|buffer| buffer.variable().is_some());
        let place =
            |it: &Buffer| (it.address.0, Place { id: it.id, size: it.size, guarded: false });
        Self { whole: variables.map(place).collect(), ..Self::default() }
    }

    pub fn apply(&mut self, event: &Event) {
        match event {
            Event::Allocation(new) => {
                let place = Place { id: new.id, size: new.size, guarded: new.guarded };
                self.addresses.insert(new.id, new.address.0);
                if new.kind == MemoryKind::Mapped {
                    self.mappings.insert(new.address.0, place);
                    self.joined.take();
                } else {
                    self.whole.insert(new.address.0, place);
                }
            }
            Event::Free { id, .. } => {
                let Some(address) = self.addresses.remove(id) else { return };
                let is_in = |all: &ByAddress| all.get(&address).is_some_and(|it| it.id == *id);
                if is_in(&self.whole) {
                    self.whole.remove(&address);
                } else if is_in(&self.mappings) {
                    self.mappings.remove(&address);
                    self.joined.take();
                }
            }
            _ => {}
        }
    }

    /// The buffer that the word at `offset` is in, or else just past the end of.
    pub fn target(&self, offset: u32, pointer: u64) -> Option<Target> {
        let joined = self.joined.get_or_init(|| join(&self.mappings));
        let before = [&self.whole, joined].map(|all| all.range(..=pointer).next_back());
        let (address, place) = before.into_iter().flatten().max_by_key(|(start, _)| **start)?;
        let (&Place { id, size, guarded }, start) = (place, pointer - address);
        (start <= size).then_some(Target { offset, buffer: id, size, start, guarded })
    }
}

fn join(mappings: &ByAddress) -> ByAddress {
    let mut joined = ByAddress::new();
    for (&address, place) in mappings {
        match joined.last_entry().filter(|last| address - last.key() == last.get().size) {
            Some(mut last) => last.get_mut().size = last.get().size.saturating_add(place.size),
            None => _ = joined.insert(address, *place),
        }
    }
    joined
}

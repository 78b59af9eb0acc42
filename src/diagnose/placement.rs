//! Where the operands of the launch's library call lie, and which of them lie badly.

use super::facts::{Facts, NEAR_NULL};
use super::operand::{Operand, operands};
use crate::capsule::{Buffer, Symptom};
use crate::frameworks::POOLS;

/// No more of a table's entries are looked at.
const MOST_ENTRIES: u64 = 1 << 14;

#[derive(Clone, Copy)]
pub enum Place<'a> {
    Live(&'a Buffer),
    Freed(&'a Buffer),
    Null,
    /// In host memory that the device cannot use.
    Host,
    /// An entry of a table that is in no memory on record.
    Wild,
    /// It may be good memory that is not on record.
    Unknown,
}

#[derive(Clone, Copy)]
pub struct Placed<'a> {
    pub operand: Operand,
    pub place: Place<'a>,
    /// It was read from a table that was rebuilt from copies, which a kernel may have changed since.
    pub may_be_stale: bool,
}

impl<'a> Placed<'a> {
    pub fn buffer(&self) -> Option<&'a Buffer> {
        if let Place::Live(buffer) = self.place { Some(buffer) } else { None }
    }

    /// The bytes of its buffer before the pointer, and from there on.
    pub fn room(&self) -> (i128, i128) {
        self.buffer().map_or((0, 0), |buffer| {
            let before = i128::from(buffer.offset_of(self.operand.pointer));
            (before, i128::from(buffer.size) - before)
        })
    }

    pub fn holds(&self, operand: &Operand) -> bool {
        let ((before, after), (start, end)) = (self.room(), operand.reach());
        -before <= start && end <= after
    }

    /// Whether the buffer ends just where an allocation for `operand` would.
    pub fn ends_with(&self, operand: &Operand) -> bool {
        self.holds(operand) && operand.footprints().contains(&self.room().1)
    }

    pub fn is_bad(&self) -> bool {
        match self.place {
            Place::Live(_) => !self.holds(&self.operand),
            place => !matches!(place, Place::Unknown),
        }
    }
}

impl<'a> Facts<'a> {
    /// The call's operands. Of a table's entries there is one: the first bad one, or else the first.
    pub fn placed_operands(&self) -> Vec<Placed<'a>> {
        let call = self.case.launch().and_then(|launch| launch.library.as_ref());
        let mut placed = Vec::new();
        for (operand, table) in call.and_then(operands).unwrap_or_default() {
            let outer = self.place(table.unwrap_or(operand));
            placed.push(outer);
            let Some(buffer) = outer.buffer().filter(|_| table.is_some()) else { continue };
            let count = (outer.operand.columns.value as u64).min(outer.room().1 as u64 / 8);
            let entries = (0..count.min(MOST_ENTRIES)).filter_map(|entry| {
                let pointer =
                    self.memory.number(buffer.id, outer.room().0 as u64 + 8 * entry, 8)?;
                let placed = self.place(Operand { entry: Some(entry), pointer, ..operand });
                Some(Placed { may_be_stale: self.memory.is_rebuilt(buffer.id), ..placed })
            });
            placed.extend(entries.min_by_key(|entry| !self.may_be_to_blame(entry)));
        }
        placed
    }

    /// Whether it lies badly in a way that fits the failure, and what the guard pages showed of it.
    pub fn may_be_to_blame(&self, placed: &Placed) -> bool {
        let shown = match &self.case.symptom {
            Symptom::Overwritten { buffer, .. } if placed.operand.is_output => Some(*buffer),
            Symptom::Fault { error, .. } if error.may_be_unmapped() => {
                self.evidence.overrun.as_ref().map(|overrun| overrun.buffer)
            }
            _ => return false,
        };
        placed.is_bad() && shown.is_none_or(|id| placed.buffer().is_some_and(|it| it.id == id))
    }

    /// Whether the arguments of the library call are enough to explain the failure.
    pub fn has_bad_operand(&self) -> bool {
        self.placed_operands().iter().any(|placed| self.may_be_to_blame(placed))
    }

    /// Whether the allocation may hold more than this operand, so that its size says little.
    pub fn is_shared(&self, placed: &Placed) -> bool {
        let is_pooled = |buffer: &Buffer| {
            let stack = buffer.made.stack.and_then(|stack| self.case.stacks.get(&stack));
            let mut objects = stack.into_iter().flatten().map(|frame| frame.object.as_ref());
            let is_exact = buffer.guarded || buffer.tensor.is_some();
            !is_exact && objects.any(|object| POOLS.iter().any(|pool| pool.is_in(object)))
        };
        placed.room().0 > 0 || placed.buffer().is_some_and(is_pooled)
    }

    fn place(&self, operand: Operand) -> Placed<'a> {
        let (case, pointer) = (self.case, operand.pointer);
        let place = match (case.freed_at(pointer), case.live_at(pointer)) {
            (Some(freed), _) => Place::Freed(freed),
            (_, Some(live)) => Place::Live(live),
            _ if pointer < NEAR_NULL => Place::Null,
            _ if case.host_at(pointer).is_some() && case.device.pageable_access => Place::Unknown,
            _ if case.host_at(pointer).is_some() => Place::Host,
            _ if operand.entry.is_some() && !case.host_memory.is_empty() => Place::Wild,
            _ => Place::Unknown,
        };
        Placed { operand, place, may_be_stale: false }
    }
}

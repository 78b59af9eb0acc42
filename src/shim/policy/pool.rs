//! The slots of one device that hold no buffer, and the account of what guarding wastes.
//!
//! A freed slot is pending until all work queued before the free has finished. Then it is unmapped,
//! so that a later use faults, or it waits to hold another buffer.

use std::collections::VecDeque;

/// What becomes of a freed slot once no work can use it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FreeAction {
    Unmap,
    Recycle,
}

struct PendingFree<S> {
    slot: S,
    room: u64,
    after: u64,
    action: FreeAction,
}

pub struct SlotPool<S> {
    budget: u64,
    /// Bytes that are mapped and belong to no buffer.
    waste: u64,
    pending: VecDeque<PendingFree<S>>,
    /// In order of their room, and then oldest first.
    idle: Vec<(u64, VecDeque<S>)>,
}

impl<S> SlotPool<S> {
    pub fn new(budget: u64) -> Self {
        Self { budget, waste: 0, pending: VecDeque::new(), idle: Vec::new() }
    }

    /// An idle slot with `room` bytes, or a little more, for a buffer of `size`.
    pub fn take(&mut self, room: u64, size: u64) -> Option<S> {
        let smallest = self.idle.partition_point(|&(idle, _)| idle < room);
        let fitting =
            self.idle[smallest..].iter_mut().take_while(|(idle, _)| idle - room <= room / 4);
        let slot = fitting.filter_map(|(_, slots)| slots.pop_front()).next()?;
        self.waste -= size;
        Some(slot)
    }

    /// Whether the budget allows a new slot of `room` bytes for a buffer of `size`.
    pub fn affords(&self, room: u64, size: u64) -> bool {
        self.waste + (room - size) <= self.budget
    }

    pub fn waste(&self) -> u64 {
        self.waste
    }

    /// Accounts for such a slot.
    pub fn grow(&mut self, room: u64, size: u64) {
        self.waste += room - size;
    }

    /// Takes back the slot of a buffer that work numbered up to `after` may still use.
    pub fn free(&mut self, slot: S, room: u64, size: u64, after: u64, action: FreeAction) {
        self.waste += size;
        self.pending.push_back(PendingFree { slot, room, after, action });
    }

    /// Unmaps the chosen slots once no queued work can use them, and counts them.
    pub fn schedule_unmap(&mut self, is_chosen: impl Fn(&S) -> bool) -> usize {
        for &mut (room, ref mut slots) in &mut self.idle {
            while let Some(slot) = slots.iter().position(&is_chosen).and_then(|at| slots.remove(at))
            {
                self.pending.push_front(PendingFree {
                    slot,
                    room,
                    after: 0,
                    action: FreeAction::Unmap,
                });
            }
        }
        let scheduled = self.pending.iter_mut().filter(|entry| is_chosen(&entry.slot));
        scheduled.map(|entry| entry.action = FreeAction::Unmap).count()
    }

    pub fn pending(&self) -> usize {
        self.pending.len()
    }

    /// Notes that all work up to `horizon` has finished, and returns the slots to unmap.
    pub fn advance(&mut self, horizon: u64) -> Vec<S> {
        let finished = self.pending.iter().take_while(|entry| entry.after <= horizon).count();
        let mut unmap = Vec::new();
        for PendingFree { slot, room, action, .. } in self.pending.drain(..finished) {
            match action {
                FreeAction::Recycle => {
                    match self.idle.binary_search_by_key(&room, |&(room, _)| room) {
                        Ok(at) => self.idle[at].1.push_back(slot),
                        Err(at) => self.idle.insert(at, (room, [slot].into())),
                    }
                }
                FreeAction::Unmap => {
                    self.waste -= room;
                    unmap.push(slot);
                }
            }
        }
        unmap
    }

    /// Gives up the largest idle slot, to be unmapped.
    pub fn evict(&mut self) -> Option<S> {
        self.idle.retain(|(_, slots)| !slots.is_empty());
        let (room, slots) = self.idle.last_mut()?;
        self.waste -= *room;
        slots.pop_front()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pool_of(slots: &[(char, u64, u64, FreeAction)]) -> SlotPool<char> {
        let mut pool = SlotPool::new(100);
        for &(slot, room, after, action) in slots {
            pool.grow(room, 1);
            pool.free(slot, room, 1, after, action);
        }
        pool
    }

    #[test]
    fn a_slot_is_neither_reused_nor_unmapped_while_work_may_use_it() {
        let mut pool = pool_of(&[('a', 8, 5, FreeAction::Recycle), ('b', 8, 7, FreeAction::Unmap)]);
        assert_eq!((pool.advance(4), pool.take(8, 3), pool.evict()), (vec![], None, None));
        assert_eq!((pool.advance(5), pool.take(8, 3), pool.pending()), (vec![], Some('a'), 1));
        assert_eq!((pool.advance(7), pool.take(8, 3)), (vec!['b'], None));
    }

    #[test]
    fn a_scheduled_unmap_comes_as_soon_as_the_work_has_finished() {
        let slots = [('a', 1), ('b', 2), ('c', 8), ('d', 9)];
        let mut pool = pool_of(&slots.map(|(slot, at)| (slot, 8, at, FreeAction::Recycle)));
        pool.advance(2);
        assert_eq!(pool.schedule_unmap(|slot| ['b', 'd'].contains(slot)), 2);
        assert_eq!([pool.advance(2), pool.advance(9)], [['b'], ['d']]);
        assert_eq!([(); 3].map(|()| pool.take(8, 8)), [Some('a'), Some('c'), None]);
    }

    #[test]
    fn the_oldest_slot_of_about_the_right_size_is_reused() {
        let slots = [('a', 40, 1), ('b', 10, 2), ('c', 10, 3), ('d', 4, 4)];
        let mut pool =
            pool_of(&slots.map(|(slot, room, at)| (slot, room, at, FreeAction::Recycle)));
        pool.advance(4);
        assert_eq!([(); 3].map(|()| pool.take(8, 8)), [Some('b'), Some('c'), None]);
    }

    #[test]
    fn idle_slots_and_slack_count_against_the_budget() {
        let mut pool =
            pool_of(&[('a', 60, 1, FreeAction::Recycle), ('b', 30, 2, FreeAction::Recycle)]);
        pool.advance(2);
        assert!(pool.affords(1000, 990) && !pool.affords(1000, 989));
        assert_eq!((pool.evict(), pool.take(30, 25)), (Some('a'), Some('b')));
        assert_eq!(pool.waste(), 5);
        assert!(pool.affords(96, 1) && !pool.affords(97, 1));
    }
}

//! The slots of one device that hold no buffer, and the account of what guarding wastes.
//!
//! A freed slot cools until all work queued before the free has finished. Then it is unmapped, so
//! that a later use faults, or it waits to hold another buffer.

use std::collections::VecDeque;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Unmap,
    Recycle,
}

struct Cooling<S> {
    slot: S,
    room: u64,
    after: u64,
    fate: Fate,
}

pub struct Pool<S> {
    budget: u64,
    /// Bytes that are mapped and belong to no buffer.
    waste: u64,
    cooling: VecDeque<Cooling<S>>,
    /// In order of their room, and then oldest first.
    idle: Vec<(u64, VecDeque<S>)>,
}

impl<S> Pool<S> {
    pub fn new(budget: u64) -> Self {
        Self { budget, waste: 0, cooling: VecDeque::new(), idle: Vec::new() }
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
    pub fn free(&mut self, slot: S, room: u64, size: u64, after: u64, fate: Fate) {
        self.waste += size;
        self.cooling.push_back(Cooling { slot, room, after, fate });
    }

    /// Has the slots that are `meant` unmapped once they have cooled, and counts them.
    pub fn condemn(&mut self, meant: impl Fn(&S) -> bool) -> usize {
        for &mut (room, ref mut slots) in &mut self.idle {
            while let Some(slot) = slots.iter().position(&meant).and_then(|at| slots.remove(at)) {
                self.cooling.push_front(Cooling { slot, room, after: 0, fate: Fate::Unmap });
            }
        }
        let condemned = self.cooling.iter_mut().filter(|entry| meant(&entry.slot));
        condemned.map(|entry| entry.fate = Fate::Unmap).count()
    }

    pub fn cooling(&self) -> usize {
        self.cooling.len()
    }

    /// Notes that all work up to `horizon` has finished, and returns the slots to unmap.
    pub fn advance(&mut self, horizon: u64) -> Vec<S> {
        let cooled = self.cooling.iter().take_while(|entry| entry.after <= horizon).count();
        let mut unmap = Vec::new();
        for Cooling { slot, room, fate, .. } in self.cooling.drain(..cooled) {
            match fate {
                Fate::Recycle => match self.idle.binary_search_by_key(&room, |&(room, _)| room) {
                    Ok(at) => self.idle[at].1.push_back(slot),
                    Err(at) => self.idle.insert(at, (room, [slot].into())),
                },
                Fate::Unmap => {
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

    fn pool_of(slots: &[(char, u64, u64, Fate)]) -> Pool<char> {
        let mut pool = Pool::new(100);
        for &(slot, room, after, fate) in slots {
            pool.grow(room, 1);
            pool.free(slot, room, 1, after, fate);
        }
        pool
    }

    #[test]
    fn a_slot_is_neither_reused_nor_unmapped_while_work_may_use_it() {
        let mut pool = pool_of(&[('a', 8, 5, Fate::Recycle), ('b', 8, 7, Fate::Unmap)]);
        assert_eq!((pool.advance(4), pool.take(8, 3), pool.evict()), (vec![], None, None));
        assert_eq!((pool.advance(5), pool.take(8, 3), pool.cooling()), (vec![], Some('a'), 1));
        assert_eq!((pool.advance(7), pool.take(8, 3)), (vec!['b'], None));
    }

    #[test]
    fn a_condemned_slot_is_unmapped_as_soon_as_it_is_cool() {
        let slots = [('a', 1), ('b', 2), ('c', 8), ('d', 9)];
        let mut pool = pool_of(&slots.map(|(slot, at)| (slot, 8, at, Fate::Recycle)));
        pool.advance(2);
        assert_eq!(pool.condemn(|slot| ['b', 'd'].contains(slot)), 2);
        assert_eq!([pool.advance(2), pool.advance(9)], [['b'], ['d']]);
        assert_eq!([(); 3].map(|()| pool.take(8, 8)), [Some('a'), Some('c'), None]);
    }

    #[test]
    fn the_oldest_slot_of_about_the_right_size_is_reused() {
        let slots = [('a', 40, 1), ('b', 10, 2), ('c', 10, 3), ('d', 4, 4)];
        let mut pool = pool_of(&slots.map(|(slot, room, at)| (slot, room, at, Fate::Recycle)));
        pool.advance(4);
        assert_eq!([(); 3].map(|()| pool.take(8, 8)), [Some('b'), Some('c'), None]);
    }

    #[test]
    fn idle_slots_and_slack_count_against_the_budget() {
        let mut pool = pool_of(&[('a', 60, 1, Fate::Recycle), ('b', 30, 2, Fate::Recycle)]);
        pool.advance(2);
        assert!(pool.affords(1000, 990) && !pool.affords(1000, 989));
        assert_eq!((pool.evict(), pool.take(30, 25)), (Some('a'), Some('b')));
        assert_eq!(pool.waste(), 5);
        assert!(pool.affords(96, 1) && !pool.affords(97, 1));
    }
}

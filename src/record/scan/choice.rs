//! Chooses which of the launches that may be to blame go in a capsule, when not all can.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::ops::Range;

use super::suspect::Suspect;
use crate::capsule::{AddressMap, Candidates, words};
use crate::trace::State;

/// With no more suspects than this, repeats of one call are kept too.
const FEW: usize = 2048;
/// How many bytes of a capsule's story the suspects may take.
pub const ROOM: usize = 48 << 20;

/// A launch that repeats no earlier one.
struct Distinct {
    /// Its place among all.
    index: usize,
    size: usize,
    /// Whether no earlier launch has its kernel, its shape and its pattern of pointers.
    is_novel: bool,
    /// Whether it is given a pointer to the buffer that was damaged.
    is_near: bool,
}

/// The suspects that fit in `room`, oldest first, and what they stand for if they are not all.
///
/// A repeat of a call would end as the first did, so it goes first. Of the rest, those stay that
/// are unlike the ones before them, and then the oldest and the newest.
pub fn choose<I: Iterator<Item = Suspect>>(
    all: impl Fn() -> I,
    state: &State,
    damaged: Range<u64>,
    room: usize,
) -> (Vec<Suspect>, Option<Candidates>) {
    let few: Vec<_> = all().take(FEW + 1).collect();
    let size_of = |suspect: &Suspect| stored_size(suspect, state);
    if few.len() <= FEW && few.iter().map(size_of).sum::<usize>() <= room {
        return (few, None);
    }
    let live = state.allocations.values().filter(|life| life.freed.is_none());
    let live = AddressMap::new(live.map(|life| {
        let start = life.allocation.address.0;
        (start..start.saturating_add(life.allocation.size), life.allocation.id)
    }));
    let (hasher, mut calls, mut patterns) = (RandomState::new(), HashSet::new(), HashSet::new());
    let mut candidates =
        Candidates { first: few[0].id, last: few[0].id, count: 0, first_left_out: None };
    let mut distinct = Vec::new();
    for (index, suspect) in all().enumerate() {
        let call = &suspect.call;
        candidates.first = candidates.first.min(suspect.id);
        candidates.last = candidates.last.max(suspect.id);
        candidates.count += 1;
        if calls.insert(hasher.hash_one(call)) {
            let given = || words(&call.buffer, 8).map(|(_, word)| word);
            let kinds = given().map(|word| (word == 0, live.near(word).next().is_some()));
            let pattern = hasher.hash_one((call.kernel, call.shape, Vec::from_iter(kinds)));
            distinct.push((
                suspect.id,
                Distinct {
                    index,
                    size: size_of(&suspect),
                    is_novel: patterns.insert(pattern),
                    is_near: given().any(|word| damaged.contains(&word)),
                },
            ));
        }
    }

    let mut order: Vec<_> = (0..distinct.len()).collect();
    order.sort_by_key(|&at| {
        let (it, from_an_end) = (&distinct[at].1, at.min(distinct.len() - 1 - at));
        (!it.is_near, !it.is_novel, from_an_end)
    });
    let mut used = 0;
    let fitting = order.iter().take_while(|&&at| {
        used += distinct[at].1.size;
        used <= room
    });
    let (kept, left_out) = order.split_at(fitting.count().max(1));
    candidates.first_left_out = left_out.iter().map(|&at| distinct[at].0).min();
    let kept: HashSet<_> = kept.iter().map(|&at| distinct[at].1.index).collect();
    let kept = all().enumerate().filter(|(index, _)| kept.contains(index));
    (kept.map(|(_, suspect)| suspect).collect(), Some(candidates))
}

/// About what a suspect takes as JSON, with its signature, what it comes after and its good launch.
fn stored_size(suspect: &Suspect, state: &State) -> usize {
    let kernel = state.kernels.get(&suspect.call.kernel);
    let described = kernel.map_or(0, |it| 3 * it.name.len() + 160 * it.layout.len());
    let library = suspect.library.as_ref().map_or(0, |call| 64 * call.arguments.len());
    768 + library + described + 12 * suspect.call.buffer.len() + 12 * state.streams.len()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::trace::{KernelCall, KernelId, LaunchId, Packing, StreamId};

    const MANY: u64 = 10_000;

    /// Launches 1 to `MANY` with these arguments, and room for 100.
    fn chosen(argument: impl Fn(u64) -> u64, damaged: Range<u64>) -> (Vec<u64>, Candidates) {
        let suspect = |id| Suspect {
            id: LaunchId(id),
            made: Default::default(),
            stream: StreamId(1),
            call: KernelCall {
                kernel: KernelId(1),
                shape: Default::default(),
                buffer: argument(id).to_le_bytes().into(),
                packing: Packing::Slots,
                attributes: Vec::new(),
            },
            node: None,
            library: None,
        };
        let state = &State::default();
        let room = 100 * stored_size(&suspect(1), state);
        let (kept, candidates) = choose(|| (1..=MANY).map(suspect), state, damaged, room);
        (kept.iter().map(|suspect| suspect.id.0).collect(), candidates.unwrap())
    }

    #[test]
    fn repeats_are_merged_and_still_counted() {
        let (kept, candidates) = chosen(|id| if id == 7000 { 5 } else { 1 + id % 2 }, 0..0);
        assert_eq!(kept, [1, 2, 7000]);
        let (first, last) = (LaunchId(1), LaunchId(MANY));
        assert_eq!(candidates, Candidates { first, last, count: MANY, first_left_out: None });
    }

    #[test]
    fn past_the_room_the_unusual_launches_and_both_ends_stay() {
        let (kept, candidates) = chosen(|id| if id == 7000 { 0 } else { id }, 4000..4001);
        assert_eq!(kept, Vec::from_iter((1..=49).chain([4000, 7000]).chain(MANY - 48..=MANY)));
        assert_eq!((candidates.last, candidates.count), (LaunchId(MANY), MANY));
        assert_eq!(candidates.first_left_out, Some(LaunchId(50)));
    }
}

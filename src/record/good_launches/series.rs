//! A series of good launches in constant memory: the last one, and since when each part has held.

use crate::capsule::{GoodLaunch, Part, Streak, Target};
use crate::cuda::Shape;
use crate::trace::LaunchId;

const SHAPE: [Part; 3] = [Part::Grid, Part::Block, Part::Shared];

/// What one launch was given.
#[derive(Clone, Default)]
pub struct Given {
    pub id: LaunchId,
    pub shape: Shape,
    pub params: Vec<u8>,
    pub targets: Vec<Target>,
}

/// The launch with which a value began, and how many of the series came before that.
#[derive(Clone, Copy, PartialEq)]
struct Start {
    id: LaunchId,
    after: u64,
}

#[derive(Clone)]
pub struct Series {
    last: Given,
    first: LaunchId,
    count: u64,
    /// For each part of `SHAPE`, and then for each word.
    starts: Vec<Start>,
}

impl Series {
    pub fn new(given: &Given) -> Self {
        let parts = SHAPE.len() + given.params.len().div_ceil(Part::WORD as usize);
        let starts = vec![Start { id: given.id, after: 0 }; parts];
        Self { last: given.clone(), first: given.id, count: 1, starts }
    }

    pub fn last(&self) -> LaunchId {
        self.last.id
    }

    /// Forgets all but the last launch.
    pub fn restart(&mut self) {
        *self = Self::new(&self.last);
    }

    pub fn push(&mut self, new: &Given) {
        let (old, start) = (&mut self.last, Start { id: new.id, after: self.count });
        if (old.shape, &old.params, &old.targets) != (new.shape, &new.params, &new.targets) {
            let (a, b) = (old.shape, new.shape);
            let shape = [a.grid != b.grid, a.block != b.block, a.shared != b.shared];
            let words = old.words().zip(new.words()).map(|(old, new)| old != new);
            for (since, differs) in self.starts.iter_mut().zip(shape.into_iter().chain(words)) {
                if differs {
                    *since = start;
                }
            }
            old.shape = new.shape;
            old.params.clone_from(&new.params);
            old.targets.clone_from(&new.targets);
        }
        old.id = new.id;
        self.count += 1;
    }

    pub fn summary(&self, same_site: bool, was_suspect: bool) -> GoodLaunch {
        let words = (0..).step_by(Part::WORD as usize).map(Part::Word);
        let parts = SHAPE.into_iter().chain(words).zip(&self.starts);
        let varied: Vec<_> = parts
            .filter(|(_, start)| start.after > 0)
            .map(|(part, start)| {
                (part, Streak { first: start.id, count: self.count - start.after })
            })
            .collect();
        let all = Streak { first: self.first, count: self.count };
        let shortest = varied.iter().map(|(_, streak)| *streak).min_by_key(|streak| streak.count);
        let Streak { first, count } = shortest.unwrap_or(all);
        let Given { id: last, shape, params, targets } = self.last.clone();
        GoodLaunch {
            first,
            last,
            count,
            shape,
            params,
            targets,
            same_site,
            was_suspect,
            all,
            varied,
        }
    }
}

/// A word as it is compared. A pointer counts for the room behind it, wherever that is.
#[derive(PartialEq)]
enum Word {
    Number(u64),
    Room(u64),
}

impl Given {
    fn words(&self) -> impl Iterator<Item = Word> {
        let mut targets = self.targets.iter().peekable();
        let offsets = (0..).step_by(Part::WORD as usize);
        self.params.chunks(Part::WORD as usize).zip(offsets).map(move |(bytes, offset)| {
            targets.next_if(|target| target.offset + 8 <= offset);
            let target = targets.peek().filter(|target| target.span().contains(offset));
            let number = bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte));
            target.map_or(Word::Number(number), |target| Word::Room(target.room()))
        })
    }
}

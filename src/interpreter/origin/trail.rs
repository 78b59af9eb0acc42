//! The instructions that went into a value.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::rc::Rc;

use crate::code::CodeLoc;
use crate::finding::Step;

/// How many links a trail may have before it is cut down to its latest steps, and how many of
/// those it keeps.
const LONGEST: u32 = 512;
const MOST_STEPS: usize = 64;

#[derive(Clone)]
pub struct Mark {
    /// Counts the instructions run in the block.
    pub time: u64,
    pub loc: CodeLoc,
    pub register: Rc<str>,
    pub value: u64,
}

#[derive(Clone, Default)]
pub struct Trail(Option<Rc<Link>>);

enum Link {
    After { mark: Mark, earlier: [Trail; 3], length: u32 },
    Compacted(Vec<Mark>),
}

impl Trail {
    pub fn new(mark: Mark, inputs: impl IntoIterator<Item = Self>) -> Self {
        let mut inputs = inputs.into_iter();
        let earlier: [Self; 3] = std::array::from_fn(|_| inputs.next().unwrap_or_default());
        let length = 1 + earlier.iter().map(Self::length).sum::<u32>();
        let trail = Self(Some(Rc::new(Link::After { mark, earlier, length })));
        if length > LONGEST { Self(Some(Rc::new(Link::Compacted(trail.latest())))) } else { trail }
    }

    fn length(&self) -> u32 {
        match self.0.as_deref() {
            Some(Link::After { length, .. }) => *length,
            Some(Link::Compacted(_)) => 1,
            None => 0,
        }
    }

    /// The latest run of each instruction, oldest first.
    fn latest(&self) -> Vec<Mark> {
        // A value that is used twice, as in each round of a hash, gives two ways to all its links.
        let (mut pending, mut seen, mut marks) = (vec![self], BTreeSet::new(), Vec::new());
        while let Some(Self(link)) = pending.pop() {
            let is_new =
                |link: &&Rc<Link>| Rc::strong_count(link) == 1 || seen.insert(Rc::as_ptr(link));
            match link.as_ref().filter(is_new).map(Rc::as_ref) {
                Some(Link::After { mark, earlier, .. }) => {
                    pending.extend(earlier);
                    marks.push(mark);
                }
                Some(Link::Compacted(kept)) => marks.extend(kept),
                None => {}
            }
        }
        marks.retain(|mark| !mark.register.is_empty());
        marks.sort_by_key(|mark| (mark.loc, Reverse(mark.time)));
        marks.dedup_by_key(|mark| mark.loc);
        marks.sort_by_key(|mark| mark.time);
        marks[marks.len().saturating_sub(MOST_STEPS)..].iter().copied().cloned().collect()
    }

    pub fn steps(&self) -> Vec<Step> {
        let step = |Mark { loc, register, value, .. }| Step {
            at: loc,
            register: register.to_string(),
            value,
        };
        self.latest().into_iter().map(step).collect()
    }
}

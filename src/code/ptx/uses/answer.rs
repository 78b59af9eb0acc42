//! The inputs of a kernel, and the use of each.

use std::collections::{BTreeMap, BTreeSet};

use crate::code::CodeLoc;

/// The bytes that are told apart.
pub(super) const WORD: u64 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Use {
    Never,
    /// Read, but only stored or used in arithmetic on data. Also what could not be followed.
    Data,
    /// Reaches a memory address, or an integer comparison that decides an address, a loop or
    /// whether memory is accessed.
    Steers,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum InputPlace {
    /// Bytes of the parameter buffer.
    Argument { offset: u32 },
    /// Memory at a constant offset from the pointer at this offset of the parameter buffer, such
    /// as a struct of settings.
    Behind { pointer: u32, offset: u64 },
    /// A module's global or constant variable.
    Variable { name: String, offset: u64 },
    /// The value that this load instruction gives.
    Loaded(CodeLoc),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Uses {
    /// By the first byte of each word.
    words: BTreeMap<InputPlace, Use>,
    /// The starts of the variables and the memory behind pointers of which any byte may be read.
    untracked: BTreeSet<InputPlace>,
}

impl Uses {
    /// The strongest use of any of the `size` bytes at `place`.
    pub fn of(&self, place: &InputPlace, size: u32) -> Use {
        let last = place.moved(|offset| offset.saturating_add(size.saturating_sub(1).into()));
        let known = self.words.range(place.word()..=last).map(|(_, &found)| found);
        let untracked = self.untracked.contains(&place.moved(|_| 0)).then_some(Use::Data);
        known.chain(untracked).max().unwrap_or(Use::Never)
    }

    pub(super) fn with_untracked(self, untracked: BTreeSet<InputPlace>) -> Self {
        Self { untracked, ..self }
    }
}

/// Each use holds for the word that its place is in. Places that are not listed are `Never`.
impl FromIterator<(InputPlace, Use)> for Uses {
    fn from_iter<I: IntoIterator<Item = (InputPlace, Use)>>(uses: I) -> Self {
        let mut words = BTreeMap::new();
        for (place, found) in uses {
            let strongest = words.entry(place.word()).or_insert(found);
            *strongest = found.max(*strongest);
        }
        Self { words, untracked: BTreeSet::new() }
    }
}

impl InputPlace {
    fn word(&self) -> Self {
        self.moved(|offset| offset - offset % WORD)
    }

    /// The place at another offset of the same memory.
    pub(super) fn moved(&self, to: impl FnOnce(u64) -> u64) -> Self {
        let mut place = self.clone();
        match &mut place {
            Self::Argument { offset } => {
                *offset = to((*offset).into()).try_into().unwrap_or(u32::MAX);
            }
            Self::Behind { offset, .. } | Self::Variable { offset, .. } => *offset = to(*offset),
            Self::Loaded(_) => {}
        }
        place
    }
}

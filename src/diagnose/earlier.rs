//! What the kernel's last launch that raised no error says about this one.

use super::clue::Clue;
use super::extent::Extent;
use super::facts::Facts;
use super::input::{Input, Storage};
use super::size_clues::filled;
use crate::capsule::{Change, GoodLaunch};
use crate::code::ptx::Use;
use crate::cuda::Dim3;
use crate::finding::{Atom, Factor};
use crate::trace::Span;

impl Facts<'_> {
    /// One that was a suspect too has finished only if this launch is the one that failed.
    fn good_launch(&self) -> Option<&GoodLaunch> {
        let good = self.case.launch()?.good.as_ref()?;
        (!good.was_suspect || self.evidence.reproduced).then_some(good)
    }

    /// Whether the bad access goes by a pointer or a size that the kernel reads from memory. What
    /// an earlier launch found there is not on record.
    pub fn goes_by_memory(&self) -> bool {
        let is_loaded = |factor: &&Factor| matches!(factor.atom, Atom::Load(_));
        self.bad.and_then(|bad| bad.base).filter(is_loaded).is_some()
            || self.involved().filter(is_loaded).any(|factor| self.input(factor).is_some())
    }

    /// The changes that can move an address. `None` if the kernel has not run before.
    fn telling_changes(&self) -> Option<Vec<Change>> {
        let matters = |change: &Change| match *change {
            Change::Number { span, .. } => {
                self.argument(span).is_some_and(|input| self.use_of(&input) == Use::Steers)
            }
            Change::Room { span, .. } => {
                let buffer = self.case.launch().and_then(|it| self.case.live_at(it.value(span)));
                buffer.is_some_and(|buffer| self.usage(buffer).is_some())
            }
            Change::Grid { .. } | Change::Block { .. } => true,
            Change::Dangling { .. } | Change::Shared { .. } => false,
        };
        self.good_launch()?;
        Some(self.case.changes()?.into_iter().filter(matters).collect())
    }

    /// For a repair that takes back every change on record. That is a witness only if the record is all
    /// that the bad access goes by.
    fn all_undone(&self) -> Clue {
        if self.goes_by_memory() { Clue::Changed } else { Clue::OnlyChange }
    }

    /// For a repair that gives these inputs other values: whether it takes back what changed.
    pub fn undoes(&self, repair: &[(&Input, u64)]) -> Option<Clue> {
        let is_undone = |change: &&Change| {
            let Change::Number { span, was, .. } = **change else { return false };
            repair.iter().any(|(input, meant)| {
                matches!(input.storage, Storage::Argument(own) if own.offset == span.offset)
                    && *meant == was
            })
        };
        let changes = self.telling_changes()?;
        match changes.iter().filter(is_undone).count() {
            0 => None,
            all if all == changes.len() => Some(self.all_undone()),
            _ => Some(Clue::Changed),
        }
    }

    /// By what whole factor an argument has grown since then, if by one.
    pub fn growth(&self, input: &Input) -> Option<u64> {
        self.telling_changes()?.into_iter().find_map(|change| {
            let Change::Number { span, was, .. } = change else { return None };
            let is_it =
                matches!(input.storage, Storage::Argument(own) if own.offset == span.offset);
            (is_it && was > 0 && input.value.is_multiple_of(was)).then(|| input.value / was)
        })
    }

    /// Whether two pointers have each other's room, and nothing else has changed.
    pub fn rooms_exchanged(&self, a: Span, b: Span) -> Option<Clue> {
        let [
            Change::Room { span: first, was, is, .. },
            Change::Room { span: second, was: other_was, is: other_is, .. },
        ] = self.telling_changes()?[..]
        else {
            return None;
        };
        let are_these = [(a, b), (b, a)].contains(&(first, second));
        (are_these && (was, is) == (other_is, other_was)).then(|| self.all_undone())
    }

    /// Whether the grid has grown while the arguments and buffers stayed as they were. The data may
    /// have grown with it, so that is no witness.
    pub fn grid_change(&self) -> Option<Clue> {
        let changes = self.telling_changes()?;
        let is_shape = |it: &Change| matches!(it, Change::Grid { .. } | Change::Block { .. });
        (!changes.is_empty() && changes.iter().all(is_shape)).then_some(Clue::Changed)
    }

    /// For a repair that gives the launch this grid: whether that is all that has changed.
    pub fn only_grid_was(&self, grid: Dim3) -> Option<Clue> {
        let is_undone =
            matches!(self.telling_changes()?[..], [Change::Grid { was, .. }] if was == grid);
        is_undone.then(|| self.all_undone())
    }

    /// Whether the overrun buffer has the room that it had.
    pub fn same_buffer(&self, extent: &Extent) -> Option<Clue> {
        let before = self.good_launch()?.target(extent.argument?.offset)?;
        (before.room() == extent.room()).then_some(Clue::CountWasRight)
    }

    /// Whether nothing but the data can have changed.
    pub fn data_change(&self) -> Option<Clue> {
        (self.telling_changes()?.is_empty() && !self.goes_by_memory()).then_some(Clue::SameLaunch)
    }

    /// Whether more data has come, and the overrun buffer alone was not allocated again for it. A
    /// buffer that has shrunk says nothing: the count, the grid or the indexes may be left over.
    pub fn buffer_change(&self, extent: &Extent) -> Option<Clue> {
        let (changes, own) = (self.telling_changes()?, extent.argument?);
        let (launch, mut siblings) = (self.case.launch()?, extent.siblings(self));
        siblings.retain(|sibling| filled(self, sibling).is_some());
        let before = self.good_launch()?.target(own.offset)?;
        let regrown = changes.iter().find_map(|change| match *change {
            Change::Room { span, was, is, .. } if is > was => {
                self.case.live_at(launch.value(span)).filter(|other| siblings.contains(other))
            }
            _ => None,
        })?;
        let is_left_behind =
            before.buffer == extent.buffer.id && extent.others_overrun(self).is_empty();
        is_left_behind.then_some(Clue::NotRegrown { sibling: regrown.id })
    }
}

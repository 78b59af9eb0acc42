//! The user's changes to a launch, and the replays that try them.

use std::time::Instant;

use anyhow::{Context, Result};

use super::state::{App, Effect, ReplayState, WhatIfReplay};
use crate::finding::{Layout, Side};
use crate::gpu::Cancel;
use crate::tui::lab::{Job, ReplayEvent};
use crate::tui::view::Pane;

impl App<'_> {
    /// The key in `changes` of the selected field.
    fn field(&self) -> Option<(usize, usize)> {
        Some((self.nav.selection.saved?, self.nav.at(Pane::Fields)))
    }

    pub(super) fn assign(&mut self, text: &str) -> Result<()> {
        let (selection, key) = (&self.nav.selection, self.field().context("there is no launch")?);
        selection.fields()[key.1].edit(selection, &selection.failure.capsule, text)?;
        self.changes.insert(key, text.to_owned());
        Ok(())
    }

    pub(super) fn reset(&mut self) {
        if self.field().and_then(|key| self.changes.remove(&key)).is_none() {
            self.complain("this has its recorded value");
        }
    }

    /// Takes the place of a replay that is still running.
    pub(super) fn replay(&mut self) -> Option<Effect> {
        let selection = self.nav.selection.clone();
        let saved = selection.saved.filter(|_| !selection.fields().is_empty())?;
        let (mut capsule, mut changes) = (selection.failure.capsule.clone(), Vec::new());
        capsule.outputs = None;
        for (&(_, field), text) in self.changes.range((saved, 0)..(saved + 1, 0)) {
            let field = &selection.fields()[field];
            capsule = capsule.edited(&[field.edit(&selection, &capsule, text).ok()?]);
            let is_whole = text.contains('=');
            changes.push(if is_whole { text.clone() } else { format!("{} = {text}", field.name) });
        }
        let tried = selection.evidence().coverage.as_ref();
        let layout = tried.map_or(Layout::Guarded(Side::After), |(layout, _)| *layout);

        self.cancel_replay();
        let cancel = Cancel::default();
        let progress = ReplayState::Running { stage: 0, cancel: cancel.clone() };
        let job = Job { capsule: capsule.clone(), layout, cancel };
        self.replays.push(WhatIfReplay {
            saved,
            changes,
            capsule,
            started: Instant::now(),
            progress,
        });
        self.nav.jump(Pane::Replays, 0);
        Some(Effect::Replay(self.replays.len() - 1, Box::new(job)))
    }

    pub fn on_replay_event(&mut self, number: usize, news: ReplayEvent) {
        let WhatIfReplay { progress, started, .. } = &mut self.replays[number];
        let ReplayState::Running { stage, .. } = progress else { return };
        match news {
            ReplayEvent::Stage(next) => *stage = next,
            ReplayEvent::Done(replayed) => {
                *progress = ReplayState::Done(replayed, started.elapsed())
            }
        }
    }
}

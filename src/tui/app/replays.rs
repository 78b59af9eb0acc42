//! The user's changes to a launch, and the replays that try them.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::{App, Effect};
use crate::capsule::Capsule;
use crate::finding::{Layout, Side};
use crate::gpu::Cancel;
use crate::replay::Replayed;
use crate::tui::lab::{Job, News};
use crate::tui::place::Pane;

pub struct Attempt {
    /// As a subject's.
    pub saved: usize,
    /// As in `stride = 16`.
    pub changes: Vec<String>,
    /// With those changes.
    pub capsule: Capsule,
    pub started: Instant,
    pub progress: Progress,
}

pub enum Progress {
    Running { stage: usize, cancel: Cancel },
    Cancelled,
    Done(Box<Replayed>, Duration),
}

impl App<'_> {
    /// The key in `changes` of the selected field.
    fn field(&self) -> Option<(usize, usize)> {
        Some((self.place.subject.saved?, self.place.at(Pane::Fields)))
    }

    pub(super) fn assign(&mut self, text: &str) -> Result<()> {
        let (subject, key) = (&self.place.subject, self.field().context("there is no launch")?);
        subject.fields()[key.1].edit(subject, &subject.failure.capsule, text)?;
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
        let subject = self.place.subject.clone();
        let saved = subject.saved.filter(|_| !subject.fields().is_empty())?;
        let (mut capsule, mut changes) = (subject.failure.capsule.clone(), Vec::new());
        capsule.outputs = None;
        for (&(_, field), text) in self.changes.range((saved, 0)..(saved + 1, 0)) {
            let field = &subject.fields()[field];
            capsule = capsule.edited(&[field.edit(&subject, &capsule, text).ok()?]);
            let is_whole = text.contains('=');
            changes.push(if is_whole { text.clone() } else { format!("{} = {text}", field.name) });
        }
        let tried = subject.evidence().coverage.as_ref();
        let layout = tried.map_or(Layout::Guarded(Side::After), |(layout, _)| *layout);

        self.cancel_replay();
        let cancel = Cancel::default();
        let progress = Progress::Running { stage: 0, cancel: cancel.clone() };
        let job = Job { capsule: capsule.clone(), layout, cancel };
        self.attempts.push(Attempt { saved, changes, capsule, started: Instant::now(), progress });
        self.place.jump(Pane::Replays, 0);
        Some(Effect::Replay(self.attempts.len() - 1, Box::new(job)))
    }

    pub fn is_replaying(&self) -> bool {
        self.attempts.last().is_some_and(|last| matches!(last.progress, Progress::Running { .. }))
    }

    pub fn cancel_replay(&mut self) {
        if let Some(last) = self.attempts.last_mut()
            && let Progress::Running { cancel, .. } = &last.progress
        {
            cancel.cancel();
            last.progress = Progress::Cancelled;
        }
    }

    pub fn hear(&mut self, number: usize, news: News) {
        let Attempt { progress, started, .. } = &mut self.attempts[number];
        let Progress::Running { stage, .. } = progress else { return };
        match news {
            News::Stage(next) => *stage = next,
            News::Done(replayed) => *progress = Progress::Done(replayed, started.elapsed()),
        }
    }
}

//! The user's changes to a launch, and the replays that try them.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::{App, Effect};
use crate::finding::{Layout, Side};
use crate::gpu::Cancel;
use crate::replay::Replayed;
use crate::tui::lab::{Job, News};
use crate::tui::place::Pane;

pub struct Attempt {
    pub finding: usize,
    /// The assignments that it was made with.
    pub changes: Vec<String>,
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
        Some((self.place.subject.finding?, self.place.at(Pane::Fields)))
    }

    /// `text` is a value for the selected field, or a whole assignment.
    pub(super) fn assign(&mut self, text: &str) -> Result<()> {
        let subject = &self.place.subject;
        let (key, launch) = self.field().zip(subject.launch()).context("there is no launch")?;
        let assignment = match text.contains('=') {
            true => text.to_owned(),
            false => format!("{} = {text}", subject.fields()[key.1].name),
        };
        launch.assignment(&assignment)?;
        self.changes.insert(key, assignment);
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
        let finding = subject.finding.filter(|_| !subject.fields().is_empty())?;
        let changes = self.changes.range((finding, 0)..(finding + 1, 0));
        let changes: Vec<_> = changes.map(|(_, change)| change.clone()).collect();
        let mut capsule = subject.failure.capsule.clone();
        for change in &changes {
            capsule = capsule.edited(&[capsule.case.launch()?.assignment(change).ok()?]);
        }
        let tried = subject.evidence().coverage.as_ref();
        let layout = tried.map_or(Layout::Guarded(Side::After), |(layout, _)| *layout);

        self.cancel_replay();
        let cancel = Cancel::default();
        let progress = Progress::Running { stage: 0, cancel: cancel.clone() };
        self.attempts.push(Attempt { finding, changes, started: Instant::now(), progress });
        self.place.jump(Pane::Replays, 0);
        Some(Effect::Replay(self.attempts.len() - 1, Box::new(Job { capsule, layout, cancel })))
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

//! The UI's state, and the moves between views that every kind of action makes.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::capsule::Capsule;
use crate::gpu::Cancel;
use crate::replay::Replayed;
use crate::tui::lab::Job;
use crate::tui::navigation::Navigation;
use crate::tui::session::Session;
use crate::tui::view::{Pane, Target, View};

pub struct App<'a> {
    pub session: &'a Session,
    pub nav: Navigation,
    /// The states that Escape goes back to, the latest last.
    pub back_stack: Vec<Navigation>,
    pub prompt: Option<Prompt>,
    /// Why the last action did nothing.
    pub notice: Option<String>,
    /// What the user typed, by a selection's `saved` number and field.
    pub changes: BTreeMap<(usize, usize), String>,
    pub replays: Vec<WhatIfReplay>,
}

/// What an action asks of the world outside.
pub enum Effect {
    Quit,
    Suspend,
    Replay(usize, Box<Job>),
}

pub struct Prompt {
    pub question: Question,
    pub text: String,
    /// Where the user was. A search moves as it is typed, and Escape undoes that.
    pub(super) origin: Navigation,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Question {
    Search,
    Filter,
    Launch,
    /// Of a byte or a value, as the contents are numbered.
    Index,
    /// For the selected field.
    Value,
}

pub struct WhatIfReplay {
    /// The `saved` number of the call that it replays.
    pub saved: usize,
    /// As in `stride = 16`.
    pub changes: Vec<String>,
    /// With those changes.
    pub capsule: Capsule,
    pub started: Instant,
    pub progress: ReplayState,
}

pub enum ReplayState {
    Running { stage: usize, cancel: Cancel },
    Cancelled,
    Done(Box<Replayed>, Duration),
}

impl<'a> App<'a> {
    pub fn new(session: &'a Session) -> Self {
        let (back_stack, prompt, notice, changes, replays) = Default::default();
        Self {
            session,
            nav: Navigation::start(session),
            back_stack,
            prompt,
            notice,
            changes,
            replays,
        }
    }

    pub(super) fn complain(&mut self, notice: &str) {
        self.notice = Some(notice.into());
    }

    pub(super) fn show(&mut self, view: View) {
        if self.nav.page.is_some() {
            self.back();
        }
        self.nav.show(self.session, view);
    }

    pub(super) fn go(&mut self, target: Target) {
        self.back_stack.push(self.nav.clone());
        self.nav.follow(self.session, target);
    }

    pub(super) fn back(&mut self) {
        let (replaying, nav) = (self.is_replaying(), &mut self.nav);
        match nav.pane() {
            Pane::Fields | Pane::Replays if replaying => self.cancel_replay(),
            Pane::Calls if nav.search.is_some() => nav.search = None,
            Pane::Calls if nav.filter.is_some() => {
                let entry = nav.entry().or(nav.selection.entry);
                nav.filter = None;
                nav.select_entry(entry.unwrap_or(0));
            }
            _ => match self.back_stack.pop() {
                Some(earlier) => *nav = earlier,
                None => nav.show(self.session, View::Diagnosis),
            },
        }
    }

    pub fn is_replaying(&self) -> bool {
        self.replays.last().is_some_and(|last| matches!(last.progress, ReplayState::Running { .. }))
    }

    pub fn cancel_replay(&mut self) {
        if let Some(last) = self.replays.last_mut()
            && let ReplayState::Running { cancel, .. } = &last.progress
        {
            cancel.cancel();
            last.progress = ReplayState::Cancelled;
        }
    }
}

//! The UI's state, and what each action does to it.

mod prompt;
mod replays;

use std::collections::BTreeMap;

pub use prompt::{Prompt, Question};
pub use replays::{Attempt, Progress};

use super::action::Action;
use super::lab::Job;
use super::numbers::Format;
use super::place::{Page, Pane, Place, Target, View};
use super::session::Session;
use crate::timeline::What;

pub struct App<'a> {
    pub session: &'a Session,
    pub place: Place,
    /// The places that Escape goes back to, the latest last.
    pub trail: Vec<Place>,
    pub prompt: Option<Prompt>,
    /// Why the last action did nothing.
    pub notice: Option<String>,
    /// What the user typed, by a subject's `saved` number and field.
    pub changes: BTreeMap<(usize, usize), String>,
    pub attempts: Vec<Attempt>,
}

/// What an action asks of the world outside.
pub enum Effect {
    Quit,
    Suspend,
    Replay(usize, Box<Job>),
}

impl<'a> App<'a> {
    pub fn new(session: &'a Session) -> Self {
        let (trail, prompt, notice, changes, attempts) = Default::default();
        Self { session, place: Place::start(session), trail, prompt, notice, changes, attempts }
    }

    pub fn apply(&mut self, action: Action) -> Option<Effect> {
        self.notice = None;
        let (session, place) = (self.session, &mut self.place);
        match action {
            Action::Quit => return Some(Effect::Quit),
            Action::Suspend => return Some(Effect::Suspend),
            _ if self.prompt.is_some() => return self.answer(action),
            Action::Help | Action::Enter if place.page.is_some() => self.back(),
            Action::Help => self.go(Target::Page(Page::Help)),
            Action::Enter => self.enter(),
            Action::Back => self.back(),
            Action::Show(view) => self.show(view),
            Action::NextView(by) => {
                let view = around(&View::ALL, &place.view, by);
                self.show(view);
            }
            // With no finding, the view has only the timeline to move in.
            Action::Move(by) if place.pane() == Pane::Chain && session.findings.is_empty() => {
                self.enter();
                self.step(by);
            }
            Action::Move(by) => self.step(by),
            Action::Wheel(pane, by) => {
                place.focus(pane);
                let is_long = matches!(pane, Pane::Calls | Pane::Contents | Pane::Ptx | Pane::Page);
                self.step(if is_long { 3 * by } else { by });
            }
            _ if place.page.is_some() => {}
            Action::Pick(pane, at) if place.pane() == pane && place.at(pane) == at => self.enter(),
            Action::Pick(pane, at) => {
                place.select(pane, at);
                place.focus(pane);
            }
            Action::Seek(entry) => place.select_entry(entry),
            Action::Sideways(by) => self.sideways(by),
            Action::NextMark(by) => self.next_mark(by),
            Action::NextProblem(by) => self.next_problem(by),
            Action::NextLaunch(by) => self.next_launch(by),
            Action::NextFormat(by) if place.view == View::Memory => {
                let offset = place.at(Pane::Contents) as u64 * place.format().row();
                place.format = Some(around(&Format::CYCLE, &place.format(), by));
                place.select_offset(session, offset);
            }
            Action::Search => self.ask_of_launches(Question::Search),
            Action::Filter if place.view == View::Code => self.fold(),
            Action::Filter => self.ask_of_launches(Question::Filter),
            Action::GoTo if place.view == View::Memory => self.ask(Question::Index),
            Action::GoTo => self.ask_of_launches(Question::Launch),
            Action::Edit => self.edit(),
            Action::Replay if place.view == View::WhatIf => return self.replay(),
            Action::Reset if place.view == View::WhatIf => self.reset(),
            _ => {}
        }
        None
    }

    fn complain(&mut self, notice: &str) {
        self.notice = Some(notice.into());
    }

    fn show(&mut self, view: View) {
        if self.place.page.is_some() {
            self.back();
        }
        self.place.show(self.session, view);
    }

    fn go(&mut self, target: Target) {
        self.trail.push(self.place.clone());
        self.place.follow(self.session, target);
    }

    fn back(&mut self) {
        let (replaying, place) = (self.is_replaying(), &mut self.place);
        match place.pane() {
            Pane::Fields | Pane::Replays if replaying => self.cancel_replay(),
            Pane::Calls if place.search.is_some() => place.search = None,
            Pane::Calls if place.filter.is_some() => {
                let entry = place.entry().or(place.subject.entry);
                place.filter = None;
                place.select_entry(entry.unwrap_or(0));
            }
            _ => match self.trail.pop() {
                Some(earlier) => *place = earlier,
                None => place.show(self.session, View::Diagnosis),
            },
        }
    }

    fn step(&mut self, by: isize) {
        let (pane, place) = (self.place.pane(), &mut self.place);
        let moved = |at: usize, len: usize| at.saturating_add_signed(by).min(len.saturating_sub(1));
        match pane {
            Pane::Page | Pane::Replays => {
                let top = &place.cursor(pane).top;
                top.set(Some(top.get().unwrap_or(0).saturating_add_signed(by)));
            }
            Pane::Bytes => {
                let rows = place.subject.rows();
                let row = rows.get(moved(place.subject.row_at(place.at(pane)), rows.len()));
                place.select(pane, row.map_or(0, |row| row.span.offset as usize));
            }
            Pane::Ptx if place.folded => {
                let rows = &place.subject.listing().slice;
                let at = rows.partition_point(|row| *row < place.at(pane));
                place.select(pane, rows[moved(at, rows.len())]);
            }
            _ => place.select(pane, moved(place.at(pane), place.len(self.session, pane))),
        }
    }

    fn fold(&mut self) {
        let place = &mut self.place;
        match place.subject.listing().fault {
            Some(fault) if place.subject.listing().slice.len() > 1 => {
                place.folded = !place.folded;
                place.jump(Pane::Ptx, fault);
                place.focus(Pane::Ptx);
            }
            _ => self.complain("no instruction is known to have formed a bad address"),
        }
    }

    fn sideways(&mut self, by: isize) {
        let (session, place) = (self.session, &mut self.place);
        match place.pane() {
            Pane::Chain if session.findings.len() > 1 => {
                let findings: Vec<_> = (0..session.findings.len()).collect();
                place.select_finding(session, around(&findings, &place.finding, by));
            }
            Pane::Bytes => place.select_byte(place.at(Pane::Bytes).saturating_add_signed(by)),
            pane => place.focus(around(place.view.panes(), &pane, by)),
        }
    }

    fn enter(&mut self) {
        match (self.place.target(self.session), self.place.pane()) {
            (Some(target), _) => self.go(target),
            (_, Pane::Calls) => self.open_call(),
            (_, Pane::Fields) => self.edit(),
            (_, Pane::Buffers) => self.place.focus(Pane::Contents),
            (_, Pane::Stack | Pane::Ptx) => self.place.focus(Pane::Source),
            (_, Pane::Bytes) => self.complain("these bytes point to no buffer"),
            (_, Pane::Contents) => self.complain("this is no pointer to a buffer"),
            _ => {}
        }
    }

    fn open_call(&mut self) {
        let (session, timeline) = (self.session, &self.session.timeline);
        let Some(entry) = self.place.entry().map(|entry| &timeline.entries[entry]) else { return };
        self.trail.push(self.place.clone());
        let view = match (entry.what, timeline.failure_of(entry)) {
            (What::Error, Some(finding)) => {
                self.place.select_finding(session, finding);
                View::Diagnosis
            }
            (What::Launch { .. }, _) => View::Parameters,
            (What::Allocation | What::Free | What::Copy { .. } | What::Fill { .. }, _) => {
                View::Memory
            }
            _ => View::Code,
        };
        self.place.show(session, view);
    }

    fn next_mark(&mut self, by: isize) {
        let (subject, place) = (self.place.subject.clone(), &mut self.place);
        match (place.view, place.search.clone()) {
            (View::Diagnosis, _) => self.sideways(by),
            (View::Launches, None) => self.next_problem(by),
            (View::Launches, Some(search)) => {
                match beyond(&search.entries, place.entry().unwrap_or(0) as u32, by) {
                    Some(entry) => place.select_entry(entry as usize),
                    None => self.complain("nothing matches"),
                }
            }
            (View::Memory, _) => {
                let (size, row) = (place.format().row(), place.at(Pane::Contents) as u64);
                let from = row * size + if by > 0 { size - 1 } else { 0 };
                match place.region().and_then(|region| beyond(&region.bad_entries, from, by)) {
                    Some(offset) => place.select_offset(self.session, offset),
                    None => self.complain("no entry of this buffer is known to be bad"),
                }
            }
            (View::Code, _) if !subject.listing().steps.is_empty() => {
                place.select(Pane::Ptx, around(&subject.listing().steps, &place.at(Pane::Ptx), by));
                place.focus(Pane::Ptx);
            }
            _ => {}
        }
    }

    fn next_problem(&mut self, by: isize) {
        match beyond(&self.session.timeline.problems, self.place.entry().unwrap_or(0), by) {
            Some(entry) if self.place.view == View::Launches => self.place.select_entry(entry),
            Some(entry) => self.go(Target::Entry(entry)),
            None => self.complain("nothing went wrong in this trace"),
        }
    }

    /// Among those that the filter lets through.
    fn next_launch(&mut self, by: isize) {
        let (session, place) = (self.session, &mut self.place);
        let (at, len) = (place.at(Pane::Calls), place.len(session, Pane::Calls));
        let rows = std::iter::successors(Some(at), |row| row.checked_add_signed(by)).skip(1);
        let mut entries = rows.take_while(|row| *row < len).filter_map(|row| place.entry_in(row));
        let Some(entry) = entries.find(|&at| session.timeline.entries[at].launch().is_some())
        else {
            return self.complain(if by > 0 {
                "no launch is later"
            } else {
                "no launch is earlier"
            });
        };
        let view = if place.view == View::Diagnosis { View::Launches } else { place.view };
        place.follow(session, Target::Entry(entry));
        place.show(session, view);
    }
}

/// The item next to `current` in a ring; the first if `current` is not in it.
fn around<T: Copy + PartialEq>(ring: &[T], current: &T, by: isize) -> T {
    let at = ring.iter().rposition(|item| item == current).map_or(0, |at| at as isize + by);
    ring[at.rem_euclid(ring.len() as isize) as usize]
}

/// The nearest of `sorted` on one side of `from`, going round at the ends.
fn beyond<T: Copy + Ord>(sorted: &[T], from: T, by: isize) -> Option<T> {
    let before = &sorted[..sorted.partition_point(|item| *item < from)];
    let after = &sorted[sorted.partition_point(|item| *item <= from)..];
    if by > 0 { after.first().or(sorted.first()) } else { before.last().or(sorted.last()) }.copied()
}

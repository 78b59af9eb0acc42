//! What each action does to the UI's state.

mod prompt;
mod replays;
mod ring;
mod state;

use ring::{around, beyond};
pub use state::{App, Effect, Prompt, Question, ReplayState, WhatIfReplay};

use super::action::Action;
use super::numbers::NumberFormat;
use super::view::{Page, Pane, Target, View};
use crate::timeline::EntryKind;

impl App<'_> {
    pub fn apply(&mut self, action: Action) -> Option<Effect> {
        self.notice = None;
        let (session, nav) = (self.session, &mut self.nav);
        match action {
            Action::Quit => return Some(Effect::Quit),
            Action::Suspend => return Some(Effect::Suspend),
            _ if self.prompt.is_some() => return self.answer(action),
            Action::Help | Action::Enter if nav.page.is_some() => self.back(),
            Action::Help => self.go(Target::Page(Page::Help)),
            Action::Enter => self.enter(),
            Action::Back => self.back(),
            Action::Show(view) => self.show(view),
            Action::NextView(by) => {
                let view = around(&View::ALL, &nav.view, by);
                self.show(view);
            }
            // With no finding, the view has only the timeline to move in.
            Action::Move(by) if nav.pane() == Pane::Chain && session.findings.is_empty() => {
                self.enter();
                self.step(by);
            }
            Action::Move(by) => self.step(by),
            Action::Wheel(pane, by) => {
                nav.focus(pane);
                let is_long = matches!(pane, Pane::Calls | Pane::Contents | Pane::Ptx | Pane::Page);
                self.step(if is_long { 3 * by } else { by });
            }
            _ if nav.page.is_some() => {}
            Action::Pick(pane, at) if nav.pane() == pane && nav.at(pane) == at => self.enter(),
            Action::Pick(pane, at) => {
                nav.select(pane, at);
                nav.focus(pane);
            }
            Action::Seek(entry) => nav.select_entry(entry),
            Action::Sideways(by) => self.sideways(by),
            Action::NextMark(by) => self.next_mark(by),
            Action::NextProblem(by) => self.next_problem(by),
            Action::NextLaunch(by) => self.next_launch(by),
            Action::NextFormat(by) if nav.view == View::Memory => {
                let offset = nav.at(Pane::Contents) as u64 * nav.format().row();
                nav.format = Some(around(&NumberFormat::CYCLE, &nav.format(), by));
                nav.select_offset(session, offset);
            }
            Action::Search => self.ask_of_launches(Question::Search),
            Action::Filter if nav.view == View::Code => self.fold(),
            Action::Filter => self.ask_of_launches(Question::Filter),
            Action::GoTo if nav.view == View::Memory => self.ask(Question::Index),
            Action::GoTo => self.ask_of_launches(Question::Launch),
            Action::Edit => self.edit(),
            Action::Replay if nav.view == View::WhatIf => return self.replay(),
            Action::Reset if nav.view == View::WhatIf => self.reset(),
            _ => {}
        }
        None
    }

    fn step(&mut self, by: isize) {
        let (pane, nav) = (self.nav.pane(), &mut self.nav);
        let moved = |at: usize, len: usize| at.saturating_add_signed(by).min(len.saturating_sub(1));
        match pane {
            Pane::Page | Pane::Replays => {
                let top = &nav.cursor(pane).top;
                top.set(Some(top.get().unwrap_or(0).saturating_add_signed(by)));
            }
            Pane::Bytes => {
                let rows = nav.selection.rows();
                let row = rows.get(moved(nav.selection.row_at(nav.at(pane)), rows.len()));
                nav.select(pane, row.map_or(0, |row| row.span.offset as usize));
            }
            Pane::Ptx if nav.folded => {
                let rows = &nav.selection.listing().slice;
                let at = rows.partition_point(|row| *row < nav.at(pane));
                nav.select(pane, rows[moved(at, rows.len())]);
            }
            _ => nav.select(pane, moved(nav.at(pane), nav.len(self.session, pane))),
        }
    }

    fn fold(&mut self) {
        let nav = &mut self.nav;
        match nav.selection.listing().fault {
            Some(fault) if nav.selection.listing().slice.len() > 1 => {
                nav.folded = !nav.folded;
                nav.jump(Pane::Ptx, fault);
                nav.focus(Pane::Ptx);
            }
            _ => self.complain("no instruction is known to have formed a bad address"),
        }
    }

    fn sideways(&mut self, by: isize) {
        let (session, nav) = (self.session, &mut self.nav);
        match nav.pane() {
            Pane::Chain if session.findings.len() > 1 => {
                let findings: Vec<_> = (0..session.findings.len()).collect();
                nav.select_finding(session, around(&findings, &nav.finding, by));
            }
            Pane::Bytes => nav.select_byte(nav.at(Pane::Bytes).saturating_add_signed(by)),
            pane => nav.focus(around(nav.view.panes(), &pane, by)),
        }
    }

    fn enter(&mut self) {
        match (self.nav.target(self.session), self.nav.pane()) {
            (Some(target), _) => self.go(target),
            (_, Pane::Calls) => self.open_call(),
            (_, Pane::Fields) => self.edit(),
            (_, Pane::Buffers) => self.nav.focus(Pane::Contents),
            (_, Pane::Stack | Pane::Ptx) => self.nav.focus(Pane::Source),
            (_, Pane::Bytes) => self.complain("these bytes point to no buffer"),
            (_, Pane::Contents) => self.complain("this is no pointer to a buffer"),
            _ => {}
        }
    }

    fn open_call(&mut self) {
        let (session, timeline) = (self.session, &self.session.timeline);
        let Some(entry) = self.nav.entry().map(|entry| &timeline.entries[entry]) else { return };
        self.back_stack.push(self.nav.clone());
        let view = match (entry.kind, timeline.failure_of(entry)) {
            (EntryKind::Error, Some(finding)) => {
                self.nav.select_finding(session, finding);
                View::Diagnosis
            }
            (EntryKind::Launch { .. }, _) => View::Parameters,
            (
                EntryKind::Allocation
                | EntryKind::Free
                | EntryKind::Copy { .. }
                | EntryKind::Fill { .. },
                _,
            ) => View::Memory,
            _ => View::Code,
        };
        self.nav.show(session, view);
    }

    fn next_mark(&mut self, by: isize) {
        let (selection, nav) = (self.nav.selection.clone(), &mut self.nav);
        match (nav.view, nav.search.clone()) {
            (View::Diagnosis, _) => self.sideways(by),
            (View::Launches, None) => self.next_problem(by),
            (View::Launches, Some(search)) => {
                match beyond(&search.entries, nav.entry().unwrap_or(0) as u32, by) {
                    Some(entry) => nav.select_entry(entry as usize),
                    None => self.complain("nothing matches"),
                }
            }
            (View::Memory, _) => {
                let (size, row) = (nav.format().row(), nav.at(Pane::Contents) as u64);
                let from = row * size + if by > 0 { size - 1 } else { 0 };
                match nav.region().and_then(|region| beyond(&region.bad_entries, from, by)) {
                    Some(offset) => nav.select_offset(self.session, offset),
                    None => self.complain("no entry of this buffer is known to be bad"),
                }
            }
            (View::Code, _) if !selection.listing().steps.is_empty() => {
                nav.select(Pane::Ptx, around(&selection.listing().steps, &nav.at(Pane::Ptx), by));
                nav.focus(Pane::Ptx);
            }
            _ => {}
        }
    }

    fn next_problem(&mut self, by: isize) {
        match beyond(&self.session.timeline.problems, self.nav.entry().unwrap_or(0), by) {
            Some(entry) if self.nav.view == View::Launches => self.nav.select_entry(entry),
            Some(entry) => self.go(Target::Entry(entry)),
            None => self.complain("nothing went wrong in this trace"),
        }
    }

    /// Among those that the filter lets through.
    fn next_launch(&mut self, by: isize) {
        let (session, nav) = (self.session, &mut self.nav);
        let (at, len) = (nav.at(Pane::Calls), nav.len(session, Pane::Calls));
        let rows = std::iter::successors(Some(at), |row| row.checked_add_signed(by)).skip(1);
        let mut entries = rows.take_while(|row| *row < len).filter_map(|row| nav.entry_in(row));
        let Some(entry) = entries.find(|&at| session.timeline.entries[at].launch().is_some())
        else {
            return self.complain(if by > 0 {
                "no launch is later"
            } else {
                "no launch is earlier"
            });
        };
        let view = if nav.view == View::Diagnosis { View::Launches } else { nav.view };
        nav.follow(session, Target::Entry(entry));
        nav.show(session, view);
    }
}

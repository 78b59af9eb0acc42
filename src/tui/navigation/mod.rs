//! Where the user is: the view, the call that it is about, and each pane's cursor.
//!
//! It is a small value. Following a link makes a new one, and going back restores the old.

mod follow;

use std::cell::Cell;
use std::rc::Rc;

use super::numbers::NumberFormat;
use super::selection::{ChainLink, Field, LinkRole, Region, Selection};
use super::session::Session;
use super::view::{Page, Pane, View};
use crate::code::ptx::SourceLine;
use crate::symbols::Frame;
use crate::timeline::Timeline;
use crate::trace::StackId;

#[derive(Clone, Default)]
pub struct Cursor {
    pub at: usize,
    /// The first row on the screen, which only drawing can decide. `None` centres the cursor.
    pub top: Cell<Option<usize>>,
}

/// The entries that match a regex.
pub struct Matches {
    pub pattern: String,
    pub entries: Vec<u32>,
}

#[derive(Clone)]
pub struct Navigation {
    pub view: View,
    pub page: Option<Page>,
    /// The one that the Diagnosis view shows.
    pub finding: usize,
    pub selection: Rc<Selection>,
    pub filter: Option<Rc<Matches>>,
    pub search: Option<Rc<Matches>>,
    /// `None` until the user chooses one.
    pub format: Option<NumberFormat>,
    /// The one that the Code view shows.
    pub stack: Option<StackId>,
    /// The file in the Source pane.
    pub file: Option<String>,
    /// Whether the PTX pane has only the instructions that formed the address.
    pub folded: bool,
    focus: [Pane; View::ALL.len()],
    cursors: [Cursor; Pane::Page as usize + 1],
    /// The Code view's cursors are set when it is first shown, since that means reading the PTX.
    code_is_set: bool,
}

impl Navigation {
    /// On the first finding; or else on a launch that was running or captured, or on the last.
    pub fn start(session: &Session) -> Self {
        let Timeline { entries, report, .. } = &session.timeline;
        let captured = report.captures.iter().map(|capture| &capture.case);
        let mut notable = report.in_flight.iter().map(|it| &it.case).chain(captured);
        let mut last = || {
            let found = notable.find_map(|case| session.timeline.find(case, case.now()));
            found.or_else(|| entries.iter().rposition(|it| it.launch().is_some())).unwrap_or(0)
        };
        let selection =
            session.findings.first().cloned().unwrap_or_else(|| session.selection(last()));
        let (page, finding, filter, search, format, stack, file, cursors) = Default::default();
        let mut nav = Self {
            view: View::Diagnosis,
            page,
            finding,
            selection: selection.clone(),
            filter,
            search,
            format,
            stack,
            file,
            focus: View::ALL.map(|view| view.panes()[0]),
            cursors,
            folded: false,
            code_is_set: false,
        };
        nav.reset_for(selection);
        nav.select_finding(session, 0);
        nav
    }

    pub fn cursor(&self, pane: Pane) -> &Cursor {
        &self.cursors[pane as usize]
    }

    pub fn at(&self, pane: Pane) -> usize {
        self.cursor(pane).at
    }

    pub fn pane(&self) -> Pane {
        if self.page.is_some() { Pane::Page } else { self.focus[self.view as usize] }
    }

    pub fn len(&self, session: &Session, pane: Pane) -> usize {
        let selection = &self.selection;
        match pane {
            Pane::Chain => self.chain(session).len(),
            Pane::Calls => {
                self.filter.as_ref().map_or(session.timeline.entries.len(), |by| by.entries.len())
            }
            Pane::Bytes => selection.size(),
            Pane::Buffers => selection.regions().len(),
            Pane::History => {
                self.region().map_or(0, |region| region.history(selection.case()).len())
            }
            Pane::Contents => {
                let buffer = self.region().and_then(|region| region.buffer.as_ref());
                buffer.map_or(0, |buffer| buffer.size.div_ceil(self.format().row()) as usize)
            }
            Pane::Source => self.source().len(),
            Pane::Ptx => selection.listing().ptx.len(),
            Pane::Stack => self.frames().len(),
            Pane::Fields => selection.fields().len(),
            // These scroll, and have no rows to select.
            Pane::Replays | Pane::Page => 0,
        }
    }

    pub fn chain<'a>(&self, session: &'a Session) -> &'a [ChainLink] {
        session.findings.get(self.finding).map_or(&[], |found| found.chain(&session.timeline))
    }

    /// The entry in this row of the Launches view.
    pub fn entry_in(&self, row: usize) -> Option<usize> {
        self.filter.as_ref().map_or(Some(row), |by| Some(*by.entries.get(row)? as usize))
    }

    pub fn entry(&self) -> Option<usize> {
        self.entry_in(self.at(Pane::Calls))
    }

    pub fn region(&self) -> Option<&Region> {
        self.selection.regions().get(self.at(Pane::Buffers))
    }

    pub fn format(&self) -> NumberFormat {
        self.format.or(self.region().map(|region| region.format)).unwrap_or(NumberFormat::Hex)
    }

    pub fn frames(&self) -> &[Frame] {
        self.stack.and_then(|stack| self.selection.case().stacks.get(&stack)).map_or(&[], |all| all)
    }

    /// The lines of the Source pane's file that are on record.
    pub fn source(&self) -> Vec<(u32, &str)> {
        let lines = self.file.as_ref().and_then(|file| self.selection.case().sources.get(file));
        lines.into_iter().flatten().map(|(number, text)| (*number, text.as_str())).collect()
    }

    /// The line under the Source pane's cursor.
    pub fn source_line(&self) -> Option<SourceLine> {
        let line = self.source().get(self.at(Pane::Source))?.0;
        Some(SourceLine { file: self.file.clone()?, line })
    }

    /// Gives a pane of this view the focus.
    pub fn focus(&mut self, pane: Pane) {
        if self.view.panes().contains(&pane) {
            self.focus[self.view as usize] = pane;
            self.align_with(pane);
        }
    }

    /// Moves a pane's cursor, and those that follow it.
    pub fn select(&mut self, pane: Pane, at: usize) {
        let moved = std::mem::replace(&mut self.cursors[pane as usize].at, at) != at;
        if pane == Pane::Buffers && moved {
            self.reset_buffer();
        }
        self.align_with(pane);
    }

    /// As `select`, for a row that may be far away.
    pub fn jump(&mut self, pane: Pane, at: usize) {
        self.select(pane, at);
        self.cursor(pane).top.set(None);
    }

    /// Drops a filter that would hide it.
    pub fn select_entry(&mut self, entry: usize) {
        let row =
            self.filter.as_ref().and_then(|by| by.entries.binary_search(&(entry as u32)).ok());
        self.filter.take_if(|_| row.is_none());
        self.jump(Pane::Calls, row.unwrap_or(entry));
    }

    pub fn select_finding(&mut self, session: &Session, finding: usize) {
        let Some(selection) = session.findings.get(finding) else { return };
        self.finding = finding;
        let chain = self.chain(session);
        let guilty = chain.iter().position(|link| link.role == LinkRole::Guilty);
        let last_step = || chain.iter().rposition(|link| link.role == LinkRole::Step);
        self.cursors[Pane::Chain as usize] =
            Cursor { at: guilty.or_else(last_step).unwrap_or(0), top: Some(0).into() };
        self.set_selection(selection.clone());
    }

    pub fn set_selection(&mut self, selection: Rc<Selection>) {
        if !Rc::ptr_eq(&selection, &self.selection) {
            self.reset_for(selection);
        }
    }

    fn reset_for(&mut self, selection: Rc<Selection>) {
        self.cursors[Pane::Bytes as usize..].fill(Cursor::default());
        self.selection = selection.clone();
        if let Some(entry) = selection.entry.filter(|&entry| Some(entry) != self.entry()) {
            self.select_entry(entry);
        }
        (self.code_is_set, self.folded) = (false, false);
        self.reset_buffer();
        if let Some(guilty) = selection.finding().argument {
            self.select_byte(guilty.offset as usize);
            self.select_field(guilty.offset);
        }
    }

    /// Or the last one, if the parameter buffer is shorter.
    pub fn select_byte(&mut self, offset: usize) {
        self.select(Pane::Bytes, offset.min(self.selection.size().saturating_sub(1)));
    }

    /// The field of the What if view that holds this byte.
    pub fn select_field(&mut self, offset: u32) {
        let mut spans = self.selection.fields().iter().map(Field::span);
        if let Some(field) = spans.position(|span| span.is_some_and(|span| span.contains(offset))) {
            self.select(Pane::Fields, field);
        }
    }

    fn reset_buffer(&mut self) {
        self.format = None;
        let loaded = self.region().and_then(|region| region.loaded.clone());
        self.jump(Pane::Contents, (loaded.unwrap_or(0..0).start / self.format().row()) as usize);
        let history = self.region().map(|region| region.history(self.selection.case()));
        let (history, blame) = (history.unwrap_or_default(), &self.selection.finding().blame);
        let blame = blame.as_ref().map(|blame| blame.stack);
        let blamed = history.iter().rposition(|deed| blame.is_some() && deed.0.stack == blame);
        self.jump(Pane::History, blamed.unwrap_or(history.len().saturating_sub(1)));
    }

    /// The other views are about the call that was selected, or about the finding that was shown.
    pub fn show(&mut self, session: &Session, view: View) {
        match (self.view, view) {
            (_, View::Diagnosis | View::Launches) => {}
            (View::Launches, _) => {
                if let Some(entry) = self.entry().filter(|&at| Some(at) != self.selection.entry) {
                    self.set_selection(session.selection(entry));
                }
            }
            (View::Diagnosis, _) => {
                if let Some(selection) = session.findings.get(self.finding) {
                    self.set_selection(selection.clone());
                }
            }
            _ => {}
        }
        (self.view, self.page) = (view, None);
        if view == View::Code && !std::mem::replace(&mut self.code_is_set, true) {
            self.show_stack(self.selection.case().origin());
            self.show_kernel();
        }
    }

    /// In the selected buffer's contents.
    pub fn select_offset(&mut self, session: &Session, offset: u64) {
        let last = self.len(session, Pane::Contents).saturating_sub(1);
        self.jump(Pane::Contents, last.min((offset / self.format().row()) as usize));
        self.focus(Pane::Contents);
    }

    fn show_kernel(&mut self) {
        let listing = self.selection.listing();
        let pane = if listing.ptx.is_empty() { Pane::Stack } else { Pane::Ptx };
        let first = || listing.ptx.iter().position(|instruction| instruction.source.is_some());
        let row = listing.fault.or_else(first).unwrap_or(0);
        self.file = None;
        self.jump(Pane::Ptx, row);
        self.focus(pane);
    }

    fn show_stack(&mut self, stack: Option<StackId>) {
        self.stack = stack;
        self.jump(Pane::Stack, self.frames().iter().position(|frame| frame.user).unwrap_or(0));
        self.focus(Pane::Stack);
    }

    /// Keeps the panes of the Code view on the same line as the one that leads.
    fn align_with(&mut self, leader: Pane) {
        let selection = self.selection.clone();
        let (file, line) = match leader {
            Pane::Ptx => {
                let instruction = selection.listing().ptx.get(self.at(Pane::Ptx));
                let source = instruction.and_then(|instruction| instruction.source.clone());
                let start = || selection.launch()?.source.clone();
                source.or_else(start).map(|source| (source.file, source.line)).unzip()
            }
            Pane::Stack => {
                let frame = self.frames().get(self.at(Pane::Stack));
                frame.map_or((None, None), |frame| (frame.file.clone(), frame.line))
            }
            Pane::Source => {
                let (ptx, line) = (&selection.listing().ptx, self.source_line());
                let from_it = |row: &usize| line.is_some() && ptx[*row].source == line;
                let current = (self.at(Pane::Ptx)..ptx.len()).take(1);
                if let Some(row) = current.chain(0..ptx.len()).find(from_it) {
                    self.cursors[Pane::Ptx as usize].at = row;
                }
                return;
            }
            _ => return,
        };
        if self.file != file {
            self.cursor(Pane::Source).top.set(None);
        }
        self.file = file;
        let row = self.source().iter().position(|(number, _)| Some(*number) == line);
        self.file.take_if(|_| row.is_none());
        self.cursors[Pane::Source as usize].at = row.unwrap_or(0);
    }
}

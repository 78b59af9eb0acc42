//! Finds the target of the selected row, and goes to a target.

use super::Navigation;
use crate::capsule::Case;
use crate::trace::Span;
use crate::tui::numbers::NumberFormat;
use crate::tui::session::Session;
use crate::tui::view::{Pane, Target, View};

impl Navigation {
    /// Where Enter would lead, if it leads to a link's target.
    pub fn target(&self, session: &Session) -> Option<Target> {
        let (timeline, selection) = (&session.timeline, &self.selection);
        let (case, at) = (selection.case(), self.at(self.pane()));
        match self.pane() {
            Pane::Chain if session.findings.is_empty() => selection.entry.map(Target::Entry),
            Pane::Chain => self.chain(session).get(at)?.target,
            Pane::Bytes => {
                let starts = [at as u32, selection.rows().get(selection.row_at(at))?.span.offset];
                let word = |offset| Some(selection.launch()?.value(Span { offset, size: 8 }));
                starts.into_iter().find_map(|offset| pointee(case, word(offset)?))
            }
            Pane::History => {
                let (moment, ..) = *self.region()?.history(case).get(at)?;
                timeline.find(case, moment.seq).map(Target::Entry)
            }
            Pane::Contents if self.format() == NumberFormat::Pointer => {
                let memory = selection.memory();
                pointee(case, memory.number(self.region()?.buffer.as_ref()?.id, 8 * at as u64, 8)?)
            }
            _ => None,
        }
    }

    pub fn follow(&mut self, session: &Session, target: Target) {
        match target {
            Target::Entry(entry) => {
                self.show(session, View::Launches);
                self.select_entry(entry);
            }
            Target::Byte(offset) => {
                self.show(session, View::Parameters);
                self.select_byte(offset as usize);
            }
            Target::Fault => {
                self.show(session, View::Memory);
                self.jump(Pane::Buffers, 0);
                self.focus(Pane::Buffers);
            }
            Target::Cell(id, offset) => {
                self.show(session, View::Memory);
                let mut buffers = self.selection.regions().iter().map(|region| &region.buffer);
                let row = buffers.position(|found| found.as_ref().is_some_and(|one| one.id == id));
                self.jump(Pane::Buffers, row.unwrap_or(0));
                self.select_offset(session, offset);
            }
            Target::Kernel => {
                self.show(session, View::Code);
                self.show_kernel();
            }
            Target::Stack(stack) => {
                self.show(session, View::Code);
                self.show_stack(Some(stack));
            }
            Target::Replays => self.show(session, View::WhatIf),
            Target::Page(page) => {
                self.page = Some(page);
                self.jump(Pane::Page, 0);
            }
        }
    }
}

fn pointee(case: &Case, pointer: u64) -> Option<Target> {
    let buffer = case.freed_at(pointer).or_else(|| case.live_at(pointer))?;
    Some(Target::Cell(buffer.id, pointer - buffer.address.0))
}

//! The line at the foot in which the user types a regex, a number or a value.

use std::rc::Rc;

use anyhow::{Context, Result, anyhow, ensure};
use regex::RegexBuilder;

use super::{App, Effect, beyond};
use crate::capsule::{bytes, count};
use crate::trace::LaunchId;
use crate::tui::action::Action;
use crate::tui::numbers;
use crate::tui::place::{Matches, Pane, Place, Target, View};

pub struct Prompt {
    pub question: Question,
    pub text: String,
    /// Where the user was. A search moves as it is typed, and Escape undoes that.
    origin: Place,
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

impl App<'_> {
    pub(super) fn ask(&mut self, question: Question) {
        self.prompt = Some(Prompt { question, text: String::new(), origin: self.place.clone() });
    }

    pub(super) fn ask_of_launches(&mut self, question: Question) {
        self.show(View::Launches);
        self.ask(question);
    }

    pub(super) fn answer(&mut self, action: Action) -> Option<Effect> {
        let mut prompt = self.prompt.take()?;
        match action {
            Action::Type(letter) => prompt.text.push(letter),
            Action::Erase => _ = prompt.text.pop(),
            Action::EraseAll => prompt.text.clear(),
            Action::Back => {
                self.place = prompt.origin;
                return None;
            }
            _ => {}
        }
        let (text, done) = (prompt.text.trim(), action == Action::Enter);
        let outcome = match prompt.question {
            Question::Search | Question::Filter => self.narrow(&prompt),
            _ if !done || text.is_empty() => Ok(()),
            Question::Launch => self.go_to_launch(text),
            Question::Index => self.go_to_index(text),
            Question::Value => match self.assign(text) {
                Ok(()) => return self.replay(),
                refused => refused,
            },
        };
        self.notice = outcome.err().map(|error| format!("{error:#}"));
        self.prompt = (!done || self.notice.is_some()).then_some(prompt);
        None
    }

    fn narrow(&mut self, Prompt { question, text, origin }: &Prompt) -> Result<()> {
        // Case matters only once the user types a capital.
        let lower = !text.contains(char::is_uppercase);
        let regex = RegexBuilder::new(text).case_insensitive(lower).build().map_err(|error| {
            let words = error.to_string();
            anyhow!("{}", words.lines().last().unwrap_or_default().trim_start_matches("error: "))
        })?;
        self.place = origin.clone();
        let (place, from) = (&mut self.place, origin.entry().unwrap_or(0));
        let mut entries = (!text.is_empty()).then(|| self.session.timeline.matching(&regex));
        if let (Question::Search, Some(entries), Some(shown)) =
            (question, &mut entries, &origin.filter)
        {
            let mut shown = shown.entries.iter().peekable();
            entries.retain(|entry| {
                while shown.next_if(|other| *other < entry).is_some() {}
                shown.peek() == Some(&entry)
            });
        }
        let nearest = entries.as_ref().map_or(Some(from as u32), |entries| {
            let here = entries.binary_search(&(from as u32)).is_ok().then_some(from as u32);
            here.or_else(|| beyond(entries, from as u32, 1))
        });
        let matches = entries.map(|entries| Rc::new(Matches { pattern: text.clone(), entries }));
        match question {
            Question::Search => place.search = matches,
            _ => (place.filter, place.search) = (matches, None),
        }
        place.select_entry(nearest.context("nothing matches")? as usize);
        Ok(())
    }

    fn go_to_launch(&mut self, text: &str) -> Result<()> {
        let id = text.parse().ok().with_context(|| format!("`{text}` is not a launch's number"))?;
        let entries = &self.session.timeline.entries;
        let process = self.place.entry().map_or(0, |entry| entries[entry].process);
        let found = self.session.timeline.launch(process, LaunchId(id));
        self.place.select_entry(found.with_context(|| format!("launch {id} is not on record"))?);
        Ok(())
    }

    fn go_to_index(&mut self, text: &str) -> Result<()> {
        let unit = u64::from(self.place.format().size());
        let (index, size) = (numbers::size(text)?, self.place.region().map_or(0, |it| it.size));
        let all = if unit == 1 { bytes(size) } else { count(size / unit, "value") };
        ensure!(index < size / unit, "the buffer has only {all}");
        let offset = index * unit;
        self.place.select_offset(self.session, offset);
        Ok(())
    }

    /// Asks for a new value of the argument that is selected, or else of the guilty one.
    pub(super) fn edit(&mut self) {
        let byte = (self.place.view == View::Parameters).then(|| self.place.at(Pane::Bytes));
        if self.place.view != View::WhatIf {
            self.go(Target::Replays);
        }
        if let Some(byte) = byte {
            self.place.select_field(byte as u32);
        }
        self.place.focus(Pane::Fields);
        if !self.place.subject.fields().is_empty() {
            self.ask(Question::Value);
        }
    }
}

//! The line at the foot in which the user types a regex, a number or a value.

use std::rc::Rc;

use anyhow::{Context, Result, anyhow, ensure};
use regex::RegexBuilder;

use super::ring::beyond;
use super::state::{App, Effect, Prompt, Question};
use crate::capsule::parse_size;
use crate::capsule::{bytes, count};
use crate::trace::LaunchId;
use crate::tui::action::Action;
use crate::tui::navigation::Matches;
use crate::tui::search;
use crate::tui::view::{Pane, Target, View};

impl App<'_> {
    pub(super) fn ask(&mut self, question: Question) {
        self.prompt = Some(Prompt { question, text: String::new(), origin: self.nav.clone() });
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
                self.nav = prompt.origin;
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
        self.nav = origin.clone();
        let (nav, from) = (&mut self.nav, origin.entry().unwrap_or(0));
        let mut entries =
            (!text.is_empty()).then(|| search::matching(&self.session.timeline, &regex));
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
            Question::Search => nav.search = matches,
            _ => (nav.filter, nav.search) = (matches, None),
        }
        nav.select_entry(nearest.context("nothing matches")? as usize);
        Ok(())
    }

    fn go_to_launch(&mut self, text: &str) -> Result<()> {
        let id = text.parse().ok().with_context(|| format!("`{text}` is not a launch's number"))?;
        let entries = &self.session.timeline.entries;
        let process = self.nav.entry().map_or(0, |entry| entries[entry].process);
        let found = self.session.timeline.launch(process, LaunchId(id));
        self.nav.select_entry(found.with_context(|| format!("launch {id} is not on record"))?);
        Ok(())
    }

    fn go_to_index(&mut self, text: &str) -> Result<()> {
        let unit = u64::from(self.nav.format().size());
        let (index, size) = (parse_size(text)?, self.nav.region().map_or(0, |it| it.size));
        let all = if unit == 1 { bytes(size) } else { count(size / unit, "value") };
        ensure!(index < size / unit, "the buffer has only {all}");
        let offset = index * unit;
        self.nav.select_offset(self.session, offset);
        Ok(())
    }

    /// Asks for a new value of the argument that is selected, or else of the guilty one.
    pub(super) fn edit(&mut self) {
        let byte = (self.nav.view == View::Parameters).then(|| self.nav.at(Pane::Bytes));
        if self.nav.view != View::WhatIf {
            self.go(Target::Replays);
        }
        if let Some(byte) = byte {
            self.nav.select_field(byte as u32);
        }
        self.nav.focus(Pane::Fields);
        if !self.nav.selection.fields().is_empty() {
            self.ask(Question::Value);
        }
    }
}

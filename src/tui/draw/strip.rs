//! One row of a picture, which is drawn column by column.

use std::ops::Range;

use ratatui::style::Style;
use ratatui::text::Span;

use super::text::{Line, clip, fit, join, row, span};
use super::theme::{self, FAINT, PLAIN};

/// The columns at the left that say what each row shows.
pub const CAPTION: usize = 10;

/// What is drawn later covers what is there.
pub struct Strip(Vec<(Style, char)>);

impl Strip {
    pub fn new(width: usize, style: Style, filler: char) -> Self {
        Self(vec![(style, filler); width])
    }

    pub fn fill(&mut self, columns: Range<usize>, style: Style, sign: char) {
        self.0
            .iter_mut()
            .take(columns.end)
            .skip(columns.start)
            .for_each(|cell| *cell = (style, sign));
    }

    pub fn write(&mut self, column: usize, style: Style, text: &str) {
        // Each cell is one column, so a wider letter cannot be shown here.
        let narrow = |c: char| if Span::raw(c.to_string()).width() == 1 { c } else { '?' };
        self.0
            .iter_mut()
            .skip(column)
            .zip(text.chars())
            .for_each(|(cell, c)| *cell = (style, narrow(c)));
    }

    /// Writes the first of `texts` that fits in the middle of `columns`.
    pub fn label(&mut self, columns: Range<usize>, style: Style, texts: &[&str]) {
        let spare = |text: &&str| {
            Some((columns.len().checked_sub(text.chars().count())?, text.to_string()))
        };
        if let Some((spare, text)) = texts.iter().find_map(spare) {
            self.write(columns.start + spare / 2, style, &text);
        }
    }

    /// Writes as near `column` as it fits, unless something is there.
    pub fn note(&mut self, column: usize, style: Style, text: &str) {
        let length = text.chars().count();
        let column = column.min(self.0.len().saturating_sub(length));
        let mut around = self.0.iter().take(column + length + 1).skip(column.saturating_sub(1));
        if around.all(|(_, c)| *c == ' ') {
            self.write(column, style, text);
        }
    }

    /// A filled stretch with an edge at its left, so that two that touch are told apart.
    pub fn block(&mut self, columns: Range<usize>, colour: Style, name: &str) {
        let (style, inside) = (theme::filled(colour), columns.start + 1..columns.end);
        self.fill(columns.clone(), style, ' ');
        self.write(columns.start, style, "▏");
        let number = name.strip_prefix("allocation ").unwrap_or(name);
        let cut = clip(row![PLAIN => name], inside.len()).to_string();
        self.label(inside, style.bold(), &[name, number, if cut == "…" { "" } else { &cut }]);
    }

    /// Whether one of `signs` is in this column or next to it.
    pub fn is_near(&self, column: usize, signs: &[char]) -> bool {
        self.0.iter().skip(column.saturating_sub(1)).take(3).any(|(_, c)| signs.contains(c))
    }

    pub fn line(self) -> Line {
        let run =
            |run: &[(Style, char)]| span(run[0].0, &run.iter().map(|(_, c)| c).collect::<String>());
        self.0.chunk_by(|a, b| a.0 == b.0).map(run).collect()
    }

    pub fn captioned(self, caption: &str) -> Line {
        join([fit(row![FAINT => caption], CAPTION), self.line()])
    }
}

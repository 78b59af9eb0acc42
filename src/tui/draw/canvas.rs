//! Panels and lists, and a record of what a click on each would do.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Margin, Rect};
use ratatui::style::Style;
use ratatui::widgets::{Block, BorderType, Widget};

use super::text::{Line, clip, join, prose, row, wrap};
use super::theme::{ACCENT, BOLD, FAINT, KEY, PLAIN, SELECTED};
use crate::tui::action::{Action, Targets};
use crate::tui::navigation::{Cursor, Navigation};
use crate::tui::view::Pane;

pub struct Canvas<'a> {
    pub buffer: &'a mut Buffer,
    pub targets: Targets,
    /// `None` in a preview.
    pub focus: Option<Pane>,
}

/// The inside of a panel.
#[derive(Clone, Copy)]
pub struct Panel {
    pub area: Rect,
    pane: Option<Pane>,
}

impl Panel {
    pub fn width(self) -> usize {
        self.area.width.into()
    }

    pub fn height(self) -> usize {
        self.area.height.into()
    }

    /// Without its first rows.
    pub fn below(self, rows: usize) -> Self {
        Self { area: stacked(self.area, rows)[1], ..self }
    }
}

/// The first `height` rows, and the rest.
pub fn stacked(area: Rect, height: usize) -> [Rect; 2] {
    let height = height.min(area.height.into()) as u16;
    Layout::vertical([Constraint::Length(height), Constraint::Fill(1)]).areas(area)
}

/// The first `width` columns, and the rest.
pub fn beside(area: Rect, width: usize) -> [Rect; 2] {
    let width = width.min(area.width.into()) as u16;
    Layout::horizontal([Constraint::Length(width), Constraint::Fill(1)]).areas(area)
}

/// The width inside a panel that fills `area`.
pub fn inner_width(area: Rect) -> usize {
    area.width.saturating_sub(4).into()
}

impl Canvas<'_> {
    /// Gives the area that the line took.
    pub fn put(&mut self, area: Rect, row: usize, line: Line) -> Rect {
        let Some(area) = area.rows().nth(row) else { return Rect::ZERO };
        let line = clip(line, area.width.into());
        let taken = Rect { width: line.width() as u16, ..area };
        line.render(taken, self.buffer);
        taken
    }

    pub fn lines(&mut self, area: Rect, lines: impl IntoIterator<Item = Line>) {
        for (row, line) in (0..area.height.into()).zip(lines) {
            self.put(area, row, line);
        }
    }

    /// Says why a panel is empty.
    pub fn excuse(&mut self, panel: Panel, text: &str) {
        self.lines(panel.area, wrap(prose(text, FAINT, None), panel.width()));
    }

    pub fn paint(&mut self, area: Rect, style: Style) {
        self.buffer.set_style(area, style);
    }

    pub fn on_click(&mut self, area: Rect, action: Action) {
        self.targets.clicks.push((area, action));
    }

    /// A border with `title` at its left and `note` at its right, if that has room.
    pub fn panel(&mut self, area: Rect, pane: Option<Pane>, title: Line, note: Line) -> Panel {
        // Two rows would be all border.
        let area = if area.height < 3 { Rect::ZERO } else { area };
        let focused = pane.is_some() && pane == self.focus;
        let border = Block::bordered().border_type(BorderType::Rounded);
        border.border_style(if focused { ACCENT } else { FAINT }).render(area, self.buffer);
        let top = Rect { height: area.height.min(1), ..area }.inner(Margin::new(1, 0));
        self.paint(top, Style::reset());
        let spaced = |line, room: usize| {
            join([row![PLAIN => " "], clip(line, room.saturating_sub(2)), row![PLAIN => " "]])
        };
        let title = spaced(title, top.width.into());
        let room = usize::from(top.width).saturating_sub(title.width());
        let note =
            if note.width() > 0 && room > 12 { spaced(note, room - 1) } else { Line::default() };
        let rule = row![if focused { ACCENT } else { FAINT } => "─".repeat(room - note.width())];
        self.put(top, 0, join([title, rule, note]));
        self.targets.panes.extend(pane.map(|pane| (area, pane)));
        Panel { area: area.inner(Margin::new(2, 1)), pane }
    }

    /// A panel at the top of `area` that is as high as its lines. Gives the room that is left.
    pub fn fitted(&mut self, area: Rect, title: Line, note: Line, lines: Vec<Line>) -> Rect {
        let [top, rest] = stacked(area, lines.len() + 2);
        let panel = self.panel(top, None, title, note);
        self.lines(panel.area, lines);
        rest
    }

    /// A panel whose title is a plain name.
    pub fn named(&mut self, area: Rect, pane: Pane, name: &str, note: Line) -> Panel {
        let style = if self.focus == Some(pane) { KEY } else { BOLD };
        self.panel(area, Some(pane), row![style => name], note)
    }

    /// Draws only the rows that show, with the first `marked` columns of the cursor's highlighted.
    pub fn list(
        &mut self,
        panel: Panel,
        nav: &Navigation,
        (len, marked): (usize, u16),
        line: impl FnMut(usize) -> Line,
    ) {
        let Some(pane) = panel.pane else { return };
        self.uneven_list(panel, nav, (len, marked), (nav.at(pane), &|row| row), line);
    }

    /// As `list`, where rows and items differ: `item` gives each row's, and the cursor is on row `at`.
    pub fn uneven_list(
        &mut self,
        panel: Panel,
        nav: &Navigation,
        (len, marked): (usize, u16),
        (at, item): (usize, &dyn Fn(usize) -> usize),
        mut line: impl FnMut(usize) -> Line,
    ) {
        let Some(pane) = panel.pane else { return };
        for (row, area) in self.window(panel, nav.cursor(pane), at..at + 1, len) {
            self.put(area, 0, line(row));
            self.on_click(area, Action::Pick(pane, item(row)));
            if row == at {
                self.mark(panel, Rect { width: area.width.min(marked), ..area });
            }
        }
    }

    /// Shows that a row is the cursor's: in full if its pane has the focus.
    pub fn mark(&mut self, panel: Panel, area: Rect) {
        if panel.pane == self.focus {
            self.paint(area, SELECTED);
        }
        self.put(Rect { x: area.x.saturating_sub(1), width: 1, ..area }, 0, row![KEY => "▸"]);
    }

    /// Text that scrolls and has no cursor.
    pub fn scrolled(&mut self, panel: Panel, cursor: &Cursor, lines: &[Line]) {
        let top = cursor.top.get().unwrap_or(0).min(lines.len().saturating_sub(panel.height()));
        cursor.top.set(Some(top));
        for (row, area) in self.window(panel, cursor, top..top + panel.height(), lines.len()) {
            self.put(area, 0, lines[row].clone());
        }
    }

    /// Scrolls as little as it takes to show `wanted`, and gives each row on the screen its area.
    pub fn window(
        &mut self,
        panel: Panel,
        cursor: &Cursor,
        wanted: std::ops::Range<usize>,
        len: usize,
    ) -> Vec<(usize, Rect)> {
        let height = panel.height();
        let margin = (height.saturating_sub(wanted.len()) / 2).min(2);
        let top = cursor.top.get().unwrap_or(wanted.start.saturating_sub(height / 2));
        let top = top.max((wanted.end + margin).saturating_sub(height));
        let top = top.min(wanted.start.saturating_sub(margin)).min(len.saturating_sub(height));
        cursor.top.set(Some(top));
        if panel.pane == self.focus {
            self.targets.page = height;
        }
        if len > height && height > 0 && panel.width() > 0 {
            let size = (height * height / len).max(1);
            let start = ((height - size) as f64 * top as f64 / (len - height) as f64).round();
            let bar = Rect { x: panel.area.right() + 1, width: 1, ..panel.area };
            let style = if panel.pane == self.focus { ACCENT } else { FAINT };
            self.lines(stacked(bar, start as usize)[1], vec![row![style => "┃"]; size]);
        }
        (top..len).zip(panel.area.rows()).collect()
    }
}

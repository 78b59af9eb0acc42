//! Colours that can be read on dark and light backgrounds. No meaning rests on colour alone.

use ratatui::buffer::Buffer;
use ratatui::style::{Color, Modifier, Style};

use crate::finding::Confidence;
use crate::timeline::Status;

// A terminal's own blue and yellow are each unreadable on one of the two, so these are mid-tones.
const BLUE: Color = Color::Indexed(33);
const WHITE: Color = Color::Indexed(231);
const PARAMETERS: [u8; 6] = [31, 134, 64, 166, 69, 168];

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const FAINT: Style = Style::new().fg(Color::Indexed(244));
pub const ACCENT: Style = Style::new().fg(BLUE);
pub const KEY: Style = ACCENT.bold();
pub const BAD: Style = Style::new().fg(Color::Red).bold();
pub const GOOD: Style = Style::new().fg(Color::Green);
pub const UNSURE: Style = Style::new().fg(Color::Indexed(172));
pub const SELECTED: Style = Style::new().fg(WHITE).bg(Color::Indexed(25));
pub const ALARM: Style = Style::new().fg(WHITE).bg(Color::Indexed(160)).bold();

pub fn parameter(index: usize) -> Style {
    Style::new().fg(Color::Indexed(PARAMETERS[index % PARAMETERS.len()]))
}

/// White on the colour of `style`.
pub fn filled(style: Style) -> Style {
    Style::new().fg(WHITE).bg(style.fg.unwrap_or(Color::Indexed(243)))
}

pub fn status(status: Status) -> (Style, &'static str) {
    match status {
        Status::Called => (FAINT, "·"),
        Status::Finished => (GOOD, "✓"),
        Status::Queued => (PLAIN, "•"),
        Status::NeverRan => (FAINT, "○"),
        Status::Suspect => (UNSURE.bold(), "?"),
        Status::Failed | Status::Refused => (BAD, "!"),
        Status::Faulted => (BAD, "✗"),
    }
}

pub fn confidence(confidence: Confidence) -> (Style, &'static str) {
    match confidence {
        Confidence::Confirmed => (GOOD.bold(), "✓"),
        Confidence::Likely | Confidence::Located => (UNSURE.bold(), "?"),
    }
}

/// For NO_COLOR: what had a background is shown in reverse, and what was grey is dim.
pub fn remove_colour(buffer: &mut Buffer) {
    for cell in &mut buffer.content {
        cell.modifier.set(Modifier::REVERSED, cell.bg != Color::Reset);
        cell.modifier.set(Modifier::DIM, Some(cell.fg) == FAINT.fg);
        (cell.fg, cell.bg) = (Color::Reset, Color::Reset);
    }
}

//! The keys, and the manual's section on a cause.

use ratatui::layout::Rect;

use super::canvas::Canvas;
use super::text::{Line, fit, hang, prose, row, wrap};
use super::theme::{ACCENT, BOLD, KEY, PLAIN};
use crate::report::explain;
use crate::tui::action::KEYS;
use crate::tui::navigation::Navigation;
use crate::tui::view::{Page, Pane};

/// Longer lines are hard to read.
const WIDEST: usize = 100;

pub fn draw(canvas: &mut Canvas, area: Rect, nav: &Navigation, page: Page) {
    let title = match page {
        Page::Help => "Keys",
        Page::Manual(cause) => cause.name(),
    };
    let panel = canvas.named(area, Pane::Page, title, Line::default());
    let width = panel.width().min(WIDEST);
    let lines = match page {
        Page::Help => keys(width),
        Page::Manual(cause) => markdown(&explain(cause.name()).unwrap_or_default(), width),
    };
    canvas.scrolled(panel, nav.cursor(Pane::Page), &lines);
}

fn keys(width: usize) -> Vec<Line> {
    let lines = |&(keys, meaning): &(&str, &str)| match keys {
        "" => vec![row![BOLD => meaning]],
        _ => hang(fit(row![KEY => format!(" {keys}")], 13), prose(meaning, PLAIN, None), width),
    };
    KEYS.iter().flat_map(lines).collect()
}

/// Paragraphs and code, without the heading.
fn markdown(section: &str, width: usize) -> Vec<Line> {
    let mut lines = Vec::new();
    let body = section.split_once('\n').map_or("", |(_, body)| body);
    for (index, part) in body.split("```").enumerate() {
        if index % 2 == 1 {
            lines.extend(part.lines().skip(1).map(|line| row![ACCENT => format!("    {line}")]));
            lines.push(Line::default());
            continue;
        }
        for paragraph in part.split("\n\n").map(str::trim).filter(|text| !text.is_empty()) {
            lines.extend(wrap(prose(&paragraph.replace('\n', " "), PLAIN, None), width));
            lines.push(Line::default());
        }
    }
    lines
}

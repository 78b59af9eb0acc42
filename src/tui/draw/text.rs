//! Styled text. All of it goes through `span`, so a name from a trace cannot drive the terminal.

use std::fmt::Display;

use ratatui::style::Style;
use ratatui::text::Span;

use super::theme::{self, BOLD, FAINT, PLAIN};
use crate::capsule::Launch;
use crate::report::printable;

pub type Line = ratatui::text::Line<'static>;

/// More letters than any screen has room for. A damaged trace may hold millions in one name.
const LONGEST: usize = 2000;

/// As in `row![BOLD => name, FAINT => size]`.
macro_rules! row {
    ($($style:expr => $text:expr),* $(,)?) => {
        Line::from(vec![$($crate::tui::draw::text::span($style, &$text)),*])
    };
}
pub(super) use row;

pub fn span(style: Style, text: &(impl Display + ?Sized)) -> Span<'static> {
    Span::styled(printable(&format!("{:.LONGEST$}", text.to_string()).replace('\t', "    ")), style)
}

pub fn join(lines: impl IntoIterator<Item = Line>) -> Line {
    lines.into_iter().flat_map(|line| line.spans).collect()
}

/// The first `width` columns, and the rest.
fn split(line: Line, mut width: usize) -> (Line, Line) {
    let (mut head, mut tail) = (Line::default(), Line::default());
    for span in line.spans {
        let mut taken = 0;
        for grapheme in span.styled_graphemes(PLAIN).take_while(|_| tail.spans.is_empty()) {
            let Some(left) = width.checked_sub(Span::raw(grapheme.symbol).width()) else { break };
            (width, taken) = (left, taken + grapheme.symbol.len());
        }
        let (before, after) = span.content.split_at(taken);
        for (to, text) in [(&mut head, before), (&mut tail, after)] {
            to.extend((!text.is_empty()).then(|| Span::styled(text.to_owned(), span.style)));
        }
    }
    (head, tail)
}

/// Ends in an ellipsis if it is too long.
pub fn clip(line: Line, width: usize) -> Line {
    match width.checked_sub(1) {
        _ if line.width() <= width => line,
        Some(room) => join([split(line, room).0, row![FAINT => "…"]]),
        None => Line::default(),
    }
}

/// Exactly `width` columns.
pub fn fit(line: Line, width: usize) -> Line {
    let line = clip(line, width);
    let padding = " ".repeat(width - line.width());
    join([line, row![PLAIN => padding]])
}

/// Cells of these widths, each followed by a gap. One of no width is left out.
pub fn columns(cells: impl IntoIterator<Item = (Line, usize)>) -> Line {
    let shown = cells.into_iter().filter(|(_, width)| *width > 0);
    join(shown.map(|(cell, width)| fit(clip(cell, width), width + 2)))
}

/// `right` keeps its place at the end, and `left` has the room that remains.
pub fn spread(left: Line, right: Line, width: usize) -> Line {
    let gap = usize::from(right.width() > 0);
    let room = width.saturating_sub(right.width());
    join([fit(clip(left, room.saturating_sub(gap)), room), right])
}

/// Breaks at spaces where it can.
pub fn wrap(mut line: Line, width: usize) -> Vec<Line> {
    let (mut lines, width) = (Vec::new(), width.max(2));
    while line.width() > width {
        let start = split(line.clone(), width + 1).0.to_string();
        let space = start.rfind(' ').map(|at| Span::raw(&start[..at]).width()).filter(|at| *at > 0);
        let (head, tail) = split(line, space.unwrap_or(width));
        if head.spans.is_empty() {
            return lines;
        }
        lines.push(head);
        line = split(tail, usize::from(space.is_some())).1;
    }
    lines.push(line);
    lines
}

/// Wraps `text` to the right of `lead`.
pub fn hang(lead: Line, text: Line, width: usize) -> Vec<Line> {
    let (indent, mut lead) = (lead.width(), Some(lead));
    let lines = wrap(text, width.saturating_sub(indent)).into_iter();
    lines.map(|line| join([fit(lead.take().unwrap_or_default(), indent), line])).collect()
}

/// The colour of the parameter that a formula or a sentence calls `name`.
fn colour_of(name: &str, launch: Option<&Launch>) -> Option<Style> {
    let launch = launch?;
    Some(theme::parameter(launch.spans().position(|span| launch.label(span) == name)?).bold())
}

/// A sentence whose `quoted` words stand out, a parameter's name in its colour.
pub fn prose(text: &str, style: Style, launch: Option<&Launch>) -> Line {
    let part = |(index, part): (usize, &str)| match index % 2 {
        0 => span(style, part),
        _ => span(colour_of(part, launch).unwrap_or(style.patch(BOLD)), part),
    };
    text.split('`').take(LONGEST).enumerate().map(part).collect()
}

/// A formula or a line of a kernel, with each parameter in its colour.
pub fn code(text: &str, style: Style, launch: Option<&Launch>) -> Line {
    let (text, comment) = text.split_at(text.find("//").unwrap_or(text.len()));
    let is_word = |c: &char| c.is_alphanumeric() || ['_', '%'].contains(c);
    let letters: Vec<_> = text.chars().take(LONGEST).collect();
    let words = letters.chunk_by(|a, b| is_word(a) == is_word(b)).map(String::from_iter);
    let spans = words.map(|word| span(colour_of(&word, launch).unwrap_or(style), &word));
    spans.chain([span(FAINT, comment)]).collect()
}

/// As `hang`, for a line of source. Its further lines keep its indent.
pub fn hang_code(
    lead: Line,
    text: &str,
    style: Style,
    launch: Option<&Launch>,
    width: usize,
) -> Vec<Line> {
    let (indent, text) = text.split_at(text.len() - text.trim_start().len());
    let indent = split(row![PLAIN => indent], width / 4).0;
    hang(join([lead, indent]), code(text, style, launch), width)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wrapped(text: &str, width: usize) -> Vec<String> {
        wrap(prose(text, PLAIN, None), width).iter().map(Line::to_string).collect()
    }

    #[test]
    fn lines_break_at_spaces_and_inside_a_word_that_is_too_long() {
        assert_eq!(wrapped("the `stride` is 16", 10), ["the stride", "is 16"]);
        assert_eq!(wrapped("a blockDim.x*blockIdx.x", 8), ["a", "blockDim", ".x*block", "Idx.x"]);
    }

    #[test]
    fn wide_letters_take_two_columns() {
        assert_eq!(wrapped("行列の積", 5), ["行列", "の積"]);
        assert_eq!(fit(row![PLAIN => "行列の積"], 6).to_string(), "行列… ");
    }
}

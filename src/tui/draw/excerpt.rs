//! A few lines of source around one, for the room that a large screen has to spare.

use ratatui::layout::Rect;

use super::canvas::{Canvas, inner_width, stacked};
use super::text::{Line, code, hang_code, join, row};
use super::theme::{ACCENT, BOLD, FAINT, PLAIN};
use crate::capsule::{Case, Launch, place};
use crate::code::ptx::SourceLine;
use crate::trace::StackId;

/// With the border.
const LEAST: usize = 5;

/// The host's call, or its stack where the source is not on record. Gives the room that is left.
pub fn host(
    canvas: &mut Canvas,
    area: Rect,
    title: &str,
    case: &Case,
    stack: Option<StackId>,
) -> Rect {
    let Some(own) = case.frame(stack).filter(|_| usize::from(area.height) >= LEAST) else {
        return area;
    };
    let at = own.file.clone().zip(own.line).map(|(file, line)| SourceLine { file, line });
    if let Some(at) = at.filter(|at| case.source_line(&at.file, at.line).is_some()) {
        return source(canvas, area, title, case, &at, None);
    }
    let frames = stack.and_then(|stack| case.stacks.get(&stack)).into_iter().flatten();
    let frames: Vec<_> = frames.skip_while(|frame| *frame != own).collect();
    let [top, rest] = stacked(area, frames.len() + 2);
    let panel = canvas.panel(top, None, row![BOLD => title], Line::default());
    canvas.lines(panel.area, frames.iter().map(|frame| super::code::frame(frame, panel.width())));
    rest
}

/// With `launch`, its parameters have their colours. Gives the room that is left.
pub fn source(
    canvas: &mut Canvas,
    area: Rect,
    title: &str,
    case: &Case,
    at: &SourceLine,
    launch: Option<&Launch>,
) -> Rect {
    if usize::from(area.height) < LEAST || case.source_line(&at.file, at.line).is_none() {
        return area;
    }
    // What leads up to a line says more than what follows it.
    let room = u32::from(area.height - 3).min(12);
    let near = at.line.saturating_sub(room - room / 4)..=at.line.saturating_add(room / 4);
    let digits = near.end().to_string().len();
    let line = |(&number, text): (&u32, &String)| {
        let (gutter, style) =
            if number == at.line { (ACCENT.bold(), BOLD) } else { (FAINT, PLAIN) };
        let sign = if number == at.line { "▸" } else { " " };
        let lead = row![gutter => format!("{number:digits$} {sign} ")];
        match number == at.line {
            true => hang_code(lead, text, style, launch, inner_width(area)),
            false => vec![join([lead, code(text, style, launch)])],
        }
    };
    let lines = case.sources[&at.file].range(near).flat_map(line).collect();
    canvas.fitted(area, row![BOLD => title], row![FAINT => place(&at.file, at.line)], lines)
}

//! The source beside the PTX, at the instruction that went wrong, and the host's stack.

use ratatui::layout::Rect;

use super::canvas::{Canvas, beside, stacked};
use super::text::{Line, clip, code, hang, hang_code, join, prose, row, spread};
use super::theme::{ACCENT, BAD, BOLD, FAINT, PLAIN, UNSURE};
use crate::capsule::{count, place as site};
use crate::finding::ThreadFault;
use crate::report::thread_fault;
use crate::symbols::Frame;
use crate::tui::app::App;
use crate::tui::navigation::Navigation;
use crate::tui::selection::how_made;
use crate::tui::view::Pane;

/// How many lines of source are laid out on each side of the cursor. A capsule quotes fewer.
const NEAR: usize = 400;

pub fn draw(canvas: &mut Canvas, area: Rect, _: &App, nav: &Navigation) {
    let (width, height) = (usize::from(area.width), usize::from(area.height));
    let on_host = nav.pane() == Pane::Stack;
    // The frames beyond the user's own are mostly the runtime's, and can be scrolled to.
    let own = nav.frames().iter().rposition(|frame| frame.user).map(|last| last.max(5) + 1);
    let frames = nav.frames().len().clamp(1, own.unwrap_or(usize::MAX)) + 2;
    let [source_area, ptx_area, lower] = if width >= 110 {
        let [left, right] = beside(area, width - (width / 2).min(90));
        let [upper, lower] = stacked(left, height - frames.min(height / 3));
        [upper, right, lower]
    } else {
        // The host's source takes the room of the PTX, which has nothing to do with it.
        let frames = frames.min(if on_host { height / 2 } else { height / 5 });
        let [upper, lower] = stacked(area, height - if frames < 3 { 0 } else { frames });
        let height = usize::from(upper.height);
        let [source, ptx] = stacked(upper, if on_host { height } else { height * 2 / 5 });
        [source, ptx, lower]
    };
    source(canvas, source_area, nav);
    ptx(canvas, ptx_area, nav);

    let case = nav.selection.case();
    let blame =
        nav.selection.finding().blame.as_ref().filter(|blame| Some(blame.stack) == nav.stack);
    let launched = case.launch().filter(|launch| launch.origin() == nav.stack);
    let note = blame.map(|blame| blame.label.as_str()).or(launched.map(how_made));
    let panel =
        canvas.named(lower, Pane::Stack, "Host stack", row![FAINT => note.unwrap_or_default()]);
    let frames = nav.frames();
    canvas.list(panel, nav, (frames.len(), u16::MAX), |at| frame(&frames[at], panel.width()));
    if frames.is_empty() {
        canvas.excuse(panel, "No stack is on record.");
    }
}

pub fn frame(frame: &Frame, width: usize) -> Line {
    let (name, site) = if frame.user { (BOLD, PLAIN) } else { (FAINT, FAINT) };
    let at = Frame { function: None, ..frame.clone() }.site();
    spread(
        row![name => frame.function.as_deref().unwrap_or("?")],
        clip(row![site => at], width / 2),
        width,
    )
}

fn source(canvas: &mut Canvas, area: Rect, nav: &Navigation) {
    let (selection, lines, current) = (&nav.selection, nav.source(), nav.source_line());
    let note = current.as_ref().map(|line| site(&line.file, line.line));
    let panel = canvas.named(area, Pane::Source, "Source", row![FAINT => note.unwrap_or_default()]);
    let Some(current) = current else {
        let why = match nav.pane() {
            Pane::Stack => {
                "This frame's source is not on record. It takes `-g`, and the file itself."
            }
            _ => "This source is not on record. It takes `-lineinfo`, and the file itself.",
        };
        return canvas.excuse(panel, why);
    };
    let listing = selection.listing();
    let here = |row: usize| {
        listing.ptx[row].source.as_ref().filter(|at| at.file == current.file).map(|at| at.line)
    };
    let (fault, steps): (_, Vec<_>) =
        (listing.fault.and_then(here), listing.steps.iter().filter_map(|row| here(*row)).collect());
    // A name on the host may be a parameter's by chance.
    let launch = selection.launch().filter(|_| nav.pane() != Pane::Stack);
    let digits = lines.last().map_or(1, |(number, _)| number.to_string().len());
    let wrapped = |at: usize| {
        let (number, text) = lines[at];
        let skips = lines.get(at + 1).is_some_and(|(next, _)| *next > number + 1);
        let sign = match number {
            _ if fault == Some(number) => row![BAD => " ✗ "],
            _ if steps.contains(&number) => row![UNSURE => " ● "],
            _ => row![FAINT => if skips { " ⋮ " } else { "   " }],
        };
        let (gutter, style) =
            if number == current.line { (ACCENT.bold(), BOLD) } else { (FAINT, PLAIN) };
        let lead = join([row![gutter => format!("{number:digits$}")], sign]);
        hang_code(lead, text, style, launch, panel.width()).into_iter().map(move |line| (at, line))
    };
    let at = nav.at(Pane::Source);
    let near = at.saturating_sub(NEAR)..lines.len().min(at + NEAR);
    let rows: Vec<_> = near.flat_map(wrapped).collect();
    let (own, item) = (rows.partition_point(|(line, _)| *line < at), |row: usize| rows[row].0);
    canvas.uneven_list(panel, nav, (rows.len(), digits as u16), (own, &item), |row| {
        rows[row].1.clone()
    });
}

fn ptx(canvas: &mut Canvas, area: Rect, nav: &Navigation) {
    if area.is_empty() {
        return;
    }
    let (selection, current) = (&nav.selection, nav.source_line());
    let (listing, explanation) = (selection.listing(), selection.evidence().explanation.as_ref());
    let formed = listing.steps.len().saturating_sub(1) as u64;
    let legend = format!("{} formed the address", count(formed, "instruction"));
    let note = (formed > 0).then(|| row![UNSURE => "● ", FAINT => legend]);
    let title = if listing.is_machine_code() { "Machine code" } else { "PTX" };
    let mut panel = canvas.named(area, Pane::Ptx, title, note.unwrap_or_default());
    if listing.ptx.is_empty() {
        return canvas.excuse(panel, &listing.lack);
    }
    if let Some(explanation) = explanation.filter(|_| panel.height() > 5) {
        let words =
            prose(&thread_fault(&selection.failure, explanation), PLAIN, selection.launch());
        let lines = hang(row![BAD => "✗ "], words, panel.width());
        let [above, below] = stacked(panel.area, panel.height().saturating_sub(lines.len()));
        canvas.lines(below, lines);
        panel.area = above;
    }
    let digits = listing.ptx.last().map_or(1, |last| last.at.label().len());
    let (slice, at) = (&listing.slice, nav.at(Pane::Ptx));
    let (len, at) = match nav.folded {
        true => (slice.len(), slice.partition_point(|row| *row < at).min(slice.len() - 1)),
        false => (listing.ptx.len(), at),
    };
    let item = |row: usize| if nav.folded { slice[row] } else { row };
    canvas.uneven_list(panel, nav, (len, digits as u16), (at, &item), |row| {
        let at = item(row);
        let instruction = &listing.ptx[at];
        let same_line = current.is_some() && instruction.source == current;
        let result = instruction.result.clone().unwrap_or_default();
        let (sign, style, result) = match explanation.map(|found| &found.fault) {
            Some(ThreadFault::Access { access, .. }) if listing.fault == Some(at) => {
                (row![BAD => "✗ "], BAD, row![BAD => format!("at {:#x}", access.address)])
            }
            _ if listing.fault == Some(at) => (row![BAD => "✗ "], BAD, Line::default()),
            _ if listing.steps.contains(&at) => {
                (row![UNSURE => "● "], BOLD, row![UNSURE => result])
            }
            _ => (row![PLAIN => "  "], PLAIN, row![FAINT => result]),
        };
        let is_label = instruction.text.ends_with([':', '{', '}']);
        let gutter = row![
            if same_line { ACCENT } else { FAINT } => format!("{:>digits$}", instruction.at.label()),
            ACCENT => if same_line { "┃" } else { " " },
        ];
        let text =
            code(&instruction.text, if is_label { FAINT } else { style }, selection.launch());
        let result = clip(result, panel.width() * 2 / 5);
        spread(join([gutter, sign, text]), result, panel.width())
    });
}

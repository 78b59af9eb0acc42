//! The buffers: a picture of the selected one, who had it, and what is in it.

use ratatui::layout::Rect;

use super::canvas::{Canvas, beside, inner_width, stacked};
use super::picture;
use super::text::{Line, columns, hang, join, prose, row, span};
use super::theme::{self, BAD, BOLD, FAINT, PLAIN};
use crate::capsule::{Reader, bytes, count};
use crate::report::mishap;
use crate::tui::app::App;
use crate::tui::numbers::Format;
use crate::tui::place::{Pane, Place};
use crate::tui::subject::{Region, Subject};

/// The least height of the two lists, and of the contents, with their borders.
const LISTS: usize = 4;
const CONTENTS: usize = 4;

pub fn draw(canvas: &mut Canvas, area: Rect, _: &App, place: &Place) {
    let subject = &place.subject;
    let Some(region) = place.region() else {
        let panel = canvas.named(area, Pane::Buffers, "Buffers", Line::default());
        return canvas.excuse(panel, "This call names no buffer that is on record.");
    };
    let (height, reading) = (usize::from(area.height), place.pane() == Pane::Contents);
    let lines = story(subject, region, inner_width(area));
    let history = region.history(subject.case());
    // Where all do not fit, the contents and the picture take turns.
    let drawing = if reading && height < lines.len() + LISTS + 12 { 0 } else { lines.len() + 2 };
    let [top, rest] = stacked(area, drawing);
    let left = usize::from(rest.height);
    let lists = (subject.regions().len().max(history.len()) + 2).min(left * 2 / 5).max(LISTS);
    let lists = match left.saturating_sub(lists) >= CONTENTS {
        true => lists,
        false if reading => 0,
        false => left,
    };
    let [middle, bottom] = stacked(rest, if lists < 3 { 0 } else { lists });
    let [buffers_area, history_area] = beside(middle, usize::from(middle.width) * 9 / 20);

    let name =
        region.buffer.as_ref().map(|buffer| (buffer.name().replace('`', ""), buffer.address));
    let note = name.map_or(String::new(), |(name, address)| format!("{name} at {address}"));
    let title = row![picture::style_of(region).bold() => region.name];
    let panel = canvas.panel(top, None, title, row![FAINT => note]);
    canvas.lines(panel.area, lines);
    buffers(canvas, buffers_area, place);

    let panel = canvas.named(history_area, Pane::History, "History", Line::default());
    canvas.list(panel, place, (history.len(), u16::MAX), |at| {
        let (_, verb, rest) = &history[at];
        let verb = row![if *verb == "freed" { BAD } else { FAINT } => format!("{verb:11}")];
        join([verb, prose(rest, PLAIN, None)])
    });
    contents(canvas, bottom, place, region);
}

/// The picture, and what it shows in words.
fn story(subject: &Subject, region: &Region, width: usize) -> Vec<Line> {
    let mut lines = picture::draw(subject, region, width);
    let homeless = subject.regions()[0].fault.is_none();
    if let Some(explanation) =
        subject.evidence().explanation.as_ref().filter(|_| region.fault.is_some() || homeless)
    {
        let words = prose(&mishap(&subject.failure, explanation), PLAIN, subject.launch());
        lines.extend(hang(row![BAD => "✗ "], words, width));
    }
    let extent = picture::extent(region.size, &region.usage);
    if !extent.is_empty() {
        lines.extend(hang(
            row![PLAIN => "  "],
            row![PLAIN => format!("the launch {extent}")],
            width,
        ));
    }
    lines
}

fn buffers(canvas: &mut Canvas, area: Rect, place: &Place) {
    let (case, regions) = (place.subject.case(), place.subject.regions());
    let note = row![FAINT => format!("{} of {}", place.at(Pane::Buffers) + 1, regions.len())];
    let panel = canvas.named(area, Pane::Buffers, "Buffers", note);
    let name = (panel.width() * 2 / 5).clamp(8, 24);
    let gauge = panel.width().saturating_sub(name + 14).clamp(5, 40);
    canvas.list(panel, place, (regions.len(), name as u16), |at| {
        let (region, style) = (&regions[at], picture::style_of(&regions[at]));
        let used = match &region.buffer {
            Some(buffer) if !buffer.is_live_at(case.now()) && buffer.made.seq <= case.now() => {
                row![if region.fault.is_some() { BAD } else { FAINT } => " freed"]
            }
            _ => picture::gauge(region.size, &region.usage, region.fault, style, gauge),
        };
        let size = row![PLAIN => format!("{:>10}", bytes(region.size))];
        join([columns([(row![style => region.name], name)]), size, row![PLAIN => " "], used])
    });
}

fn contents(canvas: &mut Canvas, area: Rect, place: &Place, region: &Region) {
    let (capsule, format) = (&place.subject.failure.capsule, place.format());
    let known =
        region.buffer.as_ref().and_then(|buffer| Some((buffer, capsule.memory.get(&buffer.id)?)));
    let Some((buffer, known)) = known.filter(|(_, known)| known.known_bytes() > 0) else {
        let panel = canvas.named(area, Pane::Contents, "Contents", Line::default());
        let why = match (&region.buffer, place.subject.finding) {
            (None, _) => "Shared and local memory end with the kernel.",
            (_, Some(_)) => "These bytes were not captured.",
            (_, None) => "Memory is captured only at a fault, so these bytes are not on record.",
        };
        return canvas.excuse(panel, why);
    };
    let bad = (!region.bad_entries.is_empty())
        .then(|| count(region.bad_entries.len() as u64, "bad entry") + ", ");
    let origin = if known.rebuilt { "as the copies left it" } else { "captured after the fault" };
    let note = row![BAD => bad.unwrap_or_default(), FAINT => origin];
    let panel = canvas.named(area, Pane::Contents, &format!("Contents as {}", format.name()), note);
    let memory = Reader::new(capsule, Default::default());
    let (size, rows) = (u64::from(format.size()), buffer.size.div_ceil(format.row()));
    let index = |offset: u64| match format {
        Format::Hex => format!("{offset:#x}"),
        _ => format!("[{}]", offset / size),
    };
    let lead = index(buffer.size).len();
    canvas.list(panel, place, (rows as usize, lead as u16), |row| {
        let start = row as u64 * format.row();
        let offsets = (start..buffer.size.min(start + format.row())).step_by(size as usize);
        let cells = offsets.map(|offset| (offset, memory.number(buffer.id, offset, size as u32)));
        let body = values(&place.subject, region, format, &cells.collect::<Vec<_>>());
        join([row![FAINT => format!("{:>lead$} ", index(start))], body])
    });
}

/// One row's values, each with its offset. What is unknown is `None`.
fn values(
    subject: &Subject,
    region: &Region,
    format: Format,
    cells: &[(u64, Option<u64>)],
) -> Line {
    let entry_size = region.loaded.as_ref().map_or(1, |loaded| loaded.end - loaded.start);
    let is_bad = |offset: u64| {
        let later = region.bad_entries.partition_point(|entry| entry + entry_size <= offset);
        region
            .bad_entries
            .get(later)
            .is_some_and(|entry| *entry < offset + u64::from(format.size()))
    };
    let was_loaded = |offset| region.loaded.as_ref().is_some_and(|loaded| loaded.contains(&offset));
    let width = match format.size() {
        1 => 2,
        2 => 8,
        4 => 14,
        _ if format == Format::Pointer => 16,
        _ => 20,
    };
    let mut line = Line::default();
    for &(offset, bits) in cells {
        let style = match bits {
            _ if was_loaded(offset) => theme::ALARM,
            _ if is_bad(offset) => BAD,
            None | Some(0) => FAINT,
            Some(_) => PLAIN,
        };
        let text = bits.map_or("--".into(), |bits| format.show(bits));
        let gap = " ".repeat(1 + width - text.len().min(width));
        line.extend([span(PLAIN, &gap), span(style, &text)]);
    }
    let is_any = |test: &dyn Fn(u64) -> bool| cells.iter().any(|(offset, _)| test(*offset));
    line.push_span(span(BAD, if is_any(&is_bad) { " ✗ " } else { "   " }));
    match (format, cells) {
        (Format::Hex, _) => {
            let letter =
                |bits: Option<u64>| bits.map(|bits| bits as u8).filter(u8::is_ascii_graphic);
            let letters = cells.iter().map(|(_, bits)| letter(*bits).map_or('·', char::from));
            line.push_span(span(FAINT, &letters.collect::<String>()));
        }
        (Format::Pointer, &[(offset, Some(bits))]) => {
            let nowhere = if bits == 0 { "null" } else { "no buffer" };
            let target = subject.case().resolve(bits).unwrap_or(nowhere.into());
            line.extend(prose(&target, if is_bad(offset) { BAD } else { PLAIN }, None));
            line.extend(was_loaded(offset).then(|| span(BOLD, "  ← the failing thread's")));
        }
        _ => {}
    }
    line
}

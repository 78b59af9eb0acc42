//! What is in a buffer, as hex, numbers or pointers, with the entries that are to blame marked.

use ratatui::layout::Rect;

use super::canvas::Canvas;
use super::text::{Line, join, prose, row, span};
use super::theme::{self, BAD, BOLD, FAINT, PLAIN};
use crate::capsule::{Buffer, Contents, bytes, count};
use crate::tui::navigation::Navigation;
use crate::tui::numbers::NumberFormat;
use crate::tui::selection::{Region, Selection};
use crate::tui::view::Pane;

pub fn known<'a>(
    selection: &'a Selection,
    region: &'a Region,
) -> Option<(&'a Buffer, &'a Contents)> {
    let buffer = region.buffer.as_ref()?;
    let known = selection.failure.capsule.memory.get(&buffer.id)?;
    (!known.extents.is_empty()).then_some((buffer, known))
}

pub fn draw(canvas: &mut Canvas, area: Rect, nav: &Navigation, region: &Region) {
    let (capsule, format) = (&nav.selection.failure.capsule, nav.format());
    let Some((buffer, known)) = known(&nav.selection, region) else {
        let panel = canvas.named(area, Pane::Contents, "Contents", Line::default());
        let why = match (&region.buffer, nav.selection.saved) {
            (None, _) => "Shared and local memory end with the kernel.",
            (Some(buffer), _) if !buffer.is_live_at(capsule.case.now()) => "It has been freed.",
            _ if capsule.case.shrunk => "These bytes were dropped when the capsule was shrunk.",
            (_, Some(_)) => "These bytes were not captured.",
            (_, None) => "Memory is saved only at a fault, or for `run --capture`.",
        };
        return canvas.excuse(panel, why);
    };
    let bad = (region.bad_entries.len() > 1)
        .then(|| count(region.bad_entries.len() as u64, "bad entry") + ", ");
    let origin = match nav.selection.number {
        _ if known.rebuilt => "as the copies left it",
        Some(_) => "captured after the fault",
        None => "captured before the launch",
    };
    let gaps = if known.known_bytes() < buffer.size { "; -- is unknown" } else { "" };
    let note = row![BAD => bad.unwrap_or_default(), FAINT => origin, FAINT => gaps];
    let panel = canvas.named(area, Pane::Contents, &format!("Contents as {}", format.name()), note);
    let memory = nav.selection.memory();
    let (size, rows) = (u64::from(format.size()), buffer.size.div_ceil(format.row()));
    let index = |offset: u64| match format {
        NumberFormat::Hex => format!("{offset:#x}"),
        _ => format!("[{}]", offset / size),
    };
    let lead = index(buffer.size).len();
    canvas.list(panel, nav, (rows as usize, lead as u16), |row| {
        let start = row as u64 * format.row();
        let offsets = (start..buffer.size.min(start + format.row())).step_by(size as usize);
        let cells = offsets.map(|offset| (offset, memory.number(buffer.id, offset, size as u32)));
        let body = values(&nav.selection, region, format, &cells.collect::<Vec<_>>());
        join([row![FAINT => format!("{:>lead$} ", index(start))], body])
    });
}

/// One row's values, each with its offset. What is unknown is `None`.
fn values(
    selection: &Selection,
    region: &Region,
    format: NumberFormat,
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
        _ if format == NumberFormat::Pointer => 16,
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
        (NumberFormat::Hex, _) => {
            let letter =
                |bits: Option<u64>| bits.map(|bits| bits as u8).filter(u8::is_ascii_graphic);
            let letters = cells.iter().map(|(_, bits)| letter(*bits).map_or('·', char::from));
            line.push_span(span(FAINT, &letters.collect::<String>()));
        }
        (NumberFormat::Pointer, &[(offset, Some(bits))]) => {
            let target = target(selection, region, offset, bits);
            line.extend(prose(&target, if is_bad(offset) { BAD } else { PLAIN }, None));
            line.extend(was_loaded(offset).then(|| span(BOLD, "  ← faults")));
        }
        _ => {}
    }
    line
}

/// What a table's entry points to. A bad one is told by how far it has left its siblings' buffer.
fn target(selection: &Selection, table: &Region, offset: u64, pointer: u64) -> String {
    let case = selection.case();
    let holder = case.live().find(|buffer| buffer.range().contains(&pointer));
    let beyond = || {
        let good = table.good_entry_before(offset)?;
        let home =
            case.live_at(selection.memory().number(table.buffer.as_ref()?.id, good, 8)?)?;
        let past = pointer.checked_sub(home.range().end).filter(|past| past >> 40 == 0)?;
        let distance = if past == 0 { "just".into() } else { bytes(past) };
        let other = holder.map_or(String::new(), |it| format!(", in {}", case.buffer_name(it)));
        Some(format!("{distance} past the end of {}{other}", case.buffer_name(home)))
    };
    let inside = holder.map(|it| format!("{} + {}", case.buffer_name(it), it.offset_of(pointer)));
    let at_end =
        case.live_at(pointer).map(|it| format!("just past the end of {}", case.buffer_name(it)));
    let nowhere = if pointer == 0 { "null" } else { "no buffer" };
    let freed = case.freed_at(pointer).and_then(|_| case.resolve(pointer));
    freed
        .or_else(beyond)
        .or(inside)
        .or(at_end)
        .or_else(|| case.resolve(pointer))
        .unwrap_or(nowhere.into())
}

//! The parameter buffer byte by byte, what the bytes at the cursor could be, and any shift.

use ratatui::layout::Rect;
use ratatui::style::Style;

use super::canvas::{Canvas, inner_width, stacked};
use super::text::{Line, clip, columns, fit, hang, join, prose, row, span};
use super::theme::{self, BAD, BOLD, FAINT, PLAIN, SELECTED};
use crate::capsule::{Launch, count};
use crate::report::params::{self, Row};
use crate::trace::{Packing, Span};
use crate::tui::action::Action;
use crate::tui::app::App;
use crate::tui::numbers::Format;
use crate::tui::place::{Pane, Place};
use crate::tui::subject::Subject;

/// The columns before a row's first byte.
const LEAD: usize = 8;
/// The same in the drawing of a shift.
const CAPTION: usize = 14;

pub fn draw(canvas: &mut Canvas, area: Rect, _: &App, place: &Place) {
    let subject = &place.subject;
    let Some(launch) = subject.launch().filter(|_| !subject.rows().is_empty()) else {
        let panel = canvas.named(area, Pane::Bytes, "Parameter buffer", Line::default());
        let why = match subject.launch() {
            Some(_) => "This kernel takes no parameters.",
            None => "This call launches no kernel. Press `]` or `[` for one that does.",
        };
        return canvas.excuse(panel, why);
    };
    let (at, height) = (place.at(Pane::Bytes) as u32, usize::from(area.height));
    let shift = shift(subject, launch, at, inner_width(area));
    let [top, rest] = stacked(area, shift.as_ref().map_or(0, |lines| lines.len() + 2));
    if let Some(lines) = shift {
        let title = row![BAD => "The host and the kernel disagree"];
        let panel = canvas.panel(top, None, title, Line::default());
        canvas.lines(panel.area, lines);
    }
    let left = height - usize::from(top.height);
    let readings = readings(subject, launch, at, inner_width(area));
    let below = if left >= readings.len() + 8 { readings.len() + 2 } else { 0 };
    let [middle, bottom] = stacked(rest, left - below);
    table(canvas, middle, place, launch);
    let title = row![BOLD => format!("From offset {at:#04x}")];
    let panel = canvas.panel(bottom, None, title, row![FAINT => "little-endian"]);
    canvas.lines(panel.area, readings);
}

fn style_of(row: &Row) -> Style {
    row.param.map_or(FAINT, theme::parameter)
}

fn table(canvas: &mut Canvas, area: Rect, place: &Place, launch: &Launch) {
    let (subject, at) = (&place.subject, place.at(Pane::Bytes));
    let (given, wanted) = (launch.call.buffer.len() as u64, u64::from(launch.signature.size()));
    let packer = match launch.call.packing {
        Packing::Slots | Packing::BadSlot { .. } => "packed by the driver",
        Packing::Extra => "packed by the program",
        Packing::Legacy(_) => "packed with cuParamSet",
    };
    let note = match given == wanted {
        true => row![FAINT => format!("{}, {packer}", count(given, "byte"))],
        false => {
            row![theme::UNSURE => format!("{given} of {wanted} bytes"), FAINT => format!(", {packer}")]
        }
    };
    let panel = canvas.named(area, Pane::Bytes, "Parameter buffer", note);
    let rows = subject.rows();
    let declared = rows.iter().map(|row| row.declared.chars().count()).max().unwrap_or(0);
    let declared = declared.clamp("signature".len(), (panel.width() / 3).max(9));
    let cells = |offset, bytes, signature, value| {
        join([columns([(offset, LEAD - 2), (bytes, 23), (signature, declared)]), value])
    };
    let [offset, bytes, signature, value] =
        ["offset", "bytes", "signature", "value"].map(|name| row![FAINT => name]);
    canvas.put(panel.area, 0, cells(offset, bytes, signature, value));

    let (list, current) = (panel.below(1), subject.row_at(at));
    for (index, area) in
        canvas.window(list, place.cursor(Pane::Bytes), current..current + 1, rows.len())
    {
        let (row, start) = (&rows[index], rows[index].span.offset as usize);
        let guilty = subject.verdict().argument.is_some_and(|span| span.overlaps(row.span));
        let byte = |(byte, offset): (&Option<u8>, usize)| {
            let style = match byte {
                _ if offset == at => SELECTED.bold(),
                Some(_) => style_of(row),
                None => FAINT,
            };
            row![style => params::hex(&[*byte]), PLAIN => " "]
        };
        let mut bytes = join(row.bytes.iter().zip(start..).map(byte));
        bytes.spans.pop();
        let value = match guilty {
            true => row![BAD => format!("✗ {}", row.value)],
            false => row![PLAIN => row.value],
        };
        let offset = row![if index == current { BOLD } else { FAINT } => format!("{start:#04x}")];
        canvas.put(area, 0, cells(offset, bytes, row![style_of(row) => row.declared], value));
        canvas.on_click(area, Action::Pick(Pane::Bytes, start));
        for (cell, column) in area.columns().skip(LEAD).take(3 * row.bytes.len()).zip(0..) {
            canvas.on_click(cell, Action::Pick(Pane::Bytes, start + column / 3));
        }
        if index == current {
            canvas.mark(list, Rect { width: 0, ..area });
        }
    }
}

/// The bytes from `at` on as each type that they are enough for.
fn readings(subject: &Subject, launch: &Launch, at: u32, width: usize) -> Vec<Line> {
    let (bits, left) = (
        launch.value(Span { offset: at, size: 8 }),
        launch.signature.size().max(launch.call.buffer.len() as u32) - at,
    );
    let cell = |format: Format| {
        let value = if format.size() <= left { format.show(bits) } else { String::new() };
        row![FAINT => format!("{:>4} ", format.name()), PLAIN => value]
    };
    let line = |formats: [Format; 4]| {
        let widths = if width >= 76 { [13, 13, 19, 25] } else { [0, 0, 19, 25] };
        let mut line = columns(formats.map(cell).into_iter().zip(widths));
        line.spans.pop();
        line
    };
    let mut lines = vec![
        line([1, 2, 4, 8].map(Format::Unsigned)),
        line([1, 2, 4, 8].map(Format::Signed)),
        line([Format::Brain, Format::Float(2), Format::Float(4), Format::Float(8)]),
    ];
    let pointer = match subject.case().resolve(bits) {
        _ if left < 8 => Line::default(),
        Some(target) => join([row![PLAIN => format!("{bits:#x} → ")], prose(&target, PLAIN, None)]),
        None => row![PLAIN => format!("{bits:#x}"), FAINT => " → no buffer"],
    };
    lines.push(join([row![FAINT => " ptr "], pointer]));
    lines
}

/// Where the host put each argument, above the bytes, and where the kernel reads it, below.
fn shift(subject: &Subject, launch: &Launch, at: u32, width: usize) -> Option<Vec<Line>> {
    let finding = subject.verdict();
    let pairs: Vec<(Span, Span)> = match (&finding.host_layout, finding.host_field) {
        (Some(layout), _) => layout.iter().copied().zip(launch.spans()).collect(),
        (None, field) => vec![(field?, finding.argument?)],
    };
    let &(put, read) = pairs.iter().find(|(put, read)| put != read)?;
    let bytes: Vec<_> = subject.rows().iter().flat_map(|row| row.bytes.clone()).collect();
    let room = (width.saturating_sub(CAPTION) / 3) as u32;
    let start = put.offset.min(read.offset).saturating_sub(room.saturating_sub(16) / 2) / 4 * 4;
    let shown = start..(start + room).min(bytes.len() as u32);

    let colour =
        |read: Span| launch.signature.param_at(read.offset).map_or(FAINT, theme::parameter);
    let ribbon = |side: fn(&(Span, Span)) -> Span| {
        let owner = |offset: &u32| pairs.iter().find(|pair| side(pair).contains(*offset));
        let offsets: Vec<_> = shown.clone().collect();
        let piece = |run: &[u32]| {
            let width = 3 * run.len() - 1;
            let Some(&(_, read)) = owner(&run[0]) else {
                return row![FAINT => format!("{} ", "·".repeat(width))];
            };
            let label = clip(row![PLAIN => launch.label(read)], width).to_string();
            row![theme::filled(colour(read)).bold() => format!("{label:^width$}"), PLAIN => " "]
        };
        join(offsets.chunk_by(|a, b| owner(a) == owner(b)).map(piece))
    };
    let byte = |offset: u32| {
        let writer = pairs.iter().find(|(put, _)| put.contains(offset));
        let style = writer.map_or(FAINT, |&(_, read)| colour(read));
        let text = params::hex(&[bytes[offset as usize]]);
        row![if offset == at { SELECTED.bold() } else { style } => text, PLAIN => " "]
    };
    let ruler = shown
        .clone()
        .step_by(4)
        .map(|offset| span(FAINT, &format!("{:12}", format!("{offset:#04x}"))));
    let caption = |text: &str, line| join([fit(row![BOLD => text], CAPTION), line]);
    let mut lines = vec![
        caption(
            "",
            Line::from(ruler.collect::<Line>().to_string().trim_end().to_owned()).style(FAINT),
        ),
        caption("host wrote", ribbon(|(put, _)| *put)),
        caption("", join(shown.clone().map(byte))),
        caption("kernel reads", ribbon(|(_, read)| *read)),
    ];
    let value = |span: Span| {
        let bits = launch.value(span);
        subject.case().resolve(bits).unwrap_or(if span.size == 8 {
            format!("{bits:#x}")
        } else {
            bits.to_string()
        })
    };
    let (name, moved) =
        (launch.label(read), count(put.offset.abs_diff(read.offset).into(), "byte"));
    let side = if put.offset < read.offset { "early" } else { "late" };
    let sentence = format!(
        "`{name}` is {moved} {side}: the kernel gets `{}` in place of {}",
        value(read),
        value(put)
    );
    lines.extend(hang(Line::default(), prose(&sentence, PLAIN, Some(launch)), width));
    Some(lines)
}

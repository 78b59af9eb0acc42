//! An argument that the host wrote in one place and the kernel reads in another.

use super::text::{Line, clip, fit, join, prose, row, wrap};
use super::theme::{self, BOLD, FAINT, PLAIN, SELECTED};
use crate::capsule::{Launch, count};
use crate::report::params;
use crate::trace::{Packing, Span};
use crate::tui::selection::Selection;

/// The columns before the first byte.
const CAPTION: usize = 14;

/// Where the host put each argument, above the bytes, and where the kernel reads it, below.
pub fn draw(selection: &Selection, launch: &Launch, at: u32, width: usize) -> Option<Vec<Line>> {
    let finding = selection.finding();
    let pairs: Vec<(Span, Span)> = match (&finding.host_layout, finding.host_field) {
        (Some(layout), _) => layout.iter().copied().zip(launch.spans()).collect(),
        (None, field) => {
            vec![(field.or_else(|| written(launch, finding.argument?))?, finding.argument?)]
        }
    };
    let &(put, read) = pairs.iter().find(|(put, read)| put != read)?;
    let bytes: Vec<_> = selection.rows().iter().flat_map(|row| row.bytes.clone()).collect();
    let room = (width.saturating_sub(CAPTION) / 3) as u32;
    let start = put.offset.min(read.offset).saturating_sub(room.saturating_sub(16) / 2) / 4 * 4;
    let shown = start..start.saturating_add(room).min(bytes.len() as u32);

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
    let ruler = shown.clone().step_by(4).map(|offset| format!("{:12}", format!("{offset:#04x}")));
    let caption = |text: &str, line| join([fit(row![BOLD => text], CAPTION), line]);
    let mut lines = vec![
        caption("", row![FAINT => ruler.collect::<String>().trim_end()]),
        caption("host wrote", ribbon(|(put, _)| *put)),
        caption("", join(shown.clone().map(byte))),
        caption("kernel reads", ribbon(|(_, read)| *read)),
    ];
    let value = |span: Span| {
        let bits = launch.value(span);
        selection.case().resolve(bits).unwrap_or(if put.size.max(read.size) == 8 {
            format!("{bits:#x}")
        } else {
            bits.to_string()
        })
    };
    let (name, moved) =
        (launch.label(read), count(put.offset.abs_diff(read.offset).into(), "byte"));
    let side = if put.offset < read.offset { "early" } else { "late" };
    let deed = match put.offset == read.offset {
        true => {
            format!("is written as {} and read as {}", count(put.size.into(), "byte"), read.size)
        }
        false => format!("is {moved} {side}"),
    };
    let sentence =
        format!("`{name}` {deed}: the kernel gets `{}` in place of {}", value(read), value(put));
    lines.extend(wrap(prose(&sentence, PLAIN, Some(launch)), width));
    Some(lines)
}

/// The bytes of the `cuParamSet` call that wrote the start of `argument`.
fn written(launch: &Launch, argument: Span) -> Option<Span> {
    let Packing::Legacy(writes) = &launch.call.packing else { return None };
    let whole = launch.spans().any(|span| span == argument);
    let is_its = |span: &Span| whole && span.offset == argument.offset && span.size <= 8;
    writes.iter().map(|write| write.span).rfind(is_its)
}

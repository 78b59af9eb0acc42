//! The buffers in the order of their addresses, not to scale, and a bad access that is in none.

use super::picture::style_of;
use super::strip::Strip;
use super::text::Line;
use super::theme::{ALARM, BAD, FAINT, PLAIN, UNSURE};
use crate::capsule::bytes;
use crate::tui::selection::{Region, Selection};

/// The columns of a buffer, and of the space between two.
const BLOCK: usize = 16;
const GAP: usize = 14;

/// A buffer, or else the bad access.
struct Stop<'a> {
    start: u64,
    end: u64,
    region: Option<&'a Region>,
}

/// As many as fit around the address `focus`.
pub fn draw(selection: &Selection, focus: u64, width: usize) -> Vec<Line> {
    let live = selection.regions().iter().filter_map(|region| {
        let buffer = region.buffer.as_ref().filter(|it| it.is_live_at(selection.case().now()))?;
        let stop = Stop { start: buffer.address.0, end: buffer.range().end, region: Some(region) };
        // A variable's address may be one that cufault made up.
        buffer.variable().is_none().then_some(stop)
    });
    let mut stops: Vec<_> = live.collect();
    let is_free = |at: &u64| stops.iter().all(|stop| !(stop.start..stop.end).contains(at));
    let bad_address = selection.bad_address().filter(is_free);
    stops.extend(bad_address.map(|start| Stop { start, end: start, region: None }));
    stops.sort_by_key(|stop| stop.start);
    let room = ((width + GAP).saturating_sub(4) / (BLOCK + GAP)).clamp(1, stops.len().max(1));
    let own = stops.partition_point(|stop| stop.start < focus);
    let first = own.saturating_sub(room / 2).min(stops.len().saturating_sub(room));

    let [mut addresses, mut blocks, mut sizes] = [(); 3].map(|()| Strip::new(width, PLAIN, ' '));
    blocks.write(0, FAINT, if first > 0 { "…" } else { "" });
    let (mut column, mut before) = (if first > 0 { 2 } else { 0 }, None::<&Stop>);
    for stop in stops.iter().skip(first).take(room) {
        if let Some(before) = before.filter(|before| stop.start > before.end) {
            let guarded = |stop: &Stop| {
                stop.region.and_then(|it| it.buffer.as_ref()).is_some_and(|it| it.guarded)
            };
            let (style, filler) = if guarded(before) { (UNSURE, '░') } else { (FAINT, '·') };
            blocks.fill(column..column + GAP, style, filler);
            blocks.label(
                column..column + GAP,
                style,
                &[&format!(" {} ", bytes(stop.start - before.end))],
            );
            column += GAP;
        }
        let columns = column..column + BLOCK;
        match stop.region {
            Some(region) => {
                blocks.block(columns.clone(), style_of(region), &region.name);
                sizes.label(columns, FAINT, &[&bytes(region.size)]);
            }
            None => {
                blocks.fill(columns.clone(), ALARM, ' ');
                blocks.label(columns, ALARM, &["✗ bad access"]);
            }
        }
        let style = if stop.region.is_some() { FAINT } else { BAD };
        addresses.note(column, style, &format!("{:#x}", stop.start));
        (column, before) = (column + BLOCK, Some(stop));
    }
    blocks.write(column + 1, FAINT, if first + room < stops.len() { "…" } else { "" });
    [addresses, blocks, sizes].map(Strip::line).into()
}

//! A buffer to scale, with what lies around it and where the launch went.

use std::ops::Range;

use ratatui::style::Style;

use super::strip::{CAPTION, Strip};
use super::text::{Line, fit, join, row};
use super::theme::{self, ACCENT, BAD, BOLD, FAINT, GOOD, PLAIN, UNSURE};
use crate::capsule::bytes;
use crate::finding::{Layout, Usage};
use crate::tui::selection::{Region, Selection, Stride};

/// Maps offsets from a buffer's start to columns, at one scale.
struct Scale {
    width: usize,
    size: i128,
    /// The buffer's own columns.
    inside: Range<usize>,
}

impl Scale {
    /// Shows what is out of bounds, as far as leaves the buffer two fifths of the width.
    fn new(size: u64, reach: Range<i64>, width: usize) -> Self {
        let whole = size.max(1) as f64;
        let share =
            |beyond: f64| if beyond > 0.0 { (1.1 * beyond / whole).clamp(0.3, 1.5) } else { 0.06 };
        let (before, after) = (share(-(reach.start as f64)), share(reach.end as f64 - size as f64));
        let unit = width as f64 / (before + 1.0 + after);
        let start = (before * unit).ceil() as usize;
        let columns = if size == 0 { 0 } else { (unit as usize).max(1) };
        Self { width, size: size.max(1).into(), inside: start..start + columns }
    }

    /// It may be off either edge.
    fn column(&self, offset: i128) -> i128 {
        let scaled = offset.saturating_mul(self.inside.len() as i128).div_euclid(self.size);
        self.inside.start as i128 + scaled
    }

    fn clamped(&self, offset: i128) -> usize {
        self.column(offset).clamp(0, self.width as i128 - 1) as usize
    }

    fn shows(&self, offset: i128) -> bool {
        (0..self.width as i128).contains(&self.column(offset))
    }

    fn columns(&self, range: Range<i128>) -> Range<usize> {
        // In a small buffer one byte takes several columns.
        let end = self.column(range.end).clamp(0, self.width as i128) as usize;
        self.clamped(range.start)..end.max(self.clamped(range.end - 1) + 1)
    }
}

pub fn style_of(region: &Region) -> Style {
    region.param.map_or(ACCENT, theme::parameter)
}

/// From the lowest byte that strayed to just past the highest.
fn reach(usage: &Usage, fault: Option<i64>) -> Option<Range<i64>> {
    let first = fault.map(|offset| offset..offset.saturating_add(1));
    usage
        .strayed
        .clone()
        .into_iter()
        .chain(first)
        .reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))
}

/// How much of a buffer a launch touched, and on which side it left it.
pub fn gauge(size: u64, usage: &Usage, fault: Option<i64>, style: Style, width: usize) -> Line {
    let scale = Scale { width, size: size.max(1).into(), inside: 1..width - 1 };
    let mut strip = Strip::new(scale.width, PLAIN, ' ');
    strip.fill(scale.inside.clone(), FAINT, '─');
    if let Some(touched) = &usage.touched {
        strip.fill(scale.columns(touched.start.into()..touched.end.into()), style, '━');
    }
    if let Some(reach) = reach(usage, fault) {
        for offset in [reach.start, reach.end - 1] {
            strip.write(scale.clamped(offset.into()), BAD, "✗");
        }
    }
    strip.line()
}

/// As in "reads it from end to end and strays 15 MiB past the end".
pub fn extent(size: u64, usage: &Usage) -> String {
    let verb = if usage.written { "writes" } else { "reads" };
    let touched = usage.touched.as_ref().map(|range| match range {
        _ if *range == (0..size) => format!("{verb} it from end to end"),
        Range { start: 0, end } => format!("{verb} within the first {}", bytes(*end)),
        Range { start, end } => format!("{verb} within bytes {start} to {}", end.saturating_sub(1)),
    });
    // Of a lone access only the first byte is known, which says nothing of its reach.
    let strayed = usage.strayed.as_ref().filter(|range| range.start.abs_diff(range.end) > 1);
    let strayed = strayed.map(|range| match range.end.saturating_sub(size as i64) {
        past if past > 0 => format!("strays {} past the end", bytes(past as u64)),
        _ if range.start < 0 => {
            format!("strays {} before the start", bytes(range.start.unsigned_abs()))
        }
        _ => "makes a bad access inside".into(),
    });
    touched.into_iter().chain(strayed).collect::<Vec<_>>().join(" and ")
}

pub fn draw(selection: &Selection, region: &Region, width: usize) -> Vec<Line> {
    let reach = reach(&region.usage, region.fault);
    let mut shown = reach.clone().unwrap_or(0..0);
    if let Some((steps, fault)) = region.steps.as_ref().zip(region.fault) {
        let ahead = steps
            .count
            .map_or(0, |count| (count as i64).saturating_sub(steps.at.saturating_add(1)));
        let last = fault.saturating_add(ahead.saturating_mul(steps.stride));
        shown = shown.start.min(last)..shown.end.max(last.saturating_add(1));
    }
    let scale = Scale::new(region.size, shown, width.saturating_sub(CAPTION).max(8));
    let mut ruler = Strip::new(scale.width, PLAIN, ' ');
    ruler.note(scale.inside.start, FAINT, if region.size > 0 { "0" } else { "0 bytes" });
    ruler.note(scale.inside.end, FAINT, &bytes(region.size));
    let mut lines = vec![ruler.captioned("")];

    let guarded = region.buffer.as_ref().is_some_and(|buffer| buffer.guarded);
    lines.push(memory(selection, region, &scale, guarded).captioned("program"));
    let replayed = selection.evidence().coverage.as_ref().map(|(layout, _)| *layout);
    let moved =
        matches!(replayed, Some(Layout::Guarded(_))) || selection.evidence().overrun.is_some();
    if moved && !guarded && region.usage != Usage::default() {
        lines.push(memory(selection, region, &scale, true).captioned("replay"));
    }

    let mut used = Strip::new(scale.width, PLAIN, ' ');
    if let Some(touched) = &region.usage.touched {
        used.fill(scale.columns(touched.start.into()..touched.end.into()), GOOD, '━');
    }
    if let Some(reach) = &reach {
        let (start, end) = (i128::from(reach.start), i128::from(reach.end));
        let outside = [start..end.min(0), start.max(region.size.into())..end];
        for part in outside.into_iter().filter(|part| !part.is_empty()) {
            used.fill(scale.columns(part), BAD, '╍');
        }
        for (offset, arrow) in [(start, '◀'), (end - 1, '▶')] {
            let off_that_side = !scale.shows(offset) && (offset < 0) == (arrow == '◀');
            used.write(
                scale.clamped(offset),
                BAD,
                &String::from_iter(off_that_side.then_some(arrow)),
            );
        }
    }
    if let Some(fault) = region.fault {
        used.write(scale.clamped(fault.into()), theme::ALARM, "✗");
    }
    if region.usage.touched.is_some() || reach.is_some() {
        lines.push(used.captioned(if selection.launch().is_some() { "launch" } else { "the CPU" }));
    }
    if let Some((steps, fault)) = region.steps.as_ref().zip(region.fault) {
        lines.extend(march(steps, fault, region.size, &scale));
    }
    lines
}

fn memory(selection: &Selection, region: &Region, scale: &Scale, guarded: bool) -> Strip {
    let (case, after) = (selection.case(), scale.inside.end..scale.width);
    let mut strip = Strip::new(
        scale.width,
        if guarded { UNSURE } else { FAINT },
        if guarded { '░' } else { '·' },
    );
    if let Some(own) = region.buffer.as_ref().filter(|_| !guarded) {
        let live = |other: &&Region| {
            other.buffer.as_ref().is_some_and(|it| it.id != own.id && it.is_live_at(case.now()))
        };
        for other in selection.regions().iter().filter(live) {
            let start =
                i128::from(other.buffer.as_ref().map_or(0, |it| own.offset_of(it.address.0)));
            let end = start + i128::from(other.size);
            if scale.column(end - 1) >= 0 && scale.column(start) < scale.width as i128 {
                strip.block(scale.columns(start..end), style_of(other), &other.name);
            }
        }
    }
    let freed = region.buffer.as_ref().is_some_and(|buffer| !buffer.is_live_at(case.now()));
    if freed {
        strip.fill(scale.inside.clone(), BAD, '╳');
        strip.label(scale.inside.clone(), BAD, &[&format!(" {}, freed ", region.name), " freed "]);
    } else if !scale.inside.is_empty() {
        strip.block(scale.inside.clone(), style_of(region), &region.name);
    }
    if guarded {
        for side in [0..scale.inside.start, after] {
            strip.label(side, UNSURE, &[" guard pages ", " guard "]);
        }
    }
    strip
}

/// A dot for each step that has room, with its number beneath.
fn march(steps: &Stride, fault: i64, size: u64, scale: &Scale) -> Vec<Line> {
    let (mut dots, mut numbers) =
        (Strip::new(scale.width, PLAIN, ' '), Strip::new(scale.width, PLAIN, ' '));
    let (at, stride) = (i128::from(steps.at), i128::from(steps.stride));
    let offset = |step: i128| i128::from(fault).saturating_add((step - at).saturating_mul(stride));
    let last = steps.count.map_or(at, |count| i128::from(count) - 1).max(at);
    let (from, to) = (offset(0).min(offset(last)), offset(0).max(offset(last)));
    dots.fill(scale.columns(from..to.saturating_add(1)), FAINT, '─');
    if !scale.shows(offset(last)) {
        dots.write(scale.clamped(offset(last)), BAD, if stride > 0 { "▶" } else { "◀" });
    }
    // Steps that would run together are thinned out, counting from the bad one.
    let apart = (3 * scale.size + stride.abs() * scale.inside.len() as i128 - 1)
        / (stride.abs() * scale.inside.len().max(1) as i128);
    let width = scale.width as i128;
    let near = (-width..=width).map(|n| at + n * apart.max(1));
    let shown = [at, 0].into_iter().chain(near).filter(|step| (0..=last).contains(step));
    for step in shown.filter(|step| scale.shows(offset(*step))) {
        let (column, inside) =
            (scale.clamped(offset(step)), (0..size.into()).contains(&offset(step)));
        let (style, sign) = if inside && step != at { (GOOD, "●") } else { (BAD, "✗") };
        if !dots.is_near(column, &['●', '✗']) {
            dots.write(column, style, sign);
            numbers.note(
                column,
                if step == at { BAD } else { FAINT },
                &(step + i128::from(steps.first)).to_string(),
            );
        }
    }
    let (distance, way) =
        (bytes(steps.stride.unsigned_abs()), if stride < 0 { " back" } else { "" });
    let all = steps.count.map_or(String::new(), |all| format!(" ({all} in all)"));
    let legend = row![
        PLAIN => "each ",
        BOLD => steps.counter,
        PLAIN => " moves the address ",
        BOLD => distance,
        PLAIN => format!("{way}{all}"),
    ];
    vec![
        dots.captioned("steps"),
        numbers.captioned(""),
        join([fit(Line::default(), CAPTION), legend]),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_byte_just_outside_is_drawn_outside_however_large_the_buffer() {
        for size in [1, 7, 4096, 80 << 30] {
            let scale = Scale::new(size, -1..size as i64 + 1, 66);
            let inside = [-1, 0, size as i128 - 1, size.into()]
                .map(|offset| scale.inside.contains(&scale.clamped(offset)));
            assert_eq!(inside, [false, true, true, false], "{size}");
        }
    }
}

//! The buffers: a picture of the selected one, who had it, and what is in it.

use ratatui::layout::Rect;

use super::canvas::{Canvas, beside, inner_width, stacked};
use super::text::{Line, columns, hang, join, prose, row};
use super::theme::{BAD, BOLD, FAINT, PLAIN};
use super::{contents, excerpt, map, picture};
use crate::capsule::bytes;
use crate::finding::Usage;
use crate::report::thread_fault;
use crate::trace::Moment;
use crate::tui::app::App;
use crate::tui::navigation::Navigation;
use crate::tui::selection::{Region, Selection};
use crate::tui::view::Pane;

/// The least height of the two lists, and of the contents, with their borders.
const LISTS: usize = 4;
const CONTENTS: usize = 4;
/// From this width on the contents stand beside the lists, and are this wide.
const WIDE: (usize, usize) = (140, 82);
/// From this height on there is room for both the map and the picture.
const TALL: usize = 36;

/// A drawing with its title and note.
type Figure = (Line, Line, Vec<Line>);

pub fn draw(canvas: &mut Canvas, area: Rect, _: &App, nav: &Navigation) {
    let (selection, width, height) = (&nav.selection, inner_width(area), usize::from(area.height));
    let Some(region) = nav.region() else {
        let rest = overview(canvas, area, selection);
        let panel = canvas.named(rest, Pane::Buffers, "Buffers", Line::default());
        return canvas.excuse(panel, "This call names no buffer that is on record.");
    };
    let reading = nav.pane() == Pane::Contents;
    // The picture of a buffer that the launch never came near would say nothing.
    let figures = match (is_wild(selection), height >= TALL) {
        (wild, true) if wild || selection.regions().len() > 1 => {
            vec![address_space(selection, Some(region), width), close_up(selection, region, width)]
        }
        (true, _) if region.usage == Usage::default() => {
            vec![address_space(selection, None, width)]
        }
        _ => vec![close_up(selection, region, width)],
    };
    let mut rest = area;
    for (title, note, mut lines) in figures {
        // Where all do not fit, the contents and the picture take turns.
        lines.truncate(usize::from(rest.height).saturating_sub(2 + LISTS));
        if !reading || usize::from(rest.height) >= lines.len() + 2 + LISTS + 10 {
            rest = canvas.fitted(rest, title, note, lines);
        }
    }

    let (deeds, left) = (region.history(selection.case()), usize::from(rest.height));
    if usize::from(area.width) >= WIDE.0 {
        let [lists, right] = beside(rest, usize::from(area.width) - WIDE.1);
        let [first, lower] = stacked(lists, (selection.regions().len() + 2).min(left / 2));
        let [second, spare] = stacked(lower, (deeds.len().max(1) + 2).min(left / 2));
        buffers(canvas, first, nav);
        history(canvas, second, nav, &deeds);
        if let Some((moment, ..)) = deeds.get(nav.at(Pane::History)) {
            excerpt::host(canvas, spare, "Source", selection.case(), moment.stack);
        }
        return contents::draw(canvas, right, nav, region);
    }
    let most = if contents::known(selection, region).is_some() {
        left * 2 / 5
    } else {
        left.saturating_sub(CONTENTS)
    };
    let lists = (selection.regions().len().max(deeds.len()) + 2).min(most).max(LISTS);
    let lists = match left.saturating_sub(lists) >= CONTENTS {
        true => lists,
        false if reading => 0,
        false => left,
    };
    let [middle, bottom] = stacked(rest, lists);
    let [first, second] = beside(middle, usize::from(middle.width) * 9 / 20);
    buffers(canvas, first, nav);
    history(canvas, second, nav, &deeds);
    contents::draw(canvas, bottom, nav, region);
}

/// The drawing of the bad access, if there is one and it fits. Gives the room that is left.
pub fn overview(canvas: &mut Canvas, area: Rect, selection: &Selection) -> Rect {
    let strayed = |region: &&Region| region.fault.is_some() || region.usage.strayed.is_some();
    match selection.regions().first().filter(strayed) {
        _ if is_wild(selection) => {
            hang_up(canvas, area, address_space(selection, None, inner_width(area)))
        }
        Some(region) => portrait(canvas, area, selection, region),
        None => area,
    }
}

/// The picture of one buffer, if it fits. Gives the room that is left.
pub fn portrait(canvas: &mut Canvas, area: Rect, selection: &Selection, region: &Region) -> Rect {
    hang_up(canvas, area, close_up(selection, region, inner_width(area)))
}

fn hang_up(canvas: &mut Canvas, area: Rect, (title, note, lines): Figure) -> Rect {
    if lines.len() + 2 > area.height.into() {
        area
    } else {
        canvas.fitted(area, title, note, lines)
    }
}

/// Whether the bad address did not begin as any buffer's.
fn is_wild(selection: &Selection) -> bool {
    selection.bad_address().is_some() && selection.regions().iter().all(|it| it.fault.is_none())
}

fn what_happened(selection: &Selection, width: usize) -> Vec<Line> {
    let words = |found| prose(&thread_fault(&selection.failure, found), PLAIN, selection.launch());
    let explanation = selection.evidence().explanation.iter();
    explanation.flat_map(|found| hang(row![BAD => "✗ "], words(found), width)).collect()
}

fn address_space(selection: &Selection, selected: Option<&Region>, width: usize) -> Figure {
    let own = selected.and_then(|region| Some(region.buffer.as_ref()?.address.0));
    let wild = selection.bad_address().filter(|_| is_wild(selection));
    let mut lines = map::draw(selection, wild.or(own).unwrap_or(0), width);
    lines.extend(wild.into_iter().flat_map(|_| what_happened(selection, width)));
    (row![BOLD => "Address space"], row![FAINT => "not to scale"], lines)
}

/// The picture, and what it shows in words.
fn close_up(selection: &Selection, region: &Region, width: usize) -> Figure {
    let mut lines = picture::draw(selection, region, width);
    lines.extend(region.fault.into_iter().flat_map(|_| what_happened(selection, width)));
    let extent = picture::extent(region.size, &region.usage);
    let who = if selection.case().blocks.is_empty() { "the launch" } else { "the shrunk launch" };
    if !extent.is_empty() {
        lines.extend(hang(row![PLAIN => "  "], row![PLAIN => format!("{who} {extent}")], width));
    }
    let note = region.buffer.as_ref().map(|buffer| match buffer.name().replace('`', "") {
        _ if buffer.variable().is_some() => "a variable of the module".into(),
        name if name == region.name => format!("at {}", buffer.address),
        name => format!("{name} at {}", buffer.address),
    });
    (
        row![picture::style_of(region).bold() => region.name],
        row![FAINT => note.unwrap_or_default()],
        lines,
    )
}

fn history(canvas: &mut Canvas, area: Rect, nav: &Navigation, deeds: &[(Moment, &str, String)]) {
    let panel = canvas.named(area, Pane::History, "History", Line::default());
    canvas.list(panel, nav, (deeds.len(), u16::MAX), |at| {
        let (_, verb, rest) = &deeds[at];
        let verb = row![if *verb == "freed" { BAD } else { FAINT } => format!("{verb:11}")];
        join([verb, prose(rest, PLAIN, None)])
    });
}

fn buffers(canvas: &mut Canvas, area: Rect, nav: &Navigation) {
    let (case, regions) = (nav.selection.case(), nav.selection.regions());
    let note = row![FAINT => format!("{} of {}", nav.at(Pane::Buffers) + 1, regions.len())];
    let panel = canvas.named(area, Pane::Buffers, "Buffers", note);
    let name = (panel.width() * 2 / 5).clamp(8, 24);
    let digits = regions.iter().map(|region| bytes(region.size).len()).max().unwrap_or(0);
    let gauge = panel.width().saturating_sub(name + digits + 3).min(40);
    canvas.list(panel, nav, (regions.len(), name as u16), |at| {
        let (region, style) = (&regions[at], picture::style_of(&regions[at]));
        let used = match &region.buffer {
            Some(buffer) if !buffer.is_live_at(case.now()) && buffer.made.seq <= case.now() => {
                row![if region.fault.is_some() { BAD } else { FAINT } => " freed"]
            }
            _ if gauge < 4 => Line::default(),
            _ => picture::gauge(region.size, &region.usage, region.fault, style, gauge),
        };
        let size = row![PLAIN => format!("{:>digits$}", bytes(region.size))];
        join([columns([(row![style => region.name], name)]), size, row![PLAIN => " "], used])
    });
}

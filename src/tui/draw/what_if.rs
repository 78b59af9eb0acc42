//! The launch's arguments with the user's changes, and what each replay came to.

use ratatui::layout::Rect;

use super::canvas::{Canvas, beside, stacked};
use super::picture;
use super::text::{Line, code, columns, hang, join, prose, row, wrap};
use super::theme::{self, ACCENT, BAD, BOLD, FAINT, GOOD, PLAIN, UNSURE};
use crate::capsule::{Capsule, Case, count};
use crate::code::ptx::Space;
use crate::finding::{Coverage, Evidence, Layout, Outcome};
use crate::regress::reads_missing;
use crate::replay::Replayed;
use crate::tui::app::{App, ReplayState, WhatIfReplay};
use crate::tui::lab::STAGES;
use crate::tui::navigation::Navigation;
use crate::tui::selection::Selection;
use crate::tui::view::Pane;

pub fn draw(canvas: &mut Canvas, area: Rect, app: &App, nav: &Navigation) {
    let (selection, fields) = (&nav.selection, nav.selection.fields());
    let (Some(saved), Some(launch), false) =
        (selection.saved, selection.launch(), fields.is_empty())
    else {
        let panel = canvas.named(area, Pane::Fields, "Arguments", Line::default());
        let why = match (selection.saved, selection.failure.capsule.sole_launch()) {
            (Some(_), Err(error)) => format!("Nothing can be replayed: {error}."),
            (None, Err(_)) | (Some(_), Ok(_)) => "This call launches no kernel.".into(),
            (None, Ok(launch)) => format!(
                "A replay needs the launch's memory, which is saved only when it fails. \
                 `cufault run --capture {}` saves this one's.",
                launch.id
            ),
        };
        return canvas.excuse(panel, &why);
    };
    let [left, right] = match area.width >= 140 {
        true => beside(area, usize::from(area.width) * 9 / 20),
        false => stacked(area, (fields.len() + 2).min(usize::from(area.height) * 9 / 20)),
    };
    let panel = canvas.named(left, Pane::Fields, "Arguments", Line::default());
    let name = fields.iter().map(|field| field.name.len()).max().unwrap_or(0).min(24);
    canvas.list(panel, nav, (fields.len(), u16::MAX), |at| {
        let field = &fields[at];
        let param = field.span().and_then(|span| launch.signature.param_at(span.offset));
        let guilty =
            field.span().zip(selection.finding().argument).is_some_and(|(a, b)| a.overlaps(b));
        let value = match app.changes.get(&(saved, at)) {
            Some(change) => {
                row![UNSURE.bold() => change, FAINT => format!("  was {}", field.recorded)]
            }
            None if guilty => row![BAD => format!("✗ {}", field.recorded)],
            None => row![PLAIN => field.recorded],
        };
        join([columns([(row![param.map_or(FAINT, theme::parameter) => field.name], name)]), value])
    });

    let panel = canvas.named(right, Pane::Replays, "Replays", Line::default());
    let (mut lines, width) = (Vec::new(), panel.width());
    for tried in app.replays.iter().rev().filter(|tried| tried.saved == saved) {
        lines.extend(attempt(selection, tried, width));
        lines.push(Line::default());
    }
    if lines.is_empty() {
        let invitation = "Type a new value with `Enter`, or replay as it is with `r`. \
                          The trace is never changed.";
        lines.extend(wrap(prose(invitation, PLAIN, None), width));
        lines.push(Line::default());
    }
    let evidence = selection.evidence();
    if let Some(device) = &evidence.device {
        lines.push(row![FAINT => format!("The diagnosis made these, on {device}:")]);
    }
    for trial in &evidence.trials {
        let what = prose(&format!("{}: ", trial.what), PLAIN, Some(launch));
        lines.extend(outcome(what, &trial.outcome, width));
    }
    canvas.scrolled(panel, nav.cursor(Pane::Replays), &lines);
}

fn outcome(what: Line, outcome: &Outcome, width: usize) -> Vec<Line> {
    let (style, sign) = match outcome {
        Outcome::Clean => (GOOD.bold(), "✓ "),
        _ if outcome.is_failure() => (BAD, "✗ "),
        _ => (UNSURE.bold(), "? "),
    };
    hang(row![style => sign], join([what, row![style => outcome]]), width)
}

fn attempt(selection: &Selection, attempt: &WhatIfReplay, width: usize) -> Vec<Line> {
    let changes =
        if attempt.changes.is_empty() { "no change".into() } else { attempt.changes.join(", ") };
    let what = code(&format!("with {changes}: "), BOLD, selection.launch());
    let (replayed, took) = match &attempt.progress {
        ReplayState::Done(replayed, took) => (replayed, took),
        ReplayState::Cancelled => {
            return hang(row![FAINT => "○ "], join([what, row![PLAIN => "cancelled"]]), width);
        }
        ReplayState::Running { stage, .. } => {
            let elapsed = attempt.started.elapsed();
            let spinner = ["◐ ", "◓ ", "◑ ", "◒ "][(elapsed.as_millis() / 200 % 4) as usize];
            let time = format!(", {:.1} s", elapsed.as_secs_f32());
            let doing = row![ACCENT => STAGES[*stage], FAINT => time];
            return hang(row![ACCENT => spinner], join([what, doing]), width);
        }
    };
    let mut lines = outcome(what, &replayed.outcome, width);
    let indented = |line| hang(row![PLAIN => "  "], line, width);
    if let Some(coverage) = &replayed.coverage {
        lines.extend(first_failed_check(selection, coverage).into_iter().flat_map(indented));
        lines.extend(buffers(selection, &attempt.capsule.case, coverage, width));
    }
    if replayed.outcome == Outcome::Clean {
        let doubts = doubts(&attempt.capsule, replayed);
        lines.extend(doubts.into_iter().flat_map(|doubt| indented(row![UNSURE => doubt])));
    }
    lines.extend(replayed.printed.iter().flat_map(|printed| indented(row![PLAIN => printed])));
    if let Some(device) = &replayed.device {
        lines.extend(indented(
            row![FAINT => format!("on {device}, in {:.1} s", took.as_secs_f32())],
        ));
    }
    lines
}

/// Why a clean replay may not mean that the program's launch would be clean.
fn doubts(capsule: &Capsule, replayed: &Replayed) -> Vec<String> {
    let blocks = capsule.case.blocks.len() as u64;
    let coverage = replayed.coverage.clone().map(|coverage| (Layout::Recorded, coverage));
    let lacking = reads_missing(capsule, &Evidence { coverage, ..Evidence::default() });
    let doubts = [
        (blocks > 0)
            .then(|| format!("the capsule was shrunk, so only {} ran", count(blocks, "block"))),
        lacking.then(|| "zeros stood in for memory that is not on record".into()),
    ];
    doubts.into_iter().flatten().collect()
}

fn first_failed_check(selection: &Selection, coverage: &Coverage) -> Option<Line> {
    let check = coverage.first?;
    let listed = selection.listing().ptx.iter().find(|instruction| instruction.at == check.at);
    let place = match listed.and_then(|instruction| instruction.source.as_ref()) {
        Some(source) => crate::capsule::place(&source.file, source.line),
        None => check.at.to_string(),
    };
    let what = match check.access {
        Some(access) if access.space == Space::Shared => "leaves shared memory".into(),
        Some(access) if access.space == Space::Local => "leaves a local array".into(),
        Some(access) => format!("strays to {:#x}", access.address),
        None => "traps".into(),
    };
    let who = selection.launch()?.call.shape.thread_name(check.thread, check.block);
    Some(row![PLAIN => format!("first, {who} {what} at {place}")])
}

/// A clean run proves little if it leaves most of a buffer alone, so each one's use is shown.
fn buffers(selection: &Selection, case: &Case, coverage: &Coverage, width: usize) -> Vec<Line> {
    let used = selection.regions().iter().filter_map(|region| {
        let buffer = case.buffer(region.buffer.as_ref()?.id)?;
        let usage = coverage.buffers.get(&buffer.id)?;
        (*usage != Default::default()).then_some((region, buffer.size, usage))
    });
    let name = used.clone().map(|(region, ..)| region.name.len()).max().unwrap_or(0).min(16);
    let lines = used.flat_map(|(region, size, usage)| {
        let style = picture::style_of(region);
        let gauge = picture::gauge(size, usage, None, style, 14);
        let lead =
            join([row![PLAIN => "  "], columns([(row![style => region.name], name), (gauge, 14)])]);
        hang(lead, row![PLAIN => picture::extent(size, usage)], width)
    });
    lines.collect()
}

//! The launch's arguments with the user's changes, and what each replay came to.

use ratatui::layout::Rect;

use super::canvas::{Canvas, beside, stacked};
use super::picture;
use super::text::{Line, code, columns, hang, join, prose, row};
use super::theme::{self, ACCENT, BAD, BOLD, FAINT, GOOD, PLAIN, UNSURE};
use crate::finding::{Coverage, Outcome};
use crate::ptx::Space;
use crate::tui::app::{App, Attempt, Progress};
use crate::tui::lab::STAGES;
use crate::tui::place::{Pane, Place};
use crate::tui::subject::Subject;

pub fn draw(canvas: &mut Canvas, area: Rect, app: &App, place: &Place) {
    let (subject, fields) = (&place.subject, place.subject.fields());
    let (Some(finding), Some(launch)) = (subject.finding, subject.launch()) else {
        let panel = canvas.named(area, Pane::Fields, "Arguments", Line::default());
        let why = "Only a launch that failed can be replayed, since memory is captured only then.";
        return canvas.excuse(panel, why);
    };
    let [left, right] = match area.width >= 140 {
        true => beside(area, usize::from(area.width) * 9 / 20),
        false => stacked(area, (fields.len() + 2).min(usize::from(area.height) * 9 / 20)),
    };
    let panel = canvas.named(
        left,
        Pane::Fields,
        "Arguments",
        row![FAINT => "Enter changes one, and replays"],
    );
    let name = fields.iter().map(|field| field.name.len()).max().unwrap_or(0).min(24);
    canvas.list(panel, place, (fields.len(), u16::MAX), |at| {
        let field = &fields[at];
        let param = field.span.and_then(|span| launch.signature.param_at(span.offset));
        let guilty = field.span.zip(subject.verdict().argument).is_some_and(|(a, b)| a.overlaps(b));
        let value = match app.changes.get(&(finding, at)) {
            Some(change) => {
                let change = change.strip_prefix(&format!("{} = ", field.name)).unwrap_or(change);
                row![UNSURE.bold() => change, FAINT => format!("  was {}", field.recorded)]
            }
            None if guilty => row![BAD => format!("✗ {}", field.recorded)],
            None => row![PLAIN => field.recorded],
        };
        join([columns([(row![param.map_or(FAINT, theme::parameter) => field.name], name)]), value])
    });

    let panel = canvas.named(right, Pane::Replays, "Replays", row![FAINT => "the latest first"]);
    let (mut lines, width) = (Vec::new(), panel.width());
    for tried in app.attempts.iter().rev().filter(|tried| tried.finding == finding) {
        lines.extend(attempt(subject, tried, width));
        lines.push(Line::default());
    }
    let evidence = subject.evidence();
    if let Some(device) = &evidence.device {
        lines.push(row![FAINT => format!("for the diagnosis, on {device}:")]);
    }
    for trial in evidence.trials.iter().rev() {
        let what = prose(&format!("{}: ", trial.what), PLAIN, Some(launch));
        lines.extend(outcome(what, &trial.outcome, width));
    }
    canvas.scrolled(panel, place.cursor(Pane::Replays), &lines);
}

fn outcome(what: Line, outcome: &Outcome, width: usize) -> Vec<Line> {
    let (style, sign) = match outcome {
        Outcome::Clean => (GOOD.bold(), "✓ "),
        _ if outcome.is_failure() => (BAD, "✗ "),
        _ => (UNSURE.bold(), "? "),
    };
    hang(row![style => sign], join([what, row![style => outcome]]), width)
}

fn attempt(subject: &Subject, attempt: &Attempt, width: usize) -> Vec<Line> {
    let changes =
        if attempt.changes.is_empty() { "no change".into() } else { attempt.changes.join(", ") };
    let what = code(&format!("with {changes}: "), BOLD, subject.launch());
    let (replayed, took) = match &attempt.progress {
        Progress::Done(replayed, took) => (replayed, took),
        Progress::Cancelled => {
            return hang(row![FAINT => "○ "], join([what, row![PLAIN => "cancelled"]]), width);
        }
        Progress::Running { stage, .. } => {
            let elapsed = attempt.started.elapsed();
            let spinner = ["◐ ", "◓ ", "◑ ", "◒ "][(elapsed.as_millis() / 200 % 4) as usize];
            let doing = row![ACCENT => STAGES[*stage], FAINT => format!(", {:.1} s", elapsed.as_secs_f32())];
            return hang(row![ACCENT => spinner], join([what, doing]), width);
        }
    };
    let mut lines = outcome(what, &replayed.outcome, width);
    let indented = |line| hang(row![PLAIN => "  "], line, width);
    if let Some(coverage) = &replayed.coverage {
        lines.extend(first_stray(subject, coverage).into_iter().flat_map(indented));
        lines.extend(buffers(subject, coverage, width));
    }
    lines.extend(replayed.printed.iter().flat_map(|printed| indented(row![PLAIN => printed])));
    if let Some(device) = &replayed.device {
        lines.extend(indented(
            row![FAINT => format!("on {device}, in {:.1} s", took.as_secs_f32())],
        ));
    }
    lines
}

fn first_stray(subject: &Subject, coverage: &Coverage) -> Option<Line> {
    let stray = coverage.first?;
    let listed =
        subject.listing().ptx.iter().find(|instruction| instruction.line == stray.ptx_line);
    let place = match listed.and_then(|instruction| instruction.source.as_ref()) {
        Some(source) => crate::capsule::place(&source.file, source.line),
        None => format!("PTX line {}", stray.ptx_line),
    };
    let what = match stray.access {
        Some(access) if access.space == Space::Shared => "leaves shared memory".into(),
        Some(access) => format!("goes for {:#x}", access.address),
        None => "traps".into(),
    };
    let (thread, block) = (stray.thread.as_position(), stray.block.as_position());
    Some(row![PLAIN => format!("first, thread {thread} of block {block} {what} at {place}")])
}

/// A clean run proves little if it leaves most of a buffer alone, so each one's use is shown.
fn buffers(subject: &Subject, coverage: &Coverage, width: usize) -> Vec<Line> {
    let used = subject.regions().iter().filter_map(|region| {
        let usage = coverage.buffers.get(&region.buffer.as_ref()?.id)?;
        (*usage != Default::default()).then_some((region, usage))
    });
    let name = used.clone().map(|(region, _)| region.name.len()).max().unwrap_or(0).min(16);
    let lines = used.flat_map(|(region, usage)| {
        let style = picture::style_of(region);
        let gauge = picture::gauge(region.size, usage, None, style, 14);
        let lead =
            join([row![PLAIN => "  "], columns([(row![style => region.name], name), (gauge, 14)])]);
        hang(lead, row![PLAIN => picture::extent(region.size, usage)], width)
    });
    lines.collect()
}

//! The last line: the keys that matter here, or a question, or why nothing happened.

use ratatui::layout::{Position, Rect};

use super::canvas::{Canvas, beside};
use super::text::{Line, prose, row, spread};
use super::theme::{BAD, FAINT, KEY, PLAIN, UNSURE};
use crate::trace::Span;
use crate::tui::action::Action;
use crate::tui::app::{App, Prompt, Question};
use crate::tui::numbers::NumberFormat;
use crate::tui::selection::FieldKind;
use crate::tui::view::{Pane, Target, View};

type Hint = (&'static str, &'static str, Action);

/// Gives the place of the caret, while the user types.
pub fn draw(canvas: &mut Canvas, area: Rect, app: &App) -> Option<Position> {
    if let Some(prompt) = &app.prompt {
        return Some(question(canvas, area, app, prompt));
    }
    let always = [("?", "help", Action::Help), ("q", "quit", Action::Quit)];
    let [left, right] = beside(area, usize::from(area.width) - 16);
    hints(canvas, right, &always);
    match &app.notice {
        Some(notice) => _ = canvas.put(left, 0, row![UNSURE.bold() => format!(" {notice}")]),
        None => hints(canvas, left, &relevant(app)),
    }
    None
}

/// As many as there is room for.
fn hints(canvas: &mut Canvas, mut area: Rect, hints: &[Hint]) {
    for &(key, meaning, action) in hints {
        let hint = row![KEY => format!(" {key} "), PLAIN => format!("{meaning} ")];
        if hint.width() <= area.width.into() {
            let taken = canvas.put(area, 0, hint);
            canvas.on_click(taken, action);
            area = beside(area, taken.width.into())[1];
        }
    }
}

/// The most useful first.
fn relevant(app: &App) -> Vec<Hint> {
    let (nav, selection) = (&app.nav, &app.nav.selection);
    if nav.page.is_some() {
        return vec![("Esc", "back", Action::Back), ("↑↓", "scroll", Action::Move(1))];
    }
    let enter = match (nav.target(app.session), nav.pane()) {
        (Some(Target::Entry(_)), _) => Some("show in the timeline"),
        (Some(Target::Byte(_)), _) => Some("show the bytes"),
        (Some(Target::Fault | Target::Cell(..)), Pane::Chain) => Some("show the memory"),
        (Some(Target::Fault | Target::Cell(..)), _) => Some("follow the pointer"),
        (Some(Target::Kernel | Target::Stack(_)), _) => Some("show the code"),
        (Some(Target::Replays), _) => Some("show the replays"),
        (Some(Target::Page(_)), _) => Some("read more"),
        (None, Pane::Calls) => Some("open"),
        (None, Pane::Fields) if !selection.fields().is_empty() => Some("edit"),
        (None, _) => None,
    };
    let back = match nav.pane() {
        Pane::Fields | Pane::Replays if app.is_replaying() => Some("cancel"),
        Pane::Calls if nav.search.is_some() || nav.filter.is_some() => Some("clear"),
        Pane::Chain if app.back_stack.is_empty() => None,
        _ => Some("back"),
    };
    let mut hints = Vec::new();
    hints.extend(enter.map(|meaning| ("Enter", meaning, Action::Enter)));
    hints.extend(back.map(|meaning| ("Esc", meaning, Action::Back)));
    let mut add = |wanted: bool, key, meaning, action| {
        hints.extend(wanted.then_some((key, meaning, action)));
    };
    let editable = !selection.fields().is_empty();
    match nav.view {
        View::Diagnosis => {
            add(!app.session.findings.is_empty(), "↑↓", "select", Action::Move(1));
            add(app.session.findings.len() > 1, "←→", "finding", Action::Sideways(1));
        }
        View::Launches => {
            add(nav.search.is_some(), "n", "next match", Action::NextMark(1));
            add(true, "/", "search", Action::Search);
            add(true, "f", "filter", Action::Filter);
            add(!app.session.timeline.problems.is_empty(), "p", "problem", Action::NextProblem(1));
            add(true, ":", "go to", Action::GoTo);
        }
        View::Parameters => {
            add(true, "←→", "byte", Action::Sideways(1));
            add(editable, "e", "edit", Action::Edit);
        }
        View::Memory => {
            let has_bad = nav.region().is_some_and(|region| region.bad_entries.len() > 1);
            add(true, "←→", "pane", Action::Sideways(1));
            add(true, "t", "type", Action::NextFormat(1));
            add(has_bad, "n", "bad entry", Action::NextMark(1));
            add(true, ":", "go to", Action::GoTo);
        }
        View::Code => {
            add(true, "←→", "pane", Action::Sideways(1));
            let traced = selection.listing().slice.len() > 1;
            let all =
                if selection.listing().is_machine_code() { "all the code" } else { "all the PTX" };
            let fold = if nav.folded { all } else { "only the address" };
            add(traced, "f", fold, Action::Filter);
            add(traced, "n N", "step", Action::NextMark(1));
        }
        View::WhatIf => {
            add(editable, "r", "replay", Action::Replay);
            add(editable, "x", "undo", Action::Reset);
            add(editable, "←→", "pane", Action::Sideways(1));
        }
    }
    let follows = matches!(nav.view, View::Parameters | View::Memory | View::Code);
    add(
        follows && app.session.timeline.report.launches() > 1,
        "[ ]",
        "launch",
        Action::NextLaunch(1),
    );
    add(true, "Tab", "view", Action::NextView(1));
    hints
}

fn question(canvas: &mut Canvas, area: Rect, app: &App, prompt: &Prompt) -> Position {
    let field = app.nav.selection.fields().get(app.nav.at(Pane::Fields));
    let (label, advice) = match prompt.question {
        Question::Search => ("search:".into(), "a kernel, copy, suspect, stream 2…"),
        Question::Filter => ("filter:".into(), "a kernel, copy, suspect, stream 2…"),
        Question::Launch => ("go to launch:".into(), "its number"),
        Question::Index if app.nav.format() == NumberFormat::Hex => {
            ("go to offset:".into(), "in bytes, as 4096 or 0x1000")
        }
        Question::Index => ("go to index:".into(), "counted from 0"),
        Question::Value => {
            let advice = match field.map(|field| field.kind) {
                Some(FieldKind::Argument(Span { size: 8, .. })) => {
                    "a number, or as in allocation 1 + 16"
                }
                Some(FieldKind::Shape) => "as in 64 or 8, 8",
                Some(FieldKind::Size(_)) => "as in 4096 or 4 KiB",
                _ => "Enter replays, Esc cancels",
            };
            (format!("{} =", field.map_or("", |field| &field.name)), advice)
        }
    };
    let typed = row![KEY => format!(" {label} "), PLAIN => prompt.text];
    let remark = match &app.notice {
        Some(notice) => prose(&format!("{notice} "), BAD, None),
        None => row![FAINT => format!("{} ", advice)],
    };
    let taken = canvas.put(area, 0, typed);
    let rest = beside(area, usize::from(taken.width) + 2)[1];
    canvas.put(rest, 0, spread(Line::default(), remark, rest.width.into()));
    Position::new(taken.right().min(area.right() - 1), area.y)
}

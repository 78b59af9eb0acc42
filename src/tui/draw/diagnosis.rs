//! The answer, the chain that leads to it, and a preview of where the selected link goes.

use ratatui::layout::Rect;

use super::canvas::{Canvas, beside, inner_width, stacked};
use super::text::{Line, code, fit, hang, join, prose, row, wrap};
use super::theme::{self, ACCENT, BAD, BOLD, FAINT, PLAIN};
use crate::capsule::Launch;
use crate::report::summary;
use crate::tui::action::Action;
use crate::tui::app::App;
use crate::tui::place::{Pane, Place};
use crate::tui::subject::{Link, Part, Role};

/// Of a link's sign and label, with the gap after them.
const LABEL: usize = 12;
/// The least that is worth giving to a preview.
const PREVIEW: (usize, usize) = (84, 11);

pub fn draw(canvas: &mut Canvas, area: Rect, app: &App, place: &Place) {
    let findings = &app.session.findings;
    let Some(subject) = findings.get(place.finding) else { return clean(canvas, area, app) };
    let (finding, launch) = (subject.verdict(), subject.launch());
    let wide = usize::from(area.width) >= 2 * PREVIEW.0;
    let [left, right] =
        beside(area, if wide { usize::from(area.width) * 9 / 20 } else { usize::MAX });
    let (width, chain) = (inner_width(left), place.chain(app.session));

    let headline = wrap(prose(&finding.summary, BOLD, launch), width);
    let last_step = chain.iter().rposition(|link| link.role != Role::Remark).unwrap_or(0);
    let block = |(index, link)| block(link, index < last_step, launch, width);
    let mut blocks: Vec<_> = chain.iter().enumerate().map(block).collect();
    let height =
        |blocks: &[Vec<Line>]| blocks.iter().map(Vec::len).sum::<usize>() + headline.len() + 3;
    let spare = usize::from(area.height).saturating_sub(height(&blocks));
    if spare >= blocks.len() + if wide { 0 } else { 2 * PREVIEW.1 } {
        let gap = |index| row![FAINT => if index < last_step { "│" } else { "" }];
        let all_but_last = blocks.iter_mut().take(chain.len() - 1);
        all_but_last.enumerate().for_each(|(index, lines)| lines.push(gap(index)));
    }
    let [own, preview] = match wide {
        true => [left, right],
        false => stacked(area, if spare >= PREVIEW.1 { height(&blocks) } else { usize::MAX }),
    };

    let (style, sign) = theme::confidence(finding.confidence);
    let process = &subject.case().process;
    let rank = process.rank.map(|rank| format!("rank {rank} on {}, ", process.host));
    let which = (findings.len() > 1)
        .then(|| format!("finding {} of {}, ", place.finding + 1, findings.len()));
    let note = row![
        PLAIN => which.unwrap_or_default() + &rank.unwrap_or_default(),
        style => format!("{sign} {}", finding.confidence),
    ];
    let panel = canvas.panel(own, Some(Pane::Chain), row![BAD => finding.cause], note);
    let list = panel.below(headline.len().min(panel.height() / 3) + 1);
    canvas.lines(stacked(panel.area, panel.height() / 3)[0], headline);

    let at = place.at(Pane::Chain);
    let start: usize = blocks[..at].iter().map(Vec::len).sum();
    let wanted = start..start + blocks[at].len();
    let numbered = blocks.into_iter().enumerate();
    let lines: Vec<_> = numbered
        .flat_map(|(link, lines)| lines.into_iter().map(move |line| (link, line)))
        .collect();
    for (row, area) in canvas.window(list, place.cursor(Pane::Chain), wanted, lines.len()) {
        let (link, line) = lines[row].clone();
        canvas.put(area, 0, line);
        canvas.on_click(area, Action::Pick(Pane::Chain, link));
        if row == start {
            canvas.mark(list, beside(area, LABEL - 1)[0]);
        }
    }

    if let Some(target) = chain[at].target.filter(|_| !preview.is_empty()) {
        let mut there = place.clone();
        there.follow(app.session, target);
        let mut passive =
            Canvas { buffer: canvas.buffer, targets: Default::default(), focus: None };
        super::view(&mut passive, preview, app, &there);
        canvas.on_click(preview, Action::Enter);
    }
}

fn block(link: &Link, continues: bool, launch: Option<&Launch>, width: usize) -> Vec<Line> {
    let (style, sign) = match link.role {
        Role::Step => (ACCENT, "●"),
        Role::Guilty => (BAD, "✗"),
        Role::Proof(confidence) => theme::confidence(confidence),
        Role::Remark => (PLAIN, " "),
    };
    let line = |part: &Part| match part {
        Part::Prose(text) => prose(text, PLAIN, launch),
        Part::Formula(text) => code(text, PLAIN, launch),
        Part::Detail(text) => prose(text, FAINT, launch),
        Part::Source(site, text) => {
            let text = text.as_deref().unwrap_or_default().trim();
            join([row![FAINT => format!("{site}  ")], code(text, PLAIN, launch)])
        }
    };
    let lines = link.parts.iter().flat_map(|part| wrap(line(part), width.saturating_sub(LABEL)));
    let lead = |index| match index {
        0 => row![style => format!("{sign} "), style.bold() => link.label],
        _ => row![FAINT => if continues { "│" } else { "" }],
    };
    lines.enumerate().map(|(index, line)| join([fit(lead(index), LABEL), line])).collect()
}

/// What was and was not checked, in the words of the report.
fn clean(canvas: &mut Canvas, area: Rect, app: &App) {
    let panel = canvas.named(area, Pane::Chain, "No finding", Line::default());
    let text = summary(&app.session.timeline.report);
    let text = anstream::adapter::strip_str(&text).to_string();
    let lines = text.lines().flat_map(|line| match line.trim().split_once(": ") {
        Some(("cufault", verdict)) => {
            let verdict = hang(row![theme::GOOD => "✓ "], row![BOLD => verdict], panel.width());
            [verdict, vec![Line::default()]].concat()
        }
        Some((label, text)) => {
            hang(fit(row![BOLD => label], LABEL + 1), prose(text, PLAIN, None), panel.width())
        }
        None => wrap(row![PLAIN => line], panel.width()),
    });
    canvas.lines(panel.area, lines);
}

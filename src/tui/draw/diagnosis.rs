//! The answer, the chain that leads to it, and a preview of where the selected link goes.

use ratatui::layout::Rect;

use super::canvas::{Canvas, beside, inner_width, stacked};
use super::text::{Line, clip, code, fit, hang, join, prose, row, span, wrap};
use super::theme::{self, ACCENT, BAD, BOLD, FAINT, GOOD, PLAIN, UNSURE};
use super::{excerpt, memory};
use crate::capsule::Launch;
use crate::report::{SummaryLine, own_source, summary_lines};
use crate::tui::action::Action;
use crate::tui::app::App;
use crate::tui::navigation::Navigation;
use crate::tui::selection::{ChainLink, LinkPart, LinkRole, Selection};
use crate::tui::view::{Pane, Target};

/// Of a link's sign and label, with the gap after them.
const LABEL: usize = 12;
/// The least that is worth giving to a preview.
const PREVIEW: (usize, usize) = (84, 11);

/// How much of each link is shown. The first that fits the screen is used.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Density {
    Spaced,
    Full,
    WithoutDetails,
    /// A line of source is cut short too.
    Clipped,
}

/// Returns the area that it has left for a preview, and what to show there.
pub fn draw(
    canvas: &mut Canvas,
    area: Rect,
    app: &App,
    nav: &Navigation,
) -> Option<(Rect, Target)> {
    let findings = &app.session.findings;
    let Some(selection) = findings.get(nav.finding) else { return clean(canvas, area, app, nav) };
    let (finding, launch) = (selection.finding(), selection.launch());
    let wide = usize::from(area.width) >= 2 * PREVIEW.0;
    let [left, right] = beside(area, usize::from(area.width) / if wide { 2 } else { 1 });
    let (width, chain) = (inner_width(left), nav.chain(app.session));

    let headline = wrap(prose(&finding.summary, BOLD, launch), width);
    let height =
        |blocks: &[Vec<Line>]| blocks.iter().map(Vec::len).sum::<usize>() + headline.len() + 3;
    let fitting = |density| {
        let blocks = blocks(chain, density, launch, width);
        let besides = if density == Density::Spaced { 2 * PREVIEW.1 } else { 0 };
        (height(&blocks) + besides <= area.height.into()).then_some(blocks)
    };
    let blocks =
        [Density::Spaced, Density::Full, Density::WithoutDetails].into_iter().find_map(fitting);
    let blocks = blocks.unwrap_or_else(|| self::blocks(chain, Density::Clipped, launch, width));
    let has_room = height(&blocks) + PREVIEW.1 <= area.height.into();
    let [own, below] = stacked(left, if has_room { height(&blocks) } else { usize::MAX });

    let (style, sign) = theme::confidence(finding.confidence);
    let process = &selection.case().process;
    let rank = process.rank.map(|rank| format!("rank {rank} on {}, ", process.host));
    let which = (findings.len() > 1)
        .then(|| format!("finding {} of {}, ", nav.finding + 1, findings.len()));
    let note = row![
        PLAIN => which.unwrap_or_default() + &rank.unwrap_or_default(),
        style => format!("{sign} {}", finding.confidence),
    ];
    let panel = canvas.panel(own, Some(Pane::Chain), row![BAD => finding.cause], note);
    let shown = headline.len().min(panel.height() / 2);
    let list = panel.below(shown + 1);
    canvas.lines(stacked(panel.area, shown)[0], headline);

    let at = nav.at(Pane::Chain);
    let start: usize = blocks[..at].iter().map(Vec::len).sum();
    let wanted = start..start + blocks[at].len();
    let numbered = blocks.into_iter().enumerate();
    let lines: Vec<_> = numbered
        .flat_map(|(link, lines)| lines.into_iter().map(move |line| (link, line)))
        .collect();
    for (row, area) in canvas.window(list, nav.cursor(Pane::Chain), wanted, lines.len()) {
        let (link, line) = lines[row].clone();
        canvas.put(area, 0, line);
        canvas.on_click(area, Action::Pick(Pane::Chain, link));
        if row == start {
            canvas.mark(list, beside(area, LABEL - 1)[0]);
        }
    }

    let (target, there) = (chain[at].target, if wide { right } else { below });
    if wide || target.is_none() && !below.is_empty() {
        overview(canvas, below, selection);
    }
    Some((there, target.filter(|_| !there.is_empty())?))
}

/// The picture of the bad access and its line of the kernel, as far as they fit.
fn overview(canvas: &mut Canvas, area: Rect, selection: &Selection) {
    let rest = memory::overview(canvas, area, selection);
    let evidence = selection.evidence();
    let hazard = evidence.hazard.as_ref().and_then(|it| it.site.own_source());
    if let Some(at) = evidence.explanation.as_ref().and_then(own_source).or(hazard) {
        excerpt::source(canvas, rest, "Kernel", selection.case(), at, selection.launch());
    }
}

fn blocks(
    chain: &[ChainLink],
    density: Density,
    launch: Option<&Launch>,
    width: usize,
) -> Vec<Vec<Line>> {
    let last_step = chain.iter().rposition(|link| link.role != LinkRole::Remark).unwrap_or(0);
    let block = |(index, link): (usize, &ChainLink)| {
        let (style, sign) = match link.role {
            LinkRole::Step => (ACCENT, "●"),
            LinkRole::Guilty => (BAD, "✗"),
            LinkRole::Proof(confidence) => theme::confidence(confidence),
            LinkRole::Remark => (PLAIN, " "),
        };
        let mut lines = words(link, density, launch, width.saturating_sub(LABEL));
        lines.extend((density == Density::Spaced && index + 1 < chain.len()).then(Line::default));
        let lead = |row| match row {
            0 => row![style => format!("{sign} "), style.bold() => link.label],
            _ => row![FAINT => if index < last_step { "│" } else { "" }],
        };
        lines
            .into_iter()
            .enumerate()
            .map(|(row, line)| join([fit(lead(row), LABEL), line]))
            .collect()
    };
    chain.iter().enumerate().map(block).collect()
}

fn words(link: &ChainLink, density: Density, launch: Option<&Launch>, width: usize) -> Vec<Line> {
    let (mut lines, mut site) = (Vec::new(), link.site.as_ref());
    for part in &link.parts {
        let source = |line| hang(row![FAINT => "│ "], line, width);
        lines.extend(match part {
            LinkPart::Prose(text) => wrap(prose(text, PLAIN, launch), width),
            LinkPart::Formula(text) => wrap(code(text, PLAIN, launch), width),
            LinkPart::Detail(_) if density >= Density::WithoutDetails => continue,
            LinkPart::Detail(text) => wrap(prose(text, FAINT, launch), width),
            LinkPart::Source(text) if density == Density::Clipped => {
                source(clip(code(text, PLAIN, launch), width.saturating_sub(2)))
            }
            LinkPart::Source(text) => source(code(text, PLAIN, launch)),
        });
        match (site.take().map(|site| format!(" at {site}")), lines.last_mut()) {
            (Some(at), Some(last)) if last.width() + at.len() <= width => {
                last.push_span(span(FAINT, &at))
            }
            (Some(at), _) => lines.push(row![FAINT => at.trim_start()]),
            (None, _) => {}
        }
    }
    lines
}

/// What was and was not checked, in the words of the report, above the timeline.
fn clean(canvas: &mut Canvas, area: Rect, app: &App, nav: &Navigation) -> Option<(Rect, Target)> {
    let (report, width) = (&app.session.timeline.report, inner_width(area));
    let ended_well =
        report.unchecked().is_empty() && report.runs.iter().all(|run| run.status == Some(0));
    let sign = if ended_well { row![GOOD.bold() => "✓ "] } else { row![UNSURE.bold() => "? "] };
    let lines = summary_lines(report).into_iter().flat_map(|line| match line {
        SummaryLine::Headline { lead, rest, .. } => {
            hang(sign.clone(), row![BOLD => lead + &rest], width)
        }
        SummaryLine::Labelled { label, text, .. } => labelled(label, &text, width),
    });
    let rest = canvas.fitted(area, row![BOLD => "No finding"], Line::default(), lines.collect());
    let entry = nav.selection.entry.filter(|_| usize::from(rest.height) >= PREVIEW.1)?;
    Some((rest, Target::Entry(entry)))
}

fn labelled(label: &str, text: &str, width: usize) -> Vec<Line> {
    let (mut lines, lead) = (text.lines(), |text| fit(text, LABEL + 3));
    let first = prose(lines.next().unwrap_or_default(), PLAIN, None);
    let further = lines.flat_map(|it| hang(lead(Line::default()), row![PLAIN => it.trim()], width));
    hang(lead(row![BOLD => format!("  {label}")]), first, width)
        .into_iter()
        .chain(further)
        .collect()
}

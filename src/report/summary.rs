//! The last lines of a report: what was and was not checked.

use anstyle::Style;

use super::Report;
use super::style::{BOLD, GOOD, PLAIN, Page, UNSURE};
use crate::capsule::{Case, Launch, bytes, count, grouped};
use crate::record::Capture;
use crate::regress::quoted_path;
use crate::trace::{AllocationCounts, SampleCounts};

pub enum SummaryLine {
    /// Only `lead` has the style.
    Headline { style: Style, lead: String, rest: String },
    /// `text` may have several lines.
    Labelled { style: Style, label: &'static str, text: String },
}

#[derive(Default)]
struct Summary(Vec<SummaryLine>);

impl Summary {
    fn headline(&mut self, style: Style, lead: &str, rest: &str) {
        self.0.push(SummaryLine::Headline { style, lead: lead.into(), rest: rest.into() });
    }

    fn labelled(&mut self, style: Style, label: &'static str, text: &str) {
        self.0.push(SummaryLine::Labelled { style, label, text: text.into() });
    }
}

/// With ANSI styles, for `anstream` to keep or drop.
pub fn summary(report: &Report) -> String {
    let mut page = Page::default();
    for line in summary_lines(report) {
        match line {
            SummaryLine::Headline { style, lead, rest } => {
                page.line(&[(style, &format!("cufault: {lead}")), (PLAIN, &rest)])
            }
            SummaryLine::Labelled { style, label, text } => page.labelled(style, label, &text),
        }
    }
    page.finish()
}

pub fn summary_lines(report: &Report) -> Vec<SummaryLine> {
    let (mut summary, unchecked) = (Summary::default(), report.unchecked());
    if !unchecked.is_empty() {
        let how_much = if report.used_a_device() { "not everything" } else { "nothing" };
        summary.headline(UNSURE, &format!("{how_much} was checked"), "");
        unchecked.iter().for_each(|why| summary.labelled(UNSURE, "unchecked", why));
    }
    for Capture { path, case } in &report.captures {
        let launch =
            case.launch().map(|launch| format!("launch {}, {},", launch.id, launch.title()));
        let rest = format!(" {} in {}", launch.unwrap_or_default(), path.display());
        summary.headline(BOLD, "captured", &rest);
        case.gaps.iter().for_each(|gap| summary.labelled(BOLD, "note", gap));
    }
    if let Some(first) = report.failures.first() {
        if let Some(path) = &first.path {
            let replay = first
                .capsule
                .case
                .launch()
                .map(|_| format!("    cufault replay {}", quoted_path(path)));
            let explain = format!("    cufault explain {}", first.diagnosis.finding.cause);
            let trace = path.parent().filter(|_| !report.runs.is_empty());
            let inspect = format!("cufault inspect {}", quoted_path(trace.unwrap_or(path)));
            summary.labelled(BOLD, "next", &(inspect + &replay.unwrap_or_default() + &explain));
        }
        return summary.0;
    }
    verdict(&mut summary, report, unchecked.is_empty());
    report.in_flight.iter().for_each(|it| in_flight(&mut summary, &it.case));
    if report.used_a_device() {
        coverage(&mut summary, report);
    }
    let gaps = report.processes.iter().flat_map(|process| &process.gaps);
    let mut notes: Vec<_> = report.runs.iter().flat_map(|run| &run.notes).chain(gaps).collect();
    notes.sort();
    notes.dedup();
    notes.into_iter().for_each(|note| summary.labelled(BOLD, "note", note));
    summary.0
}

fn verdict(summary: &mut Summary, report: &Report, is_checked: bool) {
    let processes = match report.processes.len() {
        0 | 1 => String::new(),
        many => format!(" by {many} processes"),
    };
    let device = report.device().map_or(String::new(), |device| format!(" on {device}"));
    let launches = format!("{}{processes}{device}", count(report.launches(), "launch"));
    let ended = report.bad_status().map(|status| format!("the program ended with status {status}"));
    if !is_checked {
        if report.used_a_device() {
            summary.labelled(BOLD, "recorded", &launches);
        }
        ended.iter().for_each(|ended| summary.labelled(BOLD, "note", ended));
    } else if report.is_idle_rank {
        let rest = ", so the job's other ranks decide its result";
        summary.headline(UNSURE, "this rank used no device", rest);
    } else if let Some(ended) = ended {
        let rest = format!(" in {launches}; {ended}");
        summary.headline(UNSURE, "no CUDA failure", &rest);
    } else {
        summary.headline(GOOD, "no failure", &format!(" in {launches}"));
    }
}

/// The kinds of mistake that a run with these options cannot show.
fn coverage(summary: &mut Summary, report: &Report) {
    let Some(run) = report.runs.iter().find(|run| run.guard) else {
        let unseen = "bugs that raise no error; `--check` finds them";
        return summary.labelled(BOLD, "not checked", unseen);
    };
    let total = |of: fn(&AllocationCounts) -> u64| {
        report.processes.iter().map(|process| of(&process.tally)).fold(0, u64::saturating_add)
    };
    let rest = match total(|tally| tally.unguarded) {
        0 => String::new(),
        number => {
            format!("; {number} more ({}) had none", bytes(total(|tally| tally.unguarded_bytes)))
        }
    };
    let guarded = count(total(|tally| tally.guarded), "allocation");
    summary.labelled(BOLD, "checked", &format!("{guarded} had a guard page{rest}"));
    if let Some(samples) = report.samples() {
        return sampled(summary, &samples, report.launches(), run.check.is_some());
    }
    // A trace from before launches were sampled had only its guard pages.
    let beside = match (run.guard_before, run.guard_align.filter(|&bytes| bytes > 1)) {
        (true, _) => "accesses past a buffer's end (`--guard`)".into(),
        (false, None) => "accesses before a buffer's start (`--guard-before`)".into(),
        (false, Some(bytes)) => format!(
            "accesses before a buffer's start (`--guard-before`), or between its end and the \
             next multiple of {bytes} bytes"
        ),
    };
    let inside = "overruns inside one allocation, or of shared memory, a local array or a \
                  `__device__` variable";
    summary.labelled(BOLD, "not checked", &format!("{beside}\n{inside}"));
}

fn sampled(summary: &mut Summary, samples: &SampleCounts, launches: u64, is_thorough: bool) {
    let kinds = if is_thorough {
        "bounds, races, barriers and unwritten memory"
    } else {
        "bounds to the byte"
    };
    let partly =
        (samples.partly > 0).then(|| format!(", {} of them in part", grouped(samples.partly)));
    let checked =
        format!("{} for {kinds}{}", count(samples.checked(), "launch"), partly.unwrap_or_default());
    summary.labelled(BOLD, "checked", &checked);
    let skipped =
        samples.skipped.iter().map(|(why, &number)| format!("{} {why}", count(number, "launch")));
    let unsampled = samples
        .skipped
        .values()
        .fold(launches.saturating_sub(samples.checked()), |left, &it| left.saturating_sub(it));
    let repeats = (unsampled > 0).then(|| {
        format!(
            "{} more of the same kernels, but for guard pages; `--check=all` checks each",
            count(unsampled, "launch")
        )
    });
    let inside = match is_thorough {
        true => "overruns inside one allocation",
        false => {
            "overruns inside one allocation; races, unwritten memory and overruns of shared or local arrays (`--check`)"
        }
    };
    let all = Vec::from_iter(skipped.chain(repeats).chain([inside.into()]));
    summary.labelled(BOLD, "not checked", &all.join("\n"));
}

fn in_flight(summary: &mut Summary, case: &Case) {
    const SHOWN: usize = 8;
    let rank = case.process.rank.map_or(String::new(), |rank| format!("rank {rank}: "));
    let line = |launch: &Launch| {
        format!("{rank}launch {}, {}{}", launch.id, launch.title(), case.at(launch.made.stack))
    };
    let mut lines: Vec<_> = case.suspects.iter().take(SHOWN).map(line).collect();
    lines.extend(case.suspects.get(SHOWN + 1..).map(|more| format!("and {} more", more.len() + 1)));
    summary.labelled(UNSURE, "in flight", &lines.join("\n"));
}

//! The last lines of a report: what was and was not checked.

use super::style::{BOLD, GOOD, PLAIN, Page, UNSURE};
use super::{Capture, Report};
use crate::capsule::{Case, Launch, bytes, count};
use crate::trace::Tally;

/// With ANSI styles, for `anstream` to keep or drop.
pub fn summary(report: &Report) -> String {
    let mut page = Page::default();
    for Capture { path, case } in &report.captures {
        let launch =
            case.launch().map(|launch| format!("launch {}, {},", launch.id, launch.title()));
        let rest = format!(" {} in {}", launch.unwrap_or_default(), path.display());
        page.line(&[(BOLD, "cufault: captured"), (PLAIN, &rest)]);
        case.gaps.iter().for_each(|gap| page.labelled(BOLD, "note", gap));
    }
    if let Some(first) = report.failures.first() {
        if let Some(path) = &first.path {
            let replay = first
                .capsule
                .case
                .launch()
                .map(|_| format!("    cufault replay {}", path.display()));
            let explain = format!("    cufault explain {}", first.diagnosis.finding.cause);
            let trace = path.parent().filter(|_| !report.runs.is_empty());
            let inspect = format!("cufault inspect {}", trace.unwrap_or(path).display());
            page.labelled(BOLD, "next", &(inspect + &replay.unwrap_or_default() + &explain));
        }
        return page.finish();
    }
    if report.processes.is_empty() {
        page.line(&[
            (UNSURE, "cufault: nothing was checked"),
            (PLAIN, ", because no CUDA call was seen"),
        ]);
        page.labelled(
            BOLD,
            "note",
            "a static or setuid program, or one that clears its environment, cannot be observed",
        );
        return page.finish();
    }

    let processes = match report.processes.len() {
        1 => String::new(),
        many => format!(" by {many} processes"),
    };
    let device = report.device().map_or(String::new(), |device| format!(" on {device}"));
    let launches = format!(" in {}{processes}{device}", count(report.launches(), "launch"));
    if report.stopped {
        let rest = format!(": it saw no failure{launches}, and nothing after that was checked");
        page.line(&[(UNSURE, "cufault: recording stopped early"), (PLAIN, &rest)]);
    } else if let Some(status) = report.bad_status() {
        let ended = format!("; the program ended with status {status}");
        page.line(&[(UNSURE, "cufault: no CUDA failure"), (PLAIN, &launches), (PLAIN, &ended)]);
    } else {
        page.line(&[(GOOD, "cufault: no failure"), (PLAIN, &launches)]);
    }
    report.in_flight.iter().for_each(|case| in_flight(&mut page, case));
    if report.runs.iter().any(|run| run.guard) {
        let total = |of: fn(&Tally) -> u64| {
            report.processes.iter().map(|process| of(&process.tally)).fold(0, u64::saturating_add)
        };
        let rest = match total(|tally| tally.unguarded) {
            0 => String::new(),
            number => format!(
                "; {number} more ({}) had none",
                bytes(total(|tally| tally.unguarded_bytes))
            ),
        };
        page.labelled(
            BOLD,
            "checked",
            &format!(
                "{} had a guard page{rest}",
                count(total(|tally| tally.guarded), "allocation")
            ),
        );
    } else {
        page.labelled(
            BOLD,
            "not checked",
            "overruns that raise no error; `--guard` makes them fault",
        );
    }
    if report.runs.iter().any(|run| run.status.is_none()) {
        page.labelled(BOLD, "note", "the run has not ended, or cufault was killed");
    }
    let gaps = report.processes.iter().flat_map(|process| &process.gaps);
    let mut notes: Vec<_> = report.runs.iter().flat_map(|run| &run.notes).chain(gaps).collect();
    notes.sort();
    notes.dedup();
    notes.into_iter().for_each(|note| page.labelled(BOLD, "note", note));
    page.finish()
}

fn in_flight(page: &mut Page, case: &Case) {
    const SHOWN: usize = 8;
    let rank = case.process.rank.map_or(String::new(), |rank| format!("rank {rank}: "));
    let line = |launch: &Launch| {
        format!("{rank}launch {}, {}{}", launch.id, launch.title(), case.at(launch.made.stack))
    };
    let mut lines: Vec<_> = case.suspects.iter().take(SHOWN).map(line).collect();
    lines.extend(case.suspects.get(SHOWN + 1..).map(|more| format!("and {} more", more.len() + 1)));
    page.labelled(UNSURE, "in flight", &lines.join("\n"));
}

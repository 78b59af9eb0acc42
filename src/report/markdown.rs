//! A report to paste into an issue.

use std::fmt::Write;

use anstream::adapter::strip_str;

use super::{Report, printable, summary, text};
use crate::record::Failure;

pub fn markdown(report: &Report) -> String {
    if report.failures.is_empty() {
        return fenced(&summary(report));
    }
    let unchecked = report.unchecked();
    let unchecked = unchecked.iter().map(|why| format!("Unchecked: {}.\n", prose(why)));
    report.failures.iter().map(finding).chain(unchecked).collect::<Vec<_>>().join("\n")
}

fn finding(failure: &Failure) -> String {
    let (case, finding) = (&failure.capsule.case, &failure.diagnosis.finding);
    let mut page = format!("### {}: {}\n\n", finding.cause, prose(&finding.summary));
    let shown = text::finding(failure);
    page += &fenced(shown.split_once('\n').map_or("", |(_heading, rest)| rest));

    let stack = case.origin();
    let frames = stack.and_then(|stack| case.stacks.get(&stack)).into_iter().flatten();
    let calls =
        frames.filter(|frame| frame.user).map(|frame| match (&frame.function, frame.line) {
            (Some(function), Some(_)) => format!("{function} at {}", frame.site()),
            _ => frame.site(),
        });
    folded(&mut page, "Host stack", calls);
    let trials = failure.diagnosis.evidence.trials.iter();
    folded(&mut page, "Replays", trials.map(|trial| format!("{}: {}", trial.what, trial.outcome)));

    let device = &case.device;
    let (major, minor) = (device.driver / 1000, device.driver % 1000 / 10);
    _ = write!(page, "\nFound by cufault {}", env!("CARGO_PKG_VERSION"));
    if !device.name.is_empty() {
        let (name, architecture) = (prose(&device.name), device.architecture);
        _ = write!(page, " on {name} (sm\\_{architecture}, driver for CUDA {major}.{minor})");
    }
    page + ".\n"
}

fn folded(page: &mut String, title: &str, lines: impl Iterator<Item = String>) {
    let lines: String = lines.map(|line| printable(&line) + "\n").collect();
    if !lines.is_empty() {
        _ = write!(
            page,
            "\n<details><summary>{title}</summary>\n\n{}\n</details>\n",
            fenced(&lines)
        );
    }
}

/// A code block that nothing in it can end.
fn fenced(styled: &str) -> String {
    let text = strip_str(styled).to_string();
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}text\n{text}{fence}\n")
}

/// A sentence in which only what stands between backticks is markup: code.
fn prose(sentence: &str) -> String {
    let sentence = printable(sentence);
    let parts: Vec<_> = sentence.split('`').collect();
    let paired = parts.len() % 2 == 1 && !sentence.contains("``");
    let plain = |text: &str| -> String {
        let special = |c: char| "\\`*_[]<>&#@|~!$".contains(c);
        text.chars().flat_map(|c| special(c).then_some('\\').into_iter().chain([c])).collect()
    };
    if !paired {
        return plain(&sentence);
    }
    let part = |(index, part): (usize, &str)| match index % 2 {
        0 => plain(part),
        _ => format!("`{part}`"),
    };
    parts.into_iter().enumerate().map(part).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_programs_text_is_not_markup() {
        assert_eq!(prose("`a<b>` is <b>*x*"), r"`a<b>` is \<b\>\*x\*");
        assert_eq!(prose("one ` [alone](x)\n"), r"one \` \[alone\](x)\\n");
        assert_eq!(prose("``<b>``"), r"\`\`\<b\>\`\`");
        assert_eq!(fenced("a ``` b\n"), "````text\na ``` b\n````\n");
    }
}

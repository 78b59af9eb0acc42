//! The results of `cufault test`, as lines and as JUnit XML.

use std::time::Duration;

use anyhow::Result;
use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::coverage;
use super::style::{BAD, BOLD, GOOD, PLAIN, Page, printable, printable_lines};
use crate::finding::Outcome;
use crate::regress::{Expect, Seen, Subject, Tested};
use crate::replay::UnexpectedOutcome;

/// It always says `reproduced` or `clean`, since a pass may mean that a bug is still there.
fn verdict(tested: &Tested) -> String {
    let seen = match &tested.seen {
        Ok(Seen::Clean(scope)) => format!("clean {scope}").trim_end().into(),
        Ok(Seen::Failure { cause, from_record: false }) => format!("reproduced {cause}"),
        Ok(Seen::Failure { cause, .. }) => format!("reproduced {cause} from the record"),
        Ok(Seen::Wrong(how)) => how.clone(),
        Ok(Seen::Unchecked { reasons, .. }) => format!("unchecked: {}", reasons.join("; ")),
        Err(error) => {
            return match error.downcast_ref() {
                Some(UnexpectedOutcome(not_run @ Outcome::NotRun(_))) => not_run.to_string(),
                _ => format!("could not run: {error:#}"),
            };
        }
    };
    match tested.passed() || tested.is_unchecked() {
        true => seen,
        false => format!("expected {}, {seen}", tested.expected),
    }
}

fn coverage_lines(tested: &Tested) -> Vec<String> {
    tested.covered.iter().flat_map(coverage::lines).collect()
}

/// The verdict. The coverage follows it here for a pass, and at the end for a failure.
pub fn line(tested: &Tested) -> String {
    let mut page = Page::default();
    let status = if tested.passed() { (GOOD, "ok") } else { (BAD, "FAILED") };
    let (name, verdict) = (format!("test {} ... ", tested.test.name), verdict(tested));
    page.line(&[(PLAIN, &name), status, (PLAIN, &format!(": {verdict}"))]);
    for line in coverage_lines(tested).iter().filter(|_| tested.passed()) {
        page.line(&[(PLAIN, "  "), (PLAIN, line)]);
    }
    page.finish()
}

/// What the failed tests printed, and the count.
pub fn ending(all: &[Tested], filtered: usize, time: Duration) -> String {
    let mut page = Page::default();
    for tested in all.iter().filter(|tested| !tested.passed()) {
        page.gap();
        page.line(&[(BOLD, &format!("---- {} ----", tested.test.name))]);
        page.line(&[(PLAIN, &verdict(tested))]);
        coverage_lines(tested).iter().for_each(|line| page.line(&[(PLAIN, line)]));
        tested.output.lines().for_each(|line| page.line(&[(PLAIN, &line.replace('\t', " "))]));
    }
    let tally = |is: fn(&Tested) -> bool| all.iter().filter(|tested| is(tested)).count();
    let (passed, not_run) = (tally(|it| it.passed()), tally(|it| it.seen.is_err()));
    let clean = tally(|it| it.passed() && matches!(it.seen, Ok(Seen::Clean(_))));
    let reproduced = tally(|it| it.passed() && it.expected != Expect::Clean);
    let unchecked = tally(|it| it.is_unchecked());
    let allowed = match passed - clean - reproduced {
        0 => String::new(),
        some => format!(", {some} unchecked"),
    };
    let counts = format!(
        ". {passed} passed ({clean} clean, {reproduced} reproduced{allowed}); {} failed; \
         {not_run} could not run; {unchecked} unchecked; {filtered} filtered out; \
         finished in {:.2}s",
        all.len() - passed - not_run - unchecked,
        time.as_secs_f64(),
    );
    let status = if passed == all.len() { (GOOD, "ok") } else { (BAD, "FAILED") };
    page.gap();
    page.line(&[(PLAIN, "test result: "), status, (PLAIN, &counts)]);
    page.finish()
}

pub fn junit(all: &[Tested], device: &str, time: Duration) -> Result<String> {
    let mut suite = TestSuite::new("cufault");
    suite.set_time(time).add_property(("device", printable(device).as_str()));
    for tested in all {
        let mut status = match &tested.seen {
            _ if tested.passed() => TestCaseStatus::success(),
            Ok(_) if !tested.is_unchecked() => TestCaseStatus::non_success(NonSuccessKind::Failure),
            _ => TestCaseStatus::non_success(NonSuccessKind::Error),
        };
        let verdict = printable(&verdict(tested));
        status.set_message(&verdict).set_description(printable_lines(&tested.output));
        if tested.is_unchecked() {
            status.set_type("unchecked");
        }
        let class = match tested.test.subject {
            Subject::Capsule { .. } => "cufault.capsule",
            Subject::Command(_) => "cufault.command",
        };
        let mut case = TestCase::new(printable(&tested.test.name), status);
        let coverage = coverage_lines(tested).into_iter().map(|line| printable(&line));
        let printed = Vec::from_iter([verdict].into_iter().chain(coverage)).join("\n");
        case.set_classname(class).set_time(tested.time).set_system_out(printed);
        suite.add_test_case(case);
    }
    let mut report = quick_junit::Report::new("cufault");
    let xml = report.set_time(time).add_test_suite(suite).to_string()?;
    // The writer gives the root a count that the xUnit schema allows only on a suite.
    let xml = xml.replacen(r#" skipped="0""#, "", 1);
    // XML forbids these two as it does the control characters.
    Ok(xml.replace(['\u{fffe}', '\u{ffff}'], ""))
}

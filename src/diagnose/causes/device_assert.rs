//! An assertion or a trap in the kernel fired.

use crate::capsule::place;
use crate::cuda::CuResult;
use crate::diagnose::address::factors;
use crate::diagnose::{Facts, Hypothesis, Standing};
use crate::finding::{Atom, Cause, Condition, Formula, Relation, ThreadFault};

pub fn examine(facts: &Facts, found: &mut Vec<Hypothesis>) -> Option<()> {
    let asserted = facts.case.symptom.error() == Some(CuResult::ASSERT);
    let summary = match (facts.fault(), &facts.evidence.assertion) {
        (Some(ThreadFault::Assert { message, file, line, .. }), _) => {
            format!("the assertion `{message}` at {} failed", place(file, *line))
        }
        (Some(ThreadFault::Trap), _) => "the kernel ran a trap instruction".into(),
        (None, Some(printed)) => match printed.split_once("Assertion ") {
            Some((_, rest)) => format!("the assertion {}", rest.trim_end_matches('.')),
            None => printed.clone(),
        },
        (None, None) if asserted => "an assertion in the kernel failed".into(),
        _ => return None,
    };
    let mut hypothesis = Hypothesis::new(Cause::DeviceAssert, Standing::Seen, summary)
        .because(if facts.evidence.reproduced { "it fires again in a replay" } else { "the driver says so" })
        .note(facts.evidence.assertion.clone().filter(|_| facts.fault().is_none()))
        .help("the kernel caught bad input: follow the value that it tested back to where it was made");
    // The last test may be an earlier guard, if the assertion's own could not be followed.
    let own_test = facts.explanation().and_then(|found| {
        let is_own = |test: &&Condition| {
            let lines = facts.code.map(|code| code.source(test.at)).unwrap_or_default();
            lines.first().is_none_or(|line| found.source.contains(line))
        };
        let last = found.conditions.last();
        last.filter(|test| is_own(test) || found.fault == ThreadFault::Trap)
    });
    if let Some(condition) = own_test {
        hypothesis = with_values(facts, condition, hypothesis)?;
    }
    found.push(hypothesis);
    Some(())
}

/// Adds the comparison that led to it, and where the value came from.
fn with_values(facts: &Facts, condition: &Condition, hypothesis: Hypothesis) -> Option<Hypothesis> {
    let launch = facts.case.launch()?;
    let side = |formula: &Formula| match (launch.render(formula), formula.value().to_string()) {
        (text, value) if text == value => value,
        (text, value) => format!("{text} (which is {value})"),
    };
    let relation = match condition.relation {
        Relation::Less => "<",
        Relation::LessOrEqual => "<=",
        Relation::Equal => "==",
        Relation::NotEqual => "!=",
    };
    let mut used = [&condition.left, &condition.right].into_iter().flat_map(factors);
    let loaded = used.clone().find_map(|factor| match &factor.atom {
        Atom::Load(load) => Some((factor, facts.cell(load)?)),
        _ => None,
    });
    // A test in floating point is kept only as the value that went into it.
    let says_more = condition.relation != Relation::Equal || loaded.is_none();
    let hypothesis = hypothesis.note(says_more.then(|| {
        format!("the thread found {} {relation} {}", side(&condition.left), side(&condition.right))
    }));
    Some(match loaded {
        Some((factor, cell)) => {
            let value =
                facts.loaded(&cell, facts.number(factor).unwrap_or(factor.value.to_string()));
            hypothesis
                .argument(facts.argument_behind(factor))
                .note(format!(
                    "{} is {value}; {}",
                    facts.cell_name(&cell, "value"),
                    facts.provenance(&cell)
                ))
                .blame("that data is written here", facts.author(&cell))
        }
        None => hypothesis.argument(used.find_map(|factor| facts.argument_behind(factor))),
    })
}

//! An assertion or a trap in the kernel fired.

use crate::cuda::CuResult;
use crate::diagnose::address::factors;
use crate::diagnose::mistake::{DeviceAssert, Number};
use crate::diagnose::{CallRole, Facts, Hypothesis, Standing};
use crate::finding::{Atom, Condition, Relation, ThreadFault};

pub fn examine(facts: &Facts, found: &mut Vec<Hypothesis>) -> Option<()> {
    match facts.fault() {
        Some(ThreadFault::Assert { .. } | ThreadFault::Trap) => {}
        None if facts.evidence.assertion.is_some() => {}
        None if facts.case.symptom.error() == Some(CuResult::ASSERT) => {}
        _ => return None,
    }
    // The last test may be an earlier bounds check, if the assertion's own could not be followed.
    let own_test = facts.explanation().and_then(|found| {
        let is_own = |test: &&Condition| {
            let lines = facts.code.map(|code| code.source(test.at)).unwrap_or_default();
            lines.first().is_none_or(|line| found.source.contains(line))
        };
        let last = found.conditions.last();
        last.filter(|test| is_own(test) || found.fault == ThreadFault::Trap)
    });
    let mistake =
        DeviceAssert { reproduced: facts.evidence.reproduced, comparison: None, data: None };
    found.push(match own_test {
        Some(condition) => with_values(facts, condition, mistake)?,
        None => Hypothesis::new(Standing::Seen, mistake),
    });
    Some(())
}

/// Adds the comparison that led to it, and where the value came from.
fn with_values(
    facts: &Facts,
    condition: &Condition,
    mut mistake: DeviceAssert,
) -> Option<Hypothesis> {
    facts.case.launch()?;
    let mut used = [&condition.left, &condition.right].into_iter().flat_map(factors);
    let loaded = used.clone().find_map(|factor| match &factor.atom {
        Atom::Load(load) => Some((factor, facts.cell(load)?)),
        _ => None,
    });
    // A test in floating point is kept only as the value that went into it.
    let says_more = condition.relation != Relation::Equal || loaded.is_none();
    mistake.comparison = says_more.then(|| condition.clone());
    let Some((factor, cell)) = loaded else {
        let argument = used.find_map(|factor| facts.argument_behind(factor));
        return Some(Hypothesis::new(Standing::Seen, mistake).argument(argument));
    };
    let number = facts.number(factor).unwrap_or(Number::Integer(factor.value));
    mistake.data = Some((cell.id(), facts.loaded_value(&cell, number), facts.provenance_of(&cell)));
    Some(
        Hypothesis::new(Standing::Seen, mistake)
            .argument(facts.argument_behind(factor))
            .blame(CallRole::WroteData, facts.writer_stack(&cell)),
    )
}

//! An assertion or a trap in the kernel fired, and no more telling cause is known.

use crate::cuda::CuResult;
use crate::diagnose::address::factors;
use crate::diagnose::mistake::DeviceAssert;
use crate::diagnose::rejected::Rejected;
use crate::diagnose::{Facts, Hypothesis, Standing};
use crate::finding::{Confidence, ThreadFault};

pub fn examine(facts: &Facts, found: &mut Vec<Hypothesis>) -> Option<()> {
    match facts.fault() {
        Some(ThreadFault::Assert { .. } | ThreadFault::Trap) => {}
        None if facts.evidence.assertion.is_some() => {}
        None if facts.case.symptom.error() == Some(CuResult::ASSERT) => {}
        _ => return None,
    }
    let mistake =
        DeviceAssert { reproduced: facts.evidence.reproduced, comparison: None, data: None };
    found.push(match Rejected::of(facts) {
        Some(rejected) if rejected.is_index() || rejected.is_non_finite() => return None,
        Some(rejected) => rejected
            .blamed(facts, Standing::Seen, |data| DeviceAssert { data: Some(data), ..mistake })
            .at_most(if rejected.may_be_index() {
                Confidence::Likely
            } else {
                Confidence::Confirmed
            }),
        None => without_data(facts, mistake),
    });
    Some(())
}

/// What was compared came from the arguments or the thread's place, so its formulas say the most.
fn without_data(facts: &Facts, mistake: DeviceAssert) -> Hypothesis {
    let own = facts.failed_test().zip(facts.explanation()).and_then(|(test, explanation)| {
        explanation.conditions.iter().find(|condition| condition.at == test.at)
    });
    let mut used = own.into_iter().flat_map(|it| [&it.left, &it.right]).flat_map(factors);
    let argument = used.find_map(|factor| facts.argument_behind(factor));
    Hypothesis::new(Standing::Seen, DeviceAssert { comparison: own.cloned(), ..mistake })
        .argument(argument)
}

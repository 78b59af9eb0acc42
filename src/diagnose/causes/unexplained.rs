//! The GPU faulted, and no bad access was found.

use crate::cuda::CuResult;
use crate::diagnose::{Facts, Hypothesis, Standing};
use crate::finding::{Cause, Confidence, Outcome};

pub fn examine(facts: &Facts, found: &mut Vec<Hypothesis>) -> Option<()> {
    let evidence = facts.evidence;
    let ran_clean = evidence.trials.iter().any(|trial| trial.outcome == Outcome::Clean);
    let (summary, note) = if facts.case.symptom.error() == Some(CuResult::LAUNCH_TIMEOUT) {
        ("the display's watchdog ended a kernel that ran too long", None)
    } else if facts.case.launch().is_none() {
        let note = "a copy, a library that bypasses the driver's public calls, or the hardware may be at fault";
        ("the GPU faulted while no recorded launch was unfinished", Some(note))
    } else if evidence.reproduced {
        ("the launch fails again in a replay, but no bad access was found", None)
    } else if ran_clean {
        let note = "a race, memory that has changed since, or an access that depends on timing would each do this";
        ("the launch does not fail when it is replayed alone", Some(note))
    } else if evidence.trials.iter().any(|trial| trial.outcome == Outcome::TimedOut) {
        let note = "a kernel that waits for the host, another stream or another GPU never ends alone; a slow one needs a longer --time-limit";
        ("the launch does not finish when it is replayed alone", Some(note))
    } else if evidence.trials.iter().any(|trial| trial.outcome.is_failure()) {
        ("the launch fails in a replay too, but with another error", None)
    } else {
        ("the launch could not be replayed", None)
    };
    found.push(
        Hypothesis::new(Cause::Unexplained, Standing::Fits, summary)
            .at_most(Confidence::Located)
            .because("the launch's progress mark was never written")
            .note(note.map(String::from)),
    );
    Some(())
}

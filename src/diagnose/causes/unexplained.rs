//! The GPU faulted, and no bad access was found.

use crate::cuda::CuResult;
use crate::diagnose::mistake::Unexplained;
use crate::diagnose::{Facts, Hypothesis, Standing};
use crate::finding::{Confidence, Outcome};

pub fn examine(facts: &Facts, found: &mut Vec<Hypothesis>) -> Option<()> {
    let evidence = facts.evidence;
    let ran_clean = evidence.trials.iter().any(|trial| trial.outcome == Outcome::Clean);
    let mistake = if facts.case.symptom.error() == Some(CuResult::LAUNCH_TIMEOUT) {
        Unexplained::Watchdog
    } else if facts.case.launch().is_none() {
        Unexplained::NoLaunch
    } else if evidence.reproduced {
        Unexplained::NoBadAccess
    } else if ran_clean {
        Unexplained::ReplayClean
    } else if evidence.trials.iter().any(|trial| trial.outcome == Outcome::TimedOut) {
        Unexplained::ReplayTimedOut
    } else if evidence.trials.iter().any(|trial| trial.outcome.is_failure()) {
        Unexplained::OtherError
    } else {
        Unexplained::NotReplayed
    };
    found.push(Hypothesis::new(Standing::Fits, mistake).at_most(Confidence::Located));
    Some(())
}

//! Replays a launch that may no longer fail, or may fail in a new way.

use anyhow::{Result, bail, ensure};

use super::gather::alike;
use super::investigation::Investigation;
use super::sequence::{CheckedReplay, PlainLayouts, PlainReplay, Policy, is_passable};
use crate::capsule::{Capsule, Symptom};
use crate::finding::{Evidence, NotRun, Outcome};
use crate::replay::{Replayer, UnexpectedOutcome, repeatable};
use crate::wording::placement;

pub enum Attempt {
    /// With its diagnosis, and with the symptom that the replay had.
    Failed(Box<Capsule>),
    Clean(Box<Evidence>),
}

/// An error if the launch neither fails nor runs to its end.
pub fn attempt(capsule: &Capsule, replayer: &Replayer, plain: PlainReplay) -> Result<Attempt> {
    if capsule.case.checking.is_some() {
        capsule.sole_launch()?;
        let mut investigation = Investigation::new(capsule.narrowed(0), replayer);
        let examined = investigation.examine(true);
        if examined.screened.flag.is_some() {
            return Ok(Attempt::Failed(Box::new(investigation.concluded())));
        }
        // No replay on a device would show a race, and one of a launch that hangs would not end.
        if let Some(doubt) = examined.doubt.filter(|_| capsule.hazard().is_some()) {
            bail!("the interpreter cannot tell whether the finding is gone: {doubt}");
        }
    }
    repeatable(capsule)?;
    let mut investigation = Investigation::new(capsule.narrowed(0), replayer);
    let policy =
        Policy { checked: CheckedReplay::Explained, plain, layouts: PlainLayouts::UntilFailure };
    let replays = investigation.replay(policy, || ());
    let checked = replays.checked.map(|checked| checked.outcome);
    ensure!(checked != Some(Outcome::TimedOut), UnexpectedOutcome(Outcome::TimedOut));
    let failed_checks = checked.as_ref().is_some_and(Outcome::is_failure);
    // With no plain replay, the failed check stands for the fault.
    investigation.evidence.reproduced = failed_checks && replays.plain.is_empty();
    for (layout, plain) in replays.plain {
        let Outcome::Failed(error) = plain.outcome else {
            ensure!(
                is_passable(&plain.outcome, layout, checked.as_ref()),
                UnexpectedOutcome(plain.outcome)
            );
            investigation.note(placement(layout), &plain);
            continue;
        };
        let symptom = &mut investigation.capsule.case.symptom;
        if !error.is_fault() {
            *symptom = Symptom::Refused { call: "cuLaunchKernel".into(), error };
        } else if !symptom.error().is_some_and(|recorded| alike(recorded, error)) {
            *symptom = Symptom::Fault { call: Some("cuCtxSynchronize".into()), error };
        }
        investigation.note_plain(layout, &plain);
        if error.is_fault() {
            investigation.locate_in_family();
        }
        return Ok(Attempt::Failed(Box::new(investigation.concluded())));
    }
    // Guard pages alone miss what stays within a buffer's alignment, so they cannot stand in.
    if let Some(Outcome::NotRun(NotRun { why, .. })) = checked {
        bail!("the launch raises no error, but its accesses cannot be checked: {why}");
    }
    Ok(match failed_checks {
        true => Attempt::Failed(Box::new(investigation.concluded())),
        false => Attempt::Clean(Box::new(investigation.evidence)),
    })
}

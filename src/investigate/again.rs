//! Replays a launch that may no longer fail, or may fail in a new way.

use anyhow::{Result, bail, ensure};

use super::gather::{GUARDED, alike};
use super::{Inquiry, describe};
use crate::capsule::{Capsule, Symptom};
use crate::finding::{Evidence, Layout, Outcome, Side};
use crate::replay::{Replayer, repeatable};

#[derive(Clone, Copy, PartialEq)]
pub enum Rigour {
    /// Only the finding's cause is wanted, so a bad access that the checks explain is taken for the
    /// fault. A real one would cost the worker its life.
    Cause,
    /// The launch must also fault without the checks.
    Proof,
}

pub enum Attempt {
    /// With its diagnosis, and with the symptom that the replay had.
    Failed(Box<Capsule>),
    Clean(Box<Evidence>),
}

/// An error if the launch neither fails nor runs to its end.
pub fn attempt(capsule: &Capsule, replayer: &Replayer, rigour: Rigour) -> Result<Attempt> {
    repeatable(capsule)?;
    let mut inquiry = Inquiry::new(capsule.narrowed(0), replayer);
    inquiry.check();
    if inquiry.evidence.explanation.is_some() && rigour == Rigour::Cause {
        inquiry.evidence.reproduced = true;
        return Ok(Attempt::Failed(Box::new(inquiry.concluded())));
    } else if inquiry.evidence.explanation.is_some() {
        // The repairs, whose results are remembered, go before the replay that kills the worker.
        inquiry.decide();
    }
    let checked = inquiry.evidence.trials.last().map(|trial| trial.outcome.clone());
    ensure!(checked != Some(Outcome::TimedOut), "the replay {}", Outcome::TimedOut);
    let strayed = checked.as_ref().is_some_and(Outcome::is_failure);
    let layouts = match &inquiry.evidence.coverage {
        _ if strayed => vec![Layout::Recorded, GUARDED],
        // What the program runs is the machine code, and the checks have seen only the PTX.
        Some((layout, _)) if inquiry.stand_in().is_none() => vec![*layout],
        _ => vec![Layout::Recorded, GUARDED, Layout::Guarded(Side::Before)],
    };
    for layout in layouts {
        let plain = inquiry.run(layout, false);
        let Outcome::Failed(error) = plain.outcome else {
            let excused = strayed || layout == Layout::Recorded && checked != Some(Outcome::Clean);
            ensure!(plain.outcome == Outcome::Clean || excused, "the replay {}", plain.outcome);
            inquiry.note(describe(layout), &plain);
            continue;
        };
        let symptom = &mut inquiry.capsule.case.symptom;
        if !error.is_fault() {
            *symptom = Symptom::Refused { call: "cuLaunchKernel".into(), error };
        } else if !symptom.error().is_some_and(|recorded| alike(recorded, error)) {
            *symptom = Symptom::Fault { call: Some("cuCtxSynchronize".into()), error };
        }
        inquiry.note_plain(layout, &plain);
        if error.is_fault() {
            inquiry.locate();
        }
        return Ok(Attempt::Failed(Box::new(inquiry.concluded())));
    }
    // Guard pages alone miss what stays within a buffer's alignment, so they cannot stand in.
    if let Some(Outcome::NotRun(crate::finding::NotRun { why, .. })) = checked {
        bail!("the launch raises no error, but its accesses cannot be checked: {why}");
    }
    Ok(match strayed {
        true => Attempt::Failed(Box::new(inquiry.concluded())),
        false => Attempt::Clean(Box::new(inquiry.evidence)),
    })
}

//! The loop: replay, diagnose, try the repair.

mod blocks;
mod children;
mod culprit;
mod gather;
mod guards;
mod heap;
mod inherited;
mod investigation;
mod judge;
mod lifting;
mod race;
mod retest;
mod route;
mod sequence;
mod silent;
mod upstream;
mod what_if;

use investigation::Investigation;
pub use lifting::for_device;
pub use retest::{Attempt, attempt};
pub use sequence::PlainReplay;
pub use silent::hanging;
pub use what_if::{WhatIfStage, what_if};

use crate::capsule::{Capsule, Symptom};
use crate::replay::Replayer;

/// Finds the launch that failed among a capsule's suspects, and why it did.
pub fn investigate(capsule: &Capsule, replayer: &Replayer) -> Capsule {
    let mut investigation = match capsule.case.symptom {
        Symptom::Fault { .. } => culprit::of_fault(capsule, replayer),
        Symptom::Overwritten { .. } => culprit::of_overwrite(capsule, replayer),
        _ => Investigation::new(capsule.narrowed(0), replayer),
    };
    if capsule.case.checking.is_some() {
        investigation.examine(true);
    }
    investigation.late_write = race::late_write(capsule, &investigation);
    let refused =
        investigation.capsule.case.refused_module().and_then(|id| capsule.images.get(&id));
    investigation.evidence.jit_log = refused.and_then(|image| replayer.compile(image));
    let mut concluded = investigation.concluded();
    upstream::follow(capsule, &mut concluded, replayer);
    concluded
}

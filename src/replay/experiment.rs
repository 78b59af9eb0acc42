//! What a replay is asked to do, and what came of it.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::error::driver_code;
use crate::capsule::Contents;
use crate::checks::Checks;
use crate::checks::bounds::Written;
use crate::cuda::CuResult;
use crate::finding::{Coverage, Layout, NotRun, Outcome};
use crate::trace::AllocationId;

#[derive(Clone, Debug)]
pub struct Experiment<'a> {
    pub layout: Layout,
    /// The kernel's PTX, if it has any.
    pub ptx: Option<&'a str>,
    /// With any, that PTX runs instrumented in place of the program's own code.
    pub checks: Checks,
    /// Moves the guard pages away from these buffers.
    pub room: BTreeMap<AllocationId, Room>,
    /// Stops the kernel after a fraction of a second, and not at the time limit.
    pub brief: bool,
    /// Answers with what the launch leaves in this buffer.
    pub read_back: Option<AllocationId>,
}

impl<'a> Experiment<'a> {
    /// The program's own code, with no more room than it had.
    pub fn plain(layout: Layout, ptx: Option<&'a str>) -> Self {
        let (checks, room) = (Checks::new(), BTreeMap::new());
        Self { layout, ptx, checks, room, brief: false, read_back: None }
    }
}

/// Accessible bytes around a buffer.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Room {
    pub before: u64,
    pub after: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Replayed {
    pub outcome: Outcome,
    /// From an experiment with checks that ran to its end.
    pub coverage: Option<Coverage>,
    /// For each buffer that it wrote, if the checks included `Writes`.
    pub written: BTreeMap<AllocationId, Written>,
    /// The first line that the driver printed, as it does of a failed assertion.
    pub printed: Option<String>,
    pub device: Option<String>,
    /// The regions that were to be read back.
    pub memory: BTreeMap<AllocationId, Contents>,
}

impl Replayed {
    /// For a replay that this error kept from running.
    pub fn not_run(error: &anyhow::Error) -> Self {
        let device_busy = matches!(
            driver_code(error),
            Some(CuResult::OUT_OF_MEMORY | CuResult::DEVICE_UNAVAILABLE)
        );
        Outcome::NotRun(NotRun { why: format!("{error:#}"), device_busy }).into()
    }
}

impl From<Outcome> for Replayed {
    fn from(outcome: Outcome) -> Self {
        let (written, memory) = Default::default();
        Self { outcome, coverage: None, written, printed: None, device: None, memory }
    }
}

/// The error for a replay that had to run clean, or to fail, and ended in this way instead.
#[derive(Debug)]
pub struct UnexpectedOutcome(pub Outcome);

impl fmt::Display for UnexpectedOutcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the replay {}", self.0)
    }
}

impl std::error::Error for UnexpectedOutcome {}

#[cfg(test)]
mod tests {
    use anyhow::anyhow;

    use super::*;
    use crate::replay::error::WorkerError;

    #[test]
    fn a_busy_device_is_told_by_the_code_that_the_worker_sends() {
        let is_busy = |in_worker: anyhow::Error| {
            let sent = postcard::to_stdvec(&WorkerError::of(&in_worker)).unwrap();
            let received = postcard::from_bytes::<WorkerError>(&sent).unwrap();
            let outcome = Replayed::not_run(&received.into()).outcome;
            matches!(outcome, Outcome::NotRun(NotRun { device_busy: true, .. }))
        };
        assert!(is_busy(anyhow!(CuResult::OUT_OF_MEMORY).context("cuMemCreate")));
        assert!(!is_busy(anyhow!(CuResult::INVALID_VALUE).context("cuMemCreate")));
        assert!(!is_busy(anyhow!("the kernel printed {}", CuResult::OUT_OF_MEMORY)));
    }
}

//! Replays a launch with the user's changes, away from the UI's thread.

use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Result, anyhow};

use crate::capsule::Capsule;
use crate::finding::Layout;
use crate::gpu::{Cancel, Workers};
use crate::investigate::{WhatIfStage, what_if};
use crate::replay::{Replayed, Replayer};

/// Touches no device until the first replay.
pub struct WhatIfRunner<'a> {
    start: &'a (dyn Fn() -> Result<Workers> + Sync),
    workers: OnceLock<Result<Workers>>,
    time_limit: Duration,
}

pub struct Job {
    pub capsule: Capsule,
    pub layout: Layout,
    pub cancel: Cancel,
}

pub enum ReplayEvent {
    /// It has come to this one of `STAGES`.
    Stage(usize),
    Done(Box<Replayed>),
}

pub const STAGES: [&str; 3] = [
    "finding a device",
    "replaying with a check before each access",
    "replaying the kernel itself",
];

impl<'a> WhatIfRunner<'a> {
    pub fn new(start: &'a (dyn Fn() -> Result<Workers> + Sync), time_limit: Duration) -> Self {
        Self { start, workers: OnceLock::new(), time_limit }
    }

    pub(super) fn run(&self, job: &Job, tell: impl Fn(ReplayEvent)) {
        let not_run = |error| Replayed::not_run(&error);
        tell(ReplayEvent::Done(Box::new(self.replay(job, &tell).unwrap_or_else(not_run))));
    }

    fn replay(&self, job: &Job, tell: &impl Fn(ReplayEvent)) -> Result<Replayed> {
        let workers = self.workers.get_or_init(self.start).as_ref();
        let workers = workers.map_err(|error| anyhow!("{error:#}"))?;
        let replayer = Replayer::new(workers, self.time_limit).cancelled_by(job.cancel.clone());
        what_if(&job.capsule, job.layout, &replayer, |stage| {
            tell(ReplayEvent::Stage(match stage {
                WhatIfStage::Checked => 1,
                WhatIfStage::Plain => 2,
            }))
        })
    }
}

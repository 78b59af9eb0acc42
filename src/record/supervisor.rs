//! What a supervisor is given to work with. `run.rs` has what it does.

use std::time::Duration;

use anyhow::Result;

use super::checker::Checker;
use super::copier::CaptureLimits;
use super::findings::Findings;
use super::unsaved::Unsaved;
use crate::capsule::Capsule;
use crate::gpu::Workers;
use crate::trace::Trace;

pub struct Supervisor<'a> {
    pub trace: &'a Trace,
    pub workers: &'a Workers,
    pub limits: CaptureLimits,
    /// Whether `on_failure` replays, and so has a use for the worker that captured.
    pub replays: bool,
    /// Called with the name of each slow step between a failure and `on_failure`.
    pub on_step: &'a (dyn Fn(&str) + Sync),
    /// Called with each failure or captured launch, on a thread of its own, once the process has
    /// been released.
    pub on_failure: &'a (dyn Fn(Result<Capsule>, Unsaved) + Sync),
    /// What `on_failure` has found, for the program to read.
    pub findings: &'a Findings,
    pub checker: &'a dyn Checker,
    /// How long a launch that a check has shown to hang may run, before its process is killed.
    pub hang_limit: Duration,
}

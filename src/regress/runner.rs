//! The settings that all the tests of one run share.

use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use crate::gpu::Workers;

pub struct Runner<'a> {
    pub workers: &'a Workers,
    pub jobs: usize,
    /// For one replayed kernel.
    pub time_limit: Duration,
    /// For a command that has no limit of its own.
    pub timeout: Duration,
    /// Where the trace of a command is kept if its test fails.
    pub traces: &'a Path,
    /// Whether a command that is expected to be clean may pass without having been checked.
    pub allows_unchecked: bool,
    /// Once it is set, commands are killed and no more tests start.
    pub interrupted: &'a AtomicBool,
}

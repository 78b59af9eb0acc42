//! `cufault inspect`: opens a trace or a capsule in the terminal UI.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::Result;
use clap::ValueEnum;

use super::options::ReplayOptions;
use super::traces::or_latest;
use crate::timeline::Timeline;
use crate::tui::{self, WhatIfRunner};

#[derive(clap::Args)]
#[command(after_help = "Press ? in it for the keys. Only its What if view runs anything.")]
pub struct Args {
    /// A trace's folder or a capsule's file [default: the latest trace]
    #[arg(value_name = "TRACE|CAPSULE")]
    path: Option<PathBuf>,
    #[command(flatten)]
    replaying: ReplayOptions,
    /// What to exit with when the user quits
    #[arg(long, hide = true, default_value = "0")]
    status: u8,
}

pub fn run(args: Args) -> Result<ExitCode> {
    tui::require_terminal()?;
    let timeline = Timeline::open(&or_latest(args.path)?)?;
    // Each replay's result names its device, so there is no need to say which was chosen.
    let start = || args.replaying.workers_or_cpu(|| ());
    let signal = tui::inspect(timeline, &WhatIfRunner::new(&start, args.replaying.time_limit))?;
    Ok(ExitCode::from(signal.map_or(args.status, |signal| 128 + signal as u8)))
}

/// Turns this process into `inspect`, which sheds a supervisor's signal handlers and its hold on
/// the program's GPU memory. Returns only if that fails.
pub fn take_over(trace: &Path, replaying: &ReplayOptions, status: u8) -> anyhow::Error {
    let device = replaying.device.and_then(|device| device.to_possible_value());
    let error = Command::new("/proc/self/exe")
        .arg0("cufault")
        .args(["inspect", &format!("--status={status}")])
        .arg(format!("--time-limit={}", replaying.time_limit.as_secs_f64()))
        .args(device.map(|device| format!("--device={}", device.get_name())))
        .args(["--".as_ref(), trace])
        .exec();
    anyhow::Error::new(error).context("cannot start the UI")
}

//! Runs a test's command under `cufault run`, in a process group and folders of its own.

use std::fs::{self, File, Permissions};
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::Ordering;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};
use serde::Deserialize;
use tempfile::TempDir;

use super::add::file_name;
use super::manifest::Wrapped;
use super::runner::Runner;
use super::tested::Seen;
use crate::capsule::count;
use crate::finding::{Cause, Side};
use crate::gpu::Backend;
use crate::trace::link::CheckMode;

/// How the name of a test's trace begins.
pub const TRACE_PREFIX: &str = "test-";
const POLL: Duration = Duration::from_millis(5);
/// How much of the end of a command's output is kept.
const TAIL: u64 = 16 << 10;

/// The part of the JSON report that decides a test.
#[derive(Deserialize)]
struct Report {
    launches: u64,
    unchecked: Vec<String>,
    findings: Vec<Found>,
}

#[derive(Deserialize)]
struct Found {
    cause: Cause,
}

/// A new folder for the trace of the test with this name.
pub fn trace_folder(traces: &Path, name: &str) -> Result<TempDir> {
    let make = || {
        fs::create_dir_all(traces)?;
        let (prefix, private) =
            (format!("{TRACE_PREFIX}{}-", file_name(name)), Permissions::from_mode(0o700));
        tempfile::Builder::new().prefix(&prefix).permissions(private).tempdir_in(traces)
    };
    make().with_context(|| {
        format!("cannot make a trace in {}; name another folder with -o", traces.display())
    })
}

/// Leaves what the command printed in `output`.
pub fn run(wrapped: &Wrapped, trace: &Path, runner: &Runner, output: &mut String) -> Result<Seen> {
    let scratch = crate::gpu::scratch::private_folder()?;
    let (log, json) = (scratch.path().join("output"), scratch.path().join("report.json"));
    let mut command = Command::new(std::env::current_exe()?);
    let device = if runner.workers.backend() == Backend::Cpu { "cpu" } else { "gpu" };
    // So that the status is the command's own. The report tells what was not checked.
    command.args(["run", "--allow-unchecked", "--device", device, "--time-limit"]);
    command.arg(runner.time_limit.as_secs_f64().to_string());
    command.arg("-o").arg(std::path::absolute(trace)?).arg("--json").arg(&json);
    command.args(wrapped.guard.map(|side| match side {
        Side::After => "--guard",
        Side::Before => "--guard-before",
    }));
    command.args(wrapped.guard_align.map(|bytes| format!("--guard-align={bytes}")));
    if let Some(mode) = wrapped.check {
        command.arg(if mode == CheckMode::All { "--check=all" } else { "--check" });
        command.args(
            wrapped.manifest.iter().flat_map(|path| ["--manifest".as_ref(), path.as_os_str()]),
        );
    }
    command.arg("--").args(&wrapped.command).current_dir(&wrapped.directory);
    command.env("TMPDIR", scratch.path()).envs(&wrapped.env).process_group(0);
    let file = File::create(&log)?;
    command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file);
    let folder = wrapped.directory.display();
    let mut child = command.spawn().with_context(|| format!("cannot start in {folder}"))?;

    let in_time = wait(&child, wrapped.timeout.unwrap_or(runner.timeout), runner);
    // Until it is reaped its number is its own, and so is the group's.
    _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
    let status = child.wait()?;
    *output = tail(&log)?;
    in_time?;
    let report = fs::read(json).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
    let Some(Report { launches, mut unchecked, findings }) = report else {
        bail!("{}", output.lines().last().unwrap_or("there is no report").replace("cufault: ", ""))
    };
    if let Some(found) = findings.first() {
        return Ok(Seen::Failure { cause: found.cause, from_record: false });
    }
    let status = status.code().unwrap_or(-1);
    if status != 0 {
        ensure!(launches > 0, "the command launched no kernel, and ended with status {status}");
        return Ok(Seen::Wrong(format!("no finding, but the command ended with status {status}")));
    }
    if launches == 0 && unchecked.is_empty() {
        unchecked.push("the command launched no kernel".into());
    }
    if !unchecked.is_empty() {
        return Ok(Seen::Unchecked { reasons: unchecked, allowed: runner.allows_unchecked });
    }
    Ok(Seen::Clean(format!("in {}", count(launches, "launch"))))
}

fn wait(child: &Child, limit: Duration, runner: &Runner) -> Result<()> {
    let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    let start = Instant::now();
    while waitid(WaitId::Pid(Pid::from_child(child)), peek)?.is_none() {
        ensure!(!runner.interrupted.load(Ordering::Relaxed), "it was interrupted");
        ensure!(start.elapsed() < limit, "it was stopped at its time limit of {limit:?}");
        thread::sleep(POLL);
    }
    Ok(())
}

fn tail(log: &Path) -> Result<String> {
    let (mut file, mut bytes) = (File::open(log)?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL)))?;
    file.take(TAIL).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into())
}

//! `cufault run`: wraps a program, and reports each failure as soon as it is seen.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;

use super::options::{Json, ReplayOptions, Strictness, seconds};
use super::output::{OWN_FAILURE, complain, tell};
use super::progress::ProgressLine;
use super::traces::Traces;
use super::{diagnose, find_driver, inspect};
use crate::capsule::Capsule;
use crate::finding::Side;
use crate::gpu::{Backend, Workers, caught};
use crate::investigate;
use crate::record::{
    CaptureLimits, Failure, Findings, Finished, Guard, LaunchSelector, NotStarted, Program, Report,
    Supervisor, Unsaved,
};
use crate::regress::{MANIFEST, Manifest};
use crate::replay::Replayer;
use crate::report;
use crate::trace::link::CheckMode;
use crate::trace::{Claim, Rank, Run, Trace};
use crate::tui;

/// How long a rank that used no device waits for the rest of its job to start.
const RANK_PATIENCE: Duration = Duration::from_secs(5);

/// A program that was stopped sooner than this after its last CUDA call was not stuck in one.
const LEAST_HANG: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct Args {
    /// Find overruns that raise no error, with guard pages and a check of each distinct launch
    #[arg(long)]
    guard: bool,
    /// Also find races, unwritten memory, misused barriers and leaks; implies --guard
    #[arg(long, value_enum, value_name = "WHICH", num_args = 0..=1, require_equals = true, default_missing_value = "distinct")]
    check: Option<CheckMode>,
    /// The file that says which findings --check ignores [default: the nearest cufault.toml]
    #[arg(long, value_name = "FILE", requires = "check")]
    manifest: Option<PathBuf>,
    /// Put the guard page before each allocation, to catch underruns; implies --guard
    #[arg(long)]
    guard_before: bool,
    /// Align guarded allocations to this; less than the default can break a correct program
    #[arg(long, value_name = "BYTES", default_value_t = Guard::ALIGNMENT,
        value_parser = |text: &str| Guard::alignment(text.parse()?))]
    guard_align: u32,
    /// The GPU memory that guarding may waste; past it, small buffers get only padding
    #[arg(long, value_name = "MIB", value_parser = clap::value_parser!(u32).range(1..))]
    guard_budget: Option<u32>,
    /// Leave the memory pools of PyTorch, CuPy and JAX on, so that tensors share guard pages
    #[arg(long)]
    keep_pools: bool,
    /// Save launch N, or the first launch of each kernel that matches, with its inputs and outputs
    #[arg(long, value_name = "N|REGEX")]
    capture: Option<LaunchSelector>,
    /// Where the program's kernels run; the CPU device serves driver-API programs with PTX
    #[arg(long, value_enum, default_value = "gpu")]
    device: Backend,
    #[command(flatten)]
    recording: RecordOptions,
    #[command(flatten)]
    strictness: Strictness,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

#[derive(clap::Args)]
pub struct RecordOptions {
    /// The trace's folder [default: cufault-out/run-N]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    #[command(flatten)]
    json: Json,
    /// Open the trace in the terminal UI at the end, as `cufault inspect` does
    #[arg(long)]
    tui: bool,
    /// Save a failure without replaying it, for `cufault diagnose`
    #[arg(long)]
    no_replay: bool,
    /// How long one replayed kernel may run
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = seconds)]
    pub time_limit: Duration,
    /// The most device memory to keep after a fault, once compressed
    #[arg(long, value_name = "MIB", default_value = "256")]
    capture_size: u32,
    /// How long a failed process may be held while its memory is copied
    #[arg(long, value_name = "SECONDS", default_value = "2", value_parser = seconds)]
    capture_time: Duration,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let nearest = || {
        let here = std::env::current_dir().ok().filter(|_| args.check.is_some())?;
        here.ancestors().map(|folder| folder.join(MANIFEST)).find(|file| file.is_file())
    };
    let manifest = args.manifest.clone().or_else(nearest).map(|file| Manifest::open(&file));
    let ignored = manifest.transpose()?.unwrap_or_default().ignored;
    let guard = (args.guard || args.guard_before || args.check.is_some()).then(|| Guard {
        check: args.check,
        ignored,
        side: if args.guard_before { Side::Before } else { Side::After },
        alignment: args.guard_align,
        budget: args.guard_budget.map(|mebibytes| u64::from(mebibytes) << 20),
        keeps_pools: args.keep_pools,
    });
    let program = Program { command: args.command, guard, capture: args.capture };
    let ended = wrap(&program, &Workers::new(args.device)?, &args.recording)?;
    let status = match ended.status {
        0 if ended.lost_a_failure && ended.report.failures.is_empty() => OWN_FAILURE,
        0 => args.strictness.status(&ended.report),
        status => status,
    };
    args.recording.finish(&ended, Some(args.device), status)
}

impl RecordOptions {
    /// Exits with `status`, after the UI if that was asked for.
    pub fn finish(
        &self,
        ended: &EndedRun,
        device: Option<Backend>,
        status: u8,
    ) -> Result<ExitCode> {
        if self.tui && !ended.report.processes.is_empty() {
            let replaying = ReplayOptions { device, time_limit: self.time_limit };
            return Err(inspect::take_over(&ended.folder, &replaying, status));
        }
        Ok(ExitCode::from(status))
    }
}

pub struct EndedRun {
    pub status: u8,
    pub folder: PathBuf,
    pub report: Report,
    /// Whether a failure was seen, and an error of cufault's own kept it from being recorded.
    pub lost_a_failure: bool,
}

pub fn wrap(program: &Program, workers: &Workers, options: &RecordOptions) -> Result<EndedRun> {
    if options.tui {
        tui::require_terminal()?;
    }
    let cpu_device = workers.backend() == Backend::Cpu;
    let mut run = Run { cpu_device, rank: Rank::of_this_process(), ..program.described() };
    let claim = match &options.output {
        Some(folder) => Claim::new(folder, &run)?,
        None => Traces::open()?.add(&run)?,
    };
    let trace = claim.trace.clone();

    let (progress, replays) = (ProgressLine::default(), !options.no_replay);
    let on_step = &|step: &str| progress.step(step);
    let (failures, lost_a_failure) = (Mutex::new(Vec::new()), AtomicBool::new(false));
    let findings = &Findings::default();
    let conclude = |saved, capsule| {
        // One for each failure, so that no worker keeps GPU memory while the program runs on.
        let replayer = Replayer::new(workers, options.time_limit).announcing_to(on_step);
        let failure = diagnose::conclude(&trace, saved, capsule, replays.then_some(&replayer));
        progress.done();
        let text = report::finding(&failure);
        tell(&text);
        findings.add(text);
        failure
    };
    let on_failure = |capsule: Result<Capsule>, unsaved: Unsaved| match capsule {
        Ok(capsule) => {
            let saved = diagnose::save(&trace, &capsule);
            drop(unsaved);
            let failure = match capsule.is_capture() {
                true => Failure::new(saved, capsule),
                false => conclude(saved, capsule),
            };
            failures.lock().unwrap().push(failure);
        }
        Err(error) => {
            progress.done();
            let error = error.context("a failure could not be recorded");
            complain(&error);
            findings.add(format!("cufault: {}\n", report::printable(&format!("{error:#}"))));
            lost_a_failure.store(true, Ordering::Relaxed);
        }
    };
    let limits = CaptureLimits::new(u64::from(options.capture_size) << 20, options.capture_time);
    let on_failure = &on_failure;
    let (checker, hang_limit) =
        (&Replayer::new(workers, options.time_limit).beside_the_program(), options.time_limit);
    let finished = Supervisor {
        trace: &trace,
        workers,
        limits,
        replays,
        on_step,
        on_failure,
        findings,
        checker,
        hang_limit,
    }
    .run(program);
    checker.dismiss();
    if let Some(error) = finished.as_ref().err().and_then(|it| it.downcast_ref::<NotStarted>()) {
        (run.status, run.found_nothing) = (Some(error.status()), true);
        trace.save_run(&run)?;
    }
    let Finished { status, processes, unchecked, samples } = finished?;
    run.samples = program.guard.as_ref().map(|_| samples);

    let again = |failure: Failure| {
        if !failure.found_device_busy() {
            return failure;
        }
        tell("cufault: the program has let go of the GPU, so the replay is tried again\n");
        conclude(failure.path, failure.capsule)
    };
    let failures = failures.into_inner().unwrap().into_iter().map(again).collect();
    let mut report = Report::new(Vec::new(), &processes, failures)?;
    (run.status, run.notes) = (Some(status), program.notes(&report.processes));
    let lost_a_failure = lost_a_failure.into_inner();
    run.unchecked = unchecked;
    run.unchecked
        .extend(lost_a_failure.then(|| "a failure was seen, but could not be recorded".into()));
    run.no_driver = processes.is_empty() && !run.cpu_device && find_driver::is_missing();
    if program.capture.is_some() && report.captures.is_empty() {
        let note = "--capture saved nothing: no launch outside a graph had that number or name";
        run.notes.extend(report.failures.is_empty().then(|| note.into()));
    }
    run.used_a_device = report.used_a_device();
    report.runs.push(run.clone());
    let searched = report.find_in_flight(&trace, &processes).inspect_err(complain).is_ok();
    if replays && let Some(hung) = hung(&report, &Replayer::new(workers, options.time_limit)) {
        report.failures.push(conclude(None, hung));
        report.in_flight.clear();
    }
    let is_empty =
        report.failures.is_empty() && report.captures.is_empty() && report.in_flight.is_empty();
    run.found_nothing = is_empty && searched && !lost_a_failure;
    // The program's own status matters more than a full disk does.
    let saved = trace.save_run(&run).inspect_err(complain).is_ok();
    report.is_idle_rank =
        saved && !run.used_a_device && run.rank.is_some_and(|rank| others_decide(&trace, &rank));
    tell(&report::summary(&report));
    if options.output.is_none() {
        _ = Traces::open().and_then(|traces| traces.prune_runs()).inspect_err(complain);
    }
    options.json.write(&report)?;
    Ok(EndedRun { status, folder: trace.root().into(), report, lost_a_failure })
}

/// A launch that was in flight because it would never have ended.
fn hung(report: &Report, replayer: &Replayer) -> Option<Capsule> {
    let now = SystemTime::UNIX_EPOCH.elapsed().ok()?;
    let has_waited = |it: &&Capsule| now > Duration::from_nanos(it.case.time) + LEAST_HANG;
    let hanging = |capsule| caught(|| Ok(investigate::hanging(capsule, replayer))).ok()?;
    report.in_flight.iter().filter(has_waited).find_map(hanging)
}

/// A launcher ends the whole job when one rank fails, and some ranks never use a device. So only
/// the last to end says that none did. Each saves its own end before it looks at the others'.
fn others_decide(trace: &Trace, rank: &Rank) -> bool {
    let deadline = Instant::now() + RANK_PATIENCE;
    loop {
        let runs = trace.runs().unwrap_or_default();
        let decide = runs.iter().any(|run| run.used_a_device || run.status.is_none());
        if decide || runs.len() >= rank.job_size || Instant::now() > deadline {
            return decide;
        }
        std::thread::sleep(Duration::from_millis(50));
    }
}

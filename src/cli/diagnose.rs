//! `cufault diagnose`: replays the failures of a trace that have not been replayed.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use super::options::{Json, ReplayOptions, Strictness};
use super::output::{complain, print};
use super::progress::ProgressLine;
use super::traces::or_latest;
use crate::capsule::{Capsule, Symptom};
use crate::gpu::caught;
use crate::investigate::investigate;
use crate::record::{Failure, Report, quote_evidence};
use crate::replay::Replayer;
use crate::report::full_text;
use crate::trace::Trace;

#[derive(clap::Args)]
pub struct Args {
    /// A trace's folder [default: the latest]
    trace: Option<PathBuf>,
    #[command(flatten)]
    replaying: ReplayOptions,
    #[command(flatten)]
    json: Json,
    #[command(flatten)]
    strictness: Strictness,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let trace = Trace::open(&or_latest(args.trace)?)?;
    let mut waiting = Report::open(trace.root())?.failures;
    waiting.retain(|failure| failure.capsule.diagnosis.is_none() || failure.found_device_busy());
    if !waiting.is_empty() {
        let workers = args.replaying.workers()?;
        let progress = ProgressLine::default();
        let on_step = |step: &str| progress.step(step);
        let replayer = Replayer::new(&workers, args.replaying.time_limit).announcing_to(&on_step);
        for Failure { path, capsule, .. } in waiting {
            conclude(&trace, path, capsule, Some(&replayer));
        }
    }
    let report = Report::open(trace.root())?;
    print(&full_text(&report))?;
    args.json.write(&report)?;
    Ok(ExitCode::from(args.strictness.status(&report)))
}

/// Saves a failure, investigates it if there is a replayer, and saves it again in its own place.
/// If it cannot be saved, the user still gets the diagnosis.
pub fn conclude(
    trace: &Trace,
    saved: Option<PathBuf>,
    capsule: Capsule,
    replayer: Option<&Replayer>,
) -> Failure {
    let saved = saved.or_else(|| save(trace, &capsule));
    let Some(replayer) = replayer else { return Failure::new(saved, capsule) };
    // Whatever goes wrong in here, the evidence is saved and the program's status is passed on.
    let mut diagnosed = match caught(|| Ok(investigate(&capsule, replayer))) {
        Ok(diagnosed) => diagnosed,
        Err(error) => {
            complain(&error.context("the diagnosis failed, which is a bug in cufault"));
            return Failure::new(saved, capsule);
        }
    };
    if let Some(diagnosis) = &diagnosed.diagnosis {
        quote_evidence(&mut diagnosed.case, &diagnosis.evidence);
    }
    let path = match saved {
        Some(path) if capsule.case.suspects.len() <= 1 => {
            diagnosed.save(&path).inspect_err(complain).ok().map(|()| path)
        }
        _ => save(trace, &diagnosed).inspect(|_| _ = saved.map(|old| trace.remove_capsule(&old))),
    };
    Failure::new(path, diagnosed)
}

pub fn save(trace: &Trace, capsule: &Capsule) -> Option<PathBuf> {
    let name = match (&capsule.case.symptom, &capsule.case.suspects[..]) {
        (Symptom::HostAccess { .. }, _) => "host-access".into(),
        (Symptom::FailedCall(_), _) => "failed-call".into(),
        (Symptom::Leak(_), _) => "memory-leak".into(),
        (_, [launch]) => format!("launch-{}", launch.id),
        _ => "fault".into(),
    };
    let path = trace.new_capsule(&name).and_then(|path| capsule.save(&path).map(|()| path));
    path.inspect_err(complain).ok()
}

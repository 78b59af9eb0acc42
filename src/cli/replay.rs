//! `cufault replay`: runs a capsule's launch again, and says whether it fails the same way.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};

use super::options::{Json, Replaying};
use super::print;
use crate::capsule::{Capsule, Symptom};
use crate::finding::Outcome;
use crate::investigate::investigate;
use crate::replay::Replayer;
use crate::report::{self, Failure, Report, printable};

#[derive(clap::Args)]
pub struct Args {
    /// A capsule's file. Replaying it runs the code in it
    capsule: PathBuf,
    #[command(flatten)]
    replaying: Replaying,
    #[command(flatten)]
    json: Json,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let recorded = Capsule::open(&args.capsule)?;
    let workers = args.replaying.workers()?;
    let replayed = investigate(&recorded, &Replayer::new(&workers, args.replaying.time_limit));
    let failure = Failure::new(Some(args.capsule), replayed);
    let (evidence, finding) = (&failure.diagnosis.evidence, &failure.diagnosis.finding);
    let device = printable(evidence.device.as_deref().unwrap_or_default());
    let ran = matches!(recorded.case.symptom, Symptom::Fault { .. });
    if ran && !evidence.trials.iter().any(|trial| trial.outcome.is_failure()) {
        // With checks, if there were any: a launch that overruns in silence is not clean.
        match evidence.trials.last() {
            Some(trial) if trial.outcome == Outcome::Clean => {}
            Some(trial) => bail!("the replay {}", trial.outcome),
            None => bail!("the capsule has no launch to replay"),
        }
        print(&format!("clean: the launch does not fail on {device}\n"))?;
        args.json
            .write(&Report { processes: vec![failure.as_clean_process()], ..Report::default() })?;
        return Ok(ExitCode::SUCCESS);
    }
    let verdict = match recorded.diagnosis.map(|diagnosis| diagnosis.finding.cause) {
        _ if !ran => "reproduced from the record: the failure came before any kernel ran".into(),
        Some(cause) if cause == finding.cause => {
            format!("reproduced: this is the recorded failure, on {device}")
        }
        Some(cause) => format!("different: the recorded failure was {cause}"),
        None => format!("reproduced on {device}"),
    };
    print(&format!("{}{verdict}\n", report::finding(&failure)))?;
    args.json.write(&failure.into())?;
    Ok(ExitCode::FAILURE)
}

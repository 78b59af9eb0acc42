//! `cufault shrink`: a small capsule with the same cause, and a list of what is left in it.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use super::options::Replaying;
use super::print;
use super::progress::Progress;
use crate::capsule::Capsule;
use crate::regress::shrink;
use crate::replay::Replayer;
use crate::report;

#[derive(clap::Args)]
pub struct Args {
    /// A capsule's file. Shrinking it runs the code in it
    capsule: PathBuf,
    /// Where to write the small capsule
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    replaying: Replaying,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let recorded = Capsule::open(&args.capsule)?;
    let (workers, progress) = (args.replaying.workers()?, Progress::default());
    let on_step = |step: &str| progress.step(step);
    let replayer = Replayer::new(&workers, args.replaying.time_limit).announcing_to(&on_step);
    let shrunk = shrink(&recorded, &std::env::current_dir()?, &replayer)?;
    progress.done();
    shrunk.save(&args.output)?;
    print(&report::inventory(&recorded, &shrunk, &args.output, args.output.metadata()?.len()))?;
    Ok(ExitCode::SUCCESS)
}

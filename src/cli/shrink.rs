//! `cufault shrink`: a small capsule with the same cause, and a list of what is left in it.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, ensure};

use super::options::Replaying;
use super::print;
use super::progress::Progress;
use super::source::Source;
use crate::capsule::Capsule;
use crate::regress::shrink;
use crate::replay::Replayer;
use crate::report;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: Source,
    /// Where to write the small capsule
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    replaying: Replaying,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let ((_, recorded), file) = (args.source.open()?, &args.output);
    let is_free = !file.exists() || Capsule::open(file).is_ok_and(|old| old.case.shrunk);
    ensure!(is_free, "{} is there already, and is not a shrunk capsule", file.display());
    let small = shrunk(&recorded, &args.replaying)?;
    small.save(file)?;
    print(&inventory(&recorded, &small, file)?)?;
    Ok(ExitCode::SUCCESS)
}

pub fn shrunk(recorded: &Capsule, replaying: &Replaying) -> Result<Capsule> {
    let (workers, progress) = (replaying.workers()?, Progress::default());
    let on_step = |step: &str| progress.step(step);
    let replayer = Replayer::new(&workers, replaying.time_limit).announcing_to(&on_step);
    let small = shrink(recorded, &std::env::current_dir()?, &replayer);
    progress.done();
    small
}

pub fn inventory(recorded: &Capsule, small: &Capsule, file: &Path) -> Result<String> {
    Ok(report::inventory(recorded, small, file, file.metadata()?.len()))
}

//! `cufault shrink`: a small capsule with the same cause, and a list of what is left in it.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, ensure};

use super::capsule_arg::CapsuleArg;
use super::options::ReplayOptions;
use super::output::print;
use super::progress::ProgressLine;
use crate::capsule::Capsule;
use crate::regress::shrink;
use crate::replay::Replayer;
use crate::report;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: CapsuleArg,
    /// Where to write the small capsule
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    replaying: ReplayOptions,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let ((_, recorded), file) = (args.source.open()?, &args.output);
    let kernel = |capsule: &Capsule| capsule.case.launch().map(|it| it.kernel.name.clone());
    let old = file.symlink_metadata().is_ok().then(|| Capsule::open(file).ok());
    let taken = || {
        format!("{} is there already, and is not a shrunk capsule of this failure", file.display())
    };
    let is_shrunk = |old: &Option<Capsule>| old.as_ref().is_some_and(|old| old.case.shrunk);
    ensure!(old.as_ref().is_none_or(is_shrunk), taken());
    let small = shrunk(&recorded, &args.replaying)?;
    // Only the replay tells the kernel and the cause of a failure that had not been diagnosed.
    let is_same = |old: Capsule| (kernel(&old), old.cause()) == (kernel(&small), small.cause());
    ensure!(old.flatten().is_none_or(is_same), taken());
    small.save(file)?;
    print(&inventory(&recorded, &small, file)?)?;
    Ok(ExitCode::SUCCESS)
}

pub fn shrunk(recorded: &Capsule, replaying: &ReplayOptions) -> Result<Capsule> {
    let (workers, progress) = (replaying.workers()?, ProgressLine::default());
    let on_step = |step: &str| progress.step(step);
    let replayer = Replayer::new(&workers, replaying.time_limit).announcing_to(&on_step);
    let small = shrink(recorded, &std::env::current_dir()?, &replayer);
    progress.done();
    small
}

pub fn inventory(recorded: &Capsule, small: &Capsule, file: &Path) -> Result<String> {
    Ok(report::inventory(recorded, small, file, file.metadata()?.len()))
}

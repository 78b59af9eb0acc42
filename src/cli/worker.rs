//! `cufault worker`: the hidden command that cufault starts to use the driver.

use std::process::ExitCode;

use anyhow::Result;

use crate::gpu::{Channel, Job};
use crate::{record, replay};

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_enum)]
    job: Job,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let channel = Channel::open()?;
    if let Job::Capture = args.job {
        record::serve(&channel)?;
    }
    replay::serve(&channel)?;
    Ok(ExitCode::SUCCESS)
}

//! `cufault export`: a capsule's launch as a standalone CUDA program.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use super::capsule_arg::CapsuleArg;
use super::output::print;
use crate::regress::export;
use crate::report::printable;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: CapsuleArg,
    /// A new or empty folder for the program
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
}

pub fn run(args: Args) -> Result<ExitCode> {
    export(&args.source.open()?.1, &args.output)?;
    let folder = printable(&args.output.to_string_lossy());
    print(&format!("exported to {folder}; in there, run: nvcc repro.cu -o repro && ./repro\n"))?;
    Ok(ExitCode::SUCCESS)
}

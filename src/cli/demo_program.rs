//! `cufault sample`: one of the built-in programs, unwatched. `demo` wraps it.

use std::process::ExitCode;

use anyhow::{Context, Result};
use cudarc::driver::DriverError;

use crate::cuda::CuResult;
use crate::demo;

#[derive(clap::Args)]
pub struct Args {
    /// The mistake that the program makes
    cause: String,
    /// Run the corrected program instead
    #[arg(long)]
    fixed: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let demo = demo::named(&args.cause);
    let demo = demo.with_context(|| format!("there is no sample for {:?}", args.cause))?;
    let Err(error) = (demo.run)(args.fixed) else { return Ok(ExitCode::SUCCESS) };
    let DriverError(code) = error.downcast()?;
    eprintln!("sample: CUDA error: {}", CuResult(code as u32));
    Ok(ExitCode::FAILURE)
}

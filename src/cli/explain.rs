//! `cufault explain`: what a cause or an error means.

use std::process::ExitCode;

use anyhow::{Context, Result};

use super::output::print;
use crate::finding::Cause;
use crate::report::explain;

#[derive(clap::Args)]
pub struct Args {
    /// A cause such as oversized-stride, or an error such as 719 or "unspecified launch failure"
    #[arg(value_name = "CAUSE|ERROR", required = true)]
    topic: Vec<String>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let topic = args.topic.join(" ");
    let causes: Vec<_> = Cause::ALL.iter().map(|cause| cause.name()).collect();
    let unknown = || {
        format!(
            "`{topic}` is no cause or error that cufault knows; the causes are {}",
            causes.join(", ")
        )
    };
    print(&explain(&topic).with_context(unknown)?)?;
    Ok(ExitCode::SUCCESS)
}

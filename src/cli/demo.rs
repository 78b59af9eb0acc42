//! `cufault demo`: `run`, on a built-in faulty program.

use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::builder::PossibleValuesParser;

use super::options::ReplayOptions;
use super::run::{RecordOptions, wrap};
use crate::demo;
use crate::demo::Faults;
use crate::gpu::Backend;
use crate::record::{Guard, Program};
use crate::trace::link::CheckMode;

#[derive(clap::Args)]
pub struct Args {
    /// The mistake that the program makes
    #[arg(default_value = "oversized-stride", value_parser = PossibleValuesParser::new(demo::ALL.iter().map(|demo| demo.cause)))]
    cause: String,
    /// Run the corrected program instead
    #[arg(long)]
    fixed: bool,
    /// Where kernels run [default: the GPU if there is one, else the CPU device]
    #[arg(long, value_enum)]
    device: Option<Backend>,
    #[command(flatten)]
    recording: RecordOptions,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let demo = demo::named(&args.cause).context("no such demo")?;
    let device =
        if matches!(demo.faults, Faults::Hangs) { Some(Backend::Cpu) } else { args.device };
    let workers = ReplayOptions { device, time_limit: args.recording.time_limit }.workers()?;
    let mut command =
        vec![std::env::current_exe()?.into(), demo::COMMAND.into(), demo.cause.into()];
    command.extend(args.fixed.then(|| "--fixed".into()));
    let guard = match demo.faults {
        Faults::Always => None,
        Faults::AlwaysOnCpuDevice => (workers.backend() == Backend::Gpu).then(Guard::default),
        Faults::OnlyUnderGuard => Some(Guard::default()),
        Faults::OnlyUnderCheck | Faults::Hangs => {
            Some(Guard { check: Some(CheckMode::Distinct), ..Guard::default() })
        }
    };
    let ended = wrap(&Program { command, guard, capture: None }, &workers, &args.recording)?;
    if args.fixed {
        ensure!(
            ended.status == 0 && ended.report.failures.is_empty(),
            "the corrected program failed"
        );
        ensure!(ended.report.unchecked().is_empty(), "the corrected program was not checked");
    } else {
        ensure!(!ended.report.failures.is_empty(), "the demo's mistake was not found");
    }
    drop(workers);
    args.recording.finish(&ended, device, 0)
}

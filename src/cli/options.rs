//! The options that several commands share.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::output::{UNCHECKED, tell};
use crate::gpu::{Backend, Workers};
use crate::record::Report;
use crate::regress::Covered;
use crate::replay::Replayer;
use crate::report;

#[derive(clap::Args)]
pub struct ReplayOptions {
    /// Where kernels run [default: the GPU if there is one, else the CPU device]
    #[arg(long, value_enum)]
    pub device: Option<Backend>,
    /// How long one replayed kernel may run
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = seconds)]
    pub time_limit: Duration,
}

impl ReplayOptions {
    /// Starts on the device that was asked for, or on the best that there is.
    pub fn workers(&self) -> Result<Workers> {
        self.workers_or_cpu(|| {
            tell("cufault: there is no GPU to use here, so kernels run on the CPU device\n");
        })
    }

    pub fn workers_or_cpu(&self, on_fallback: impl FnOnce()) -> Result<Workers> {
        let asked = Workers::new(self.device.unwrap_or(Backend::Gpu))?;
        let probe = Replayer::new(&asked, self.time_limit).abilities();
        match (probe, self.device) {
            (Ok(_), _) => Ok(asked),
            (Err(error), Some(_)) => Err(error.context("cannot use that device")),
            (Err(_), None) => {
                on_fallback();
                Workers::new(Backend::Cpu)
            }
        }
    }
}

#[derive(clap::Args)]
pub struct Json {
    /// Also write the report to FILE, as JSON
    #[arg(long = "json", value_name = "FILE")]
    file: Option<PathBuf>,
}

impl Json {
    pub fn write(&self, report: &Report) -> Result<()> {
        let Some(file) = &self.file else { return Ok(()) };
        super::private::write(file, &report::json(report))
    }

    /// For a replay, whose launch has coverage if it did not fail.
    pub fn write_with_coverage(&self, report: &Report, covered: Option<&Covered>) -> Result<()> {
        let Some(file) = &self.file else { return Ok(()) };
        super::private::write(file, &report::coverage::added_to(&report::json(report), covered)?)
    }
}

#[derive(clap::Args)]
pub struct Strictness {
    /// Do not turn status 0 into 123 when some of the work was not checked
    #[arg(long)]
    pub allow_unchecked: bool,
}

impl Strictness {
    /// The status for a report whose program, if there is one, succeeded.
    pub fn status(&self, report: &Report) -> u8 {
        match report.failures.is_empty() {
            false => 1,
            true if self.allow_unchecked || report.unchecked().is_empty() => 0,
            true => UNCHECKED,
        }
    }
}

pub fn seconds(text: &str) -> Result<Duration> {
    let seconds: f64 = text.parse()?;
    ensure!((0.001..=86400.0).contains(&seconds), "it must be between 0.001 and 86400");
    Ok(Duration::from_secs_f64(seconds))
}

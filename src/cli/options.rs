//! The options that several commands share.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use anyhow::{Context, Result, ensure};

use crate::gpu::{Backend, Workers};
use crate::replay::Replayer;
use crate::report::{self, Report};

/// Where traces go unless `-o` says otherwise, and the link there to the newest.
pub const TRACES: &str = "cufault-out";
const LATEST: &str = "latest";

#[derive(clap::Args)]
pub struct Replaying {
    /// Where kernels run [default: the GPU if there is one, else the CPU device]
    #[arg(long, value_enum)]
    pub device: Option<Backend>,
    /// How long one replayed kernel may run
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = seconds)]
    pub time_limit: Duration,
}

impl Replaying {
    /// Starts on the device that was asked for, or on the best that there is.
    pub fn workers(&self) -> Result<Workers> {
        self.workers_or_cpu(|| {
            super::tell("cufault: there is no GPU to use here, so kernels run on the CPU device\n");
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
        fs::write(file, report::json(report))
            .with_context(|| format!("cannot write {}", file.display()))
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
            true => super::UNCHECKED,
        }
    }
}

pub fn seconds(text: &str) -> Result<Duration> {
    let seconds: f64 = text.parse()?;
    ensure!((0.001..=86400.0).contains(&seconds), "it must be between 0.001 and 86400");
    Ok(Duration::from_secs_f64(seconds))
}

/// The path that the user gave, or else the newest trace.
pub fn or_latest(path: Option<PathBuf>) -> Result<PathBuf> {
    let latest = Path::new(TRACES).join(LATEST);
    ensure!(
        path.is_some() || latest.exists(),
        "there is no {} here: name a trace, or make one with `cufault run`",
        latest.display()
    );
    Ok(path.unwrap_or(latest))
}

/// Makes the next `cufault-out/run-N`, and points `latest` at it.
pub fn new_trace_folder() -> Result<PathBuf> {
    let make = || {
        let traces = Path::new(TRACES);
        fs::create_dir_all(traces)?;
        let number = |entry: fs::DirEntry| {
            entry.file_name().to_str()?.strip_prefix("run-")?.parse::<u64>().ok()
        };
        let mut last = fs::read_dir(traces)?.flatten().filter_map(number).max().unwrap_or(0);
        let name = loop {
            last += 1;
            let name = format!("run-{last}");
            let mut private = fs::DirBuilder::new();
            match std::os::unix::fs::DirBuilderExt::mode(&mut private, 0o700)
                .create(traces.join(&name))
            {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                made => break made.map(|()| name)?,
            }
        };
        // Renaming replaces the old link in one step, even with other runs starting.
        let link = traces.join(format!(".{name}"));
        std::os::unix::fs::symlink(&name, &link)?;
        fs::rename(link, traces.join(LATEST))?;
        io::Result::Ok(traces.join(name))
    };
    make().with_context(|| format!("cannot make a trace in {TRACES}; name another folder with -o"))
}

//! `cufault report`: prints what a trace or a capsule holds, without running anything.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use regex::Regex;

use super::output::print;
use super::traces::or_latest;
use crate::record::{Failure, Report};
use crate::report::{self, Listing, list_launches};
use crate::timeline::Timeline;
use crate::trace::{Log, Trace};

#[derive(clap::Args)]
pub struct Args {
    /// A trace's folder or a capsule's file [default: the latest trace]
    #[arg(value_name = "TRACE|CAPSULE")]
    path: Option<PathBuf>,
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    /// Show only the kernels whose name matches
    #[arg(long, value_name = "REGEX")]
    kernel: Option<Regex>,
    /// List every launch and what became of it, in place of the findings
    #[arg(long)]
    launches: bool,
    /// Show each launch's parameter buffer, byte by byte; implies --launches
    #[arg(long)]
    params: bool,
    /// Print each record as a line of JSON, for working on cufault; its form may change
    #[arg(long, hide = true)]
    events: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    /// To paste into an issue
    Markdown,
    /// For code scanning; files are named from the current folder
    Sarif,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let path = or_latest(args.path)?;
    if args.events {
        return events(&path);
    }
    if args.launches || args.params {
        let json = matches!(args.format, Format::Json);
        let listable = json || matches!(args.format, Format::Text);
        anyhow::ensure!(listable, "launches are listed only as text or as JSON");
        return launches(
            &path,
            &Listing { kernel: args.kernel.as_ref(), params: args.params, json },
        );
    }
    let mut report = Report::open(&path)?;
    if let Some(pattern) = &args.kernel {
        let all = report.failures.len();
        let matches = |failure: &Failure| {
            failure
                .capsule
                .case
                .launch()
                .is_some_and(|launch| pattern.is_match(&launch.signature.name))
        };
        report.failures.retain(matches);
        anyhow::ensure!(
            all == 0 || !report.failures.is_empty(),
            "there are findings, but none in a kernel that matches `{pattern}`"
        );
    }
    print(&match args.format {
        Format::Text => report::full_text(&report),
        Format::Json => report::json(&report),
        Format::Markdown => report::markdown(&report),
        Format::Sarif => report::sarif(&report, &std::env::current_dir()?),
    })?;
    Ok(ExitCode::SUCCESS)
}

fn launches(path: &Path, listing: &Listing) -> Result<ExitCode> {
    let timeline = Timeline::open(path)?;
    let mut out = io::BufWriter::new(anstream::stdout().lock());
    match list_launches(&timeline, listing, &mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(ExitCode::SUCCESS),
    }
}

fn events(path: &Path) -> Result<ExitCode> {
    for process in Trace::open(path)?.processes()? {
        for (_, record) in Log::open(&process)?.records() {
            print(&(report::printable_json(&serde_json::to_string(&record)?) + "\n"))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

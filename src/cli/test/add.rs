//! `cufault test add`: a test that fails until a finding has been fixed.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};

use crate::capsule::{Capsule, bytes};
use crate::cli::capsule_arg::CapsuleArg;
use crate::cli::options::ReplayOptions;
use crate::cli::output::print;
use crate::cli::shrink::{inventory, shrunk};
use crate::regress::{Addition, Kind, MANIFEST};
use crate::report::printable;
use crate::trace::{Run, Trace};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: CapsuleArg,
    /// The manifest to add to
    #[arg(long, value_name = "FILE", default_value = MANIFEST)]
    manifest: PathBuf,
    /// The test's name [default: the kernel's and the cause's]
    #[arg(long)]
    name: Option<String>,
    /// [default: a capsule if the mistake is in the kernel, else the command]
    #[arg(long, value_enum)]
    kind: Option<Kind>,
    /// The file in which each build leaves the kernel; implies --kind capsule
    #[arg(long, value_name = "FILE")]
    module: Option<PathBuf>,
    /// Keep the capsule as it is, with all of the program's data, and do not shrink it
    #[arg(long)]
    whole: bool,
    #[command(flatten)]
    replaying: ReplayOptions,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let Args { source, manifest, name, kind, module, whole, replaying } = args;
    let (path, capsule) = source.open()?;
    let run = run_that_saved(&path, &capsule);
    let as_it_is = whole || capsule.case.shrunk || capsule.outputs.is_some();
    let reduce = |capsule: &Capsule| match as_it_is {
        true => Ok(capsule.clone()),
        false => shrunk(capsule, &replaying).context("cannot shrink it; --whole adds it as it is"),
    };
    let addition = Addition { capsule: &capsule, run: run.as_ref(), name, kind, module };
    let added = addition.write(&manifest, reduce)?;

    let mut lines = vec![format!("added to {}:", manifest.display()), String::new()];
    lines.extend(added.text.lines().map(|line| format!("  {line}")));
    lines.extend([String::new(), format!("note: {}", added.reason)]);
    let mut left = String::new();
    match added.copy {
        Some((file, copy)) if !as_it_is => left = inventory(&capsule, &copy, &file)?,
        Some((file, copy)) if !copy.case.shrunk => lines.push(format!(
            "note: {} takes {}, and holds the program's data, its command line and its paths",
            file.display(),
            bytes(file.metadata()?.len())
        )),
        _ => {}
    }
    print(&(lines.iter().map(|line| printable(line) + "\n").collect::<String>() + &left))?;
    Ok(ExitCode::SUCCESS)
}

/// A capsule that the user keeps in a trace's folder may come from another command than the trace.
fn run_that_saved(path: &Path, capsule: &Capsule) -> Option<Run> {
    let path = std::path::absolute(path).ok()?;
    let trace = Trace::open(path.parent()?).ok()?;
    let mut runs =
        trace.runs().ok().filter(|_| trace.capsules().is_ok_and(|all| all.contains(&path)))?;
    // Among ranks, the one whose command is the failed process's.
    runs.sort_by_key(|run| run.command == capsule.case.process.command);
    runs.pop()
}

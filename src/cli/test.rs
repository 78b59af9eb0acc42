//! `cufault test`: the regression run, and `cufault test add`.

use std::fs;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use regex::Regex;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::options::{Replaying, or_latest, seconds};
use super::print;
use crate::capsule::{Capsule, bytes, count};
use crate::regress::{Addition, Kind, MANIFEST, Runner, Tested, tests_in};
use crate::replay::Replayer;
use crate::report::{Report, printable, suite};
use crate::trace::Trace;

/// Each job has a context of its own, which takes time to make and holds GPU memory.
const MOST_JOBS: usize = 4;
/// A larger capsule does not belong in a repository.
const LARGE: u64 = 1 << 20;
/// As a shell reports Ctrl-C.
const INTERRUPTED: u8 = 130;

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// A manifest, a folder that has one, or a capsule or a folder of them
    #[arg(default_value = MANIFEST)]
    path: PathBuf,
    /// Run only the tests whose name matches; may be repeated
    #[arg(long, value_name = "REGEX")]
    filter: Vec<Regex>,
    /// Leave out the tests whose name matches; may be repeated
    #[arg(long, value_name = "REGEX")]
    skip: Vec<Regex>,
    /// Run the Kth of every N tests, counting from 1
    #[arg(long, value_name = "K/N", default_value = "1/1", value_parser = shard)]
    shard: (usize, usize),
    /// Print the tests' names, and run none
    #[arg(long)]
    list: bool,
    /// How many tests run at once [default: the number of cores, at most 4]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// How long a command may run, unless its test says otherwise
    #[arg(long, value_name = "SECONDS", default_value = "300", value_parser = seconds)]
    timeout: Duration,
    /// Also write the results to FILE, as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    #[command(flatten)]
    replaying: Replaying,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Add a test that fails until a finding has been fixed
    Add(Add),
}

#[derive(clap::Args)]
struct Add {
    /// A trace's folder or a capsule's file [default: the latest trace]
    #[arg(value_name = "TRACE|CAPSULE")]
    path: Option<PathBuf>,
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
}

fn shard(text: &str) -> Result<(usize, usize)> {
    let (this, all) = text.split_once('/').context("write it as K/N")?;
    let (this, all) = (this.parse()?, all.parse()?);
    ensure!((1..=all).contains(&this), "K must be from 1 to N");
    Ok((this, all))
}

pub fn run(args: Args) -> Result<ExitCode> {
    if let Some(Command::Add(args)) = args.command {
        return add(args);
    }
    let mut tests = tests_in(&args.path)?;
    let (total, (this, shards)) = (tests.len(), args.shard);
    ensure!(total > 0, "there are no tests in {}", args.path.display());
    let any = |patterns: &[Regex], name: &str| patterns.iter().any(|it| it.is_match(name));
    tests.retain(|it| {
        (args.filter.is_empty() || any(&args.filter, &it.name)) && !any(&args.skip, &it.name)
    });
    ensure!(!tests.is_empty(), "the filters leave none of the {}", count(total as u64, "test"));
    let tests: Vec<_> = tests.into_iter().skip(this - 1).step_by(shards).collect();
    if args.list {
        print(&tests.iter().map(|test| printable(&test.name) + "\n").collect::<String>())?;
        return Ok(ExitCode::SUCCESS);
    }

    let (start, workers) = (Instant::now(), args.replaying.workers()?);
    let device = Replayer::new(&workers, args.replaying.time_limit).abilities()?.name;
    print(&format!("running {} on {}\n", count(tests.len() as u64, "test"), printable(&device)))?;
    let interrupted = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        // The first ends the commands and waits for the replays; a second does not wait.
        signal_hook::flag::register_conditional_default(signal, interrupted.clone())?;
        signal_hook::flag::register(signal, interrupted.clone())?;
    }
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let runner = Runner {
        workers: &workers,
        jobs: args.jobs.map_or(cores.min(MOST_JOBS), usize::from),
        time_limit: args.replaying.time_limit,
        timeout: args.timeout,
        interrupted: &interrupted,
    };
    let results = runner.run(&tests, |tested| _ = print(&suite::line(tested)));
    if interrupted.load(Ordering::Relaxed) {
        return Ok(ExitCode::from(INTERRUPTED));
    }
    print(&suite::ending(&results, total - tests.len(), start.elapsed()))?;
    if let Some(file) = &args.junit {
        fs::write(file, suite::junit(&results, &device, start.elapsed())?)
            .with_context(|| format!("cannot write {}", file.display()))?;
    }
    Ok(ExitCode::from(u8::from(!results.iter().all(Tested::passed))))
}

fn add(args: Add) -> Result<ExitCode> {
    let path = or_latest(args.path)?;
    let (capsule, folder) = if path.is_dir() {
        let report = Report::open(&path)?;
        let failure = report.failures.into_iter().next().map(|failure| Ok(failure.capsule));
        let first = failure.or_else(|| report.captures.first().map(|it| Capsule::open(&it.path)));
        (first.with_context(|| format!("{} has no finding to test", path.display()))??, &*path)
    } else {
        (Capsule::open(&path)?, path.parent().unwrap_or(Path::new("")))
    };
    let run = Trace::open(folder).and_then(|trace| trace.runs()).unwrap_or_default().pop();
    let Add { name, kind, module, manifest, .. } = args;
    let added =
        Addition { capsule: &capsule, run: run.as_ref(), name, kind, module }.write(&manifest)?;

    let mut lines = vec![format!("added to {}:", manifest.display()), String::new()];
    lines.extend(added.text.lines().map(|line| format!("  {line}")));
    lines.extend([String::new(), format!("note: {}", added.reason)]);
    if let Some(copy) = added.copy.filter(|_| !capsule.case.shrunk) {
        let size = copy.metadata()?.len();
        let large = if size > LARGE { format!(" and takes {}", bytes(size)) } else { "".into() };
        let advice =
            if capsule.outputs.is_none() { "; `cufault shrink` drops most of it" } else { "" };
        lines.push(format!("note: {} holds the program's data{large}{advice}", copy.display()));
    }
    print(&lines.iter().map(|line| printable(line) + "\n").collect::<String>())?;
    Ok(ExitCode::SUCCESS)
}

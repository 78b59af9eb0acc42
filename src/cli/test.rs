//! `cufault test`: the regression run.

mod add;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use regex::Regex;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::options::{ReplayOptions, Strictness, seconds};
use super::output::{UNCHECKED, complain, print};
use super::private;
use super::traces::{TRACES, Traces};
use crate::capsule::count;
use crate::regress::{MANIFEST, Runner, Subject, Tested, tests_in};
use crate::replay::Replayer;
use crate::report::{printable, suite};

/// Each job has a context of its own, which takes time to make and holds GPU memory.
const MOST_JOBS: usize = 4;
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
    /// Where the traces of the commands that fail are kept
    #[arg(short, long, value_name = "DIR", default_value = TRACES)]
    output: PathBuf,
    /// Also write the results to FILE, as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    #[command(flatten)]
    replaying: ReplayOptions,
    #[command(flatten)]
    strictness: Strictness,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Add a test that fails until a finding has been fixed
    Add(add::Args),
}

fn shard(text: &str) -> Result<(usize, usize)> {
    let (this, all) = text.split_once('/').context("write it as K/N")?;
    let (this, all) = (this.parse()?, all.parse()?);
    ensure!((1..=all).contains(&this), "K must be from 1 to N");
    Ok((this, all))
}

pub fn run(args: Args) -> Result<ExitCode> {
    if let Some(Command::Add(args)) = args.command {
        return add::run(args);
    }
    let path = args.path.display();
    ensure!(
        args.path.exists(),
        "there is no {path}: name a manifest or a folder of capsules, or make a manifest with `cufault test add`"
    );
    let mut tests = tests_in(&args.path)?;
    let (total, (this, shards)) = (tests.len(), args.shard);
    ensure!(total > 0, "there are no tests in {path}");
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

    let runs_commands = tests.iter().any(|test| matches!(test.subject, Subject::Command(_)));
    if runs_commands && args.output.as_os_str() == TRACES {
        // Before the tests, so that each of this run's failures keeps its trace.
        _ = Traces::open().and_then(|traces| traces.prune_tests()).inspect_err(complain);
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
        traces: &args.output,
        allows_unchecked: args.strictness.allow_unchecked,
        interrupted: &interrupted,
    };
    let results = runner.run(&tests, |tested| _ = print(&suite::line(tested)));
    if interrupted.load(Ordering::Relaxed) {
        return Ok(ExitCode::from(INTERRUPTED));
    }
    print(&suite::ending(&results, total - tests.len(), start.elapsed()))?;
    if let Some(file) = &args.junit {
        private::write(file, &suite::junit(&results, &device, start.elapsed())?)?;
    }
    let status = match results.iter().all(Tested::passed) {
        true => 0,
        false if results.iter().all(|it| it.passed() || it.is_unchecked()) => UNCHECKED,
        false => 1,
    };
    Ok(ExitCode::from(status))
}

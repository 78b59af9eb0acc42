//! `cufault-out`, where traces go unless `-o` says otherwise.

use std::cmp::Reverse;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rustix::fs::FlockOperation;

use crate::regress::TRACE_PREFIX as TEST_PREFIX;
use crate::trace::{Claim, Run, Trace, lock};

pub const TRACES: &str = "cufault-out";
/// The link to the newest run.
const LATEST: &str = "latest";
const RUN_PREFIX: &str = "run-";
/// How many traces that found nothing are kept: so many of `run`, and so many of `test`.
const KEPT: usize = 5;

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

/// The folder, which no other cufault adds a run to or prunes until this is dropped.
pub struct Traces {
    _lock: File,
}

impl Traces {
    pub fn open() -> Result<Self> {
        let open = || {
            fs::create_dir_all(TRACES)?;
            // Traces hold command lines and memory, which do not belong in a repository.
            match File::create_new(Path::new(TRACES).join(".gitignore")) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                made => made?.write_all(b"*\n")?,
            }
            lock(&Path::new(TRACES).join(".lock"), FlockOperation::LockExclusive)
        };
        let advice = || format!("cannot make a trace in {TRACES}; name another folder with -o");
        Ok(Self { _lock: open().with_context(advice)? })
    }

    /// Puts `run` in the next `run-N`, and points `latest` at it. A rank joins its job's instead.
    pub fn add(&self, run: &Run) -> Result<Claim> {
        let runs = numbered()?;
        if let Some(rank) = run.rank.filter(|rank| rank.job_size > 1) {
            let mut traces = runs.iter().filter_map(|(_, folder)| Trace::open(folder).ok());
            let newest = traces.find(|trace| trace.is_of_job(&rank));
            if let Some(trace) = newest.filter(|trace| trace.awaits(&rank)) {
                return Claim::new(trace.root(), run);
            }
        }
        let next = runs.first().map_or(Some(1), |(last, _)| last.checked_add(1));
        let name = format!("{RUN_PREFIX}{}", next.context("the runs' numbers are used up")?);
        let traces = Path::new(TRACES);
        let claim = Claim::new(&traces.join(&name), run)?;
        // Renaming replaces the old link in one step, so a reader always finds one.
        let (link, latest) = (traces.join(format!(".{name}")), traces.join(LATEST));
        let linked =
            std::os::unix::fs::symlink(&name, &link).and_then(|()| fs::rename(link, &latest));
        linked.with_context(|| format!("cannot write {}", latest.display()))?;
        Ok(claim)
    }

    pub fn prune_runs(&self) -> Result<()> {
        prune(numbered()?.into_iter().map(|(_, folder)| folder))
    }

    pub fn prune_tests(&self) -> Result<()> {
        let mut folders = named(TEST_PREFIX)?;
        folders
            .sort_by_cached_key(|(_, it)| Reverse(it.metadata().and_then(|it| it.modified()).ok()));
        prune(folders.into_iter().map(|(_, folder)| folder))
    }
}

fn prune(newest_first: impl Iterator<Item = PathBuf>) -> Result<()> {
    let traces = newest_first.filter_map(|folder| Trace::open(&folder).ok());
    traces.filter(Trace::found_nothing).skip(KEPT).try_for_each(|trace| {
        let failed = format!("cannot remove the old trace {}", trace.root().display());
        trace.discard().context(failed)
    })
}

/// Each `run-N` with its number, newest first.
fn numbered() -> Result<Vec<(u64, PathBuf)>> {
    let number = |(rest, folder): (String, _)| Some((rest.parse().ok()?, folder));
    let mut runs: Vec<_> = named(RUN_PREFIX)?.into_iter().filter_map(number).collect();
    runs.sort_by_key(|(number, _)| Reverse(*number));
    Ok(runs)
}

/// The entries whose names begin so, each after the rest of its name.
fn named(prefix: &str) -> Result<Vec<(String, PathBuf)>> {
    let rest = |entry: fs::DirEntry| {
        Some((entry.file_name().to_str()?.strip_prefix(prefix)?.to_owned(), entry.path()))
    };
    Ok(fs::read_dir(TRACES)?.flatten().filter_map(rest).collect())
}

//! Taking a folder for a run, so that no other run replaces it meanwhile.

use std::fs::File;
use std::io;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rustix::fs::{FlockOperation, flock};
use rustix::io::{Errno, retry_on_intr};

use super::{Rank, Run, Trace};

/// Locked by one supervisor at a time, while it decides whether to join the trace or replace it.
pub(super) const OPENING: &str = ".opening";
/// Each supervisor has a shared lock on this until it ends, however it ends.
pub(super) const IN_USE: &str = ".in-use";

/// A trace that is being written, until this is dropped.
pub struct Claim {
    pub trace: Trace,
    _in_use: File,
}

impl Claim {
    /// Puts `run` in a trace at `root`: that of the job which it is a rank of, or else a new one in
    /// place of any that nobody is writing.
    pub fn new(root: &Path, run: &Run) -> Result<Self> {
        let claim = || {
            let found = Trace::create(root, true)?;
            let _opening = lock(&root.join(OPENING), FlockOperation::LockExclusive)?;
            let joins = run.rank.is_some_and(|rank| found.awaits(&rank));
            ensure!(
                joins || !found.is_in_use()?,
                "another run is writing there; wait for it, or name another folder"
            );
            let trace = Trace::create(root, joins)?;
            let in_use = lock(&root.join(IN_USE), FlockOperation::LockShared)?;
            trace.save_run(run)?;
            Ok(Self { trace, _in_use: in_use })
        };
        claim().with_context(|| format!("cannot write a trace to {}", root.display()))
    }
}

impl Trace {
    /// Whether `rank` would join this trace.
    pub fn awaits(&self, rank: &Rank) -> bool {
        rank.joins(&self.run_names())
    }

    pub fn is_of_job(&self, rank: &Rank) -> bool {
        self.run_names().iter().any(|name| name.contains(&rank.job_tag()))
    }

    fn run_names(&self) -> Vec<String> {
        let files = self.run_files().unwrap_or_default();
        files.iter().map(|file| super::name_of(file).to_owned()).collect()
    }

    pub(super) fn is_in_use(&self) -> Result<bool> {
        let file = open(&self.root.join(IN_USE))?;
        match flock(&file, FlockOperation::NonBlockingLockExclusive) {
            Err(Errno::WOULDBLOCK) => Ok(true),
            locked => locked.map(|()| false).context("its file system cannot lock files"),
        }
    }
}

/// Waits for the lock, which lasts until the file is closed.
pub fn lock(path: &Path, kind: FlockOperation) -> Result<File> {
    let file = open(path)?;
    retry_on_intr(|| flock(&file, kind)).context("its file system cannot lock files")?;
    Ok(file)
}

/// NFS needs it readable for a shared lock, and writable for an exclusive one.
fn open(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).create(true).truncate(false).open(path)
}

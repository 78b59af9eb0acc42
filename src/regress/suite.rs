//! Runs tests side by side, and holds each against its expectation.

use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::manifest::{Expect, Subject, Test};
use super::{Changes, Mismatch, Rerun, command, quoted_path, rerun};
use crate::capsule::Capsule;
use crate::finding::Cause;
use crate::gpu::Workers;
use crate::investigate::Rigour;
use crate::replay::Replayer;
use crate::trace::Trace;

pub struct Runner<'a> {
    pub workers: &'a Workers,
    pub jobs: usize,
    /// For one replayed kernel.
    pub time_limit: Duration,
    /// For a command that has no limit of its own.
    pub timeout: Duration,
    /// Where the trace of a command is kept if its test fails.
    pub traces: &'a Path,
    /// Whether a command that is expected to be clean may pass without having been checked.
    pub allows_unchecked: bool,
    /// Once it is set, commands are killed and no more tests start.
    pub interrupted: &'a AtomicBool,
}

pub enum Seen {
    /// With how much was run, as in "in 3 launches".
    Clean(String),
    Failure {
        cause: Cause,
        /// No kernel failed here: the capsule's record shows the mistake.
        from_record: bool,
    },
    /// No finding, yet not clean, for this reason.
    Wrong(String),
    /// The command succeeded with no finding, but some of its work was not checked.
    Unchecked {
        reasons: Vec<String>,
        /// The user takes that for clean.
        allowed: bool,
    },
}

pub struct Tested<'a> {
    pub test: &'a Test,
    pub expected: Expect,
    /// An error if the test could not run.
    pub seen: Result<Seen>,
    /// What a reader needs to see if it failed.
    pub output: String,
    pub time: Duration,
}

impl Tested<'_> {
    pub fn passed(&self) -> bool {
        match self.seen {
            Ok(Seen::Clean(_)) => self.expected == Expect::Clean,
            Ok(Seen::Failure { cause, .. }) => self.expected == Expect::Cause(cause),
            Ok(Seen::Unchecked { allowed, .. }) => allowed && self.expected == Expect::Clean,
            Ok(Seen::Wrong(_)) | Err(_) => false,
        }
    }

    /// Whether it did not pass only because some of its work was not checked.
    pub fn is_unchecked(&self) -> bool {
        matches!(self.seen, Ok(Seen::Unchecked { allowed: false, .. }))
    }
}

impl Runner<'_> {
    /// `done` sees each result as it comes. They are returned in the order of the tests.
    pub fn run<'t>(&self, tests: &'t [Test], mut done: impl FnMut(&Tested)) -> Vec<Tested<'t>> {
        let (next, (send, results)) = (&AtomicUsize::new(0), mpsc::channel());
        let mut results: Vec<_> = thread::scope(|scope| {
            for send in vec![send; self.jobs.min(tests.len())] {
                scope.spawn(move || {
                    // Its worker serves one test after another, until a real fault kills it.
                    let replayer = Replayer::new(self.workers, self.time_limit);
                    while !self.interrupted.load(Ordering::Relaxed)
                        && let index = next.fetch_add(1, Ordering::Relaxed)
                        && let Some(test) = tests.get(index)
                    {
                        _ = send.send((index, self.one(test, &replayer)));
                    }
                });
            }
            results.into_iter().inspect(|(_, tested)| done(tested)).collect()
        });
        results.sort_by_key(|(index, _)| *index);
        results.into_iter().map(|(_, tested)| tested).collect()
    }

    fn one<'t>(&self, test: &'t Test, replayer: &Replayer) -> Tested<'t> {
        let (start, mut expected, mut output) = (Instant::now(), test.expect, String::new());
        let mut trace = None;
        let seen = match &test.subject {
            Subject::Command(wrapped) => {
                command::trace_folder(self.traces, &test.name).and_then(|folder| {
                    command::run(wrapped, trace.insert(folder).path(), self, &mut output)
                })
            }
            Subject::Capsule { path, changes } => {
                replay(path, changes, replayer, &mut expected, &mut output)
            }
        };
        if let Some(Mismatch(diff)) = seen.as_ref().err().and_then(|error| error.downcast_ref()) {
            output = diff.join("\n");
        }
        let tested = Tested { test, expected, seen, output, time: start.elapsed() };
        if let Some(trace) = &mut trace {
            // A command that is interrupted may have had its failure already.
            let saved = || Trace::open(trace.path()).and_then(|trace| trace.capsules());
            let is_cut_short =
                self.interrupted.load(Ordering::Relaxed) && saved().unwrap_or_default().is_empty();
            trace.disable_cleanup(!tested.passed() && !is_cut_short);
        }
        tested
    }
}

fn replay(
    path: &Path,
    changes: &Changes,
    replayer: &Replayer,
    expected: &mut Expect,
    output: &mut String,
) -> Result<Seen> {
    let capsule = Capsule::open(path)?;
    if *expected == Expect::Recorded && capsule.outputs.is_some() {
        *expected = Expect::Clean;
    } else if *expected == Expect::Recorded {
        let cause = capsule.cause().context("it has no finding yet: run `cufault diagnose`")?;
        *expected = Expect::Cause(cause);
    }
    *output = format!("to see more: cufault replay {}{}\n", quoted_path(path), changes.options());
    Ok(match rerun(&capsule, changes, replayer, Rigour::Cause)? {
        Rerun::Failed { capsule, from_record } => {
            let finding = capsule.diagnosis.context("there is no finding")?.finding;
            output.insert_str(0, &format!("error[{}]: {}\n", finding.cause, finding.summary));
            Seen::Failure { cause: finding.cause, from_record }
        }
        Rerun::Ran { differences, scope, .. } if differences.is_empty() => Seen::Clean(scope),
        Rerun::Ran { differences, .. } => {
            output.insert_str(0, &(differences.join("\n") + "\n"));
            Seen::Wrong("no fault, but the outputs differ".into())
        }
    })
}

//! Serves one of the program's processes, from its first CUDA call to its end.

use std::collections::HashMap;
use std::fs::File;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::mpsc;
use std::thread;

use anyhow::{Context, Result};
use rustix::process::{Resource, getrlimit};

use super::assemble::{Draft, unreported};
use super::capture::{HeldProcess, capture};
use super::samples::Samples;
use super::scan::{self, LoggedFailure};
use super::snapshot::{self, MOST_KERNELS};
use super::{Program, Supervisor, Unsaved, abandoned, conflicts, leaks};
use crate::capsule::Capsule;
use crate::finding::Cause;
use crate::symbols::Symbolizer;
use crate::trace::link::{self, Answer, MARK_WORDS, Message};
use crate::trace::{Log, STOPPED_FILE, SampleCounts, Seq, compact, is_overdue, save_marks};

/// The most threads that check one process's samples.
const MOST_CHECKERS: usize = 8;

/// What came of a connection.
pub enum Served {
    Nothing,
    Stopped {
        why: String,
    },
    Process {
        folder: PathBuf,
        /// Why its last launches were not checked.
        abandoned: Option<String>,
        samples: SampleCounts,
    },
}

struct Connection {
    folder: PathBuf,
    marks: Option<File>,
    /// The failures that have been handed on, by the record that showed each. It is locked to read
    /// or to compact the log.
    reported: Mutex<Vec<Seq>>,
}

pub fn serve(supervisor: &Supervisor, program: &Program, socket: BorrowedFd) -> Served {
    let (name, marks) = match link::receive(socket) {
        Ok(Some((Message::Hello { folder }, marks))) => (folder, marks),
        Ok(Some((Message::Stopped { why }, _))) => {
            _ = link::answer(socket, &Answer::Yes);
            return Served::Stopped { why };
        }
        _ => return Served::Nothing,
    };
    let Some(name) = Path::new(&name).file_name() else { return Served::Nothing };
    let (folder, mut settled) = (supervisor.trace.root().join(name), Seq(0));
    let process = &Connection { folder, marks: marks.map(File::from), reported: Mutex::default() };
    let pid = rustix::net::sockopt::socket_peercred(socket).ok().map(|peer| peer.pid);
    let read_log = &|| process.read_log();
    let samples = &program.guard.as_ref().map(|guard| {
        let (state, changed) = Default::default();
        Samples { supervisor, guard, pid, read_log, state, changed }
    });
    let report = &|found: Result<Capsule>, unsaved| {
        let both = samples.as_ref().zip(found.as_ref().ok());
        if !both.is_some_and(|(samples, capsule)| samples.accounts_for(&capsule.case)) {
            (supervisor.on_failure)(found, unsaved);
        }
    };
    let checkers = thread::available_parallelism().map_or(1, usize::from).min(MOST_CHECKERS);
    // When it is full the process waits, so that snapshots cannot pile up.
    let (queue, queued) = mpsc::sync_channel(2 * checkers);
    let queued = &Mutex::new(queued);
    // The parent of a process that has ended may ask for what its log still holds.
    let _expected = thread::scope(|scope| {
        let (grown, growth) = mpsc::sync_channel(1);
        // If it fails, it is tried again when the log is overdue.
        scope.spawn(move || growth.iter().for_each(|()| _ = process.compact()));
        if let Some(samples) = samples {
            scope.spawn(|| samples.report());
            for _ in 0..checkers {
                scope.spawn(|| {
                    let (next, mut symbolizer) =
                        (|| queued.lock().unwrap().recv().ok(), Symbolizer::default());
                    std::iter::from_fn(next).for_each(|it| samples.check(it, &mut symbolizer));
                });
            }
        }
        let (mut held, mut drafts) =
            (HeldProcess { pid, socket, files: HashMap::new() }, Vec::new());
        // The launch that `--capture` holds, and how many kernels it has chosen.
        let (mut pending, mut chosen) = (None::<Draft>, 0);
        let mut answer = Answer::Yes;
        loop {
            // Before the answer, after which the process may ask for its findings.
            let expected = Vec::from_iter(drafts.iter().map(|_| supervisor.findings.expect()));
            _ = link::answer(socket, &std::mem::replace(&mut answer, Answer::Yes));
            // Only now that the process has been let go.
            for (draft, expected) in drafts.drain(..).zip(expected) {
                let unsaved = Unsaved::new();
                scope.spawn(move || {
                    report(Result::map(draft, Draft::finish), unsaved);
                    drop(expected);
                });
            }
            let Ok(Some((message, file))) = link::receive(socket) else { break };
            match message {
                Message::Keep { key } => {
                    held.files.extend(file.filter(leaves_room).map(|file| (key, file)))
                }
                Message::Close { key } => _ = held.files.remove(&key),
                Message::Hello { .. }
                | Message::Stopped { .. }
                | Message::Copied
                | Message::Exported { .. } => {}
                Message::Settled { through } => settled = through,
                Message::Grown if !is_overdue(&process.folder) => _ = grown.try_send(()),
                Message::Grown => {
                    if process.compact().is_err() {
                        answer = Answer::No;
                    }
                }
                Message::Wants { kernel } => match &program.capture {
                    Some(pattern) if chosen < MOST_KERNELS && pattern.matches(&kernel) => {
                        chosen += 1
                    }
                    _ => answer = Answer::No,
                },
                Message::Before { launch } => match process.chosen(launch, &held, supervisor) {
                    Ok(draft) => snapshot::before(pending.insert(draft), socket, supervisor.limits),
                    Err(error) => drafts.push(Err(error)),
                },
                Message::Sample { launch } => {
                    let draft = process.chosen(launch, &held, supervisor).ok();
                    let taken =
                        samples.as_ref().zip(draft).and_then(|(it, draft)| it.take(draft, socket));
                    if !taken.as_ref().is_some_and(|sample| sample.wants_more) {
                        answer = Answer::No;
                    }
                    taken.into_iter().for_each(|sample| _ = queue.send(sample));
                }
                Message::After { ran } => {
                    if let Some(mut draft) = pending.take().filter(|_| ran) {
                        snapshot::after(&mut draft, socket, supervisor.limits);
                        drafts.push(Ok(draft));
                    }
                }
                Message::Failed => match process.capture(&held, &mut pending, supervisor) {
                    Ok(captured) => {
                        for draft in captured {
                            samples.iter().for_each(|it| it.note_failure(&draft.capsule.case));
                            drafts.push(Ok(draft));
                        }
                    }
                    Err(error) => drafts.push(Err(error)),
                },
                Message::Paused => match process.refusals(supervisor) {
                    Ok(refusals) => drafts.extend(refusals),
                    Err(error) => drafts.push(Err(error)),
                },
            }
        }
        let expected = supervisor.findings.expect();
        process.save_marks();
        drop(queue);
        samples.iter().for_each(Samples::note_end);
        expected
    });
    let report = |found| report(found, Unsaved::new());
    match unreported(supervisor.trace, &process.folder, &process.reported.lock().unwrap()) {
        Ok(capsules) => capsules.into_iter().map(Ok).for_each(report),
        Err(error) => report(Err(error)),
    }
    let log =
        Log::open(&process.folder).ok().filter(|_| !process.folder.join(STOPPED_FILE).exists());
    let abandoned = log.as_ref().and_then(|log| abandoned::work(log, &process.marks(), settled));
    let sampled = samples.as_ref().map(|it| std::mem::take(&mut *it.state.lock().unwrap()));
    let (footprints, counts) = sampled.map(|it| (it.footprints, it.counts)).unwrap_or_default();
    if let Some((log, guard)) = log.zip(program.guard.as_ref().filter(|it| it.check.is_some())) {
        let races = conflicts::find(&log, footprints).into_iter().map(|it| (Cause::StreamRace, it));
        for (cause, failed) in
            races.chain(leaks::find(&log).into_iter().map(|it| (Cause::MemoryLeak, it)))
        {
            let found = Draft::new(supervisor.trace, &process.folder, &failed).map(Draft::finish);
            if !found.as_ref().is_ok_and(|it| it.case.is_ignored(&guard.ignored, cause, &[])) {
                report(found);
            }
        }
    }
    Served::Process { folder: process.folder.clone(), abandoned, samples: counts }
}

/// Whether the supervisor can hold this descriptor, and still open what a capture needs. The lowest
/// free number is always given out, so a high one means that those below it are taken.
fn leaves_room(file: &OwnedFd) -> bool {
    const RESERVE: u64 = 128;
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    file.as_raw_fd() as u64 + RESERVE < limit
}

impl Connection {
    fn marks(&self) -> Vec<u32> {
        let mut bytes = vec![0; 4 * MARK_WORDS];
        _ = self.marks.as_ref().map(|marks| marks.read_exact_at(&mut bytes, 0));
        bytes.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect()
    }

    fn read_log(&self) -> Result<(Log, Vec<u32>)> {
        let _log = self.reported.lock();
        Ok((Log::open(&self.folder)?, self.marks()))
    }

    fn compact(&self) -> Result<()> {
        let _log = self.reported.lock();
        compact(&self.folder, &self.marks())
    }

    fn save_marks(&self) {
        // Without them there are only more suspects.
        _ = save_marks(&self.folder, &self.marks());
    }

    fn chosen(&self, launch: Seq, held: &HeldProcess, supervisor: &Supervisor) -> Result<Draft> {
        let _log = self.reported.lock();
        let chosen = LoggedFailure::chosen(&Log::open(&self.folder)?, launch);
        let chosen = chosen.context("the launch to capture is not on record")?;
        let mut draft = Draft::new(supervisor.trace, &self.folder, &chosen)?;
        draft.marks = self.marks();
        capture(&mut draft, held, supervisor);
        Ok(draft)
    }

    /// Those that have not been handed on yet.
    fn refusals(&self, supervisor: &Supervisor) -> Result<Vec<Result<Draft>>> {
        let mut reported = self.reported.lock().unwrap();
        let mut new = scan::failures(&Log::open(&self.folder)?);
        new.retain(|failed| failed.is_refusal() && !reported.contains(&failed.seq));
        reported.extend(new.iter().map(|failed| failed.seq));
        Ok(new.iter().map(|failed| Draft::new(supervisor.trace, &self.folder, failed)).collect())
    }

    fn capture(
        &self,
        held: &HeldProcess,
        pending: &mut Option<Draft>,
        supervisor: &Supervisor,
    ) -> Result<Vec<Draft>> {
        self.save_marks();
        let mut reported = self.reported.lock().unwrap();
        let failures = scan::failures(&Log::open(&self.folder)?);
        // Whether a refusal mattered is known only at the end: the program may try again.
        let is_new =
            |failed: &&LoggedFailure| !failed.is_refusal() && !reported.contains(&failed.seq);
        let new: Vec<_> = failures.iter().filter(is_new).collect();
        reported.extend(new.iter().map(|failed| failed.seq));
        let draft = |failed: &LoggedFailure| {
            // A launch that faults while it is being captured has its memory as it started.
            if let Some(mut draft) = pending.take_if(|_| failed.symptom.ran()) {
                let case = &mut draft.capsule.case;
                (case.symptom, case.seen.seq) = (failed.symptom.clone(), failed.seq);
                return Ok(draft);
            }
            let mut draft = Draft::new(supervisor.trace, &self.folder, failed)?;
            capture(&mut draft, held, supervisor);
            Ok(draft)
        };
        new.into_iter().map(draft).collect()
    }
}

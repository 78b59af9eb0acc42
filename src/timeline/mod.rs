//! The launches and other calls of a trace or a capsule, in order, with what became of each.
//!
//! An entry holds only what searching needs. Its record stays in the mapped log until it is shown,
//! and stacks and signatures are looked up then too, so that a long trace opens quickly.

mod index;
mod lone;
mod outcome;
mod process;
mod search;
mod words;

use std::path::Path;

use anyhow::Result;
use process::Process;

use crate::capsule::{Capsule, Case};
use crate::report::{Capture, Failure, Report};
use crate::trace::{LaunchId, Position, Run, STOPPED_FILE, Seq, StreamId, Trace};

pub struct Timeline {
    pub report: Report,
    /// By time, and within a process in the order of its log.
    pub entries: Vec<Entry>,
    /// The entries that went wrong or may have, in order.
    pub problems: Vec<usize>,
    /// Each stream that was given work, with its process, in order.
    pub lanes: Vec<(u32, StreamId)>,
    /// The entries that are copies or fills, in order.
    writes: Vec<u32>,
    classes: search::Classes,
    pub kernels: Vec<KernelName>,
    processes: Vec<Process>,
}

#[derive(Clone, Copy, Debug)]
pub struct Entry {
    pub what: What,
    pub status: Status,
    /// Counts the timeline's processes from 0.
    pub process: u32,
    pub stream: Option<StreamId>,
    pub seq: Seq,
    /// Nanoseconds since the Unix epoch, or 0 where a capsule does not say.
    pub time: u64,
    /// `None` in a capsule, which has no log.
    position: Option<Position>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum What {
    /// `kernel` counts the timeline's kernel names. `node` is its place among a graph's kernels.
    Launch {
        id: LaunchId,
        kernel: u32,
        node: Option<u32>,
    },
    Graph {
        first: LaunchId,
        count: u32,
    },
    Allocation,
    Free,
    /// `size` is what it writes to device memory, at `to`.
    Copy {
        to: u64,
        size: u64,
    },
    Fill {
        to: u64,
        size: u64,
    },
    Wait,
    /// A failed call, a sticky error or a fault of the CPU.
    Error,
    Note,
}

/// From the least in need of attention to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Status {
    /// A call that is no launch, with nothing known against it.
    Called,
    Finished,
    /// Nothing failed, but nothing shows that it finished.
    Queued,
    /// It was queued behind a launch that did not finish, or after the fault.
    NeverRan,
    /// It may have been running when the GPU faulted.
    Suspect,
    Failed,
    Refused,
    Faulted,
}

pub struct KernelName {
    pub name: String,
    /// The entries in which it ran to its end.
    finished: Vec<u32>,
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Self::Called => "",
            Self::Finished => "finished",
            Self::Queued => "queued",
            Self::Suspect => "suspect",
            Self::Faulted => "faulted",
            Self::Refused => "refused",
            Self::NeverRan => "never ran",
            Self::Failed => "failed",
        }
    }

    pub fn is_problem(self) -> bool {
        self >= Self::Suspect
    }
}

impl Entry {
    pub fn launch(&self) -> Option<LaunchId> {
        match self.what {
            What::Launch { id, .. } => Some(id),
            _ => None,
        }
    }
}

impl Timeline {
    /// From a trace's folder or a capsule's file.
    pub fn open(path: &Path) -> Result<Self> {
        let mut index = index::Index::default();
        if !path.is_dir() {
            let failure = Failure::open(path)?;
            index.add_capsule(&failure);
            return Ok(index.finish(failure.into()));
        }
        let trace = Trace::open(path)?;
        let (runs, capsules, folders) = (trace.runs()?, trace.capsules()?, trace.processes()?);
        let saved = capsules.iter().map(|path| Failure::open(path)).collect::<Result<_>>()?;
        let mut report = Report::new(runs, &[], saved)?;
        let failed = !report.failures.is_empty();
        let explained = |run: &Run| run.status.is_some_and(|end| end == 0 || failed);
        let stopped = folders.iter().any(|folder| folder.join(STOPPED_FILE).exists());
        // Only a run that ended in some other way is worth a second pass over its logs.
        if stopped || !report.runs.iter().all(explained) {
            report = Report::open(path)?;
        }
        let totals = folders.iter().map(|folder| index.add_log(&trace, folder, &report.failures));
        report.processes = totals.collect::<Result<_>>()?;
        Ok(index.finish(report))
    }

    pub fn process_count(&self) -> usize {
        self.processes.len()
    }

    /// The entry for record `seq` of the process that `case` is about.
    pub fn find(&self, case: &Case, seq: Seq) -> Option<usize> {
        let process =
            self.processes.iter().position(|process| process.state.process == case.process)?;
        let launch = case.launch().filter(|launch| launch.made.seq == seq).map(|launch| launch.id);
        let is_it = |entry: &Entry| entry.seq == seq && entry.process as usize == process;
        let last = self.entries.iter().rposition(is_it)?;
        // A graph's kernels share its record.
        let mut same = (0..=last).rev().take_while(|&index| is_it(&self.entries[index]));
        same.find(|&index| self.entries[index].launch() == launch).or(Some(last))
    }

    /// The failure whose capsule is about this entry.
    pub fn failure_of(&self, entry: &Entry) -> Option<usize> {
        self.report.failures.iter().map(|failure| &failure.capsule.case).position(|case| {
            let launch = case.launch().map(|launch| launch.id);
            case.process == self.process(entry).state.process
                && (case.seen.seq == entry.seq || launch.is_some() && launch == entry.launch())
        })
    }

    /// The number and the capsule of the entry's launch, if `--capture` saved it.
    pub fn captured(&self, entry: &Entry) -> Option<(usize, Capsule)> {
        let (process, id) = (&self.process(entry).state.process, entry.launch()?);
        let number = self.report.captures.iter().position(|Capture { case, .. }| {
            case.process == *process && case.launch().is_some_and(|launch| launch.id == id)
        })?;
        let mut capsule = Capsule::open(&self.report.captures[number].path).ok()?;
        self.quote(&mut capsule.case);
        Some((number, capsule))
    }

    /// The latest earlier launch of the same kernel that ran to its end.
    pub fn last_good(&self, index: usize) -> Option<&Entry> {
        let What::Launch { kernel, .. } = self.entries[index].what else { return None };
        let finished = &self.kernels[kernel as usize].finished;
        let earlier = &finished[..finished.partition_point(|&other| (other as usize) < index)];
        earlier.last().map(|&other| &self.entries[other as usize])
    }

    /// The entry's launch if it is one, its stack, and the buffers that it names. A failed launch
    /// has the capsule that was saved; any other has no memory.
    pub fn capsule(&self, entry: &Entry) -> Capsule {
        match self.failure_of(entry).filter(|_| entry.launch().is_some()) {
            Some(failure) => self.report.failures[failure].capsule.clone(),
            None => self.process(entry).capsule(entry),
        }
    }

    /// As `capsule`, with the latest work that may have written its buffers.
    pub fn capsule_with_history(&self, index: usize) -> Capsule {
        let entry = &self.entries[index];
        let writes = &self.writes[..self.writes.partition_point(|&other| (other as usize) < index)];
        let writes = writes.iter().rev().map(|&other| &self.entries[other as usize]);
        self.process(entry).with_history(entry, self.entries[..index].iter().rev(), writes)
    }

    /// Adds more of the source around each place in the case, where the files are at hand.
    pub fn quote(&self, case: &mut Case) {
        let own = self.processes.iter().find(|process| process.state.process == case.process);
        own.inspect(|process| process.quote(case));
    }

    pub fn process(&self, entry: &Entry) -> &Process {
        &self.processes[entry.process as usize]
    }
}

//! The launches and other calls of a trace or a capsule, in order, with what became of each.
//!
//! An entry holds only what searching needs. Its record stays in the mapped log until it is shown,
//! and stacks and signatures are looked up then too, so that a long trace opens quickly.

mod classes;
mod entry;
mod from_capsule;
mod index;
mod process;
mod status;

use std::path::Path;

use anyhow::Result;
use classes::Classes;
pub use entry::{Entry, EntryKind, KernelName, Status};
use index::Indexer;
pub use process::ProcessLog;

use crate::capsule::{Capsule, Case};
use crate::record::{Capture, Failure, Report};
use crate::trace::{self, LaunchId, Run, STOPPED_FILE, Seq, StreamId, Trace};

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
    classes: Classes,
    pub kernels: Vec<KernelName>,
    processes: Vec<ProcessLog>,
}

impl Timeline {
    /// From a trace's folder or a capsule's file.
    pub fn open(path: &Path) -> Result<Self> {
        let mut index = Indexer::default();
        if !path.is_dir() {
            let failure = Failure::open(path)?;
            index.add_capsule(&failure);
            return Ok(Self::new(index, failure.into()));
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
        Ok(Self::new(index, report))
    }

    fn new(index: Indexer, report: Report) -> Self {
        let Indexer { mut entries, mut kernels, processes } = index;
        if processes.len() > 1 {
            entries.sort_by_key(|entry| entry.time);
        }
        let (mut problems, mut writes) = (Vec::new(), Vec::new());
        for (index, entry) in entries.iter().enumerate() {
            if let EntryKind::Copy { size: 1.., .. } | EntryKind::Fill { .. } = entry.kind {
                writes.push(index as u32);
            }
            match (entry.kind, entry.status) {
                (EntryKind::Launch { kernel, .. }, Status::Finished) => {
                    kernels[kernel as usize].finished.push(index as u32);
                }
                (EntryKind::Graph { count: 1.., .. }, Status::Suspect | Status::Faulted) => {}
                (_, status) => problems.extend(status.is_problem().then_some(index)),
            }
        }
        let classes = Classes::new(&entries, kernels.len());
        let lanes = classes.lanes(&entries);
        Self { report, classes, entries, problems, lanes, writes, kernels, processes }
    }

    /// Every launch, with the kernels of every graph, whether or not they have entries.
    pub fn launches(&self) -> impl Iterator<Item = Entry> {
        self.entries.iter().enumerate().flat_map(|(index, entry)| {
            let next = self.entries.get(index + 1);
            let listed =
                next.is_some_and(|next| (next.process, next.seq) == (entry.process, entry.seq));
            let nodes = if listed { Vec::new() } else { self.process(entry).nodes(entry) };
            entry.launch().map(|_| *entry).into_iter().chain(nodes)
        })
    }

    /// The entries that pass `test`. It may look only at an entry's kind, kernel, status, process
    /// and stream, and at an error's record, since one entry is tested for all that share those.
    pub fn matching(&self, test: impl Fn(&Entry) -> bool) -> Vec<u32> {
        self.classes.matching(&self.entries, test)
    }

    /// The entry of a process's launch.
    pub fn launch(&self, process: u32, id: LaunchId) -> Option<usize> {
        self.entries.iter().position(|entry| entry.launch() == Some(id) && entry.process == process)
    }

    pub fn identity(&self, process: u32) -> &trace::Process {
        &self.processes[process as usize].state.process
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
        let EntryKind::Launch { kernel, .. } = self.entries[index].kind else { return None };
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

    pub fn process(&self, entry: &Entry) -> &ProcessLog {
        &self.processes[entry.process as usize]
    }
}

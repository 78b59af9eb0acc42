//! Builds a timeline in one pass over each log.

use std::collections::HashMap;
use std::path::Path;

use anyhow::Result;

use super::outcome::Outcomes;
use super::process::{Process, Records};
use super::search::Classes;
use super::{Entry, KernelName, Status, Timeline, What};
use crate::capsule::Write;
use crate::code::container::signature_from_layout;
use crate::report::{Failure, Report};
use crate::trace::{Event, KernelId, Log, Position, Record, State, Trace, read_marks};

/// How many kernels of graphs get entries of their own, in each process. A small record can launch
/// thousands, so the older launches of graphs stay one entry each.
const NODES_LISTED: usize = 250_000;

#[derive(Default)]
pub struct Index {
    entries: Vec<Entry>,
    kernels: Vec<KernelName>,
    processes: Vec<Process>,
}

impl Index {
    /// Gives what a report says of the process.
    pub fn add_log(&mut self, trace: &Trace, folder: &Path, failures: &[Failure]) -> Result<State> {
        let (log, start) = (Log::open(folder)?, self.entries.len());
        let (mut process, mut outcomes) = (Process::default(), Outcomes::new(read_marks(folder)));
        let (mut symbols, mut definitions, mut time) = (HashMap::new(), HashMap::new(), 0);
        for (position, mut record) in log.records() {
            process.state.apply(&record);
            outcomes.apply(&record);
            match &record.event {
                Event::Kernel(kernel) => {
                    let name = || signature_from_layout(&kernel.name, &kernel.layout).name;
                    let known = symbols.entry((kernel.module, kernel.name.clone()));
                    process
                        .names
                        .insert(kernel.id, *known.or_insert_with(|| self.add_name(name())));
                }
                Event::Graph(graph) => _ = definitions.insert(graph.id, position),
                Event::GraphLaunch(launch) => {
                    process
                        .graphs
                        .extend(definitions.get(&launch.graph).map(|at| (record.seq, *at)));
                }
                _ => {}
            }
            // The clock may step back, and the log's order is the true one.
            time = record.time.max(time);
            record.time = time;
            self.add(&process, &record, Some(position));
        }
        process.records = Records::Log(trace.clone(), log);
        self.list_nodes(&process, start);
        let identity = process.state.process.clone();
        let own = failures.iter().filter(|failure| failure.capsule.case.process == identity);
        outcomes.settle(&mut self.entries[start..], own.clone());
        own.for_each(|failure| process.learn(&failure.capsule));

        let State { devices, launches, tally, gaps, unchecked, .. } = &process.state;
        let totals = State {
            process: process.state.process.clone(),
            devices: devices.clone(),
            launches: *launches,
            tally: *tally,
            gaps: gaps.clone(),
            unchecked: unchecked.clone(),
            ..State::default()
        };
        self.processes.push(process);
        Ok(totals)
    }

    pub fn add_capsule(&mut self, failure: &Failure) {
        let (case, start) = (&failure.capsule.case, self.entries.len());
        let (mut process, mut outcomes) = (Process::default(), Outcomes::of_capsule(case));
        process.state.process = case.process.clone();
        let suspects = case.suspects.iter().map(|launch| (&launch.kernel.id, &launch.signature));
        for (id, signature) in suspects.chain(&case.kernels) {
            process.names.entry(*id).or_insert_with(|| self.add_name(signature.name.clone()));
        }
        let records = super::lone::records(case);
        for record in &records {
            process.state.apply(record);
            outcomes.apply(record);
            self.add(&process, record, None);
        }
        outcomes.settle(&mut self.entries[start..], [failure].into_iter());
        process.records = Records::Capsule(records);
        process.learn(&failure.capsule);
        self.processes.push(process);
    }

    fn add_name(&mut self, name: String) -> u32 {
        let name = if name.is_empty() { "(no kernel)".into() } else { name };
        self.kernels.push(KernelName { name, finished: Vec::new() });
        self.kernels.len() as u32 - 1
    }

    fn add(&mut self, process: &Process, record: &Record, position: Option<Position>) {
        let written = Write::of(&record.event).map_or(0..0, |write| write.range);
        let (to, size) = (written.start, written.end - written.start);
        let what = match &record.event {
            Event::Launch(launch) => {
                let Some(&kernel) = process.names.get(&launch.call.kernel) else { return };
                What::Launch { id: launch.id, kernel, node: None }
            }
            Event::GraphLaunch(launch) => What::Graph { first: launch.first, count: launch.count },
            Event::Allocation(_) => What::Allocation,
            Event::Free { .. } => What::Free,
            Event::Copy(_) => What::Copy { to, size },
            Event::Fill(_) => What::Fill { to, size },
            Event::Order(_) => What::Wait,
            Event::Failure(_)
            | Event::Fault { .. }
            | Event::HostAccess { .. }
            | Event::Overwritten { .. } => What::Error,
            Event::Gap(_) | Event::Unchecked(_) | Event::Dropped(_) => What::Note,
            _ => return,
        };
        self.entries.push(Entry {
            what,
            status: if what == What::Error { Status::Failed } else { Status::Called },
            process: self.processes.len() as u32,
            stream: record.event.stream(),
            seq: record.seq,
            time: record.time,
            position,
        });
    }

    /// Puts the kernels of the latest launches of graphs after those launches.
    fn list_nodes(&mut self, process: &Process, start: usize) {
        let mut nodes = Vec::new();
        for entry in self.entries[start..]
            .iter()
            .rev()
            .filter(|entry| matches!(entry.what, What::Graph { .. }))
        {
            if nodes.len() >= NODES_LISTED {
                break;
            }
            nodes.extend(process.nodes(entry));
        }
        if !nodes.is_empty() {
            self.entries.append(&mut nodes);
            self.entries[start..].sort_by_key(|entry| entry.seq);
        }
    }

    pub fn finish(self, report: Report) -> Timeline {
        let Self { mut entries, mut kernels, processes } = self;
        if processes.len() > 1 {
            entries.sort_by_key(|entry| entry.time);
        }
        let (mut problems, mut writes) = (Vec::new(), Vec::new());
        for (index, entry) in entries.iter().enumerate() {
            if let What::Copy { size: 1.., .. } | What::Fill { .. } = entry.what {
                writes.push(index as u32);
            }
            match (entry.what, entry.status) {
                (What::Launch { kernel, .. }, Status::Finished) => {
                    kernels[kernel as usize].finished.push(index as u32);
                }
                (What::Graph { count: 1.., .. }, Status::Suspect | Status::Faulted) => {}
                (_, status) => problems.extend(status.is_problem().then_some(index)),
            }
        }
        let classes = Classes::new(&entries, kernels.len());
        let lanes = classes.lanes(&entries);
        Timeline { report, classes, entries, problems, lanes, writes, kernels, processes }
    }
}

/// For each kernel of a process, the number of its name in the timeline.
pub type Names = HashMap<KernelId, u32>;

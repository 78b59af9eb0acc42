//! Builds a timeline in one pass over each log.

use std::collections::HashMap;
use std::path::Path;

use anyhow::Result;

use super::entry::{Entry, EntryKind, KernelName, Status};
use super::process::{ProcessLog, Records};
use super::status::StatusTracker;
use crate::capsule::Write;
use crate::code::container::signature_from_layout;
use crate::cuda::DeviceAddr;
use crate::record::Failure;
use crate::trace::{Event, Log, Position, Record, State, Trace, read_marks};

/// How many kernels of graphs get entries of their own, in each process. A small record can launch
/// thousands, so the older launches of graphs stay one entry each.
const NODES_LISTED: usize = 250_000;

#[derive(Default)]
pub struct Indexer {
    pub entries: Vec<Entry>,
    pub kernels: Vec<KernelName>,
    pub processes: Vec<ProcessLog>,
}

impl Indexer {
    /// Returns the process's totals, for the report.
    pub fn add_log(&mut self, trace: &Trace, folder: &Path, failures: &[Failure]) -> Result<State> {
        let (log, start) = (Log::open(folder)?, self.entries.len());
        let (mut process, mut statuses) =
            (ProcessLog::default(), StatusTracker::new(read_marks(folder)));
        let (mut symbols, mut definitions, mut time) = (HashMap::new(), HashMap::new(), 0);
        for (position, mut record) in log.records() {
            process.state.apply(&record);
            statuses.apply(&record);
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
        process.set_records(Records::Log(trace.clone(), log));
        self.list_nodes(&process, start);
        let identity = process.state.process.clone();
        let own = failures.iter().filter(|failure| failure.capsule.case.process == identity);
        statuses.assign(&mut self.entries[start..], own.clone());
        own.for_each(|failure| process.add_capsule(&failure.capsule));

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
        let (mut process, mut statuses) = (ProcessLog::default(), StatusTracker::of_capsule(case));
        process.state.process = case.process.clone();
        let suspects = case.suspects.iter().map(|launch| (&launch.kernel.id, &launch.signature));
        for (id, signature) in suspects.chain(&case.kernels) {
            process.names.entry(*id).or_insert_with(|| self.add_name(signature.name.clone()));
        }
        let records = super::from_capsule::records(case);
        for record in &records {
            process.state.apply(record);
            statuses.apply(record);
            self.add(&process, record, None);
        }
        statuses.assign(&mut self.entries[start..], [failure].into_iter());
        process.set_records(Records::Capsule(records));
        process.add_capsule(&failure.capsule);
        self.processes.push(process);
    }

    fn add_name(&mut self, name: String) -> u32 {
        let name = if name.is_empty() { "(no kernel)".into() } else { name };
        self.kernels.push(KernelName { name, finished: Vec::new() });
        self.kernels.len() as u32 - 1
    }

    fn add(&mut self, process: &ProcessLog, record: &Record, position: Option<Position>) {
        let written = Write::of(&record.event).map_or(0..0, |write| write.range);
        let (to, size) = (DeviceAddr(written.start), written.end - written.start);
        let kind = match &record.event {
            Event::Launch(launch) => {
                let Some(&kernel) = process.names.get(&launch.call.kernel) else { return };
                EntryKind::Launch { id: launch.id, kernel, node: None }
            }
            Event::GraphLaunch(launch) => {
                EntryKind::Graph { first: launch.first, count: launch.count }
            }
            Event::Allocation(_) => EntryKind::Allocation,
            Event::Free { .. } => EntryKind::Free,
            Event::Copy(_) => EntryKind::Copy { to, size },
            Event::Fill(_) => EntryKind::Fill { to, size },
            Event::Order(_) => EntryKind::Wait,
            Event::Failure(_)
            | Event::Fault { .. }
            | Event::HostAccess { .. }
            | Event::Overwritten { .. } => EntryKind::Error,
            Event::Gap(_) | Event::Unchecked(_) | Event::Dropped(_) => EntryKind::Note,
            _ => return,
        };
        self.entries.push(Entry {
            kind,
            status: if kind == EntryKind::Error { Status::Failed } else { Status::Called },
            process: self.processes.len() as u32,
            stream: record.event.stream(),
            seq: record.seq,
            time: record.time,
            position,
        });
    }

    /// Puts the kernels of the latest launches of graphs after those launches.
    fn list_nodes(&mut self, process: &ProcessLog, start: usize) {
        let mut nodes = Vec::new();
        for entry in self.entries[start..]
            .iter()
            .rev()
            .filter(|entry| matches!(entry.kind, EntryKind::Graph { .. }))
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
}

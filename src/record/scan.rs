//! Finds the failures in a log, and the launches that may be to blame for each.

mod bad_calls;
mod choice;
mod stale_transfers;
mod suspect;

use std::collections::{BTreeMap, HashMap};
use std::mem::{discriminant, replace};

use bad_calls::BadCalls;
pub use suspect::Suspect;

use super::graph_nodes::{Definition, Definitions};
use crate::capsule::{Action, BadCall, Candidates, LibraryCall, Node, StaleTransfer, Symptom};
use crate::cuda::CuResult;
use crate::trace::{
    Attempt, Event, Failure, GraphNode, Launch, LaunchId, Log, Moment, Packing, Position, Progress,
    Record, Seq, StackId, State, StreamId,
};

const MOST_REFUSALS: usize = 3;
/// How many different mistakes in copies, fills and frees are reported of one process.
const MOST_BAD_CALLS: usize = 8;

pub struct LoggedFailure {
    /// The record that shows the failure.
    pub seq: Seq,
    pub stack: Option<StackId>,
    pub time: u64,
    pub symptom: Symptom,
    /// The copies and fills that were refused before it, and that may explain it.
    pub bad_calls: Vec<BadCall>,
    blamed: Blamed,
}

/// Which launches may be to blame.
#[derive(Clone, Copy, PartialEq)]
enum Blamed {
    None,
    /// The call itself failed.
    Launch(Seq),
    Unfinished,
    After(Seq),
}

impl LoggedFailure {
    fn new(Moment { seq, stack }: Moment, time: u64, symptom: Symptom, blamed: Blamed) -> Self {
        Self { seq, stack, time, symptom, bad_calls: Vec::new(), blamed }
    }

    /// As if the GPU faulted where the log ends: the suspects are then the launches in flight.
    pub fn at_end(log: &Log) -> Self {
        let symptom = Symptom::Fault { call: None, error: CuResult::SUCCESS };
        let seq = log.last_seq();
        let time = log.records_after(Seq(seq.0.saturating_sub(1))).last().map_or(0, |it| it.time);
        Self::new(Moment { seq, stack: None }, time, symptom, Blamed::Unfinished)
    }

    /// No failure, but the launch that `--capture` or a check has chosen.
    pub fn chosen(log: &Log, launch: Seq) -> Option<Self> {
        let (_, record) = log.records().find(|(_, it)| it.seq == launch)?;
        Some(Self::of_launch(record.moment(), record.time, Symptom::Healthy))
    }

    /// A launch that raised no error.
    pub fn of_launch(made: Moment, time: u64, symptom: Symptom) -> Self {
        Self::new(made, time, symptom, Blamed::Launch(made.seq))
    }

    /// A failure that no launch is to blame for.
    pub fn of_host(seen: Moment, time: u64, symptom: Symptom) -> Self {
        Self::new(seen, time, symptom, Blamed::None)
    }

    pub fn is_refusal(&self) -> bool {
        matches!(self.symptom, Symptom::Refused { .. } | Symptom::FailedCall(_))
    }
}

/// The first fault, host access, bad slot and damaged padding, the bad copies, fills and frees, and
/// the first refusal of each kernel that never ran afterwards. If it did, the program was probing
/// for a launch that fits, and coped.
pub fn failures(log: &Log) -> Vec<LoggedFailure> {
    failures_with(log, |_| {})
}

/// The same, showing each record to `visit` on the way.
pub fn failures_with(log: &Log, mut visit: impl FnMut(&Record)) -> Vec<LoggedFailure> {
    let mut handles = HashMap::new();
    // Each thread's latest launch, with its kernel's handle, until it is known to be accepted.
    let mut latest: HashMap<u32, (Seq, u64)> = HashMap::new();
    let mut refusals: HashMap<u64, LoggedFailure> = HashMap::new();
    let (mut others, mut bad_calls) = (HashMap::new(), BadCalls::default());
    let accept = |refusals: &mut HashMap<u64, LoggedFailure>, (seq, handle): (Seq, u64)| {
        if refusals.get(&handle).is_some_and(|refusal| refusal.seq < seq) {
            refusals.remove(&handle);
        }
    };
    for (_, record) in log.records() {
        visit(&record);
        bad_calls.apply(&record);
        let Record { seq, stack, time, thread, event } = record;
        let failed =
            |symptom, blamed| LoggedFailure::new(Moment { seq, stack }, time, symptom, blamed);
        let mut note = |symptom: Symptom, blamed| {
            others.entry(discriminant(&symptom)).or_insert(failed(symptom, blamed));
        };
        match event {
            Event::Kernel(kernel) => _ = handles.insert(kernel.id, kernel.handle),
            Event::Launch(launch) => {
                let handle = handles.get(&launch.call.kernel).copied().unwrap_or(0);
                if let Some(before) = latest.insert(thread, (seq, handle)) {
                    accept(&mut refusals, before);
                }
                if let Packing::BadSlot { parameter, slot } = launch.call.packing {
                    latest.remove(&thread);
                    note(Symptom::BadSlot { parameter, slot }, Blamed::Launch(seq));
                }
            }
            Event::Fault { call, error } => {
                note(Symptom::Fault { call, error }, Blamed::Unfinished)
            }
            Event::HostAccess { address, write } => {
                note(Symptom::HostAccess { address, write }, Blamed::None)
            }
            Event::Overwritten { allocation, address, since } => {
                note(Symptom::Overwritten { buffer: allocation, address }, Blamed::After(since))
            }
            Event::Failure(Failure { call, error, attempt: Attempt::Work(work) }) => {
                if let Some(&(_, handle)) = latest.get(&thread).filter(|(seq, _)| *seq == work) {
                    latest.remove(&thread);
                    let refusal = failed(Symptom::Refused { call, error }, Blamed::Launch(work));
                    refusals.entry(handle).or_insert(refusal);
                }
            }
            _ => {}
        }
    }
    latest.into_values().for_each(|launch| accept(&mut refusals, launch));
    let mut found: Vec<_> = refusals.into_values().collect();
    found.sort_by_key(|failed| failed.seq);
    found.truncate(MOST_REFUSALS);
    found.extend(others.into_values());
    found.sort_by_key(|failed| failed.seq);
    let mut alone = Vec::new();
    for (bad, time) in bad_calls.finish().into_iter().take(MOST_BAD_CALLS) {
        // What a copy failed to write is often why a kernel fails later: that is one mistake.
        let next = found.iter_mut().find(|failed| failed.seq > bad.made.seq);
        match next.filter(|_| bad.operand.action != Action::Free) {
            Some(failed) => failed.bad_calls.push(bad),
            None => alone.push(LoggedFailure::new(
                bad.made,
                time,
                Symptom::FailedCall(bad.into()),
                Blamed::None,
            )),
        }
    }
    found.extend(alone);
    found.sort_by_key(|failed| failed.seq);
    found
}

/// The copies and fills that were refused before this point.
pub fn refused_writes(log: &Log, before: Seq) -> Vec<BadCall> {
    let mut bad_calls = BadCalls::default();
    log.records().take_while(|(_, it)| it.seq < before).for_each(|(_, it)| bad_calls.apply(&it));
    let all = bad_calls.finish().into_iter().take(MOST_BAD_CALLS).map(|(bad, _)| bad);
    all.filter(|bad| bad.operand.action != Action::Free).collect()
}

struct Queued {
    seq: Seq,
    stack: Option<StackId>,
    position: Position,
    marked: bool,
    /// The graph as it was when launched.
    graph: Option<Definition>,
    /// The record of the library call that made it.
    library: Option<Position>,
}

/// The work that may be to blame for a failure.
pub struct Suspects {
    /// The process as it was then.
    pub state: State,
    /// Oldest first.
    pub suspects: Vec<Suspect>,
    /// What they stand for, if they are not all.
    pub candidates: Option<Candidates>,
    pub stale_transfer: Option<StaleTransfer>,
}

pub fn suspects(log: &Log, marks: &[u32], failed: &LoggedFailure) -> Suspects {
    let (mut state, mut progress) = (State::default(), Progress::default());
    let mut graphs = Definitions::default();
    let mut queues: BTreeMap<StreamId, Vec<Queued>> = BTreeMap::new();
    let is_in_time = |record: &Record| match &record.event {
        Event::LibraryCall(call) => call.launch <= failed.seq,
        _ => record.seq <= failed.seq,
    };
    let mut latest_stream = None;
    for (position, record) in log.records().take_while(|(_, record)| is_in_time(record)) {
        state.apply(&record);
        progress.apply(&record);
        graphs.apply(&record.event);
        let (stream, marked, graph) = match record.event {
            Event::Launch(launch) => (launch.stream, launch.marked, None),
            Event::GraphLaunch(launch) => {
                (launch.stream, launch.marked, graphs.get(launch.graph).cloned())
            }
            Event::LibraryCall(call) => {
                let latest = latest_stream.and_then(|stream| queues.get_mut(&stream)?.last_mut());
                if let Some(queued) = latest.filter(|queued| queued.seq == call.launch) {
                    queued.library = Some(position);
                }
                continue;
            }
            Event::Failure(Failure { attempt: Attempt::Work(work), .. })
                if Blamed::Launch(work) != failed.blamed =>
            {
                for queue in queues.values_mut() {
                    _ = queue
                        .binary_search_by_key(&work, |queued| queued.seq)
                        .map(|at| queue.remove(at));
                }
                continue;
            }
            _ => continue,
        };
        latest_stream = Some(stream);
        let queued =
            Queued { seq: record.seq, stack: record.stack, position, marked, graph, library: None };
        queues.entry(stream).or_default().push(queued);
    }

    let finished = progress.finished(marks, failed.seq);
    let mut chosen = Vec::new();
    for (stream, queue) in queues {
        let queue = queue.into_iter();
        match failed.blamed {
            Blamed::None => {}
            Blamed::Launch(seq) => chosen.extend(queue.filter(|queued| queued.seq == seq)),
            Blamed::After(seq) => chosen.extend(queue.filter(|queued| queued.seq > seq)),
            Blamed::Unfinished => {
                // The first mark that was not passed shows that nothing after it ran.
                let mut open = true;
                let unfinished = queue.filter(|queued| !finished.covers(stream, queued.seq));
                chosen.extend(unfinished.take_while(|queued| replace(&mut open, !queued.marked)));
            }
        }
    }
    chosen.sort_by_key(|queued| queued.seq);
    let damaged = match &failed.symptom {
        Symptom::Overwritten { buffer, .. } => state.allocations.get(buffer),
        _ => None,
    };
    let damaged = damaged.map_or(0..0, |life| {
        life.allocation.address.0..life.allocation.address.0.saturating_add(life.allocation.size)
    });
    let all = || chosen.iter().flat_map(|queued| expand(log, queued));
    let (suspects, candidates) = choice::choose(all, &state, damaged, choice::ROOM);
    let running = chosen.iter().filter(|_| failed.blamed == Blamed::Unfinished);
    let running = running.filter_map(|&Queued { seq, stack, ref graph, .. }| {
        Some((Moment { seq, stack }, &*graph.as_ref()?.work))
    });
    let stale_transfer = stale_transfers::find(&state, running);
    Suspects { state, suspects, candidates, stale_transfer }
}

fn expand(log: &Log, queued: &Queued) -> Vec<Suspect> {
    let Some(record) = log.get(queued.position) else { return Vec::new() };
    let made = record.moment();
    match (record.event, &queued.graph) {
        (Event::Launch(Launch { id, stream, call, .. }), _) => {
            let library = queued.library.and_then(|position| match log.get(position)?.event {
                Event::LibraryCall(call) => LibraryCall::of(&call),
                _ => None,
            });
            vec![Suspect { id, made, stream, call, node: None, library }]
        }
        (Event::GraphLaunch(launch), Some(graph)) => {
            let suspect = |(node, place): (&GraphNode, Node)| Suspect {
                id: LaunchId(launch.first.0.wrapping_add(place.index.into())),
                made,
                stream: launch.stream,
                call: node.call.clone(),
                node: Some(place),
                library: None,
            };
            graph.graph.nodes.iter().zip(graph.places()).map(suspect).collect()
        }
        _ => Vec::new(),
    }
}

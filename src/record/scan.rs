//! Finds the failures in a log, and the launches that may be to blame for each.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::mem::{discriminant, replace};
use std::rc::Rc;

use crate::capsule::{Node, Symptom};
use crate::cuda::CuResult;
use crate::trace::{
    Attempt, Event, Failure, Graph, GraphId, GraphNode, KernelCall, Launch, LaunchId, Log, Moment,
    Packing, Position, Progress, Record, Seq, StackId, State, StreamId,
};

/// The driver queues about a thousand launches before it makes the host wait, so no unfinished
/// launch is further back in its stream than this.
const QUEUE: usize = 1 << 14;
const MOST_REFUSALS: usize = 3;
const MOST_SUSPECTS: usize = 2048;

pub struct Failed {
    /// The record that shows the failure.
    pub seq: Seq,
    pub stack: Option<StackId>,
    pub time: u64,
    pub symptom: Symptom,
    /// The launch that failed, where the call itself did.
    launch: Option<Seq>,
}

impl Failed {
    /// As if the GPU faulted where the log ends: the suspects are then the launches in flight.
    pub fn at_end(log: &Log) -> Self {
        let symptom = Symptom::Fault { call: None, error: CuResult::SUCCESS };
        Self { seq: log.last_seq(), stack: None, time: 0, symptom, launch: None }
    }

    /// No failure, but the launch that `--capture` has chosen.
    pub fn chosen(log: &Log, launch: Seq) -> Option<Self> {
        let (_, Record { seq, stack, time, .. }) =
            log.records().find(|(_, it)| it.seq == launch)?;
        Some(Self { seq, stack, time, symptom: Symptom::Healthy, launch: Some(launch) })
    }

    pub fn is_refusal(&self) -> bool {
        matches!(self.symptom, Symptom::Refused { .. })
    }
}

/// The first fault, host access and bad slot, and the first refusal of each kernel that never ran
/// afterwards. If it did, the program was probing for a launch that fits, and coped.
pub fn failures(log: &Log) -> Vec<Failed> {
    let mut handles = HashMap::new();
    // Each thread's latest launch, with its kernel's handle, until it is known to be accepted.
    let mut latest: HashMap<u32, (Seq, u64)> = HashMap::new();
    let mut refusals: HashMap<u64, Failed> = HashMap::new();
    let mut others = HashMap::new();
    let accept = |refusals: &mut HashMap<u64, Failed>, (seq, handle): (Seq, u64)| {
        if refusals.get(&handle).is_some_and(|refusal| refusal.seq < seq) {
            refusals.remove(&handle);
        }
    };
    for (_, record) in log.records() {
        let Record { seq, stack, time, thread, event } = record;
        let failed = |symptom, launch| Failed { seq, stack, time, symptom, launch };
        let mut note = |symptom: Symptom, launch| {
            others.entry(discriminant(&symptom)).or_insert(failed(symptom, launch));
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
                    note(Symptom::BadSlot { parameter, slot }, Some(seq));
                }
            }
            Event::Fault { call, error } => note(Symptom::Fault { call, error }, None),
            Event::HostAccess { address, write } => {
                note(Symptom::HostAccess { address, write }, None)
            }
            Event::Failure(Failure { call, error, attempt: Attempt::Work(work) }) => {
                if let Some(&(_, handle)) = latest.get(&thread).filter(|(seq, _)| *seq == work) {
                    latest.remove(&thread);
                    let refusal = failed(Symptom::Refused { call, error }, Some(work));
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
    found
}

/// One kernel of a launch or of a graph's launch.
pub struct Suspect {
    pub id: LaunchId,
    pub made: Moment,
    pub stream: StreamId,
    pub call: KernelCall,
    pub node: Option<Node>,
}

struct Queued {
    seq: Seq,
    position: Position,
    marked: bool,
    /// The graph as it was when launched.
    graph: Option<Rc<Graph>>,
}

/// The process as it was at the failure, and the suspects, oldest first.
pub fn suspects(log: &Log, marks: &[u32], failed: &Failed) -> (State, Vec<Suspect>) {
    let (mut state, mut progress) = (State::default(), Progress::default());
    let mut graphs: HashMap<GraphId, Rc<Graph>> = HashMap::new();
    let mut queues: BTreeMap<StreamId, VecDeque<Queued>> = BTreeMap::new();
    for (position, record) in log.records().take_while(|(_, record)| record.seq <= failed.seq) {
        state.apply(&record);
        progress.apply(&record);
        let (stream, marked, graph) = match record.event {
            Event::Launch(launch) => (launch.stream, launch.marked, None),
            Event::GraphLaunch(launch) => {
                (launch.stream, launch.marked, graphs.get(&launch.graph).cloned())
            }
            Event::Graph(graph) => {
                graphs.insert(graph.id, Rc::new(graph));
                continue;
            }
            Event::Failure(Failure { attempt: Attempt::Work(work), .. })
                if Some(work) != failed.launch =>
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
        let queue = queues.entry(stream).or_default();
        queue.push_back(Queued { seq: record.seq, position, marked, graph });
        queue.drain(..queue.len().saturating_sub(QUEUE));
    }

    let finished = progress.finished(marks, failed.seq);
    let mut chosen = Vec::new();
    for (stream, queue) in queues {
        if let Symptom::Fault { .. } = failed.symptom {
            // The first mark that was not passed shows that nothing after it ran.
            let mut open = true;
            let unfinished =
                queue.into_iter().filter(|queued| !finished.covers(stream, queued.seq));
            chosen.extend(unfinished.take_while(|queued| replace(&mut open, !queued.marked)));
        } else {
            chosen.extend(queue.into_iter().filter(|queued| Some(queued.seq) == failed.launch));
        }
    }
    chosen.sort_by_key(|queued| queued.seq);
    (state, chosen.iter().flat_map(|queued| expand(log, queued)).take(MOST_SUSPECTS).collect())
}

fn expand(log: &Log, queued: &Queued) -> Vec<Suspect> {
    let Some(record) = log.get(queued.position) else { return Vec::new() };
    let made = record.moment();
    match (record.event, &queued.graph) {
        (Event::Launch(Launch { id, stream, call, .. }), _) => {
            vec![Suspect { id, made, stream, call, node: None }]
        }
        (Event::GraphLaunch(launch), Some(graph)) => {
            let suspect = |(node, index): (&GraphNode, u32)| Suspect {
                id: LaunchId(launch.first.0.wrapping_add(index.into())),
                made,
                stream: launch.stream,
                call: node.call.clone(),
                node: Some(Node { graph: graph.id, index, stack: node.stack }),
            };
            graph.nodes.iter().zip(0..).map(suspect).collect()
        }
        _ => Vec::new(),
    }
}

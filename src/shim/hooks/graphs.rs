//! Hooks for graphs. The program's graphs are only read: a mark in one would change its topology.

use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::atomic::Ordering::Relaxed;

use super::graph_walk::{self, Node, NodeParameters};
use super::kernels::Function;
use super::streams::{self, Manner};
use super::{kernels, launches};
use crate::cuda::CuResult;
use crate::shim::entry::call::Call;
use crate::shim::entry::open_captures::OpenCapture;
use crate::shim::entry::peek;
use crate::shim::guard::policy::eras::Eras;
use crate::shim::guard::slots::Guard;
use crate::shim::guard::stale::Stale;
use crate::shim::lock;
use crate::trace::{Event, Graph, GraphId, GraphLaunch, GraphNode};
use crate::trace::{KernelCall, LaunchId, StackId, StreamId};

/// Past this many, the origins of nodes are forgotten.
const REMEMBERED: usize = 1 << 18;

/// A destroyed graph's id passes on once this many more have been destroyed, so that a long run's
/// log can drop its record.
const RESTING: usize = 32;

#[derive(Default)]
pub struct Table {
    executables: HashMap<u64, Executable>,
    /// The streams in which a capture began and has not ended, and its era.
    captures: HashMap<StreamId, (u64, OpenCapture)>,
    /// The graphs that captures made, until they are destroyed.
    captured: HashMap<u64, Eras>,
    /// Counts captures.
    era: u64,
    /// Where each call was captured or added, and in which round. Going by the call and not by the
    /// node, this holds through clones and child graphs.
    origins: HashMap<u64, (Option<StackId>, u64)>,
    /// Counts instantiations and updates.
    round: u64,
    count: u32,
    destroyed: VecDeque<GraphId>,
}

impl Table {
    pub fn now(&self) -> Eras {
        Eras::of(self.era)
    }

    /// Any other graph may hold clones of all that have been captured.
    fn eras(&self, graph: Option<u64>) -> Eras {
        let captured = graph.and_then(|graph| self.captured.get(&graph).copied());
        captured.unwrap_or(Eras::of(0).with(self.now()))
    }

    fn new_id(&mut self) -> GraphId {
        let rested = (self.destroyed.len() > RESTING).then(|| self.destroyed.pop_front());
        rested.flatten().unwrap_or_else(|| {
            self.count += 1;
            GraphId(self.count)
        })
    }
}

struct Executable {
    id: GraphId,
    nodes: Vec<Node>,
    /// How many nodes its record has; `None` if it has changed since. The next launch records it,
    /// so that many updates make one record.
    on_record: Option<u32>,
    /// How many guarded buffers had been freed when its arguments were last searched.
    searched: u64,
    eras: Eras,
}

fn fingerprint(function: &Function, gathered: &KernelCall) -> u64 {
    // The driver may give a packed buffer back as slots, and so at another length.
    let used = gathered.buffer.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
    let identity = (&function.name, gathered.shape, &gathered.buffer[..used]);
    BuildHasherDefault::<DefaultHasher>::default().hash_one(identity)
}

/// Notes that a node is being made here. Of equal calls in one graph the first would fail first.
pub fn note_origin(call: &Call, function: &Function, gathered: &KernelCall) {
    let (key, stack) = (fingerprint(function, gathered), call.here().stack);
    let table = &mut call.state().graphs;
    if table.origins.len() >= REMEMBERED {
        table.origins.clear();
    }
    if table.origins.get(&key).is_none_or(|&(_, round)| round != table.round) {
        table.origins.insert(key, (stack, table.round));
    }
}

/// Where such a node was made, or failing that where its graph is being instantiated.
pub fn origin(call: &Call, function: u64, gathered: &KernelCall) -> Option<StackId> {
    let key = fingerprint(&kernels::find(call, function), gathered);
    let known = call.state().graphs.origins.get(&key).copied();
    known.map_or_else(|| call.here().stack, |(stack, _)| stack)
}

pub fn begin_capture(call: &Call, handle: u64) -> CuResult {
    let stream = streams::find(call, handle);
    let open = OpenCapture::new();
    call.forward_then(|| {
        let table = &mut call.state().graphs;
        table.era += 1;
        table.captures.insert(stream.id, (table.era, open));
        call.session.capturing.store(true, Relaxed);
    })
}

pub fn end_capture(call: &Call, handle: u64, out: u64) -> CuResult {
    let result = call.forward();
    // A spoilt capture ends with an error, and one ended from the wrong thread may go on.
    if !streams::is_capturing(call, handle) {
        let stream = streams::find(call, handle);
        let table = &mut call.state().graphs;
        let began = table.captures.remove(&stream.id).map_or(0, |(era, _)| era);
        if let Some(graph) = peek::read::<u64>(out).filter(|_| result.is_ok()) {
            table.captured.insert(graph, Eras::of(began).with(table.now()));
        }
        call.session.capturing.store(!table.captures.is_empty(), Relaxed);
    }
    result
}

pub fn describe(call: &Call, parameters: NodeParameters) -> CuResult {
    call.forward_then(|| {
        if let Some(node) = parameters.kernel(call) {
            note_origin(call, &kernels::find(call, node.function), &launches::gather(call, &node));
        }
    })
}

pub fn destroy(call: &Call, graph: u64) -> CuResult {
    call.state().graphs.captured.remove(&graph);
    call.forward_then(|| release_memory(call))
}

pub fn instantiate(call: &Call, out: u64, graph: u64) -> CuResult {
    call.forward_output(out, |handle| {
        let nodes = graph_walk::walk(call, graph);
        let table = &mut call.state().graphs;
        table.round += 1;
        let (id, eras) = (table.new_id(), table.eras(Some(graph)));
        let executable = Executable { id, nodes, on_record: None, searched: 0, eras };
        table.executables.insert(handle, executable);
    })
}

/// Changes those nodes of an executable graph that are, or lie in, `within`; or all of them.
fn change(call: &Call, handle: u64, within: Option<u64>, change: impl FnMut(&mut Node)) {
    let table = &mut call.state().graphs;
    table.round += 1;
    if let Some(executable) = table.executables.get_mut(&handle) {
        (executable.on_record, executable.searched) = (None, 0);
        let is_meant = |node: &&mut Node| within.is_none_or(|within| node.path.contains(&within));
        executable.nodes.iter_mut().filter(is_meant).for_each(change);
    }
}

/// An update needs the same topology, so nodes pair up in order. They keep their first handles.
fn replace(call: &Call, handle: u64, within: Option<u64>, graph: u64) {
    let mut newer = graph_walk::walk(call, graph).into_iter();
    change(call, handle, within, |node| {
        if let Some(newer) = newer.next() {
            (node.function, node.record) = (newer.function, newer.record);
        }
    });
}

pub fn update(call: &Call, handle: u64, graph: u64) -> CuResult {
    // Programs try an update first, and instantiate anew if it is refused.
    call.may_fail();
    call.forward_then(|| {
        replace(call, handle, None, graph);
        set_eras(call, handle, Some(graph));
    })
}

/// Says from which graph an executable now has all its arguments, if from one.
fn set_eras(call: &Call, handle: u64, graph: Option<u64>) {
    let table = &mut call.state().graphs;
    let eras = table.eras(graph);
    table.executables.entry(handle).and_modify(|executable| executable.eras = eras);
}

pub fn update_node(call: &Call, handle: u64, node: u64, parameters: NodeParameters) -> CuResult {
    call.forward_then(|| {
        set_eras(call, handle, None);
        if let Some(graph) = parameters.child() {
            replace(call, handle, Some(node), graph);
        } else if let Some(kernel) = parameters.kernel(call) {
            let (gathered, stack) = (launches::gather(call, &kernel), call.here().stack);
            let function = kernels::find(call, kernel.function);
            change(call, handle, Some(node), |node| {
                node.function = function.clone();
                let attributes = std::mem::take(&mut node.record.call.attributes);
                node.record =
                    GraphNode { call: KernelCall { attributes, ..gathered.clone() }, stack };
            });
        }
    })
}

pub fn enable(call: &Call, handle: u64, node: u64, is_enabled: bool) -> CuResult {
    call.forward_then(|| change(call, handle, Some(node), |node| node.is_enabled = is_enabled))
}

pub fn destroy_executable(call: &Call, handle: u64) -> CuResult {
    {
        let table = &mut call.state().graphs;
        table.destroyed.extend(table.executables.remove(&handle).map(|gone| gone.id));
    }
    call.forward_then(|| release_memory(call))
}

/// Frees the guarded memory that was kept for graphs which have all gone.
fn release_memory(call: &Call) {
    let Some(guard) = &call.session.guard else { return };
    let living: Vec<_> = {
        let table = &call.state().graphs;
        // Another thread may begin a capture before this one is done.
        let first_unfinished =
            table.captures.values().map(|(era, _)| *era).min().unwrap_or(table.era + 1);
        let unfinished = Eras::of(first_unfinished).with(Eras::of(u64::MAX));
        let executables = table.executables.values().map(|executable| executable.eras);
        executables.chain(table.captured.values().copied()).chain([unfinished]).collect()
    };
    guard.release_held(call, &living);
}

pub fn launch(call: &Call, handle: u64, stream: u64) -> CuResult {
    if streams::is_capturing(call, stream) || call.is_first_try() {
        return call.forward();
    }
    let Some((graph, count)) = put_on_record(call, handle) else { return call.forward() };
    if let Some(guard) = &call.session.guard {
        stale_in(call, guard, handle).unmap(call, guard);
    }
    let stream = streams::find(call, stream);
    streams::launch(call, &stream, Manner::default(), |state, marked| {
        let first = LaunchId(state.launches + 1);
        state.launches += u64::from(count);
        Event::GraphLaunch(GraphLaunch { graph, first, count, stream: stream.id, marked })
    })
}

fn stale_in(call: &Call, guard: &Guard, handle: u64) -> Stale {
    let (mut stale, frees) = (Stale::default(), lock(&guard.books).frees);
    if let Some(executable) = call.state().graphs.executables.get_mut(&handle)
        && std::mem::replace(&mut executable.searched, frees) != frees
    {
        for node in executable.nodes.iter().filter(|node| node.is_enabled) {
            stale.search(guard, &node.function, &node.record.call.buffer);
        }
    }
    stale
}

fn put_on_record(call: &Call, handle: u64) -> Option<(GraphId, u32)> {
    let state = &mut *call.state();
    let Executable { id, nodes, on_record, .. } = state.graphs.executables.get_mut(&handle)?;
    let count = on_record.get_or_insert_with(|| {
        let enabled = nodes.iter().filter(|node| node.is_enabled);
        let nodes: Vec<_> = enabled.map(|node| node.record.clone()).collect();
        let count = nodes.len() as u32;
        state.log.put(call.thread(), Event::Graph(Graph { id: *id, nodes }));
        count
    });
    Some((*id, *count))
}

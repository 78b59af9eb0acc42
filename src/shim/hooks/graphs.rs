//! Hooks for graphs. The program's graphs are only read: a mark in one would change its topology.

use std::sync::atomic::Ordering::Relaxed;

use super::node_parameters::{self, NodeParameters};
use super::submit::{self, LaunchOptions, Work};
use super::{copies, graph_memory, graph_record, graph_walk};
use crate::cuda::CuResult;
use crate::shim::guard::scan::ArgumentScan;
use crate::shim::policy::capture_range::CaptureRange;
use crate::shim::session::call::Call;
use crate::shim::sys::open_captures::OpenCapture;
use crate::shim::sys::peek;
use crate::shim::sys::sync::lock;
use crate::shim::tables::graphs::{Contents, Executable};
use crate::shim::tables::guard::state::Guard;
use crate::shim::tracking::{arguments, kernels, node_stacks, streams};
use crate::trace::{GraphNode, GraphWork, KernelCall};

pub fn begin_capture(call: &Call, handle: u64) -> CuResult {
    let stream = streams::find(call, handle);
    let open = OpenCapture::new();
    call.forward_then(|| {
        let table = &mut call.state().graphs;
        table.capture_count += 1;
        table.open_captures.insert(stream.id, (table.capture_count, open));
        call.session.capturing.store(true, Relaxed);
    })
}

pub fn end_capture(call: &Call, handle: u64, out: u64) -> CuResult {
    let result = call.forward();
    // A spoilt capture ends with an error, and one ended from the wrong thread may go on.
    if !streams::is_capturing(call, handle) {
        let stream = streams::find(call, handle);
        let table = &mut call.state().graphs;
        let began = table.open_captures.remove(&stream.id).map_or(0, |(number, _)| number);
        if let Some(graph) = peek::read::<u64>(out).filter(|_| result.is_ok()) {
            table.captured.insert(graph, CaptureRange::of(began).with(table.now()));
        }
        call.session.capturing.store(!table.open_captures.is_empty(), Relaxed);
    }
    result
}

pub fn describe(call: &Call, parameters: NodeParameters) -> CuResult {
    if let Some((transfer, _)) = parameters.transfer(call) {
        return copies::make_nodes(call, [transfer]);
    }
    call.forward_then(|| {
        if let Some(place) = parameters.memory() {
            node_stacks::note_place(call, place);
        } else if let Some(node) = parameters.kernel(call) {
            node_stacks::note(
                call,
                &kernels::find(call, node.function),
                &arguments::gather(call, &node),
            );
        }
    })
}

/// `tagged` is a `CUgraphNodeParams`.
pub fn add_tagged(call: &Call, out: u64, graph: u64, tagged: u64) -> CuResult {
    describe(call, NodeParameters::Tagged(tagged));
    call.forward_output(out, |node| {
        let bodies = node_parameters::bodies(tagged);
        call.state().graphs.bodies.extend(bodies.map(|bodies| (node, (graph, bodies))));
    })
}

pub fn destroy(call: &Call, graph: u64) -> CuResult {
    call.state().graphs.forget_bodies(graph);
    call.state().graphs.captured.remove(&graph);
    call.forward_then(|| release_memory(call))
}

pub fn instantiate(call: &Call, out: u64, graph: u64) -> CuResult {
    call.forward_output(out, |handle| {
        let (contents, work) = (graph_walk::walk(call, graph), GraphWork::default());
        let table = &mut call.state().graphs;
        table.round += 1;
        let (id, captures) = (table.new_id(), table.captures_of(Some(graph)));
        let executable = Executable { id, contents, work, on_record: None, searched: 0, captures };
        table.executables.insert(handle, executable);
    })
}

fn change(call: &Call, handle: u64, change: impl FnOnce(&mut Contents)) {
    let table = &mut call.state().graphs;
    table.round += 1;
    if let Some(executable) = table.executables.get_mut(&handle) {
        (executable.on_record, executable.searched) = (None, 0);
        change(&mut executable.contents);
    }
}

/// Replaces those nodes of an executable graph that lie in `within`; or all of them.
///
/// An update needs the same topology, so nodes pair up in order. They keep their first handles.
fn replace(call: &Call, handle: u64, within: Option<u64>, graph: u64) {
    let newer = graph_walk::walk(call, graph);
    let is_chosen = |path: &[u64]| within.is_none_or(|within| path.contains(&within));
    change(call, handle, |old| {
        for (node, newer) in old.nodes.iter_mut().filter(|it| is_chosen(&it.path)).zip(newer.nodes)
        {
            (node.function, node.record) = (newer.function, newer.record);
        }
        let transfers = old.transfers.iter_mut().filter(|it| is_chosen(&it.path));
        for (node, newer) in transfers.zip(newer.transfers) {
            (node.transfer, node.is_unbroken) = (newer.transfer, newer.is_unbroken);
            node.stack = newer.stack;
        }
        if within.is_none() {
            old.memory = newer.memory;
        }
    });
}

pub fn update(call: &Call, handle: u64, graph: u64) -> CuResult {
    // Programs try an update first, and instantiate anew if it is refused.
    call.may_fail();
    call.forward_then(|| {
        replace(call, handle, None, graph);
        set_captures(call, handle, Some(graph));
    })
}

/// Says from which graph an executable now has all its arguments, if from one.
fn set_captures(call: &Call, handle: u64, graph: Option<u64>) {
    let table = &mut call.state().graphs;
    let captures = table.captures_of(graph);
    table.executables.entry(handle).and_modify(|executable| executable.captures = captures);
}

pub fn update_node(call: &Call, handle: u64, node: u64, parameters: NodeParameters) -> CuResult {
    call.forward_then(|| {
        set_captures(call, handle, None);
        if let Some(graph) = parameters.child() {
            replace(call, handle, Some(node), graph);
        } else if let Some(kernel) = parameters.kernel(call) {
            let (gathered, stack) = (arguments::gather(call, &kernel), call.caller().stack);
            let function = kernels::find(call, kernel.function);
            change(call, handle, |contents| {
                if let Some(node) = contents.nodes.iter_mut().find(|it| it.path.contains(&node)) {
                    node.function = function;
                    let attributes = std::mem::take(&mut node.record.call.attributes);
                    node.record = GraphNode { call: KernelCall { attributes, ..gathered }, stack };
                }
            });
        } else if let Some((transfer, is_unbroken)) = parameters.transfer(call) {
            let stack = call.caller().stack;
            change(call, handle, |contents| {
                if let Some(it) = contents.transfers.iter_mut().find(|it| it.path.contains(&node)) {
                    (it.transfer, it.is_unbroken, it.stack) = (transfer, is_unbroken, stack);
                }
            });
        }
    })
}

pub fn enable(call: &Call, handle: u64, node: u64, is_enabled: bool) -> CuResult {
    call.forward_then(|| {
        change(call, handle, |Contents { nodes, transfers, .. }| {
            let kernels = nodes.iter_mut().map(|it| (&it.path, &mut it.is_enabled));
            let all = kernels.chain(transfers.iter_mut().map(|it| (&it.path, &mut it.is_enabled)));
            all.filter(|(path, _)| path.contains(&node)).for_each(|(_, flag)| *flag = is_enabled);
        });
    })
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
    let in_use: Vec<_> = {
        let table = &call.state().graphs;
        // Another thread may begin a capture before this one is done.
        let first_unfinished = table
            .open_captures
            .values()
            .map(|(number, _)| *number)
            .min()
            .unwrap_or(table.capture_count + 1);
        let unfinished = CaptureRange::of(first_unfinished).with(CaptureRange::of(u64::MAX));
        let executables = table.executables.values().map(|executable| executable.captures);
        executables.chain(table.captured.values().copied()).chain([unfinished]).collect()
    };
    guard.release_retained(call, &in_use);
}

pub fn launch(call: &Call, handle: u64, stream: u64) -> CuResult {
    if streams::is_capturing(call, stream) || call.is_first_try() {
        return call.forward();
    }
    let Some((graph, count, memory)) = graph_record::write(call, handle) else {
        return call.forward();
    };
    if let Some(guard) = &call.session.guard {
        scan_arguments(call, guard, handle).unmap(call, guard);
    }
    let stream = streams::find(call, stream);
    graph_memory::allocate(call, &memory, stream.id);
    let sampled = call.session.guard.as_ref().and_then(|guard| guard.choose_graph(call, graph));
    let options = LaunchOptions { sampled, ..Default::default() };
    let work = Work::Graph { graph, kernels: count };
    call.launching(|thread| submit::launch(call, &mut thread.recorder, &stream, &options, work));
    call.forward_then(|| graph_memory::free(call, &memory, stream.id))
}

fn scan_arguments(call: &Call, guard: &Guard, handle: u64) -> ArgumentScan {
    let (mut scan, frees) = (ArgumentScan::default(), lock(&guard.table).frees);
    if let Some(executable) = call.state().graphs.executables.get_mut(&handle)
        && std::mem::replace(&mut executable.searched, frees) != frees
    {
        for node in executable.contents.nodes.iter().filter(|node| node.is_enabled) {
            scan.search(guard, &node.function, &node.record.call.buffer);
        }
    }
    scan
}

//! Reads a graph's kernel nodes from the driver, however the graph was built.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::ptr::null_mut;

use crate::cuda::CuResult;
use crate::cuda::structs::{
    AllocationNode, Attribute, CLUSTER_DIMENSION, COOPERATIVE, KernelNode, KernelNodeV2,
    PORTABLE_CLUSTER_SIZE, PREFERRED_CLUSTER_DIMENSION, SHARED_MEMORY_MODE,
};
use crate::shim::session::call::Call;
use crate::shim::sys::driver::{self, get};
use crate::shim::sys::peek;
use crate::shim::tables::allocations::NewAllocation;
use crate::shim::tables::graphs::ExecutableNode;
use crate::shim::tracking::{allocations, arguments, kernels, node_stacks, ordering};
use crate::trace::{GraphNode, KernelCall, LaunchAttribute, MemoryKind};

// `CUgraphNodeType`s.
const KERNEL: u32 = 0;
const CHILD: u32 = 4;
const ALLOCATION: u32 = 10;
/// Those that call the host, use an event or a semaphore, or wait for a word in memory.
const ORDERING: [u32; 6] = [3, 6, 7, 8, 9, 12];
const CONDITIONAL: u32 = 13;

/// The address of a node's parameters in one of their forms, or a child graph.
#[derive(Clone, Copy)]
pub enum NodeParameters {
    V1(u64),
    V2(u64),
    /// `CUgraphNodeParams`.
    Tagged(u64),
    Child(u64),
}

impl NodeParameters {
    const UNION: u64 = 16;

    pub fn kernel(self, call: &Call) -> Option<KernelNode> {
        match self {
            Self::V1(at) => peek::read(at),
            Self::V2(at) => peek::read(at).map(|node| with_handle(call, node)),
            Self::Tagged(at) if peek::read(at) == Some(KERNEL) => {
                Self::V2(at + Self::UNION).kernel(call)
            }
            _ => None,
        }
    }

    pub fn child(self) -> Option<u64> {
        match self {
            Self::Child(graph) => Some(graph),
            Self::Tagged(at) if peek::read(at) == Some(CHILD) => peek::read(at + Self::UNION),
            _ => None,
        }
    }
}

/// The driver reports a function even for a kernel that the program knows only as a `CUkernel`.
fn with_handle(call: &Call, KernelNodeV2 { node, kernel, .. }: KernelNodeV2) -> KernelNode {
    let table = &call.state().kernels;
    let use_kernel = node.function == 0 || !table.knows(node.function) && table.knows(kernel);
    KernelNode { function: if use_kernel { kernel } else { node.function }, ..node }
}

/// The kernel nodes of a graph and its children, in an order in which they could run.
pub fn walk(call: &Call, graph: u64) -> Vec<ExecutableNode> {
    let mut nodes = Vec::new();
    if let Err(error) = descend(call, graph, &[], &mut nodes) {
        call.gap(format!("a graph's kernels are not all recorded: reading it gave {error}"));
    }
    nodes
}

fn descend(
    call: &Call,
    graph: u64,
    parents: &[u64],
    nodes: &mut Vec<ExecutableNode>,
) -> driver::Result {
    for handle in in_order(graph)? {
        let path = [parents, &[handle]].concat();
        match get(|kind| driver::cuGraphNodeGetType(handle, kind))? {
            KERNEL => nodes.push(kernel_node(call, handle, path)?),
            CHILD => {
                let child = get(|child| driver::cuGraphChildGraphNodeGetGraph(handle, child))?;
                descend(call, child, &path, nodes)?;
            }
            ALLOCATION => {
                add_memory(call, get(|node| driver::cuGraphMemAllocNodeGetParams(handle, node))?)
            }
            CONDITIONAL => {
                call.gap("kernels in a graph's conditional nodes are not recorded".into())
            }
            kind if ORDERING.contains(&kind) => ordering::untraced(call, true),
            _ => {}
        }
    }
    Ok(())
}

fn kernel_node(call: &Call, handle: u64, path: Vec<u64>) -> driver::Result<ExecutableNode> {
    let node = with_handle(call, get(|node| driver::cuGraphKernelNodeGetParams_v2(handle, node))?);
    // These change what a kernel does, or whether it may run; the others only when and how fast.
    const RECORDED: [u32; 5] = [
        COOPERATIVE,
        CLUSTER_DIMENSION,
        PREFERRED_CLUSTER_DIMENSION,
        PORTABLE_CLUSTER_SIZE,
        SHARED_MEMORY_MODE,
    ];
    let attributes = RECORDED.into_iter().filter_map(|id| {
        let words = get(|value| driver::cuGraphKernelNodeGetAttribute(handle, id, value)).ok()?;
        let value = words.map(u64::to_le_bytes).as_flattened().try_into().ok()?;
        let value = Attribute { id, padding: 0, value }.member().to_vec();
        value.iter().any(|&byte| byte != 0).then_some(LaunchAttribute { id, value })
    });
    let gathered =
        KernelCall { attributes: attributes.collect(), ..arguments::gather(call, &node) };
    let record =
        GraphNode { stack: node_stacks::find(call, node.function, &gathered), call: gathered };
    Ok(ExecutableNode {
        path,
        is_enabled: true,
        function: kernels::find(call, node.function),
        record,
    })
}

/// A captured allocation is on record already; one added by hand is not.
fn add_memory(call: &Call, AllocationNode { address, size, .. }: AllocationNode) {
    if allocations::find(call, address).is_none_or(|known| known.size < size) {
        let new = NewAllocation::unshared(&call.context(), address, size, MemoryKind::Device);
        allocations::add(call, NewAllocation { context: 0, ..new });
    }
}

/// Sorts a graph's nodes by their edges, and otherwise as they were added.
fn in_order(graph: u64) -> driver::Result<Vec<u64>> {
    let mut count = get(|count| driver::cuGraphGetNodes(graph, null_mut(), count))?;
    let mut handles = vec![0; count];
    if count > 0 {
        driver::cuGraphGetNodes(graph, handles.as_mut_ptr(), &mut count)?;
    }
    let index: HashMap<u64, usize> = handles.iter().copied().zip(0..).collect();
    let (mut waits_for, mut followers) = (vec![0; handles.len()], vec![Vec::new(); handles.len()]);
    for (from, to) in edges(graph)? {
        if let (Some(&from), Some(&to)) = (index.get(&from), index.get(&to)) {
            waits_for[to] += 1;
            followers[from].push(to);
        }
    }
    let roots = (0..handles.len()).filter(|&node| waits_for[node] == 0);
    let mut ready: BinaryHeap<_> = roots.map(Reverse).collect();
    let mut order = Vec::new();
    while let Some(Reverse(node)) = ready.pop() {
        order.push(handles[node]);
        for &follower in &followers[node] {
            waits_for[follower] -= 1;
            if waits_for[follower] == 0 {
                ready.push(Reverse(follower));
            }
        }
    }
    Ok(order)
}

/// The first version of the query refuses a graph with programmatic edges.
fn edges(graph: u64) -> driver::Result<impl Iterator<Item = (u64, u64)>> {
    let query = |from, to, data, count: &mut usize| match driver::cuGraphGetEdges_v2(
        graph, from, to, data, count,
    ) {
        Err(CuResult::NOT_SUPPORTED) => driver::cuGraphGetEdges(graph, from, to, count),
        other => other,
    };
    let mut count = get(|count| query(null_mut(), null_mut(), null_mut(), count))?;
    let [mut from, mut to, mut data] = [(); 3].map(|()| vec![0; count]);
    if count > 0 {
        query(from.as_mut_ptr(), to.as_mut_ptr(), data.as_mut_ptr(), &mut count)?;
    }
    Ok(from.into_iter().zip(to))
}

//! What a process has set up, as its records build it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::{
    Allocation, AllocationCounts, AllocationId, Device, Event, Granted, Graph, GraphId, GraphWork,
    Image, Kernel, KernelId, MemoryKind, ModuleId, Moment, Object, Process, Record, Stack, StackId,
    Stream, StreamId, Symbol,
};

impl Record {
    pub fn moment(&self) -> Moment {
        Moment { seq: self.seq, stack: self.stack }
    }
}

impl Event {
    /// The stream in which this queues work, if it does.
    pub fn stream(&self) -> Option<StreamId> {
        match self {
            Event::Launch(launch) => Some(launch.stream),
            Event::GraphLaunch(launch) => Some(launch.stream),
            Event::Copy(copy) => Some(copy.stream),
            Event::Fill(fill) => Some(fill.stream),
            Event::Free { stream, .. } => *stream,
            _ => None,
        }
    }
}

#[derive(Clone, Debug)]
pub struct AllocationLifetime {
    pub allocation: Allocation,
    pub made: Moment,
    pub freed: Option<Moment>,
}

#[derive(Default)]
pub struct State {
    pub process: Process,
    pub devices: BTreeMap<u32, Device>,
    pub objects: Vec<Object>,
    pub stacks: HashMap<StackId, Stack>,
    pub modules: HashMap<ModuleId, Image>,
    pub kernels: HashMap<KernelId, Kernel>,
    pub symbols: BTreeMap<(ModuleId, String), Symbol>,
    pub streams: BTreeMap<StreamId, Stream>,
    pub allocations: BTreeMap<AllocationId, AllocationLifetime>,
    pub graphs: HashMap<GraphId, Graph>,
    pub graph_work: HashMap<GraphId, GraphWork>,
    /// By what is granted and to which device.
    pub grants: HashMap<(Granted, u32), bool>,
    /// By device and `CUlimit`.
    pub limits: HashMap<(u32, u32), u64>,
    pub textures: HashSet<u64>,
    pub texture_objects: BTreeMap<u64, super::TextureObject>,
    /// Whether it has described a pool of its own.
    pub has_annotations: bool,
    pub launches: u64,
    pub tally: AllocationCounts,
    pub gaps: Vec<String>,
    /// Why some of its work was not checked.
    pub unchecked: Vec<String>,
    /// The calls that it has made whose effects are not on record.
    pub opaque: BTreeSet<String>,
}

impl State {
    pub fn apply(&mut self, record: &Record) {
        match &record.event {
            Event::Process(process) => self.process = process.clone(),
            Event::Device(device) => _ = self.devices.insert(device.ordinal, device.clone()),
            Event::Object(object) => self.objects.push(object.clone()),
            Event::Stack(stack) => _ = self.stacks.insert(stack.id, stack.clone()),
            Event::Module { id, image } => _ = self.modules.insert(*id, image.clone()),
            Event::Kernel(kernel) => _ = self.kernels.insert(kernel.id, kernel.clone()),
            Event::Symbol(symbol) => {
                self.symbols.insert((symbol.module, symbol.name.clone()), symbol.clone());
            }
            Event::Stream(stream) => _ = self.streams.insert(stream.id, stream.clone()),
            Event::Allocation(allocation) => {
                let life = AllocationLifetime {
                    allocation: allocation.clone(),
                    made: record.moment(),
                    freed: None,
                };
                self.allocations.insert(allocation.id, life);
                let tally = &mut self.tally;
                if allocation.guarded {
                    tally.guarded = tally.guarded.saturating_add(1);
                } else if allocation.kind != MemoryKind::Pinned {
                    tally.unguarded = tally.unguarded.saturating_add(1);
                    tally.unguarded_bytes = tally.unguarded_bytes.saturating_add(allocation.size);
                }
            }
            Event::Free { id, .. } => {
                if let Some(life) = self.allocations.get_mut(id) {
                    life.freed = Some(record.moment());
                }
            }
            Event::Graph(graph) => {
                self.graph_work.remove(&graph.id);
                self.graphs.insert(graph.id, graph.clone());
            }
            Event::GraphWork(work) => _ = self.graph_work.insert(work.graph, work.clone()),
            Event::Grant(it) => _ = self.grants.insert((it.memory, it.user), it.allowed),
            Event::Limit { device, limit, value } => {
                self.limits.insert((*device, *limit), *value);
            }
            Event::Launch(launch) => self.launches = self.launches.max(launch.id.0),
            Event::GraphLaunch(launch) => {
                let end = launch.first.0.saturating_add(launch.count.into());
                self.launches = self.launches.max(end.saturating_sub(1));
            }
            Event::Dropped(dropped) => {
                (self.launches, self.tally) = (dropped.launches, dropped.tally)
            }
            Event::Opaque { call } => _ = self.opaque.insert(call.clone()),
            Event::Annotation(_) => self.has_annotations = true,
            Event::Texture(handle) => _ = self.textures.insert(*handle),
            Event::TextureObject(object) => {
                self.texture_objects.insert(object.handle, object.clone());
            }
            Event::Gap(gap) if !self.gaps.contains(gap) => self.gaps.push(gap.clone()),
            Event::Unchecked(why) if !self.unchecked.contains(why) => {
                self.unchecked.push(why.clone())
            }
            _ => {}
        }
    }
}

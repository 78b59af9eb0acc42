//! What the program did, as far as it bears on one failure.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{AddressMap, BadCall};
use crate::code::ptx::{Signature, SourceLine};
use crate::cuda::HostAddr;
use crate::cuda::{CuResult, DeviceAddr};
use crate::symbols::Frame;
use crate::trace::{
    AllocationId, Attempt, Clock, Device, Event, Failure, GraphId, Kernel, KernelCall, KernelId,
    LaunchId, MemoryKind, ModuleId, Moment, Process, Record, Seq, Span, StackId, StreamId,
};

/// Where variables whose address the program never asked for are imagined to be. Neither the
/// driver nor the kernel places anything here.
const IMAGINED: Range<u64> = 0x1800_0000_0000..0x2800_0000_0000;
const IMAGINED_GAP: u64 = 1 << 28;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Case {
    pub process: Process,
    /// The first suspect's.
    pub device: Device,
    /// The device of each suspect's stream, where that is another.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub other_devices: BTreeMap<StreamId, Device>,
    pub symptom: Symptom,
    /// Where the program ran into the symptom.
    pub seen: Moment,
    /// When, in nanoseconds since the Unix epoch.
    pub time: u64,
    /// The launches that may be to blame, oldest first. Replay narrows them to one.
    pub suspects: Vec<Launch>,
    /// All that may be to blame, if they were too many to be suspects one by one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub candidates: Option<Candidates>,
    pub buffers: Vec<Buffer>,
    /// Failed calls, and the latest copies, fills and launches that may have written the buffers.
    pub history: Vec<Record>,
    /// The copies and fills that the driver refused before the failure.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub bad_calls: Vec<BadCall>,
    /// The kernels in `history`.
    pub kernels: BTreeMap<KernelId, Signature>,
    /// The process's own memory when it failed.
    pub host_memory: Vec<HostRange>,
    pub stacks: BTreeMap<StackId, Vec<Frame>>,
    /// The source around each line that a report may quote, by file and line.
    pub sources: BTreeMap<String, BTreeMap<u32, String>>,
    /// What could not be recorded or captured.
    pub gaps: Vec<String>,
    /// The calls before the failure whose effects are not on record.
    #[serde(default)]
    pub opaque_calls: Vec<String>,
    /// Whether memory was dropped on purpose.
    #[serde(default)]
    pub shrunk: bool,
    /// The only blocks that a replay runs, by their linear index; empty for all.
    #[serde(default)]
    pub blocks: Vec<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Candidates {
    pub first: LaunchId,
    pub last: LaunchId,
    pub count: u64,
    /// The oldest that is no suspect, and repeats none.
    pub first_left_out: Option<LaunchId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Symptom {
    /// A kernel died. `call` returned the error, unless the program never asked.
    Fault {
        call: Option<String>,
        error: CuResult,
    },
    /// The driver refused the launch.
    Refused {
        call: String,
        error: CuResult,
    },
    /// The launch call was given an argument slot that cannot be read.
    BadSlot {
        parameter: u32,
        slot: u64,
    },
    HostAccess {
        address: DeviceAddr,
        write: bool,
    },
    /// The launch raised no error: `--capture` chose it, or it has been changed since it ran.
    Healthy,
    FailedCall(Box<BadCall>),
    /// `--guard` found this byte changed, in the padding of a buffer that has no guard page.
    Overwritten {
        buffer: AllocationId,
        address: DeviceAddr,
    },
}

impl Symptom {
    /// Whether a kernel started, so that a replay has something to repeat.
    pub fn ran(&self) -> bool {
        self.is_a_kernels_doing() || *self == Self::Healthy
    }

    /// Whether it shows that some kernel went wrong, and leaves it to replays to say which.
    pub fn is_a_kernels_doing(&self) -> bool {
        matches!(self, Self::Fault { .. } | Self::Overwritten { .. })
    }

    pub fn error(&self) -> Option<CuResult> {
        match self {
            Self::Fault { error, .. } | Self::Refused { error, .. } => Some(*error),
            Self::FailedCall(bad) => Some(bad.error),
            Self::BadSlot { .. }
            | Self::HostAccess { .. }
            | Self::Healthy
            | Self::Overwritten { .. } => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    pub id: LaunchId,
    pub made: Moment,
    pub stream: StreamId,
    pub kernel: Kernel,
    pub signature: Signature,
    /// Where the kernel is defined.
    pub source: Option<SourceLine>,
    pub call: KernelCall,
    pub node: Option<Node>,
    /// The stack for each thread in bytes.
    pub stack_limit: u64,
    /// The work that is sure to have finished before it starts.
    pub after: Clock,
    /// It may also wait for any work up to here, by means that the trace does not show.
    #[serde(default)]
    pub maybe_after: Seq,
    /// Whether an earlier launch from its module could have written the module's variables.
    pub follows_sibling: bool,
    /// Whether an argument equals the handle of one of the program's textures or surfaces.
    #[serde(default)]
    pub is_given_texture: bool,
    /// The launch before it in any stream. Nothing but copies and fills wrote memory after that.
    pub previous: Seq,
}

/// A launch's place in a graph.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Node {
    pub graph: GraphId,
    /// Among the graph's kernel nodes, from 0.
    pub index: u32,
    /// Where the node got its arguments.
    pub stack: Option<StackId>,
}

impl Launch {
    /// The parameter buffer at the signature's length, with zeros where the host wrote nothing.
    pub fn params(&self) -> Vec<u8> {
        let mut params = self.call.buffer.clone();
        params.resize(self.signature.size() as usize, 0);
        params
    }

    /// Moves each argument to where the signature has it. The driver aligns a tensor map within
    /// the GPU's constant bank, and not within the buffer, so its offsets vary with the GPU.
    pub fn in_signatures_layout(mut self) -> Self {
        let (drivers, own) = (&self.kernel.layout, Vec::from_iter(self.spans()));
        let is_whole = |span: &Span| self.call.buffer.len() >= span.range().end;
        let same_sizes = drivers.iter().map(|span| span.size).eq(own.iter().map(|span| span.size));
        if *drivers != own && same_sizes && drivers.iter().all(is_whole) {
            let mut buffer = vec![0; own.iter().map(|span| span.range().end).max().unwrap_or(0)];
            for (from, to) in drivers.iter().zip(own) {
                buffer[to.range()].copy_from_slice(&self.call.buffer[from.range()]);
            }
            self.call.buffer = buffer;
        }
        self
    }

    /// Where it got its arguments: for a graph's kernel, where the node was captured or set.
    pub fn origin(&self) -> Option<StackId> {
        self.node.as_ref().and_then(|node| node.stack).or(self.made.stack)
    }

    /// These bytes of the buffer as an unsigned number.
    pub fn value(&self, span: Span) -> u64 {
        let bytes = self.call.buffer.iter().skip(span.offset as usize);
        bytes.take(span.size.min(8) as usize).rfold(0, |value, &byte| value << 8 | u64::from(byte))
    }

    pub fn spans(&self) -> impl Iterator<Item = Span> + Clone {
        self.signature.params.iter().map(|param| Span { offset: param.offset, size: param.size })
    }
}

/// An allocation or a module's variable.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Buffer {
    pub id: AllocationId,
    pub address: DeviceAddr,
    pub size: u64,
    pub kind: BufferKind,
    pub guarded: bool,
    pub made: Moment,
    pub freed: Option<Moment>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum BufferKind {
    Allocation(MemoryKind),
    /// If the program never asked for its address, cufault has made one up.
    Variable {
        module: ModuleId,
        symbol: String,
    },
}

impl Buffer {
    pub fn range(&self) -> Range<u64> {
        self.address.0..self.address.0.saturating_add(self.size)
    }

    pub fn offset_of(&self, address: u64) -> i64 {
        address.wrapping_sub(self.address.0) as i64
    }

    pub fn is_live_at(&self, seq: Seq) -> bool {
        self.made.seq <= seq && self.freed.is_none_or(|freed| freed.seq > seq)
    }

    pub fn variable(&self) -> Option<&str> {
        match &self.kind {
            BufferKind::Variable { symbol, .. } => Some(symbol),
            BufferKind::Allocation(_) => None,
        }
    }

    pub fn is_imagined(&self) -> bool {
        self.variable().is_some() && IMAGINED.contains(&self.address.0)
    }

    pub fn is_variable_of(&self, launch: &Launch) -> bool {
        matches!(self.kind, BufferKind::Variable { module, .. } if Some(module) == launch.kernel.module)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HostRange {
    pub range: Range<HostAddr>,
    /// As in "the host's heap".
    pub name: String,
}

impl Case {
    /// A case with no launch, buffer or history yet.
    pub fn new(
        process: Process,
        device: Device,
        symptom: Symptom,
        seen: Moment,
        time: u64,
    ) -> Self {
        let (suspects, buffers, history, kernels, host_memory, stacks, sources, gaps) =
            Default::default();
        Self {
            process,
            device,
            symptom,
            seen,
            time,
            suspects,
            buffers,
            history,
            kernels,
            host_memory,
            stacks,
            sources,
            gaps,
            opaque_calls: Vec::new(),
            other_devices: BTreeMap::new(),
            candidates: None,
            bad_calls: Vec::new(),
            shrunk: false,
            blocks: Vec::new(),
        }
    }

    /// Gives it an id above `after`, and makes up an address if the program never asked for one.
    pub fn add_variable(
        &mut self,
        after: AllocationId,
        kind: BufferKind,
        size: u64,
        address: Option<DeviceAddr>,
    ) -> AllocationId {
        let id = AllocationId(after.max(self.buffers.last().map_or(after, |last| last.id)).0 + 1);
        let ends = self.buffers.iter().map(|buffer| buffer.range().end);
        let last = ends.filter(|end| IMAGINED.contains(end)).max().unwrap_or(IMAGINED.start);
        let address = address.unwrap_or(DeviceAddr((last / IMAGINED_GAP + 2) * IMAGINED_GAP));
        let made = Moment::default();
        self.buffers.push(Buffer { id, address, size, kind, guarded: false, made, freed: None });
        id
    }

    /// The launch that failed, or the first suspect.
    pub fn launch(&self) -> Option<&Launch> {
        self.suspects.first()
    }

    /// The point in the log at which buffers count as live or freed.
    pub fn now(&self) -> Seq {
        self.launch().map_or(self.seen.seq, |launch| launch.made.seq)
    }

    pub fn buffer(&self, id: AllocationId) -> Option<&Buffer> {
        self.buffers.iter().find(|buffer| buffer.id == id)
    }

    pub fn live(&self) -> impl Iterator<Item = &Buffer> + Clone {
        self.buffers.iter().filter(|buffer| buffer.is_live_at(self.now()))
    }

    /// The live buffer that `pointer` is in, or else just past the end of.
    pub fn live_at(&self, pointer: u64) -> Option<&Buffer> {
        let inside = self.live().find(|buffer| buffer.range().contains(&pointer));
        inside.or_else(|| self.live().find(|buffer| buffer.range().end == pointer))
    }

    /// The buffer that last held `pointer`, if no live one does.
    pub fn freed_at(&self, pointer: u64) -> Option<&Buffer> {
        let earlier = self.buffers.iter().filter(|buffer| buffer.made.seq <= self.now());
        let holders = earlier.filter(|buffer| buffer.range().contains(&pointer));
        holders.max_by_key(|buffer| buffer.made.seq).filter(|last| !last.is_live_at(self.now()))
    }

    pub fn host_at(&self, pointer: u64) -> Option<&HostRange> {
        self.host_memory.iter().find(|host| host.range.contains(&HostAddr(pointer)))
    }

    pub fn address_map(&self) -> AddressMap {
        AddressMap::new(self.buffers.iter().map(|buffer| (buffer.range(), buffer.id)))
    }

    /// The buffers that the symptom and the refused calls name.
    pub fn named_buffers(&self) -> Vec<AllocationId> {
        let mut named = Vec::new();
        let mut calls: Vec<_> = self.bad_calls.iter().collect();
        match &self.symptom {
            Symptom::HostAccess { address, .. } => named.extend(self.address_map().near(address.0)),
            Symptom::Overwritten { buffer, .. } => named.push(*buffer),
            Symptom::FailedCall(bad) => calls.push(bad),
            _ => {}
        }
        named.extend(calls.iter().filter_map(|bad| Some(bad.buffer.as_ref()?.id)));
        named
    }

    /// The calls that failed before the launch, oldest first.
    pub fn failures(&self) -> impl DoubleEndedIterator<Item = (Moment, &Failure)> {
        let earlier = self.history.iter().filter(|record| record.seq < self.now());
        earlier.filter_map(|record| match &record.event {
            Event::Failure(failure) => Some((record.moment(), failure)),
            _ => None,
        })
    }

    /// The last module that failed to load, if the launch has no module of its own.
    pub fn refused_module(&self) -> Option<ModuleId> {
        self.launch().filter(|launch| launch.kernel.name.is_empty())?;
        self.failures().rev().find_map(|(_, failure)| match failure.attempt {
            Attempt::Load { module, .. } => Some(module),
            _ => None,
        })
    }
}

//! What the program did, as far as it bears on one failure.

mod buffer;
mod checking;
mod good_launch;
mod heap;
mod launch;
mod library_call;
mod lineage;
mod parent;
mod pool;
mod tensor;

use std::collections::BTreeMap;
use std::ops::Range;

pub use buffer::{Buffer, BufferKind, Closed, Release};
use buffer::{SYNTHETIC_ADDRESSES, SYNTHETIC_GAP};
pub use checking::{Checking, Conflict, Ignored, Leak, OtherWork};
pub use good_launch::{Change, GoodLaunch, Part, Streak, Target};
pub use heap::{DeviceHeap, HeapCall, HeapRun};
pub use launch::{Forward, Launch, Node};
pub use library_call::{LibraryArgument, LibraryCall, LibraryValue};
pub use lineage::{Ancestor, Census, Holds, Lineage, Work};
pub use parent::{Launcher, Parent};
pub use pool::{Pool, PoolTensor};
pub use tensor::Tensor;

use super::{Action, AddressMap, BadCall, StaleTransfer};
use crate::code::ptx::{Signature, SourceLine};
use crate::cuda::{CuResult, DeviceAddr, HostAddr};
use crate::finding::{Cause, Encoding, Scalar};
use crate::symbols::Frame;
use crate::trace::{
    AllocationId, Attempt, Device, Event, Failure, KernelId, LaunchId, ModuleId, Moment, Process,
    Record, Seq, StackId, StreamId,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Case {
    pub process: Process,
    /// The first suspect's.
    pub device: Device,
    /// The device of each suspect's stream, where that is another.
    pub other_devices: BTreeMap<StreamId, Device>,
    pub symptom: Symptom,
    /// Where the program ran into the symptom.
    pub seen: Moment,
    /// When, in nanoseconds since the Unix epoch.
    pub time: u64,
    /// The launches that may be to blame, oldest first. Replay narrows them to one.
    pub suspects: Vec<Launch>,
    /// The range of launches that may be to blame, if they were too many for `suspects` to hold.
    pub candidates: Option<Candidates>,
    pub buffers: Vec<Buffer>,
    pub pool: Pool,
    pub lineage: Lineage,
    /// Earlier launches that may have computed the suspects' indexes and pointers, oldest first. A
    /// case that is about one launch has none.
    pub upstream: Vec<Launch>,
    /// Failed calls, the latest copies, fills and launches that may have written the buffers, the
    /// copies that were to fetch them afterwards, and the latest encodings of tensor maps.
    pub history: Vec<Record>,
    /// For some buffers, the last record at which `history` has all that may have written them.
    pub followed: BTreeMap<AllocationId, Seq>,
    /// The copies and fills that the driver refused before the failure.
    pub bad_calls: Vec<BadCall>,
    pub stale_transfer: Option<StaleTransfer>,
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
    pub opaque_calls: Vec<String>,
    /// Whether memory was dropped on purpose.
    pub shrunk: bool,
    /// The only blocks that a replay runs, by their linear index; empty for all.
    pub blocks: Vec<u64>,
    /// Set if the launch raised no error, and a check found it wrong.
    pub checking: Option<Checking>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Candidates {
    pub first: LaunchId,
    pub last: LaunchId,
    pub count: u64,
    /// The oldest that was left out of the suspects for lack of room, and not as a repeat.
    pub first_left_out: Option<LaunchId>,
}

#[derive(Clone, Debug, PartialEq)]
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
    /// The launch raised no error, but the host's value for a parameter has another type.
    Mistyped {
        parameter: u32,
        given: Scalar,
        /// Machine code need not say more than a parameter's size.
        declared: Option<Encoding>,
    },
    HostAccess {
        address: DeviceAddr,
        write: bool,
    },
    /// The launch raised no error: `--capture` or a check chose it, or it has been changed since it ran.
    Healthy,
    FailedCall(Box<BadCall>),
    /// `--guard` found this byte changed, in the padding of a buffer that has no guard page.
    Overwritten {
        buffer: AllocationId,
        address: DeviceAddr,
    },
    /// The launch had not finished when the program was stopped.
    Interrupted,
    Unordered(Box<Conflict>),
    /// `Case::seen` is the latest of the allocations.
    Leak(Leak),
}

impl Symptom {
    /// Whether a kernel started, so that a replay has something to repeat.
    pub fn ran(&self) -> bool {
        self.is_caused_by_a_kernel() || matches!(self, Self::Healthy | Self::Interrupted)
    }

    /// Whether a running kernel caused it. Replays then find out which one.
    pub fn is_caused_by_a_kernel(&self) -> bool {
        matches!(self, Self::Fault { .. } | Self::Overwritten { .. })
    }

    pub fn error(&self) -> Option<CuResult> {
        match self {
            Self::Fault { error, .. } | Self::Refused { error, .. } => Some(*error),
            Self::FailedCall(bad) => Some(bad.error),
            Self::BadSlot { .. }
            | Self::Mistyped { .. }
            | Self::HostAccess { .. }
            | Self::Healthy
            | Self::Interrupted
            | Self::Unordered(_)
            | Self::Leak(_)
            | Self::Overwritten { .. } => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct HostRange {
    pub range: Range<HostAddr>,
    /// As in "the host's heap".
    pub name: String,
}

impl HostRange {
    pub const STACK: &str = "the host's stack";
    pub const HEAP: &str = "the host's heap";
    pub const ANONYMOUS: &str = "host memory";

    pub fn is_file(&self) -> bool {
        ![Self::STACK, Self::HEAP, Self::ANONYMOUS].contains(&self.name.as_str())
    }
}

impl Case {
    /// Through how many launches a bad value is followed.
    pub const DEEPEST_UPSTREAM: usize = 3;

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
            followed: BTreeMap::new(),
            opaque_calls: Vec::new(),
            other_devices: BTreeMap::new(),
            candidates: None,
            bad_calls: Vec::new(),
            stale_transfer: None,
            shrunk: false,
            blocks: Vec::new(),
            checking: None,
            pool: Pool::default(),
            lineage: Lineage::default(),
            upstream: Vec::new(),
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
        let last = ends
            .filter(|end| SYNTHETIC_ADDRESSES.contains(end))
            .max()
            .unwrap_or(SYNTHETIC_ADDRESSES.start);
        let address = address.unwrap_or(DeviceAddr((last / SYNTHETIC_GAP + 2) * SYNTHETIC_GAP));
        self.buffers.push(Buffer::new(id, address, size, kind));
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

    /// The buffers that the launch's device has. A replay has no others.
    pub fn live(&self) -> impl Iterator<Item = &Buffer> + Clone {
        self.buffers.iter().filter(|it| it.is_live_at(self.now()) && !self.is_foreign(it))
    }

    /// Whether it is another device's, and closed to the launch's. A graph's kernel may run on any.
    fn is_foreign(&self, buffer: &Buffer) -> bool {
        buffer.closed.as_ref().is_some_and(|closed| closed.to.contains(&self.device.ordinal))
            && self.launch().is_some_and(|launch| launch.node.is_none())
    }

    /// The buffers that exist, and that the launch's device has no access to.
    pub fn foreign(&self) -> impl Iterator<Item = &Buffer> {
        self.buffers.iter().filter(|it| it.is_live_at(self.now()) && self.is_foreign(it))
    }

    pub fn foreign_at(&self, pointer: u64) -> Option<&Buffer> {
        self.foreign().find(|buffer| buffer.range().contains(&pointer))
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
        let stale = self.stale_transfer.iter();
        named.extend(stale.flat_map(|stale| [stale.buffer].into_iter().chain(stale.successor)));
        named
    }

    /// Given that the launch goes out of bounds, whether that is also what another failure is about.
    pub fn accounts_for(&self, other: &Self) -> bool {
        let Some(launch) = self.launch().filter(|_| self.checking.is_some()) else { return false };
        let is_given = |buffer: &Buffer| {
            super::words(&launch.call.buffer, 8).any(|(_, word)| buffer.range().contains(&word))
        };
        match &other.symptom {
            Symptom::Overwritten { .. } => true,
            Symptom::FailedCall(bad) => {
                let is_later = bad.made.seq > launch.made.seq && bad.operand.action != Action::Free;
                self.bad_calls.contains(bad)
                    || is_later && bad.buffer.as_ref().is_some_and(is_given)
            }
            _ => false,
        }
    }

    /// Whether one of the rules silences a finding of this cause, at these lines of the kernel.
    pub fn is_ignored<'a>(
        &'a self,
        rules: &[Ignored],
        cause: Cause,
        lines: &[&'a SourceLine],
    ) -> bool {
        let host = self.frame(self.origin()).and_then(|it| Some((it.file.as_deref()?, it.line?)));
        let lines = || lines.iter().map(|it| (it.file.as_str(), it.line)).chain(host);
        let kernel = self.launch().map(|launch| launch.signature.name.as_str());
        rules.iter().any(|rule| rule.matches(kernel, cause, lines()))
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

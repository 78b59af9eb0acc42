//! The stored form of a case.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::checking::{Checking, Conflict, Leak};
use super::convert::{Stored, stored};
use super::scalar::{Encoding, Scalar};
use crate::code::ptx;
use crate::cuda::{CuResult, DeviceAddr, Dim3, HostAddr, Shape};
use crate::trace::{
    AllocationId, BlockSource, Clock, Device, GraphId, Kernel, KernelCall, KernelId, LaunchId,
    MemoryKind, ModuleId, Moment, Process, Record, Seq, StackId, StreamId, TensorLayout,
};
use crate::{capsule, symbols};

/// A long text. As one string it would take many times its size from the reader's allowance.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Lines(Vec<String>);

impl Stored for Lines {
    type Working = Arc<str>;

    fn store(text: &Arc<str>) -> Self {
        Self(text.split('\n').map(String::from).collect())
    }

    fn load(self) -> Arc<str> {
        self.0.join("\n").into()
    }
}

stored! {
    struct Case for capsule::Case {
        process: Process,
        device: Device,
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        other_devices: BTreeMap<StreamId, Device>,
        symptom: Symptom,
        seen: Moment,
        time: u64,
        suspects: Vec<Launch>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        candidates: Option<Candidates>,
        buffers: Vec<Buffer>,
        #[serde(default)]
        pool: Pool,
        #[serde(default)]
        lineage: Lineage,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        upstream: Vec<Launch>,
        history: Vec<Record>,
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        followed: BTreeMap<AllocationId, Seq>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        bad_calls: Vec<BadCall>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        stale_transfer: Option<StaleTransfer>,
        kernels: BTreeMap<KernelId, Signature>,
        host_memory: Vec<HostRange>,
        stacks: BTreeMap<StackId, Vec<Frame>>,
        sources: BTreeMap<String, BTreeMap<u32, String>>,
        gaps: Vec<String>,
        #[serde(default)]
        opaque_calls: Vec<String>,
        #[serde(default)]
        shrunk: bool,
        #[serde(default)]
        blocks: Vec<u64>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        checking: Option<Checking>,
    }

    struct Candidates for capsule::Candidates {
        first: LaunchId,
        last: LaunchId,
        count: u64,
        first_left_out: Option<LaunchId>,
    }

    enum Symptom for capsule::Symptom {
        Fault { call: Option<String>, error: CuResult },
        Refused { call: String, error: CuResult },
        BadSlot { parameter: u32, slot: u64 },
        Mistyped { parameter: u32, given: Scalar, declared: Option<Encoding> },
        HostAccess { address: DeviceAddr, write: bool },
        Healthy,
        FailedCall(call: Box<BadCall>),
        Overwritten { buffer: AllocationId, address: DeviceAddr },
        Interrupted,
        Unordered(conflict: Box<Conflict>),
        Leak(leak: Leak),
    }

    struct Launch for capsule::Launch {
        id: LaunchId,
        made: Moment,
        stream: StreamId,
        kernel: Kernel,
        signature: Signature,
        source: Option<SourceLine>,
        call: KernelCall,
        node: Option<Node>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        library: Option<LibraryCall>,
        stack_limit: u64,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        heap: Option<DeviceHeap>,
        after: Clock,
        #[serde(default)]
        maybe_after: Seq,
        follows_sibling: bool,
        #[serde(default)]
        is_given_texture: bool,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        textures: Vec<crate::trace::TextureObject>,
        previous: Seq,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        good: Option<GoodLaunch>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        lifted: Option<Lines>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        forward: Option<Forward>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        parent: Option<Parent>,
    }

    struct Parent for capsule::Parent {
        kernel: Kernel,
        signature: Signature,
        call: KernelCall,
        depth: u32,
        launcher: Launcher,
        written: Vec<AllocationId>,
        overrun: Option<AllocationId>,
        is_repeatable: bool,
    }

    struct Launcher for capsule::Launcher {
        name: String,
        shape: Shape,
        block: Dim3,
        thread: Dim3,
        source: Option<SourceLine>,
        formulas: BTreeMap<u32, String>,
    }

    struct DeviceHeap for capsule::DeviceHeap {
        size: u64,
        calls: Vec<HeapCall>,
        runs: Vec<HeapRun>,
        is_refilled: bool,
        #[serde(default)]
        is_followed: bool,
    }

    struct HeapCall for capsule::HeapCall { kernel: Kernel, call: KernelCall, stack: Option<StackId> }

    struct HeapRun for capsule::HeapRun { call: u32, first: LaunchId, last: LaunchId, count: u64 }

    struct Forward for capsule::Forward { stack: StackId, callers: u32 }

    struct GoodLaunch for capsule::GoodLaunch {
        first: LaunchId,
        last: LaunchId,
        count: u64,
        shape: Shape,
        params: Vec<u8>,
        targets: Vec<Target>,
        same_site: bool,
        was_suspect: bool,
        all: Streak,
        varied: Vec<(Part, Streak)>,
    }

    struct Target for capsule::Target {
        offset: u32,
        buffer: AllocationId,
        size: u64,
        start: u64,
        guarded: bool,
    }

    struct Streak for capsule::Streak { first: LaunchId, count: u64 }

    enum Part for capsule::Part { Word(offset: u32), Grid, Block, Shared }

    struct Node for capsule::Node {
        graph: GraphId,
        index: u32,
        stack: Option<StackId>,
        #[serde(default)]
        writes_before: u32,
        #[serde(default)]
        is_conditional: bool,
        #[serde(default)]
        may_set_condition: bool,
    }

    struct LibraryCall for capsule::LibraryCall { function: String, arguments: Vec<LibraryArgument> }

    struct LibraryArgument for capsule::LibraryArgument { name: String, value: LibraryValue }

    enum LibraryValue for capsule::LibraryValue {
        Pointer(pointer: u64),
        Address(address: u64),
        Integer(number: i64),
        Operation(code: u32),
        DataType(code: u32),
    }

    struct Signature for ptx::Signature { symbol: String, name: String, params: Vec<Param> }

    struct Param for ptx::Param {
        offset: u32,
        size: u32,
        ptx_type: Option<String>,
        source_type: Option<String>,
        name: Option<String>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        fields: Vec<Field>,
    }

    struct Field for ptx::Field { offset: u32, size: u32, path: String, source_type: Option<String> }

    struct SourceLine for ptx::SourceLine { file: String, line: u32 }

    struct Buffer for capsule::Buffer {
        id: AllocationId,
        address: DeviceAddr,
        size: u64,
        kind: BufferKind,
        guarded: bool,
        made: Moment,
        freed: Option<Moment>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        tensor: Option<Tensor>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        release: Option<Release>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        closed: Option<Closed>,
    }

    struct Closed for capsule::Closed { owner: u32, to: Vec<u32> }

    struct Release for capsule::Release {
        made: Moment,
        stream: Option<StreamId>,
        after: Clock,
        maybe_after: Seq,
    }

    struct Tensor for capsule::Tensor { name: Option<String>, layout: Option<TensorLayout>, offset: u64 }

    #[derive(Default)]
    struct Pool for capsule::Pool {
        tensors: Vec<PoolTensor>,
        complete_from: Seq,
        earlier: Vec<(LaunchId, Vec<Target>)>,
        segments: Vec<Buffer>,
    }

    struct PoolTensor for capsule::PoolTensor {
        buffer: Buffer,
        segment: AllocationId,
        source: Option<BlockSource>,
    }

    #[derive(Default)]
    struct Lineage for capsule::Lineage { buffers: BTreeMap<AllocationId, Ancestor>, steps: Vec<Work> }

    struct Ancestor for capsule::Ancestor {
        buffer: Buffer,
        holds: Holds,
        reused: Option<Seq>,
        is_followed_from_birth: bool,
    }

    enum Holds for capsule::Holds { Unknown, Flags, Integers, Floats(census: Census) }

    struct Census for capsule::Census { values: u64, nan: u64, infinite: u64, first: Option<u64> }

    struct Work for capsule::Work {
        seq: Seq,
        stream: StreamId,
        reads: Vec<AllocationId>,
        writes: Vec<AllocationId>,
        after: Clock,
        finished: bool,
    }

    enum BufferKind for capsule::BufferKind {
        Allocation(kind: MemoryKind),
        Variable { module: ModuleId, symbol: String },
    }

    struct HostRange for capsule::HostRange { range: Range<HostAddr>, name: String }

    struct Frame for symbols::Frame {
        function: Option<String>,
        file: Option<String>,
        line: Option<u32>,
        object: String,
        offset: u64,
        user: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        operator: Option<String>,
    }

    struct BadCall for capsule::BadCall {
        call: String,
        error: CuResult,
        made: Moment,
        times: u64,
        operand: Operand,
        flaw: Flaw,
        buffer: Option<Buffer>,
    }

    struct StaleTransfer for capsule::StaleTransfer {
        launch: Moment,
        stack: Option<StackId>,
        is_fill: bool,
        operand: Operand,
        buffer: AllocationId,
        successor: Option<AllocationId>,
        destination: Option<u64>,
    }

    struct Operand for capsule::Operand { action: Action, address: u64, size: u64 }

    enum Action for capsule::Action { Read, Write, Free }

    enum Flaw for capsule::Flaw { TooLong, Freed, Interior, OtherKind, Unallocated }
}

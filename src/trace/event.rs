//! The records of a trace.
//!
//! They are stored with postcard, which keeps no names: within a format version, a variant may be
//! added at the end of an enum and nothing else may change.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::ids::{AllocationId, ContextId, EventId, KernelId, ModuleId, Seq, StackId, StreamId};
use super::{
    Allocation, Copy, Fill, Grant, Graph, GraphLaunch, GraphWork, HostArgument, Kernel, Launch,
    LibraryCall, MapEncoding, Tensors,
};
use crate::cuda::{CuResult, DeviceAddr};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub seq: Seq,
    /// Nanoseconds since the Unix epoch.
    pub time: u64,
    /// The kernel's id of the calling thread.
    pub thread: u32,
    pub stack: Option<StackId>,
    pub event: Event,
}

/// Whatever an id names is on record before the id is used.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Event {
    /// The first record of a log.
    Process(Process),
    Device(Device),
    Object(Object),
    Stack(Stack),
    /// A module or library, on record before it is loaded.
    Module {
        id: ModuleId,
        image: Image,
    },
    Kernel(Kernel),
    /// The driver gave out the address of a module's variable.
    Symbol(Symbol),
    Stream(Stream),
    Allocation(Allocation),
    /// `stream` is set where the free is stream-ordered.
    Free {
        id: AllocationId,
        stream: Option<StreamId>,
    },
    Copy(Copy),
    Fill(Fill),
    Launch(Launch),
    /// An executable graph was made or changed; replaces an earlier record with its id.
    Graph(Graph),
    GraphLaunch(GraphLaunch),
    Order(Order),
    /// `cuCtxSetLimit` succeeded; `limit` is a `CUlimit`.
    Limit {
        device: u32,
        limit: u32,
        value: u64,
    },
    /// A call failed, and not because a kernel died.
    Failure(Failure),
    /// The first call to return a sticky error. `call` is `None` if the program never asked, and
    /// the shim saw the error as the program ended or gave up its context.
    Fault {
        call: Option<String>,
        error: CuResult,
    },
    /// The CPU touched device memory, live or freed. The stack begins at the faulting instruction.
    HostAccess {
        address: DeviceAddr,
        write: bool,
    },
    /// Something that the user should know was not recorded or not guarded.
    Gap(String),
    /// Most records before this one have been dropped, to keep a long run's log bounded.
    Dropped(Dropped),
    /// The driver gave out this handle for a texture or a surface, for the first time.
    Texture(u64),
    /// Why some of the process's work was not checked. Unlike a `Gap`, it keeps the run from passing.
    Unchecked(String),
    /// `--guard` found that the padding beside a buffer with no guard page has been written to.
    /// `address` is the changed byte nearest the buffer, and the padding was intact as of `since`.
    Overwritten {
        allocation: AllocationId,
        address: DeviceAddr,
        since: Seq,
    },
    /// A call whose effects are not on record: it may have written or mapped memory, or ordered work.
    Opaque {
        call: String,
    },
    /// The stream belongs to a context that shares its device with an older one. Any stream with no
    /// such record belongs to its device's oldest context.
    StreamContext {
        stream: StreamId,
        context: ContextId,
    },
    /// A context was destroyed or reset. The frees that have the same stack are its doing.
    ContextEnded,
    LibraryCall(LibraryCall),
    /// A part of what a framework knew of its tensors at the fault. These follow the `Fault`.
    Tensors(Tensors),
    /// What else the latest `Graph` with its id holds; replaces an earlier such record.
    GraphWork(GraphWork),
    Grant(Grant),
    /// Follows the `Texture` of its handle, unless it is of a mipmapped array.
    TextureObject(super::TextureObject),
    TensorMap(Box<MapEncoding>),
    /// The program asked for a handle by which another process can use the allocation here.
    Exported(DeviceAddr),
    /// Of the thread's next launch, if that is of this kernel.
    HostArguments {
        kernel: KernelId,
        arguments: Vec<HostArgument>,
    },
    Annotation(super::Annotation),
}

/// What the dropped records would have told.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dropped {
    /// For each stream, the last of its work that had finished.
    pub finished: Vec<(StreamId, Seq)>,
    /// Since the process began.
    pub launches: u64,
    pub tally: AllocationCounts,
}

/// How many allocations of device memory a process has made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AllocationCounts {
    pub guarded: u64,
    pub unguarded: u64,
    pub unguarded_bytes: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Process {
    pub host: String,
    pub pid: u32,
    pub command: Vec<String>,
    /// From the launcher's environment, under `torchrun`, `mpirun` or Slurm.
    pub rank: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Device {
    /// As this process numbers it.
    pub ordinal: u32,
    pub name: String,
    pub uuid: [u8; 16],
    /// 90 for sm_90.
    pub architecture: u32,
    /// 13000 for CUDA 13.0.
    pub driver: u32,
    /// Whether kernels may use ordinary host pointers.
    pub pageable_access: bool,
}

/// An executable or shared library that stacks may point into.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Object {
    pub file: FileStamp,
    pub start: u64,
    pub end: u64,
    /// An address in the process, less this, is the address in the file's own terms.
    pub bias: u64,
}

/// A file on disk, with enough to tell whether it has since been replaced.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FileStamp {
    pub path: PathBuf,
    pub size: u64,
    /// Nanoseconds since the Unix epoch.
    pub modified: u64,
}

impl FileStamp {
    pub fn of(path: PathBuf) -> std::io::Result<Self> {
        use std::os::unix::fs::MetadataExt;
        let file = path.metadata()?;
        let seconds = file.mtime() as u64;
        let modified = seconds.wrapping_mul(1_000_000_000).wrapping_add(file.mtime_nsec() as u64);
        Ok(Self { path, size: file.len(), modified })
    }
}

/// A host stack, innermost frame first, without the shim's own frames.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stack {
    pub id: StackId,
    /// Each address lies inside the call or the faulting instruction, so it can be looked up as is.
    pub native: Vec<u64>,
    pub python: Vec<PythonFrame>,
    pub thread_name: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PythonFrame {
    pub function: String,
    pub file: String,
    pub line: u32,
}

/// Where the bytes of a fatbin, cubin or PTX text are.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Image {
    /// Inside the program or one of its libraries, so recording it costs nothing.
    InFile { file: FileStamp, offset: u64, size: u64 },
    /// In the trace's `images` folder, named by this hash as 16 hex digits.
    Stored { hash: u64 },
    /// The pointer or the file could not be read.
    Missing,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Symbol {
    pub module: ModuleId,
    pub name: String,
    pub address: DeviceAddr,
    pub size: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stream {
    pub id: StreamId,
    pub device: u32,
    pub kind: StreamKind,
    /// Which word of the process's marks this stream writes. A word passes to a later stream only
    /// when all the work of the earlier one is known to have finished.
    pub mark: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StreamKind {
    /// A context's default stream, which waits for its blocking streams as they wait for it.
    Legacy,
    PerThread,
    Blocking,
    NonBlocking,
}

/// What orders work across streams. A wait by the host is on record once it has succeeded, and so
/// is a query that found the work done.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Order {
    RecordEvent {
        event: EventId,
        stream: StreamId,
    },
    StreamWaits {
        stream: StreamId,
        event: EventId,
    },
    /// `since` is the last record written before the wait began: later work is not covered.
    HostWaited {
        on: WaitTarget,
        since: Seq,
    },
    /// Later work may wait for any earlier work, by means that a trace cannot follow, such as a
    /// callback to the host. With `lasting`, the wait may also be for work that is yet to be queued.
    Untraced {
        lasting: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum WaitTarget {
    /// The oldest context on this device.
    Device(u32),
    Stream(StreamId),
    Event(EventId),
    Context(ContextId),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    /// The entry point, without a version or stream suffix.
    pub call: String,
    pub error: CuResult,
    pub attempt: Attempt,
}

/// What a failed call was meant to do. `left` is what the call left in the variable that should
/// have received its result, which a program that ignores the error goes on to use.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Attempt {
    Other,
    /// The launch, graph launch, copy or fill on record as `Seq`, which therefore never ran.
    Work(Seq),
    Allocate {
        size: u64,
        left: u64,
    },
    Load {
        module: ModuleId,
        left: u64,
    },
    /// Looking up a kernel or a variable in the module or library with this raw handle.
    LookUp {
        module: u64,
        name: String,
        left: u64,
    },
    /// Giving back the memory at this address.
    Free {
        address: u64,
    },
    /// Getting an address for memory that exists already: that at `about`, or else 0.
    Resolve {
        about: u64,
        left: u64,
    },
}

//! Records about kernels and their launches.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::memory::{Copy, Fill};
use super::{GraphId, KernelId, LaunchId, ModuleId, Seq, StackId, StreamId};
use crate::cuda::Shape;

/// A kernel, on record at its first launch, and again under a new id if an attribute changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Kernel {
    pub id: KernelId,
    /// The raw `CUfunction` or `CUkernel`.
    pub handle: u64,
    pub module: Option<ModuleId>,
    /// The symbol's name, still mangled; empty if the handle is no kernel's.
    pub name: String,
    /// Where the driver says that each parameter lies.
    pub layout: Vec<Span>,
    /// Each `CUfunction_attribute` that the program set, with its value.
    pub attributes: Vec<(u32, i32)>,
}

/// Some bytes of a parameter buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Span {
    pub offset: u32,
    pub size: u32,
}

impl Span {
    pub fn range(self) -> std::ops::Range<usize> {
        self.offset as usize..self.offset as usize + self.size as usize
    }

    pub fn contains(self, offset: u32) -> bool {
        offset.wrapping_sub(self.offset) < self.size
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.contains(other.offset) || other.contains(self.offset)
    }
}

/// Everything that the host says to start one kernel.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct KernelCall {
    pub kernel: KernelId,
    pub shape: Shape,
    /// The parameter buffer as the kernel receives it. Bytes that nothing wrote are zero.
    #[serde(with = "serde_bytes")]
    pub buffer: Vec<u8>,
    pub packing: Packing,
    /// As `cuLaunchKernelEx` takes them. A cooperative launch has the attribute that says so.
    pub attributes: Vec<LaunchAttribute>,
}

/// Who laid out the parameter buffer.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Packing {
    /// The driver, from `kernelParams`.
    Slots,
    /// As `Slots`, but the slot of this parameter held `slot`, which is no readable address.
    BadSlot { parameter: u32, slot: u64 },
    /// The program, as an `extra` buffer. `buffer` has the length that the program gave.
    Extra,
    /// The program, with `cuParamSet*`. `buffer` has the length given to `cuParamSetSize`, and
    /// these are the writes whose bytes still stand, oldest first.
    Legacy(Vec<ParamWrite>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ParamWrite {
    pub span: Span,
    pub stack: Option<StackId>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct LaunchAttribute {
    /// A `CUlaunchAttributeID`.
    pub id: u32,
    /// The first bytes of the `CUlaunchAttributeValue`; the rest are zero.
    #[serde(with = "serde_bytes")]
    pub value: Vec<u8>,
}

/// A launch, on record before it is made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    pub id: LaunchId,
    pub stream: StreamId,
    pub call: KernelCall,
    /// Whether a mark follows it: a write of the low 32 bits of this record's `Seq` to its
    /// stream's word. Marks may follow other records too, so a word can pass an unmarked launch.
    pub marked: bool,
}

/// What a slot of `kernelParams` pointed to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HostArgument {
    pub parameter: u32,
    /// The eight bytes there, whatever the parameter's size.
    pub bits: u64,
    pub holder: Holder,
}

/// What a number lies in on the host.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Holder {
    /// A Python object, by the name of its class.
    Object(String),
    /// The stack frame of the function that is at this instruction, `depth` bytes below its top.
    Frame { instruction: u64, depth: u64 },
}

/// The library's function inside which a launch was made. It is the record after that launch's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LibraryCall {
    pub launch: Seq,
    /// As the library exports it.
    pub function: Cow<'static, str>,
    /// The register or the word of the stack that held each argument.
    pub words: Vec<u64>,
}

/// The enabled kernel nodes of an executable graph, those of child graphs and conditional bodies included, in an order in
/// which they could run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Graph {
    pub id: GraphId,
    pub nodes: Vec<GraphNode>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GraphNode {
    pub call: KernelCall,
    /// Where it was captured, added or last updated.
    pub stack: Option<StackId>,
}

/// What an executable graph has besides kernels. The memory that it allocates and frees is on record
/// before and after each of its launches.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct GraphWork {
    pub graph: GraphId,
    /// Its enabled copy and fill nodes, in the same order as its kernels.
    pub transfers: Vec<TransferNode>,
    pub has_conditions: bool,
    /// The places of the kernels that lie in a conditional node's body, rising.
    pub conditional: Vec<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TransferNode {
    /// Its stream is not set. In a conditional body, nor is the value that it writes.
    pub transfer: NodeTransfer,
    /// Whether it reads and writes just `size` bytes, with no gaps between rows.
    pub is_unbroken: bool,
    pub kernels_before: u32,
    /// Where it was captured, added or last updated.
    pub stack: Option<StackId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum NodeTransfer {
    /// Its contents are those of its source when the graph is launched.
    Copy(Copy),
    Fill(Fill),
}

/// A launch of a graph, whose nodes take the `count` launch ids from `first` on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GraphLaunch {
    pub graph: GraphId,
    pub first: LaunchId,
    pub count: u32,
    pub stream: StreamId,
    pub marked: bool,
}

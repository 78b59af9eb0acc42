//! Instructions in the form in which they are run, with every name resolved.

use std::rc::Rc;

use super::fragment::{Fragment, Product};
use crate::code::CodeLoc;
use crate::code::ptx::{AccessKind, Space, Type};
use crate::cuda::Dim3;
use crate::finding::Relation;

/// The functions that a kernel can reach, by their numbers in the module.
pub struct DecodedKernel {
    pub routines: Vec<Option<Routine>>,
    /// The number of the kernel itself.
    pub entry: usize,
    /// Static and dynamic together.
    pub shared_size: u64,
    /// How many of those bytes, at the start, are the toolkit's.
    pub reserved_shared: u64,
    pub cluster: Dim3,
    /// The widest of its routines' scopes, and how many blocks must run together for that.
    pub scope: Scope,
    pub together: Dim3,
}

/// The threads that some code may wait for, or share memory with.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    #[default]
    Block,
    Cluster,
    Grid,
}

#[derive(Default)]
pub struct Routine {
    pub name: String,
    pub code: Vec<Inst>,
    /// The name of each register; empty for those that decoding added.
    pub registers: Vec<Rc<str>>,
    pub symbols: Vec<Symbol>,
    pub params: Vec<Passed>,
    pub returns: Vec<Passed>,
    /// Its `.local` variables, and the `.param` variables of its calls.
    pub frame_size: u64,
    pub frame_alignment: u32,
    /// Its `.local` variables alone.
    pub local_size: u64,
    pub scope: Scope,
}

/// A variable, or a constant distance into one.
pub struct Symbol {
    pub name: Rc<str>,
    pub space: Space,
    /// In local memory, from the start of the frame.
    pub address: u64,
    pub addend: i64,
    pub size: u64,
    pub alignment: u32,
    pub dynamic: bool,
}

/// One PTX instruction, or one part of an instruction that has several results.
pub struct Inst {
    pub op: Op,
    pub predicate: Option<Src>,
    pub ty: Type,
    /// The type of its operands, which in a conversion is not `ty`.
    pub reads: Type,
    pub dsts: Box<[Dst]>,
    pub srcs: Box<[Src]>,
    pub loc: CodeLoc,
    pub ordering: Ordering,
    /// A fence or an atomic whose promise is only to its own block.
    pub is_for_block: bool,
}

/// What an access promises to other threads.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Ordering {
    #[default]
    Weak,
    /// Volatile, relaxed or acquiring: it is meant to meet other threads' accesses.
    Strong,
    /// One half of an update that is taken to be atomic, to try a remedy.
    Atomic,
    /// Whoever sees it also sees what the thread did before.
    Release,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Src {
    Register(u32),
    /// The opposite of a predicate register.
    Not(u32),
    Constant(u64),
    Special(Special),
    /// The address of one of the routine's `symbols`.
    Symbol(u32),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Dst {
    pub register: u32,
    pub bits: u8,
}

/// A special register whose value is not known when decoding. The number is an axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Special {
    ThreadIdx(u8),
    BlockIdx(u8),
    BlockDim(u8),
    GridDim(u8),
    Lane,
    Warp,
    /// The lanes below, at and above this one.
    LaneMask([bool; 3]),
    /// Nanoseconds, shifted right by this much.
    Timer(u8),
}

pub type Eval = Box<dyn Fn([u64; 4]) -> u64>;

pub enum Op {
    /// The result depends on `srcs` alone.
    Compute(Eval, Meaning),
    /// `polls` marks a load with which a thread may be waiting for another.
    Load {
        from: Address,
        polls: bool,
    },
    Store {
        to: Address,
        volatile: bool,
    },
    /// `update` is given the old value and then the operands.
    Atomic {
        at: Address,
        update: Eval,
    },
    /// `cp.async`. `srcs` holds the number of bytes to read; the rest are filled with zeros.
    Copy {
        to: Address,
        from: Address,
        size: u32,
    },
    /// `srcs` holds the number of bytes, and for a multicast the mask of the blocks that get them.
    Bulk(Box<BulkCopy>),
    /// `srcs` holds the coordinates, and for a multicast the mask of the blocks that get the box.
    Tensor(Box<TensorOp>),
    /// `srcs` holds a count of arrivals or bytes, or the phase that is waited for.
    Mbarrier {
        at: Address,
        action: MbarrierAction,
    },
    /// Arrives, unless it `waits`.
    ClusterBarrier {
        waits: bool,
    },
    /// `wmma.load` or `wmma.store`. `srcs` holds the stride, and then the registers that it stores.
    Fragment {
        tile: Address,
        fragment: Fragment,
        transposed: bool,
    },
    /// Faults as an access of the size of `dsts` would, and moves nothing.
    Probe {
        at: Address,
        kind: AccessKind,
    },
    /// `tex`. Here and in the next two, `srcs` holds the object's handle and then any coordinates.
    Fetch,
    /// A layer is its last coordinate.
    Surface(SurfaceOp),
    /// `txq` or `suq`.
    Measure(Dimension),
    Branch(usize),
    BranchTable(Box<[usize]>),
    /// `srcs` holds the function's address.
    Call {
        args: Box<[Passed]>,
        returns: Box<[Passed]>,
    },
    Return,
    Exit,
    Trap,
    /// Every write is seen at once, so it matters only to a search for races.
    Fence,
    /// Lets other threads run.
    Sleep,
    /// `srcs` holds the barrier's number, its thread count or 0, and a predicate to reduce.
    Barrier(BarrierKind),
    /// `srcs` ends in the mask of the lanes that take part, unless it is `unmasked`: then they are
    /// the lanes that arrive together.
    Warp {
        kind: WarpKind,
        unmasked: bool,
    },
    /// An instruction that the interpreter does not have. `dsts` is what it seems to write.
    Unsupported {
        what: String,
        effect: Effect,
    },
}

/// What an instruction that the interpreter lacks seems to do.
#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    Results,
    WritesMemory,
    /// It may access memory or branch, so nothing after it is known.
    Stops,
    /// It may write memory, and it signals an `mbarrier`.
    Signals,
}

/// A copy through a tensor map.
pub struct TensorOp {
    /// What it does to the tensor.
    pub kind: AccessKind,
    pub map: Address,
    pub rank: usize,
    /// A prefetch has no box in shared memory, and only a load has a barrier.
    pub shared: Option<Address>,
    pub barrier: Option<Address>,
    /// For a reduction: as in `Op::Atomic`, for each `CUtensorMapDataType`.
    pub updates: Vec<Option<Eval>>,
}

#[derive(Clone, Copy)]
pub struct SurfaceOp {
    pub kind: AccessKind,
    pub geometry: Geometry,
    /// As in `SurfaceAccess`.
    pub bytes: Option<u32>,
    /// What it does out of range. With neither, it clamps.
    pub traps: bool,
    pub gives_zero: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Geometry {
    /// How many coordinates it has, a layer included.
    pub rank: usize,
    pub is_layered: bool,
}

#[derive(Clone, Copy)]
pub enum Dimension {
    Width,
    Height,
    Depth,
    Layers,
}

pub struct BulkCopy {
    pub to: Address,
    pub from: Address,
    /// The `mbarrier` that counts its bytes.
    pub barrier: Option<Address>,
    /// For a reduction: as in `Op::Atomic`.
    pub update: Option<Eval>,
}

#[derive(Clone, Copy)]
pub enum MbarrierAction {
    Init,
    Invalidate,
    Expect,
    Complete,
    /// If it `drops` out, later phases expect that many fewer arrivals.
    Arrive {
        drops: bool,
    },
    Wait,
}

#[derive(Clone, Copy)]
pub struct Address {
    /// `None` for a generic address.
    pub space: Option<Space>,
    pub base: Src,
    pub offset: i64,
}

/// Where an argument or a result is.
#[derive(Clone, Copy)]
pub enum Passed {
    Value(Src),
    Frame { offset: u64, size: u64 },
}

/// What a computation does to integers, so that its result's origin can be worked out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Meaning {
    Opaque,
    /// As `Opaque`, unless the code is lifted: an integer becomes a float, as a divisor does.
    RoundedUp {
        from: Type,
    },
    Move,
    /// Adds a constant, as `cvta` does.
    Rebase,
    Add,
    Sub,
    Neg,
    Not,
    /// With a third operand, adds it.
    Multiply {
        wide: bool,
    },
    Shl,
    Shr,
    And,
    Or,
    Xor,
    Convert {
        from: Type,
    },
    Select,
    /// The relation holds between the operands, or between them `swapped`.
    Compare {
        relation: Relation,
        swapped: bool,
    },
    /// Joins its operands, lowest first.
    Pack,
    /// The piece of its operand, as wide as its type, that starts at byte `start` `of` so many.
    Part {
        start: u32,
        of: u32,
    },
    Named(&'static str),
}

#[derive(Clone, Copy, PartialEq)]
pub enum BarrierKind {
    Sync,
    Arrive,
    Count,
    All,
    Any,
}

#[derive(Clone, Copy, PartialEq)]
pub enum WarpKind {
    Sync,
    ActiveMask,
    Elect,
    ShuffleUp,
    ShuffleDown,
    ShuffleXor,
    ShuffleIndex,
    All,
    Any,
    Uniform,
    Ballot,
    MatchAny,
    MatchAll,
    Reduce(Reduction),
    /// `ldmatrix` or `stmatrix`.
    Matrices {
        transposed: bool,
    },
    /// `movmatrix`.
    Transpose,
    Product(Product),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Reduction {
    Add,
    Min,
    Max,
    And,
    Or,
    Xor,
}

impl Reduction {
    pub fn parse(name: &str) -> Option<Self> {
        Some(match name {
            "add" => Self::Add,
            "min" => Self::Min,
            "max" => Self::Max,
            "and" => Self::And,
            "or" => Self::Or,
            "xor" => Self::Xor,
            _ => return None,
        })
    }

    pub fn apply(self, ty: Type, a: u64, b: u64) -> u64 {
        match self {
            Self::Add => a.wrapping_add(b),
            Self::Min => ty.number(a).min(ty.number(b)) as u64,
            Self::Max => ty.number(a).max(ty.number(b)) as u64,
            Self::And => a & b,
            Self::Or => a | b,
            Self::Xor => a ^ b,
        }
    }
}

/// The low `bits` bits set.
pub fn mask(bits: impl Into<u32>) -> u64 {
    u64::MAX.checked_shr(64u32.saturating_sub(bits.into())).unwrap_or(0)
}

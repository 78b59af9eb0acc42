//! The hooks through which a run follows values, and decides what a fault means.

use super::ir::{Dst, Inst, Meaning, Op, Routine, Special, Symbol};
use super::launch::Stop;
use crate::code::ptx::{Access, AccessKind, Space, Type};
use crate::cuda::{CuResult, Dim3};
use crate::finding::{CopyFlaw, SurfaceAccess, ThreadFault};

/// What a register holds. `bits` has nothing set above the register's width.
#[derive(Clone, Debug, Default)]
pub struct Value<Origin> {
    pub bits: u64,
    pub origin: Origin,
}

/// An instruction as one thread runs it.
#[derive(Clone, Copy)]
pub struct At<'p> {
    pub block: Dim3,
    /// The thread's linear index in its block. The threads of any other blocks that run with the
    /// one that was asked for are numbered on from its last.
    pub thread: usize,
    pub routine: &'p Routine,
    pub pc: usize,
    pub inst: &'p Inst,
}

impl At<'_> {
    /// The type of one element in memory. A texture has its own idea of how wide that is.
    pub fn element_type(&self, access: Access) -> Type {
        match self.inst.op {
            Op::Fetch => Type { bits: 8 * access.element as u8, ..self.inst.ty },
            _ => self.inst.ty,
        }
    }
}

pub enum Halt {
    /// This thread goes no further; the others do.
    Thread,
    Launch(Stop),
    /// The tracker has seen all that it wanted.
    Satisfied,
}

impl Halt {
    pub fn unsupported(reason: String) -> Self {
        Self::Launch(Stop::Unsupported(reason))
    }
}

/// A thread's stack as a call is made.
pub struct Call<'p> {
    pub callee: &'p Routine,
    /// The calls that are open, this one included.
    pub depth: u32,
    /// A lower estimate of the bytes in use.
    pub stack: u64,
    pub overflows: bool,
}

/// The operands of a copy through a tensor map, as in `TensorCopy`.
pub struct Copying<Origin> {
    pub kind: AccessKind,
    pub space: Space,
    pub map_address: u64,
    pub map: Vec<u8>,
    pub base: Value<Origin>,
    pub coordinates: Vec<Value<Origin>>,
    /// The box's address in shared memory.
    pub shared: Option<Value<Origin>>,
}

/// Where threads meet. What one did before it arrived is seen by those that leave afterwards.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Gate {
    Warp,
    /// By its block's place in the group, and its number.
    Barrier(usize, usize),
    Cluster,
    /// An `mbarrier` or a flag, by its `Touch::place`.
    Memory(u64),
}

/// An access that has been made.
#[derive(Clone, Copy)]
pub struct Touch {
    pub access: Access,
    /// A number for its first byte that no byte of another block or space has.
    pub place: u64,
    /// For a load of less than a word of global memory, the word around it.
    pub word: Option<u32>,
}

impl Touch {
    /// Added to the places of shared memory.
    pub const SHARED: u64 = 1 << 63;

    pub fn in_shared(block: usize, offset: u64) -> u64 {
        Self::SHARED | (block as u64) << 32 | offset
    }
}

/// The defaults keep nothing.
pub trait Tracker<'p> {
    /// The default is the origin of a constant.
    type Origin: Clone + Default;
    /// A byte of shared or local memory. The default is one that nothing has written.
    type Byte: Clone + Default;
    /// Whether the launch is being examined, not run: origins matter, and `printf` is silent.
    const EXAMINES: bool;
    /// Whether it is to hear of `loaded`, `storing` and `met`, which take time to prepare.
    const WATCHES: bool = false;

    /// Stores a value in shared or local memory.
    fn split(value: &Value<Self::Origin>, into: &mut [Self::Byte]);
    /// Loads `dst` from shared or local memory, before any extension.
    fn join(&mut self, at: At<'p>, bytes: &[Self::Byte], dst: Dst) -> Value<Self::Origin>;

    /// The access failed. If the thread is to go on, gives the origin of what it loaded.
    fn refused(
        &mut self,
        at: At<'p>,
        access: Access,
        address: &Value<Self::Origin>,
        fault: CuResult,
    ) -> Result<Self::Origin, Halt>;
    /// The result is beyond the interpreter. `what` follows the location in a sentence.
    fn unsupported(&mut self, at: At<'p>, what: &str) -> Result<Self::Origin, Halt>;
    /// An assertion failed, or the thread trapped.
    fn failed(&mut self, at: At<'p>, thread: Dim3, fault: ThreadFault) -> Halt;
    fn called(&mut self, at: At<'p>, call: Call<'p>) -> Result<(), Halt>;

    /// A GPU would refuse this copy. `Ok` lets the thread go on.
    fn miscopied(
        &mut self,
        _at: At<'p>,
        _copy: &Copying<Self::Origin>,
        flaw: CopyFlaw,
    ) -> Result<(), Halt> {
        Err(Halt::Launch(Stop::Fault(flaw.error())))
    }

    /// A GPU would refuse this access to a surface. `Ok` lets the thread go on.
    fn missed_surface(
        &mut self,
        _at: At<'p>,
        _access: &SurfaceAccess<Value<Self::Origin>>,
        error: CuResult,
    ) -> Result<(), Halt> {
        Err(Halt::Launch(Stop::Fault(error)))
    }

    /// The origin of a texel's address: `base`, where the texture with this handle starts, plus
    /// each index times its step.
    fn texel(
        &mut self,
        _at: At<'p>,
        _handle: &Value<Self::Origin>,
        _base: u64,
        steps: &[(Value<Self::Origin>, u64)],
    ) -> Self::Origin {
        Self::mixed(steps.iter().map(|(index, _)| index.origin.clone()))
    }

    /// Whether a run that is no examination is to print nothing either.
    fn is_silent(&self) -> bool {
        false
    }

    fn returned(&mut self, _at: At<'p>) {}

    fn special(&mut self, _special: Special, _bits: u64) -> Self::Origin {
        Default::default()
    }

    fn symbol(&mut self, _symbol: &Symbol, _bits: u64) -> Self::Origin {
        Default::default()
    }

    fn computed(
        &mut self,
        _at: At<'p>,
        _meaning: Meaning,
        _args: &[Value<Self::Origin>],
        _bits: u64,
    ) -> Self::Origin {
        Default::default()
    }

    /// The origin of something that depends on `inputs` in a way that is not followed.
    fn mixed(_inputs: impl Iterator<Item = Self::Origin>) -> Self::Origin {
        Default::default()
    }

    fn is_unknown(_origin: &Self::Origin) -> bool {
        false
    }

    /// The origin of one element of a load from global memory or a parameter, given its offset in
    /// the access, its register and its bits.
    fn fetched(
        &mut self,
        _at: At<'p>,
        _access: Access,
        _address: &Value<Self::Origin>,
        _element: (u32, Dst, u64),
    ) -> Self::Origin {
        Default::default()
    }

    /// Values of these origins were stored in global memory.
    fn stored(&mut self, _access: Access, _values: &[Value<Self::Origin>]) {}

    /// What the thread does here depends on a value of this origin.
    fn decided(&mut self, _at: At<'p>, _origin: &Self::Origin) -> Result<(), Halt> {
        Ok(())
    }

    /// An access is about to be made. `Some` skips it, and gives the origin of what it loads.
    fn accessing(
        &mut self,
        _at: At<'p>,
        _access: Access,
        _address: &Value<Self::Origin>,
    ) -> Result<Option<Self::Origin>, Halt> {
        Ok(None)
    }

    /// These values have been read from memory.
    fn loaded(&mut self, _at: At<'p>, _touch: Touch, _values: &mut [Value<Self::Origin>]) {}

    fn storing(&mut self, _at: At<'p>, _touch: Touch, _values: &[Value<Self::Origin>]) {}

    /// The thread begins to wait at a barrier or for its warp, with these operands.
    fn waits(&mut self, _at: At<'p>, _offered: &[Value<Self::Origin>]) {}

    /// The first threads arrive at a gate, and then the second leave it.
    fn met(&mut self, _gate: Gate, _arrivals: &[usize], _departures: &[usize]) {}

    fn fenced(&mut self, _at: At<'p>) {}

    /// `malloc` hands out this memory, which another thread may have had before.
    fn allocated(&mut self, _block: std::ops::Range<u64>) {}

    /// The origin of what a shuffle gets from a lane that its mask names, and that has ended.
    fn absent(&mut self, _at: At<'p>, _lane: usize) -> Self::Origin {
        Default::default()
    }

    /// The threads that have not ended all wait for each other.
    fn deadlocked(&mut self) {}

    /// A thread has had its turn, in which it ran `steps` instructions and perhaps `ended`.
    fn ran(&mut self, _thread: usize, _steps: u32, _ended: bool) -> Result<(), Halt> {
        Ok(())
    }
}

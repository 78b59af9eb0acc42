//! A block and its threads, as they are between two instructions.

use std::collections::HashMap;

use super::children::Runtime;
use crate::code::CodeLoc;
use crate::cuda::Dim3;
use crate::interpreter::ir::{DecodedKernel, Dst, Inst, Routine, mask};
use crate::interpreter::launch::{Launch, Memory};
use crate::interpreter::tracker::{Tracker, Value};

pub(super) const WARP: usize = 32;

/// How many barriers a block has.
pub(super) const BARRIERS: usize = 16;

pub struct Machine<'p, T: Tracker<'p>> {
    pub(super) launch: &'p Launch<'p>,
    pub(super) kernel: &'p DecodedKernel,
    pub memory: &'p mut dyn Memory,
    pub tracker: T,
    /// The running block, and its shared memory.
    pub(super) block: Dim3,
    pub(super) shared: Vec<T::Byte>,
    /// The block that was asked for, then those that run with it; and which of them is running.
    pub(super) group: Vec<Block<T::Byte>>,
    pub(super) running: usize,
    /// What is at `GRID_WORKSPACE`.
    pub(super) workspace: [T::Byte; 8],
    /// By their block's place in `group`, and their address there.
    pub(super) mbarriers: HashMap<(usize, u64), Mbarrier>,
    /// How many phases they have completed in all.
    pub(super) phases: u64,
    /// An examination could not follow something that was done to one, so every wait succeeds.
    pub(super) signals_lost: bool,
    pub runtime: Runtime,
    /// Kept from block to block for their allocations.
    pub(super) threads: Vec<Thread<'p, T>>,
}

pub(super) struct Block<Byte> {
    pub(super) position: Dim3,
    /// Empty while it is the running block, whose shared memory is `Machine::shared`.
    pub(super) shared: Vec<Byte>,
    /// For each barrier, how many threads have arrived without waiting.
    pub(super) arrived: [u64; BARRIERS],
}

/// An `mbarrier`. Its 8 bytes are opaque to a kernel, so it is kept beside shared memory.
#[derive(Clone, Copy)]
pub(super) struct Mbarrier {
    pub(super) phase: u32,
    /// The arrivals that each phase starts out with, and those that this one still lacks.
    pub(super) expected: i64,
    pub(super) pending: i64,
    /// Negative where a copy has landed before it was announced.
    pub(super) bytes: i64,
}

/// A thread's waits that have failed one after another.
#[derive(Clone, Copy, Default)]
pub(super) struct VainWaits {
    pub(super) count: u32,
    /// `Machine::phases` when they began.
    pub(super) since: u64,
    /// The latest one's instruction.
    pub(super) at: Option<CodeLoc>,
}

impl VainWaits {
    pub(super) fn is_none(&self) -> bool {
        self.count == 0
    }
}

pub(super) struct Thread<'p, T: Tracker<'p>> {
    /// Its place among the threads of the whole group, by which a tracker knows it.
    pub(super) index: usize,
    /// Its linear index in the block.
    pub(super) number: usize,
    pub(super) position: Dim3,
    /// Its block's place in the group.
    pub(super) block: usize,
    pub(super) cluster_arrivals: u64,
    pub(super) vain_waits: VainWaits,
    /// What `cudaGetLastError` would return.
    pub(super) last_error: u32,
    pub(super) state: State,
    pub(super) frame: Frame<'p>,
    pub(super) callers: Vec<Frame<'p>>,
    pub(super) registers: Vec<Value<T::Origin>>,
    /// Local memory, as far as it has been touched.
    pub(super) stack: Vec<T::Byte>,
    /// The operands of the instruction at which it waits.
    pub(super) offered: Vec<Value<T::Origin>>,
}

#[derive(Clone, Copy)]
pub(super) struct Frame<'p> {
    pub(super) routine: &'p Routine,
    /// The next instruction.
    pub(super) pc: usize,
    /// Where its registers start in `Thread::registers`.
    pub(super) registers: usize,
    /// Where its variables start in local memory.
    pub(super) base: u64,
    /// Lower estimates of the stack that a GPU would have in use, and of recursion's part of that.
    pub(super) stack: u64,
    pub(super) recursion: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum State {
    Ready,
    AtBarrier,
    AtWarp,
    AtCluster,
    Ended,
}

impl<'p, T: Tracker<'p>> Thread<'p, T> {
    pub(super) fn set(&mut self, dst: Dst, bits: u64, origin: T::Origin) {
        self.registers[self.frame.registers + dst.register as usize] =
            Value { bits: bits & mask(dst.bits), origin };
    }

    /// Gives each result of `inst` an unknown value of this origin.
    pub(super) fn poison(&mut self, inst: &Inst, origin: &T::Origin) {
        inst.dsts.iter().for_each(|&dst| self.set(dst, 0, origin.clone()));
    }

    /// The instruction at which it waits.
    pub(super) fn waiting_at(&self) -> &'p Inst {
        &self.frame.routine.code[self.frame.pc - 1]
    }
}

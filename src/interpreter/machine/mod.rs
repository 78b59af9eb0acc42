//! Runs one block's threads, in a fixed order.
//!
//! A thread runs until it waits: at a barrier, for its warp, or by polling memory. So a run is
//! repeatable, and the thread that goes first depends on the others only where it has to.

mod barrier;
mod call;
mod matrix;
mod memory;
mod printf;
mod step;
mod warp;

use super::code::{Dst, Inst, Program, Routine, mask};
use super::tracker::{At, Halt, Tracker, Value};
use super::{Launch, Memory};
use crate::cuda::Dim3;

const WARP: usize = 32;

pub struct Machine<'p, T: Tracker<'p>> {
    launch: &'p Launch<'p>,
    program: &'p Program,
    memory: &'p mut dyn Memory,
    pub tracker: T,
    block: Dim3,
    shared: Vec<T::Byte>,
    /// For each barrier, how many threads have arrived without waiting.
    arrived: [u64; barrier::COUNT],
    /// Kept from block to block for their allocations.
    threads: Vec<Thread<'p, T>>,
}

struct Thread<'p, T: Tracker<'p>> {
    /// Its linear index in the block.
    number: usize,
    position: Dim3,
    state: State,
    frame: Frame<'p>,
    callers: Vec<Frame<'p>>,
    registers: Vec<Value<T::Origin>>,
    /// Local memory, as far as it has been touched.
    stack: Vec<T::Byte>,
    /// The operands of the instruction at which it waits.
    offered: Vec<Value<T::Origin>>,
}

#[derive(Clone, Copy)]
struct Frame<'p> {
    routine: &'p Routine,
    /// The next instruction.
    pc: usize,
    /// Where its registers start in `Thread::registers`.
    registers: usize,
    /// Where its variables start in local memory.
    base: u64,
    /// Lower estimates of the stack that a GPU would have in use, and of recursion's part of that.
    stack: u64,
    recursion: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Ready,
    AtBarrier,
    AtWarp,
    Ended,
}

impl<'p, T: Tracker<'p>> Thread<'p, T> {
    fn set(&mut self, dst: Dst, bits: u64, origin: T::Origin) {
        self.registers[self.frame.registers + dst.register as usize] =
            Value { bits: bits & mask(dst.bits), origin };
    }

    /// Gives each result of `inst` a value that means nothing.
    fn spoil(&mut self, inst: &Inst, origin: &T::Origin) {
        inst.dsts.iter().for_each(|&dst| self.set(dst, 0, origin.clone()));
    }

    /// The instruction at which it waits.
    fn waiting_at(&self) -> &'p Inst {
        &self.frame.routine.code[self.frame.pc - 1]
    }
}

impl<'p, T: Tracker<'p>> Machine<'p, T> {
    pub fn new(
        launch: &'p Launch<'p>,
        program: &'p Program,
        memory: &'p mut dyn Memory,
        tracker: T,
    ) -> Self {
        let (block, arrived) = Default::default();
        Self { launch, program, memory, tracker, block, shared: vec![], arrived, threads: vec![] }
    }

    /// Runs a block to its end. The other threads run only while `leader` waits.
    pub fn run_block(&mut self, block: Dim3, leader: Option<usize>) -> Result<(), Halt> {
        self.block = block;
        self.arrived = Default::default();
        self.shared.clear();
        self.shared.resize(self.program.shared_size as usize, T::Byte::default());
        let mut threads = std::mem::take(&mut self.threads);
        self.start(&mut threads);
        let result = self.schedule(&mut threads, leader);
        self.threads = threads;
        result
    }

    fn start(&self, threads: &mut Vec<Thread<'p, T>>) {
        let routine = self.program.routines[self.program.kernel].as_ref();
        let routine = routine.expect("a kernel reaches itself");
        let frame = Frame {
            routine,
            pc: 0,
            registers: 0,
            base: 0,
            stack: routine.local_size,
            recursion: 0,
        };
        let size = self.launch.shape.block;
        threads.extend((threads.len()..size.count() as usize).map(|number| Thread {
            number,
            position: size.position(number as u64),
            state: State::Ready,
            frame,
            callers: Vec::new(),
            registers: Vec::new(),
            stack: Vec::new(),
            offered: Vec::new(),
        }));
        for thread in threads {
            (thread.state, thread.frame) = (State::Ready, frame);
            thread.callers.clear();
            thread.stack.clear();
            thread.registers.clear();
            thread.registers.resize(routine.registers.len(), Value::default());
        }
    }

    fn schedule(
        &mut self,
        threads: &mut [Thread<'p, T>],
        leader: Option<usize>,
    ) -> Result<(), Halt> {
        let is_ready = |thread: &Thread<'p, T>| thread.state == State::Ready;
        loop {
            let mut turns = 0..threads.len();
            if let Some(leader) = leader {
                self.give_turn(&mut threads[leader])?;
                let first = leader / WARP * WARP;
                let warp = first..threads.len().min(first + WARP);
                if threads[leader].state == State::AtWarp
                    && threads[warp.clone()].iter().any(is_ready)
                {
                    turns = warp;
                }
            }
            for thread in &mut threads[turns] {
                if Some(thread.number) != leader {
                    self.give_turn(thread)?;
                }
            }
            threads.chunks_mut(WARP).try_for_each(|lanes| self.release_warp(lanes))?;
            self.release_barriers(threads);
            if !threads.iter().any(is_ready) {
                return match threads.iter().find(|thread| thread.state != State::Ended) {
                    None => Ok(()),
                    Some(stuck) => Err(Halt::unsupported(format!(
                        "PTX line {} waits for threads that never arrive",
                        stuck.waiting_at().line
                    ))),
                };
            }
        }
    }

    /// An examination has a budget, so it need not break into a loop that might never end.
    fn give_turn(&mut self, thread: &mut Thread<'p, T>) -> Result<(), Halt> {
        while thread.state == State::Ready && !self.turn(thread)? && T::EXAMINES {}
        Ok(())
    }

    fn at(&self, thread: &Thread<'p, T>, pc: usize) -> At<'p> {
        let routine = thread.frame.routine;
        At { block: self.block, thread: thread.number, routine, pc, inst: &routine.code[pc] }
    }
}

//! Runs a thread's instructions.

use std::sync::LazyLock;
use std::time::Instant;

use super::state::{Machine, State, Thread, WARP};
use crate::code::ptx::Space;
use crate::cuda::Dim3;
use crate::finding::ThreadFault;
use crate::interpreter::ir::{Effect, Op, Special, Src, mask};
use crate::interpreter::tracker::{At, Gate, Halt, Tracker, Value};

/// The most instructions in a turn, so that even a loop that waits on plain loads lets others run.
const LONGEST_TURN: u32 = 1 << 18;

/// How often a thread may poll memory before it is taken to be waiting for another.
const MOST_POLLS: u32 = 64;

/// What an instruction says about the thread's need of the others.
#[derive(PartialEq)]
pub enum Pace {
    Alone,
    Polls,
    Yields,
}

impl<'p, T: Tracker<'p>> Machine<'p, T> {
    /// Runs a thread for a while, and says whether it stopped of its own accord.
    pub(super) fn turn(&mut self, thread: &mut Thread<'p, T>) -> Result<bool, Halt> {
        // Not before now, since an examination seldom needs all of a block's threads.
        if thread.registers.is_empty() {
            thread.registers.resize(thread.frame.routine.registers.len(), Value::default());
        }
        let (mut steps, mut polls) = (0, 0);
        while steps < LONGEST_TURN && polls < MOST_POLLS {
            steps += 1;
            match self.step(thread) {
                Ok(Pace::Alone) => {}
                Ok(Pace::Polls) => polls += 1,
                Ok(Pace::Yields) => break,
                Err(Halt::Thread) => {
                    thread.state = State::Ended;
                    break;
                }
                Err(halt) => return Err(halt),
            }
        }
        self.tracker.ran(thread.index, steps, thread.state == State::Ended)?;
        Ok(steps < LONGEST_TURN)
    }

    #[inline]
    pub(super) fn step(&mut self, thread: &mut Thread<'p, T>) -> Result<Pace, Halt> {
        let at = self.at(thread, thread.frame.pc);
        let inst = at.inst;
        thread.frame.pc += 1;
        if let Some(predicate) = inst.predicate {
            let predicate = self.value(thread, predicate);
            if T::is_unknown(&predicate.origin)
                && matches!(inst.op, Op::Compute(..) | Op::Load { .. } | Op::Fetch)
            {
                thread.poison(inst, &predicate.origin);
                return Ok(Pace::Alone);
            }
            self.tracker.decided(at, &predicate.origin)?;
            if predicate.bits & 1 == 0 {
                return Ok(Pace::Alone);
            }
        }
        match &inst.op {
            Op::Compute(eval, meaning) => {
                let mut args: [Value<T::Origin>; 4] = Default::default();
                for (arg, &src) in args.iter_mut().zip(&inst.srcs) {
                    *arg = self.value(thread, src);
                }
                let dst = inst.dsts[0];
                let bits = eval([args[0].bits, args[1].bits, args[2].bits, args[3].bits]);
                let args = &args[..inst.srcs.len()];
                let origin = self.tracker.computed(at, *meaning, args, bits & mask(dst.bits));
                thread.set(dst, bits, origin);
            }
            Op::Load { from, polls } => return self.load(thread, at, *from, *polls),
            Op::Store { to, volatile } => return self.store(thread, at, *to, *volatile),
            Op::Atomic { at: address, update } => return self.atomic(thread, at, *address, update),
            Op::Copy { to, from, size } => self.copy(thread, at, [*to, *from], *size)?,
            Op::Fragment { tile, fragment, transposed } => {
                self.move_fragment(thread, at, *tile, *fragment, *transposed)?;
            }
            Op::Tensor(op) => self.tensor_copy(thread, at, op)?,
            Op::Bulk(copy) => self.bulk_copy(thread, at, copy)?,
            Op::Mbarrier { at: barrier, action } => {
                return self.mbarrier(thread, at, *barrier, *action);
            }
            Op::ClusterBarrier { waits: false } => {
                thread.cluster_arrivals += 1;
                self.tracker.met(Gate::Cluster, &[thread.index], &[]);
            }
            Op::ClusterBarrier { waits: true } => {
                thread.state = State::AtCluster;
                return Ok(Pace::Yields);
            }
            Op::Probe { at: address, kind } => self.probe(thread, at, *address, *kind)?,
            Op::Fetch => {
                let done = self.fetch_texel(thread, at);
                self.settle(thread, at, done)?;
            }
            Op::Surface(op) => {
                let done = self.access_surface(thread, at, *op);
                self.settle(thread, at, done)?;
            }
            Op::Measure(dimension) => {
                let done = self.measure(thread, at, *dimension);
                self.settle(thread, at, done)?;
            }
            Op::Branch(target) => thread.frame.pc = *target,
            Op::BranchTable(targets) => {
                let index = self.deciding(thread, at, inst.srcs[0])?;
                thread.frame.pc = *targets.get(index as usize).ok_or_else(|| {
                    Halt::unsupported(format!("{} has no target {index}", inst.loc))
                })?;
            }
            Op::Call { args, returns } => self.call(thread, at, args, returns)?,
            Op::Return => self.leave(thread, at)?,
            Op::Exit => return Err(Halt::Thread),
            Op::Trap => return Err(self.tracker.failed(at, thread.position, ThreadFault::Trap)),
            Op::Fence => self.tracker.fenced(at),
            Op::Sleep => return Ok(Pace::Yields),
            Op::Barrier(_) | Op::Warp { .. } => {
                let mut offered = std::mem::take(&mut thread.offered);
                offered.clear();
                offered.extend(inst.srcs.iter().map(|&src| self.value(thread, src)));
                let (state, participants) = match inst.op {
                    Op::Warp { unmasked: true, .. } => (State::AtWarp, &[][..]),
                    Op::Warp { .. } => (State::AtWarp, &offered[offered.len() - 1..]),
                    _ => (State::AtBarrier, &offered[..2]),
                };
                participants
                    .iter()
                    .try_for_each(|value| self.tracker.decided(at, &value.origin))?;
                self.tracker.waits(at, &offered);
                (thread.state, thread.offered) = (state, offered);
                return Ok(Pace::Yields);
            }
            Op::Unsupported { what, effect } => {
                let what = format!("has {what}, which the interpreter cannot run");
                let unknown = self.tracker.unsupported(at, &what)?;
                thread.poison(inst, &unknown);
                match effect {
                    Effect::Results => {}
                    Effect::Stops => self.tracker.decided(at, &unknown)?,
                    Effect::WritesMemory => self.shared.fill(T::Byte::default()),
                    Effect::Signals => {
                        self.shared.fill(T::Byte::default());
                        self.signals_lost = true;
                    }
                }
            }
        }
        Ok(Pace::Alone)
    }

    /// A value without which the thread cannot go on.
    pub(super) fn deciding(
        &mut self,
        thread: &Thread<'p, T>,
        at: At<'p>,
        src: Src,
    ) -> Result<u64, Halt> {
        let value = self.value(thread, src);
        self.tracker.decided(at, &value.origin).map(|()| value.bits)
    }

    #[inline]
    pub(super) fn value(&mut self, thread: &Thread<'p, T>, src: Src) -> Value<T::Origin> {
        let register = |number: u32| &thread.registers[thread.frame.registers + number as usize];
        match src {
            Src::Register(number) => register(number).clone(),
            Src::Not(number) => {
                let Value { bits, origin } = register(number).clone();
                Value { bits: !bits & 1, origin }
            }
            Src::Constant(bits) => Value { bits, origin: Default::default() },
            Src::Special(special) => {
                let bits = self.special(thread, special);
                Value { bits, origin: self.tracker.special(special, bits) }
            }
            Src::Symbol(number) => {
                let symbol = &thread.frame.routine.symbols[number as usize];
                let base = if symbol.space == Space::Local { thread.frame.base } else { 0 };
                let bits = base.wrapping_add(symbol.address).wrapping_add_signed(symbol.addend);
                Value { bits, origin: self.tracker.symbol(symbol, bits) }
            }
        }
    }

    fn special(&self, thread: &Thread<'p, T>, special: Special) -> u64 {
        static START: LazyLock<Instant> = LazyLock::new(Instant::now);
        let along = |Dim3 { x, y, z }, axis: u8| u64::from([x, y, z][usize::from(axis)]);
        let lane = (thread.number % WARP) as u8;
        match special {
            Special::ThreadIdx(axis) => along(thread.position, axis),
            Special::BlockIdx(axis) => along(self.block, axis),
            Special::BlockDim(axis) => along(self.launch.shape.block, axis),
            Special::GridDim(axis) => along(self.launch.shape.grid, axis),
            Special::Lane => lane.into(),
            Special::Warp => (thread.number / WARP) as u64,
            Special::LaneMask(wanted) => {
                let parts = [mask(lane), 1 << lane, mask(32u8) & !mask(lane + 1)];
                parts.iter().zip(wanted).map(|(part, wanted)| part * u64::from(wanted)).sum()
            }
            Special::Timer(shift) => START.elapsed().as_nanos() as u64 >> shift,
        }
    }
}

//! Shows that a thread will never leave the loop that it is in.
//!
//! A loop that is merely long must not be called endless. So this takes the registers on which the
//! loop's branches depend, and accepts only a proof: they come back to the same values, or they move
//! in steps that can never make the two sides of a test equal.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::state::{Machine, State, Thread};
use crate::finding::{Endlessness, Relation};
use crate::interpreter::ir::{Inst, Meaning, Op, Routine, Special, Src, mask};
use crate::interpreter::tracker::{At, Tracker};

/// How many instructions are followed to learn the loop, and then again to see it repeat.
const WINDOW: usize = 1 << 18;

/// The instructions of a loop on which its branches depend.
struct Slice<'p> {
    routine: &'p Routine,
    /// Every instruction that the loop ran.
    ran: BTreeSet<usize>,
    insts: BTreeMap<usize, &'p Inst>,
    registers: BTreeSet<u32>,
}

impl<'p, T: Tracker<'p>> Machine<'p, T> {
    /// For a thread that was stopped while it ran: why it never ends, at its exit test, and the
    /// origins of what that depends on.
    pub fn endless_loop(&mut self, index: usize) -> Option<(Endlessness, At<'p>, T::Origin)> {
        let mut threads = std::mem::take(&mut self.threads);
        let thread = threads.get_mut(index)?;
        let routine = thread.frame.routine;
        let mut ran = BTreeSet::new();
        for _ in 0..WINDOW {
            ran.insert(thread.frame.pc);
            self.step_alone(thread, routine)?;
        }
        let slice = Slice::new(routine, ran)?;
        let exit = slice.exit();
        let at = self.at(thread, exit.or(slice.ran.last().copied())?);
        let rounds = self.rounds(thread, &slice)?;
        let why = match period(&rounds) {
            Some(_) if slice.polls() => Endlessness::Waits,
            Some(_) if exit.is_none() => Endlessness::NoExit,
            Some(rounds) => {
                Endlessness::Repeats { rounds, compared: self.compared(thread, &slice) }
            }
            None => self.steps_over(thread, &slice, &rounds)?,
        };
        let values = slice.registers.iter().map(|&it| self.value(thread, Src::Register(it)).origin);
        Some((why, at, T::mixed(values)))
    }

    /// `None` unless the thread goes on by itself, in the same function.
    fn step_alone(&mut self, thread: &mut Thread<'p, T>, routine: &Routine) -> Option<()> {
        (thread.state == State::Ready).then_some(())?;
        self.step(thread).ok()?;
        std::ptr::eq(thread.frame.routine, routine).then_some(())
    }

    /// The slice's registers at the start of each round. `None` if the thread takes a new way.
    fn rounds(&mut self, thread: &mut Thread<'p, T>, slice: &Slice) -> Option<Vec<Vec<u64>>> {
        let (head, mut rounds) = (*slice.ran.first()?, Vec::new());
        for _ in 0..WINDOW {
            slice.ran.contains(&thread.frame.pc).then_some(())?;
            if thread.frame.pc == head {
                let bits = |&it: &u32| thread.registers[thread.frame.registers + it as usize].bits;
                rounds.push(slice.registers.iter().map(bits).collect());
            }
            self.step_alone(thread, slice.routine)?;
        }
        Some(rounds)
    }

    /// The operands of the comparison that decides the exit, as they are now.
    fn compared(&mut self, thread: &Thread<'p, T>, slice: &Slice) -> Option<(String, String)> {
        let is_test = |inst: &&&Inst| inst.dsts[0].bits == 1 && inst.reads.bits > 1;
        let (_, test) = slice.insts.range(..slice.exit()?).rfind(|(_, inst)| is_test(inst))?;
        let mut show = |src: &Src| match (self.value(thread, *src).bits, test.reads) {
            (bits, ty) if ty.is_float() && ty.bits == 32 => f32::from_bits(bits as u32).to_string(),
            (bits, ty) if ty.is_float() => f64::from_bits(bits).to_string(),
            (bits, ty) => ty.number(bits).to_string(),
        };
        Some((show(test.srcs.first()?), show(test.srcs.get(1)?)))
    }

    /// The slice only adds, so a register that moves by the same step twice always will.
    fn steps_over(
        &mut self,
        thread: &Thread<'p, T>,
        slice: &Slice,
        rounds: &[Vec<u64>],
    ) -> Option<Endlessness> {
        let is_straight = slice.ran.iter().map(|&pc| &slice.routine.code[pc]);
        (is_straight.filter(|inst| inst.predicate.is_some()).count() == 1).then_some(())?;
        let mut tests = Vec::new();
        for inst in slice.insts.values() {
            match inst.op {
                Op::Compute(_, Meaning::Add | Meaning::Sub | Meaning::Move) => {}
                Op::Compute(_, Meaning::Compare { relation, .. }) => tests.push((relation, inst)),
                _ => return None,
            }
        }
        let [(Relation::Equal | Relation::NotEqual, test)] = tests[..] else { return None };
        let width = mask(test.reads.bits);
        let step_of = |src: &Src| {
            let Src::Register(register) = src else { return Some(0) };
            let column = slice.registers.iter().position(|it| it == register)?;
            let mut steps = rounds.windows(2).map(|it| it[1][column].wrapping_sub(it[0][column]));
            let first = steps.next()? & width;
            steps.all(|step| step & width == first).then_some(first)
        };
        let [a, b] = [test.srcs.first()?, test.srcs.get(1)?];
        let (counter, limit, step) = match (step_of(a)?, step_of(b)?) {
            (step, 0) => (a, b, step),
            (0, step) => (b, a, step),
            _ => return None,
        };
        // A register that the loop sets twice may be tested at another value than it has now.
        let sets = |inst: &&&Inst| Src::from(inst.dsts[0]) == *counter;
        (slice.insts.values().filter(sets).count() == 1).then_some(())?;
        let [counter, limit] = [counter, limit].map(|src| self.value(thread, *src).bits);
        // With wrapping, the counter takes every value that differs by a multiple of this.
        let stride = 1u64.checked_shl(step.trailing_zeros())?;
        let signed = |bits: u64| (bits << (64 - test.reads.bits)) as i64 >> (64 - test.reads.bits);
        (!limit.wrapping_sub(counter).is_multiple_of(stride)).then(|| Endlessness::StepsOver {
            counter: signed(counter),
            limit: signed(limit),
            step: signed(step),
        })
    }
}

impl<'p> Slice<'p> {
    /// `None` if the branches depend on anything that could change unseen.
    fn new(routine: &'p Routine, ran: BTreeSet<usize>) -> Option<Self> {
        let all = || ran.iter().map(|&pc| (pc, &routine.code[pc]));
        let branches = all().filter(|(_, inst)| is_control(inst));
        let mut wanted = Vec::from_iter(branches.flat_map(|(_, inst)| inputs(inst)));
        let (mut insts, mut registers) = (BTreeMap::new(), BTreeSet::new());
        while let Some(src) = wanted.pop() {
            match src {
                Src::Special(Special::Timer(_)) => return None,
                Src::Register(it) | Src::Not(it) if registers.insert(it) => {
                    let sets = |inst: &Inst| inst.dsts.iter().any(|dst| dst.register == it);
                    for (pc, inst) in all().filter(|(_, inst)| sets(inst)) {
                        insts.insert(pc, inst);
                        wanted.extend(inputs(inst));
                    }
                }
                _ => {}
            }
        }
        let stores = all().any(|(pc, inst)| {
            let is_harmless =
                matches!(inst.op, Op::Compute(..) | Op::Load { .. } | Op::Fence | Op::Sleep);
            !is_harmless && !is_control(inst) && !insts.contains_key(&pc)
        });
        let is_steady = |inst: &&Inst| match inst.op {
            Op::Compute(..) => true,
            Op::Load { .. } | Op::Atomic { .. } => !stores,
            _ => false,
        };
        insts.values().all(is_steady).then_some(Self { routine, ran, insts, registers })
    }

    /// The branch that would leave the loop.
    fn exit(&self) -> Option<usize> {
        self.ran.iter().copied().rfind(|&pc| {
            let inst = &self.routine.code[pc];
            let stays = matches!(inst.op, Op::Branch(to) if self.ran.contains(&to))
                && self.ran.contains(&(pc + 1));
            is_control(inst) && inst.predicate.is_some() && !stays
        })
    }

    fn polls(&self) -> bool {
        let polls =
            |inst: &&Inst| matches!(inst.op, Op::Load { polls: true, .. } | Op::Atomic { .. });
        self.insts.values().any(polls)
    }
}

fn is_control(inst: &Inst) -> bool {
    matches!(inst.op, Op::Branch(_) | Op::BranchTable(_) | Op::Return | Op::Exit | Op::Trap)
}

fn inputs(inst: &Inst) -> impl Iterator<Item = Src> {
    let base = match inst.op {
        Op::Load { from: address, .. } | Op::Atomic { at: address, .. } => Some(address.base),
        _ => None,
    };
    inst.srcs.iter().copied().chain(inst.predicate).chain(base)
}

/// After how many rounds a state comes back.
fn period(rounds: &[Vec<u64>]) -> Option<u64> {
    let mut seen = HashMap::new();
    rounds.iter().zip(0..).find_map(|(state, round)| Some(round - seen.insert(state, round)?))
}

//! The ways through lifted code, which reuses its registers and returns from calls by branching.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::loop_range::Loop;
use crate::interpreter::ir::{Op, Routine};

/// The most instructions that are visited to tell whether one branch closes a loop.
const LONGEST_WALK: usize = 1 << 16;

pub struct Paths<'p> {
    routine: &'p Routine,
    /// The branches that lead to each instruction.
    branches: HashMap<usize, Vec<usize>>,
}

impl<'p> Paths<'p> {
    pub fn new(routine: &'p Routine) -> Self {
        let mut branches = HashMap::<_, Vec<_>>::new();
        for (pc, inst) in routine.code.iter().enumerate() {
            let targets = match &inst.op {
                Op::Branch(target) => std::slice::from_ref(target),
                Op::BranchTable(targets) => targets,
                _ => &[],
            };
            targets.iter().for_each(|&target| branches.entry(target).or_default().push(pc));
        }
        Self { routine, branches }
    }

    /// The instructions that can run just before this one.
    fn before(&self, pc: usize) -> impl Iterator<Item = usize> {
        let falls_through = |&previous: &usize| {
            let inst = &self.routine.code[previous];
            let leaves = matches!(
                inst.op,
                Op::Branch(_) | Op::BranchTable(_) | Op::Return | Op::Exit | Op::Trap
            );
            inst.predicate.is_some() || !leaves
        };
        let branches = self.branches.get(&pc).into_iter().flatten().copied();
        branches.chain(pc.checked_sub(1).filter(falls_through))
    }

    /// Walks back from `start`, and on past each instruction for which `passes` says so.
    fn walk(&self, start: usize, mut passes: impl FnMut(usize) -> bool) {
        let (mut seen, mut pending) = (HashSet::new(), vec![start]);
        while let Some(pc) = pending.pop().filter(|_| seen.len() < LONGEST_WALK) {
            pending.extend(self.before(pc).filter(|&other| seen.insert(other) && passes(other)));
        }
    }

    /// The last instruction of each loop, by its first. A branch back from a subroutine, or from rare
    /// code that was moved to the end, closes no loop: it can be reached without passing its target.
    pub fn loops(&self) -> BTreeMap<usize, usize> {
        let closes = |first: usize, last: usize| {
            let mut bypasses = false;
            self.walk(last, |pc| {
                bypasses |= pc < first;
                pc != first && !bypasses
            });
            !bypasses
        };
        let each = self.branches.iter().filter_map(|(&first, branches)| {
            let last = branches.iter().rfind(|&&last| last > first && closes(first, last))?;
            Some((first, *last))
        });
        each.collect()
    }

    /// The instructions whose value of `register` can reach `pc` without leaving a loop.
    pub fn writers(&self, pc: usize, register: u32, within: Loop) -> Vec<usize> {
        let mut writers = Vec::new();
        self.walk(pc, |other| {
            let inst = &self.routine.code[other];
            let is_inside = other >= within.first;
            let writes = is_inside && inst.dsts.iter().any(|dst| dst.register == register);
            writers.extend(writes.then_some(other));
            is_inside && (!writes || inst.predicate.is_some())
        });
        writers
    }
}

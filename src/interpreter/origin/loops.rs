//! Finds a routine's loops, and folds what a loop keeps adding into a count.

use std::collections::{HashMap, HashSet};

use super::loop_range::Loop;
use super::paths::Paths;
use super::poly::{Kind, Leaf, Poly};
use crate::finding::gcd;
use crate::interpreter::ir::{Meaning, Op, Routine, Src};

/// How control and values flow in one routine.
pub struct Flow<'p> {
    routine: &'p Routine,
    loops: Vec<Loop>,
    targets: HashSet<usize>,
    /// The instructions that write each register.
    writers: HashMap<u32, Vec<usize>>,
    carried: HashMap<usize, Option<(usize, Loop)>>,
    /// For lifted code, in which a register's other writers say nothing.
    paths: Option<Paths<'p>>,
}

impl<'p> Flow<'p> {
    pub fn new(routine: &'p Routine, is_lifted: bool) -> Self {
        let mut lasts = std::collections::BTreeMap::new();
        let mut targets = HashSet::new();
        let mut writers = HashMap::<_, Vec<_>>::new();
        for (pc, inst) in routine.code.iter().enumerate() {
            if let Op::Branch(target) = inst.op {
                targets.insert(target);
                lasts.extend((target <= pc).then_some((target, pc)));
            }
            inst.dsts.iter().for_each(|dst| writers.entry(dst.register).or_default().push(pc));
        }
        let paths = is_lifted.then(|| Paths::new(routine));
        if let Some(paths) = &paths {
            lasts = paths.loops();
        }
        let start = Some(routine.code[0].loc);
        let loops = lasts.into_iter().map(|(first, last)| Loop { routine: start, first, last });
        Self { routine, loops: loops.collect(), targets, writers, carried: HashMap::new(), paths }
    }

    pub fn innermost(&self, pc: usize) -> Option<Loop> {
        let around = self.loops.iter().filter(|found| (found.first..=found.last).contains(&pc));
        around.min_by_key(|found| found.last - found.first).copied()
    }

    /// If this instruction adds to a sum that it helped to make on an earlier trip round a loop:
    /// which operand is that sum, and the loop.
    pub fn carried(&mut self, pc: usize) -> Option<(usize, Loop)> {
        if let Some(&known) = self.carried.get(&pc) {
            return known;
        }
        let found = self.innermost(pc).and_then(|within| {
            Some((self.summands(pc).find(|&operand| self.comes_back(pc, operand, within))?, within))
        });
        self.carried.insert(pc, found);
        found
    }

    /// The operands that pass into an instruction's result unscaled.
    fn summands(&self, pc: usize) -> std::ops::Range<usize> {
        let inst = &self.routine.code[pc];
        match inst.op {
            Op::Compute(_, Meaning::Add | Meaning::Select) => 0..2,
            Op::Compute(
                _,
                Meaning::Sub | Meaning::Move | Meaning::Rebase | Meaning::Convert { .. },
            ) => 0..1,
            Op::Compute(_, Meaning::Multiply { .. }) => 2..inst.srcs.len(),
            Op::Compute(_, Meaning::Pack | Meaning::Part { start: 0, .. })
                if self.paths.is_some() =>
            {
                0..1
            }
            _ => 0..0,
        }
    }

    fn comes_back(&self, start: usize, operand: usize, within: Loop) -> bool {
        let mut seen = HashSet::new();
        let mut pending = self.sources(start, operand, within);
        while let Some(pc) = pending.pop() {
            if pc == start {
                return true;
            }
            if seen.insert(pc) {
                pending.extend(
                    self.summands(pc).flat_map(|operand| self.sources(pc, operand, within)),
                );
            }
        }
        false
    }

    /// The instructions that may have written an operand.
    fn sources(&self, pc: usize, operand: usize, within: Loop) -> Vec<usize> {
        let Src::Register(register) = self.routine.code[pc].srcs[operand] else { return vec![] };
        let writers = self.writers.get(&register).map_or(&[][..], Vec::as_slice);
        if let Some(paths) = &self.paths {
            return paths.writers(pc, register, within);
        }
        let certain = writers.iter().rfind(|&&writer| writer < pc).filter(|&&writer| {
            self.routine.code[writer].predicate.is_none()
                && !(writer + 1..=pc).any(|between| self.targets.contains(&between))
        });
        certain.map_or_else(|| writers.to_vec(), |&writer| vec![writer])
    }
}

pub fn iteration(within: Loop, count: i64) -> Poly {
    Leaf::new(Kind::Iteration(within), count).into()
}

/// If `poly` is a multiple of `unit`: its coefficient of the first term of `unit`.
pub fn along(poly: &Poly, unit: &Poly) -> Option<i64> {
    let lead = unit.terms().first()?;
    let length = poly.coefficient(lead.key);
    poly.scaled(lead.coefficient).minus(&unit.scaled(length)).terms().is_empty().then_some(length)
}

/// `sum + step`, where `within` adds `step` again and again.
///
/// An unrolled loop adds several steps at once and leaves the rest to a second loop, so the count
/// is kept in the largest unit that divides every step, and carries over between loops in a row.
pub fn advance(sum: &Poly, step: &Poly, within: Loop) -> Poly {
    let is_peer = |other: Loop| !other.encloses(within) && !within.encloses(other);
    let varies = |leaf: &Leaf| leaf.iterates() == Some(within) || matches!(leaf.kind, Kind::Opaque);
    let Some(lead) = step.terms().first().filter(|_| !step.leaves().any(|leaf| varies(leaf)))
    else {
        return sum.plus(step);
    };
    let continued = |counter: &Leaf| {
        let had = sum.coefficient(lead.key.wrapping_add(counter.id));
        let common = gcd(had, lead.coefficient) * lead.coefficient.signum();
        let (old, new) = (had.checked_div(common)?, lead.coefficient / common);
        let fits = step.terms().iter().all(|term| {
            let had = sum.coefficient(term.key.wrapping_add(counter.id));
            term.coefficient % new == 0 && (term.coefficient / new).wrapping_mul(old) == had
        });
        let count = counter.value.checked_mul(old)?.checked_add(new)?;
        (old > 0 && fits).then(|| {
            let unit = step.with_coefficients(|coefficient| coefficient / new);
            let before = unit.scaled(old).times(&counter.clone().into());
            sum.minus(&before).plus(&unit.times(&iteration(within, count)))
        })
    };
    let mut counters = sum.leaves().filter(|leaf| leaf.iterates().is_some_and(is_peer));
    counters.find_map(|counter| continued(counter)).unwrap_or_else(|| {
        // A value from memory may differ on each trip, so it counts only once it has come twice.
        let is_steady = step.leaves().all(|leaf| leaf.kind.inner().is_empty());
        if is_steady {
            sum.plus(&step.times(&iteration(within, 1)))
        } else if step.terms().iter().all(|term| sum.coefficient(term.key) == term.coefficient) {
            sum.minus(step).plus(&step.times(&iteration(within, 2)))
        } else {
            sum.plus(step)
        }
    })
}

//! Puts a hazard right in the decoded kernel, and runs its blocks again.

use super::suspicion::{Position, Suspicion};
use super::{Search, run};
use crate::code::ptx::Type;
use crate::finding::{Among, HazardKind, Remedy};
use crate::interpreter::ir::{
    BarrierKind, DecodedKernel, Inst, Op, Ordering, Routine, Src, WarpKind,
};
use crate::interpreter::{Launch, Memory, decode};

/// How many places are tried for a barrier.
const MOST_PLACES: usize = 12;

impl Suspicion {
    /// The number of changes that may remove it, the most natural first.
    pub fn attempts(&self) -> usize {
        match self.hazard.kind {
            HazardKind::Race { is_update: true, .. } | HazardKind::Unwritten { .. } => 1,
            HazardKind::Race { among: Among::Warp | Among::Block, .. } => MOST_PLACES,
            _ => 0,
        }
    }
}

/// Makes one of the suspicion's `attempts`, and gives it if the suspicion's blocks then run to their
/// ends without it.
pub fn is_remedied(
    launch: &Launch,
    memory: &mut dyn Memory,
    search: &Search,
    (suspicion, attempt): (&Suspicion, usize),
) -> Option<Remedy> {
    let mut kernel = decode(launch).ok()?;
    let blocks =
        Vec::from_iter(suspicion.hazard.sites().map(|it| launch.shape.grid.index(it.block)));
    let mut search = Search { required: blocks.len(), blocks, ..search.clone() };
    let remedy = match suspicion.hazard.kind {
        HazardKind::Race { is_update: true, .. } => {
            for Position(name, pc) in &suspicion.positions {
                routine(&mut kernel, name)?.code[*pc].ordering = Ordering::Atomic;
            }
            Remedy::Atomic
        }
        HazardKind::Race { among, .. } => {
            let [Position(name, a), Position(other, b)] = &suspicion.positions[..] else {
                return None;
            };
            let routine = routine(&mut kernel, other)?;
            let first = if name == other { *a } else { *b };
            let pc = places(routine, first.min(*b), first.max(*b)).nth(attempt)?;
            let at = insert_barrier(routine, pc, among);
            Remedy::Barrier { among, at, source: launch.program.source(at) }
        }
        _ => {
            search.unwritten = None;
            Remedy::Cleared
        }
    };
    let is_related = |it: &Suspicion| {
        it.hazard.sites().any(|site| suspicion.hazard.sites().any(|own| own.at == site.at))
    };
    run(launch, &kernel, memory, &search, |watcher, searched| {
        let is_irregular =
            watcher.barriers.is_irregular && matches!(remedy, Remedy::Barrier { .. });
        let searched = watcher.conclude(searched);
        let remains = |it: &Suspicion| {
            it.stage() < suspicion.stage() || it.stage() == suspicion.stage() && is_related(it)
        };
        let is_clean = searched.doubt.is_none() && searched.overrun.is_none() && !is_irregular;
        (is_clean && !searched.suspicions.iter().any(remains)).then_some(remedy)
    })
}

fn routine<'k>(kernel: &'k mut DecodedKernel, name: &str) -> Option<&'k mut Routine> {
    kernel.routines.iter_mut().flatten().find(|routine| routine.name == name)
}

/// Where a barrier may go between two accesses: at the later one, or where ways join before it. In
/// a loop it may also go before the earlier one, or after the later.
fn places(routine: &Routine, low: usize, high: usize) -> impl Iterator<Item = usize> {
    let mut joins = Vec::new();
    for (pc, inst) in routine.code.iter().enumerate() {
        if let Op::Branch(target) = inst.op {
            joins.extend([target, pc, pc + 1]);
        }
    }
    joins.retain(|&pc| pc < routine.code.len() && pc != low && pc != high);
    joins.sort_by_key(|&pc| match pc {
        _ if pc > low && pc < high => (0, high - pc),
        _ => (1, pc.abs_diff(if pc < low { low } else { high })),
    });
    joins.dedup();
    let between = joins.iter().take_while(|&&pc| pc > low && pc < high).count();
    let outside = joins.split_off(between);
    joins.truncate(MOST_PLACES / 2);
    [high].into_iter().chain(joins).chain([low]).chain(outside)
}

/// Gives the place in the code of the instruction that follows it.
fn insert_barrier(routine: &mut Routine, pc: usize, among: Among) -> crate::code::CodeLoc {
    for inst in &mut routine.code {
        let targets = match &mut inst.op {
            Op::Branch(target) => std::slice::from_mut(target),
            Op::BranchTable(targets) => targets,
            _ => continue,
        };
        targets.iter_mut().filter(|target| **target > pc).for_each(|target| *target += 1);
    }
    let op = match among {
        Among::Warp => Op::Warp { kind: WarpKind::Sync, unmasked: true },
        _ => Op::Barrier(BarrierKind::Sync),
    };
    let (ty, loc, srcs) = (Type::U32, routine.code[pc].loc, [Src::Constant(0); 3].into());
    let (predicate, dsts, ordering, is_for_block) = Default::default();
    routine
        .code
        .insert(pc, Inst { op, predicate, ty, reads: ty, dsts, srcs, loc, ordering, is_for_block });
    loc
}

//! Lets threads past a block's barriers.

use super::state::{BARRIERS, Machine, State, Thread, WARP};
use crate::interpreter::ir::{BarrierKind, Op};
use crate::interpreter::tracker::{Gate, Tracker};

impl<'p, T: Tracker<'p>> Machine<'p, T> {
    /// A barrier counts whole warps: one arrives when all its lanes that have not ended are there.
    pub(super) fn release_barriers(&mut self, threads: &mut [Thread<'p, T>]) {
        if !threads.iter().any(|thread| thread.state == State::AtBarrier) {
            return;
        }
        let mut waiting: [Vec<&mut Thread<'p, T>>; BARRIERS] = Default::default();
        let mut counts = [0; BARRIERS];
        let mut everyone = 0;
        let arrivals = &mut self.group[self.running].arrived;
        for warp in threads.chunks_mut(WARP) {
            let mut lanes: Vec<_> = warp.iter_mut().filter(|t| t.state != State::Ended).collect();
            let Some(first) = lanes.first() else { continue };
            everyone += WARP as u64;
            let together = |lane: &&mut Thread<'p, T>| barrier_of(lane) == barrier_of(first);
            let Some(barrier) = barrier_of(first).filter(|_| lanes.iter().all(together)) else {
                continue;
            };
            if matches!(first.waiting_at().op, Op::Barrier(BarrierKind::Arrive)) {
                arrivals[barrier] += WARP as u64;
                self.tracker.met(Gate::Barrier(self.running, barrier), &indexes(&lanes), &[]);
                lanes.iter_mut().for_each(|lane| lane.state = State::Ready);
            } else {
                counts[barrier] += WARP as u64;
                waiting[barrier].append(&mut lanes);
            }
        }
        for ((waiting, count), arrived) in waiting.iter_mut().zip(counts).zip(arrivals) {
            let Some(stated) = waiting.first().map(|first| first.offered[1].bits) else { continue };
            let needed = if stated == 0 { everyone } else { stated };
            if count + *arrived >= needed {
                *arrived = arrived.saturating_sub(needed.saturating_sub(count));
                let number = barrier_of(waiting[0]).unwrap_or_default();
                let all = indexes(waiting);
                self.tracker.met(Gate::Barrier(self.running, number), &all, &all);
                release(waiting);
            }
        }
    }
}

fn indexes<'p, T: Tracker<'p>>(threads: &[&mut Thread<'p, T>]) -> Vec<usize> {
    threads.iter().filter(|_| T::WATCHES).map(|thread| thread.index).collect()
}

fn barrier_of<'p, T: Tracker<'p>>(thread: &Thread<'p, T>) -> Option<usize> {
    (thread.state == State::AtBarrier).then(|| thread.offered[0].bits as usize % BARRIERS)
}

fn release<'p, T: Tracker<'p>>(threads: &mut [&mut Thread<'p, T>]) {
    let origin = T::mixed(threads.iter().map(|thread| thread.offered[2].origin.clone()));
    let votes = threads.iter().filter(|thread| thread.offered[2].bits & 1 == 1).count();
    let unanimous = votes == threads.len();
    for thread in threads {
        thread.state = State::Ready;
        let inst = thread.waiting_at();
        let result = match inst.op {
            Op::Barrier(BarrierKind::All) => unanimous.into(),
            Op::Barrier(BarrierKind::Any) => (votes > 0).into(),
            _ => votes as u64,
        };
        inst.dsts.iter().for_each(|&dst| thread.set(dst, result, origin.clone()));
    }
}

//! Starts a block's threads, and gives them their turns.

use super::product::WARPGROUP;
use super::state::{Frame, Machine, State, Thread, WARP};
use crate::cuda::Dim3;
use crate::interpreter::ir::DecodedKernel;
use crate::interpreter::launch::{Launch, Memory};
use crate::interpreter::tracker::{At, Halt, Tracker};

impl<'p, T: Tracker<'p>> Machine<'p, T> {
    pub fn new(
        launch: &'p Launch<'p>,
        kernel: &'p DecodedKernel,
        memory: &'p mut dyn Memory,
        tracker: T,
    ) -> Self {
        Self {
            launch,
            kernel,
            memory,
            tracker,
            block: Dim3::default(),
            shared: Vec::new(),
            group: Vec::new(),
            running: 0,
            workspace: Default::default(),
            mbarriers: Default::default(),
            phases: 0,
            signals_lost: false,
            runtime: Default::default(),
            threads: Vec::new(),
        }
    }

    /// Runs a block to its end, and the blocks that it cannot run without. The other threads run
    /// only while `leader` waits.
    pub fn run_block(&mut self, block: Dim3, leader: Option<usize>) -> Result<(), Halt> {
        self.gather(block);
        self.runtime.next_buffer = 0;
        let mut threads = std::mem::take(&mut self.threads);
        self.start(&mut threads);
        let result = self.schedule(&mut threads, leader);
        self.threads = threads;
        result
    }

    fn start(&self, threads: &mut Vec<Thread<'p, T>>) {
        let routine = self.kernel.routines[self.kernel.entry].as_ref();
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
        let count = size.count() as usize;
        threads.extend((threads.len()..count * self.group.len()).map(|index| Thread {
            index,
            number: index % count,
            position: size.position((index % count) as u64),
            block: index / count,
            cluster_arrivals: 0,
            vain_waits: Default::default(),
            last_error: 0,
            state: State::Ready,
            frame,
            callers: Vec::new(),
            registers: Vec::new(),
            stack: Vec::new(),
            offered: Vec::new(),
        }));
        for thread in threads {
            (thread.state, thread.frame) = (State::Ready, frame);
            (thread.cluster_arrivals, thread.vain_waits, thread.last_error) = Default::default();
            thread.callers.clear();
            thread.stack.clear();
            thread.registers.clear();
        }
    }

    fn schedule(
        &mut self,
        threads: &mut [Thread<'p, T>],
        leader: Option<usize>,
    ) -> Result<(), Halt> {
        loop {
            let blocks = threads.chunks_mut(self.launch.shape.block.count() as usize);
            for (index, threads) in blocks.enumerate() {
                self.switch_to(index);
                self.round(threads, leader.filter(|_| index == 0))?;
            }
            self.release_clusters(threads);
            let is_ready = |thread: &&Thread<'p, T>| thread.state == State::Ready;
            if threads.iter().filter(is_ready).any(|thread| !self.is_stuck(thread)) {
                continue;
            }
            let spinning = threads.iter().find(is_ready).and_then(|thread| thread.vain_waits.at);
            let waiting = threads.iter().find(|thread| thread.state != State::Ended);
            return Err(Halt::unsupported(match (spinning, waiting) {
                (Some(loc), _) => format!("{loc} waits for an mbarrier that nothing completes"),
                (_, Some(stuck)) => {
                    self.tracker.deadlocked();
                    format!("{} waits for threads that never arrive", stuck.waiting_at().loc)
                }
                (None, None) => return Ok(()),
            }));
        }
    }

    /// Gives the running block's threads a turn each, and lets on those that need wait no longer.
    fn round(&mut self, threads: &mut [Thread<'p, T>], leader: Option<usize>) -> Result<(), Halt> {
        let mut turns = 0..threads.len();
        if let Some(leader) = leader {
            self.give_turn(&mut threads[leader])?;
            let first = leader / WARP * WARP;
            let warp = first..threads.len().min(first + WARP);
            // A lane that waits for an mbarrier is ready, but needs the other warps.
            let runs =
                |lane: &Thread<'p, T>| lane.state == State::Ready && lane.vain_waits.is_none();
            if threads[leader].state == State::AtWarp && threads[warp.clone()].iter().any(runs) {
                turns = warp;
            }
        }
        for thread in &mut threads[turns] {
            if Some(thread.number) != leader {
                self.give_turn(thread)?;
            }
        }
        threads.chunks_mut(WARP).try_for_each(|lanes| self.release_warp(lanes))?;
        threads.chunks_mut(WARPGROUP).try_for_each(|lanes| self.release_warpgroup(lanes))?;
        self.release_barriers(threads);
        Ok(())
    }

    /// An examination has a budget, so it need not break into a loop that might never end.
    fn give_turn(&mut self, thread: &mut Thread<'p, T>) -> Result<(), Halt> {
        while thread.state == State::Ready && !self.turn(thread)? && T::EXAMINES {}
        Ok(())
    }

    pub(super) fn at(&self, thread: &Thread<'p, T>, pc: usize) -> At<'p> {
        let routine = thread.frame.routine;
        At { block: self.block, thread: thread.index, routine, pc, inst: &routine.code[pc] }
    }
}

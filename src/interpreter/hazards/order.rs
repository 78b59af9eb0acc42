//! Which accesses are sure to come before which: vector clocks over the threads of a run.
//!
//! A run is one block, or the blocks that wait for each other. Threads that have passed the same
//! barrier share one clock. Whoever learns anything of an earlier run is taken to know all of it,
//! which can hide a race but never makes one up.

use std::collections::HashMap;
use std::rc::Rc;

use crate::interpreter::tracker::{Gate, Touch};

/// Each gate has a clock, so flags beyond this many share one.
const MOST_GATES: usize = 4096;
const OTHER_FLAGS: Gate = Gate::Memory(0);

/// When an access was made.
#[derive(Clone, Copy)]
pub struct Time {
    pub run: u32,
    pub thread: u32,
    epoch: u32,
}

#[derive(Clone, Default)]
struct Clock {
    run: u32,
    /// The latest epoch that is known of each thread of `run`.
    threads: Vec<u32>,
    /// Whether each earlier run is known.
    runs: Vec<bool>,
}

#[derive(Default)]
pub struct Order {
    run: u32,
    /// A thread's epoch rises each time that it arrives at a gate.
    epochs: Vec<u32>,
    known: Vec<Rc<Clock>>,
    gates: HashMap<Gate, Rc<Clock>>,
    /// The last two clocks that were joined, and the result: a barrier's threads all ask for it.
    joined: Option<[Rc<Clock>; 3]>,
    /// Whether any thread has run a fence or a releasing access.
    pub is_fenced: bool,
}

fn raise<T: Copy + Default + Ord>(own: &mut Vec<T>, other: &[T]) {
    own.resize(own.len().max(other.len()), T::default());
    own.iter_mut().zip(other).for_each(|(own, other)| *own = (*own).max(*other));
}

impl Clock {
    fn join(&mut self, other: &Self) {
        raise(&mut self.runs, &other.runs);
        if other.run == self.run {
            raise(&mut self.threads, &other.threads);
        } else {
            self.runs.resize(self.runs.len().max(other.run as usize + 1), false);
            self.runs[other.run as usize] = true;
        }
    }
}

impl Order {
    pub fn start(&mut self, threads: usize) {
        self.run += 1;
        self.epochs = vec![1; threads];
        self.known = vec![Rc::new(self.blank()); threads];
        self.gates.retain(|gate, _| matches!(gate, Gate::Memory(at) if at & Touch::SHARED == 0));
    }

    fn blank(&self) -> Clock {
        Clock { run: self.run, ..Clock::default() }
    }

    pub fn now(&self, thread: usize) -> Time {
        Time { run: self.run, thread: thread as u32, epoch: self.epochs[thread] }
    }

    /// Whether that time is sure to come before what the thread does now.
    pub fn precedes(&self, time: Time, thread: usize) -> bool {
        let known = &self.known[thread];
        match time.run == self.run {
            true if time.thread as usize == thread => true,
            true => known.threads.get(time.thread as usize).is_some_and(|it| *it >= time.epoch),
            false => known.runs.get(time.run as usize) == Some(&true),
        }
    }

    pub fn meet(&mut self, gate: Gate, arrivals: &[usize], departures: &[usize]) {
        let is_full = self.gates.len() >= MOST_GATES && !self.gates.contains_key(&gate);
        let gate = if is_full && matches!(gate, Gate::Memory(_)) { OTHER_FLAGS } else { gate };
        if !arrivals.is_empty() {
            // A warp's gate is new each time, since all warps share it.
            let earlier = self.gates.get(&gate).filter(|_| gate != Gate::Warp);
            let (mut clock, mut last) = (self.blank(), std::ptr::null());
            earlier.into_iter().for_each(|earlier| clock.join(earlier));
            clock.threads.resize(self.epochs.len(), 0);
            for &thread in arrivals {
                if std::mem::replace(&mut last, Rc::as_ptr(&self.known[thread])) != last {
                    clock.join(&self.known[thread]);
                }
                clock.threads[thread] = self.epochs[thread];
                self.epochs[thread] += 1;
            }
            self.gates.insert(gate, clock.into());
        }
        let Some(clock) = self.gates.get(&gate).cloned() else { return };
        for &thread in departures {
            // Where all that leave have just arrived, the gate knows all that they do.
            self.known[thread] = match arrivals.is_empty() {
                false => clock.clone(),
                true => self.join(self.known[thread].clone(), &clock),
            };
        }
    }

    fn join(&mut self, own: Rc<Clock>, other: &Rc<Clock>) -> Rc<Clock> {
        if let Some([a, b, both]) = &self.joined
            && (Rc::ptr_eq(a, &own) || Rc::ptr_eq(both, &own))
            && Rc::ptr_eq(b, other)
        {
            return both.clone();
        }
        let mut both = Clock::clone(&own);
        both.join(other);
        self.joined.insert([own, other.clone(), both.into()])[2].clone()
    }
}

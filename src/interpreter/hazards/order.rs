//! Which accesses are sure to come before which: vector clocks over the threads of each run.
//!
//! A run is one block, or the blocks that wait for each other. Threads that have passed the same
//! barrier share one clock. A barrier passes on all that its threads have done. A flag or an atomic
//! passes on only what a fence has published.

use std::collections::{BTreeMap, HashMap};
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

/// The latest epoch that is known of each thread of one run.
type Epochs = Vec<u32>;

#[derive(Clone, Default)]
struct Clock {
    current: Epochs,
    earlier: Rc<BTreeMap<u32, Rc<Epochs>>>,
}

#[derive(Default)]
struct GateClock {
    clock: Rc<Clock>,
    /// What of the current run it will pass on to later ones.
    exported: Epochs,
}

#[derive(Default)]
pub struct Order {
    run: u32,
    /// A thread's epoch rises each time that it arrives at a gate, or runs a fence.
    epochs: Epochs,
    known: Vec<Rc<Clock>>,
    /// What fences have published to the block, and to the whole device.
    published: [Epochs; 2],
    gates: HashMap<Gate, GateClock>,
    /// The last two clocks that were joined, and the result: a barrier's threads all ask for it.
    joined: Option<[Rc<Clock>; 3]>,
    /// Whether any thread has run a fence or a releasing access.
    pub is_fenced: bool,
}

fn raise(own: &mut Epochs, other: impl ExactSizeIterator<Item = u32>) {
    own.resize(own.len().max(other.len()), 0);
    own.iter_mut().zip(other).for_each(|(own, other)| *own = other.max(*own));
}

impl Clock {
    fn join(&mut self, other: &Self) {
        raise(&mut self.current, other.current.iter().copied());
        self.join_earlier(other);
    }

    fn join_earlier(&mut self, other: &Self) {
        if self.earlier.is_empty() || Rc::ptr_eq(&self.earlier, &other.earlier) {
            self.earlier = other.earlier.clone();
            return;
        }
        for (run, epochs) in other.earlier.iter() {
            if self.earlier.get(run).is_none_or(|own| !Rc::ptr_eq(own, epochs)) {
                let own = Rc::make_mut(&mut self.earlier).entry(*run).or_insert(epochs.clone());
                if !Rc::ptr_eq(own, epochs) {
                    raise(Rc::make_mut(own), epochs.iter().copied());
                }
            }
        }
    }
}

impl Order {
    pub fn start(&mut self, threads: usize) {
        self.gates.retain(|gate, _| matches!(gate, Gate::Memory(at) if at & Touch::SHARED == 0));
        for gate in self.gates.values_mut().filter(|it| !it.clock.current.is_empty()) {
            let clock = Rc::make_mut(&mut gate.clock);
            clock.current.clear();
            Rc::make_mut(&mut clock.earlier)
                .insert(self.run, std::mem::take(&mut gate.exported).into());
        }
        self.run += 1;
        (self.epochs, self.known) = (vec![1; threads], vec![Rc::default(); threads]);
        self.published = Default::default();
    }

    pub fn now(&self, thread: usize) -> Time {
        Time { run: self.run, thread: thread as u32, epoch: self.epochs[thread] }
    }

    /// Whether that time is sure to come before what the thread does now.
    pub fn precedes(&self, time: Time, thread: usize) -> bool {
        let (known, is_current) = (&self.known[thread], time.run == self.run);
        let epochs = if is_current {
            Some(&known.current)
        } else {
            known.earlier.get(&time.run).map(|it| &**it)
        };
        is_current && time.thread as usize == thread
            || epochs
                .and_then(|it| it.get(time.thread as usize))
                .is_some_and(|it| *it >= time.epoch)
    }

    /// All of the current run that the thread has done or seen. What it does next is later.
    fn past(&mut self, thread: usize) -> Epochs {
        let mut past = self.known[thread].current.clone();
        past.resize(self.epochs.len(), 0);
        past[thread] = self.epochs[thread];
        self.epochs[thread] += 1;
        past
    }

    pub fn fence(&mut self, thread: usize, is_for_block: bool) {
        self.is_fenced = true;
        let past = self.past(thread);
        let reached = &mut self.published[..if is_for_block { 1 } else { 2 }];
        reached.iter_mut().for_each(|published| raise(published, past.iter().copied()));
    }

    /// The thread writes a flag. Another thread's fence counts too, if a barrier lies between.
    pub fn signal(&mut self, gate: Gate, thread: usize) {
        let (past, gate) = (self.past(thread), self.bounded(gate));
        let GateClock { clock, exported } = self.gates.entry(gate).or_default();
        let clock = Rc::make_mut(clock);
        clock.join_earlier(&self.known[thread]);
        for (own, published) in [&mut clock.current, exported].into_iter().zip(&self.published) {
            raise(own, past.iter().zip(published).map(|(past, published)| *past.min(published)));
        }
    }

    fn bounded(&self, gate: Gate) -> Gate {
        let is_full = self.gates.len() >= MOST_GATES && !self.gates.contains_key(&gate);
        if is_full && matches!(gate, Gate::Memory(_)) { OTHER_FLAGS } else { gate }
    }

    /// If any threads arrive and any leave, they are the same.
    pub fn meet(&mut self, gate: Gate, arrivals: &[usize], departures: &[usize]) {
        let gate = self.bounded(gate);
        if !arrivals.is_empty() {
            // A warp's gate is new each time, since all warps share it.
            self.gates.remove(&Gate::Warp);
            let clock = Rc::make_mut(&mut self.gates.entry(gate).or_default().clock);
            clock.current.resize(self.epochs.len(), 0);
            let mut last = std::ptr::null();
            for &thread in arrivals {
                if std::mem::replace(&mut last, Rc::as_ptr(&self.known[thread])) != last {
                    clock.join(&self.known[thread]);
                }
                clock.current[thread] = self.epochs[thread];
                self.epochs[thread] += 1;
            }
        }
        let Some(clock) = self.gates.get(&gate).map(|it| it.clock.clone()) else { return };
        for &thread in departures {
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

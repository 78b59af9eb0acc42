//! Runs some blocks of a launch, to find the mistakes that raise no error.
//!
//! Threads run one at a time, so a race never changes a result here. It is found from the order that
//! barriers, fences and atomics give the accesses, which holds for every schedule.

mod barriers;
mod order;
mod races;
mod remedy;
mod suspicion;
mod taint;
mod watcher;

use std::ops::Range;

pub use remedy::is_remedied;
pub use suspicion::Suspicion;
use watcher::Watcher;

use super::ir::DecodedKernel;
use super::launch::{Launch, Memory, Stop};
use super::machine::{Machine, corner};
use super::tracker::Halt;
use crate::code::ptx::{AccessKind, FailedCheck};
use crate::finding::{Endlessness, HazardKind};

#[derive(Clone)]
pub struct Search {
    /// By their linear indexes, the most telling first.
    pub blocks: Vec<u64>,
    /// How many of them are run whatever the earlier ones took.
    pub required: usize,
    /// The instructions that a block may run, and after which no further block is started.
    pub budget: u64,
    /// Otherwise only the bounds of global memory are checked.
    pub is_thorough: bool,
    /// The word that global memory holds until it is written.
    pub unwritten: Option<u32>,
}

#[derive(Default)]
pub struct Searched {
    /// The one that best explains the others comes first.
    pub suspicions: Vec<Suspicion>,
    pub overrun: Option<FailedCheck>,
    /// How many blocks ran to their ends.
    pub finished: u64,
    /// Why some block did not.
    pub doubt: Option<String>,
    pub ran_too_long: bool,
    /// Whether a loaded value went into a global address, so that other blocks may reach further.
    pub is_indirect: bool,
    /// Whether it waits for memory to change.
    pub polls: bool,
    /// The global memory that it used, unless it signals through memory and so may be meant to
    /// share that with other launches.
    pub footprint: Vec<(Range<u64>, AccessKind)>,
}

pub fn search(
    launch: &Launch,
    kernel: &DecodedKernel,
    memory: &mut dyn Memory,
    search: &Search,
) -> Searched {
    run(launch, kernel, memory, search, |watcher, searched| watcher.conclude(searched))
}

fn run<R>(
    launch: &Launch,
    kernel: &DecodedKernel,
    memory: &mut dyn Memory,
    search: &Search,
    conclude: impl FnOnce(Watcher, Searched) -> R,
) -> R {
    let mut machine = Machine::new(launch, kernel, memory, Watcher::new(launch, kernel, search));
    let (mut searched, mut started, mut spent) = (Searched::default(), Vec::new(), 0);
    for (number, &block) in search.blocks.iter().enumerate() {
        let first = corner(launch.shape.grid.position(block), kernel.together);
        if number >= search.required && (spent >= search.budget || searched.doubt.is_some()) {
            break;
        } else if started.contains(&first) {
            continue;
        }
        started.push(first);
        machine.tracker.start();
        let ended = machine.run_block(first, None);
        spent += machine.tracker.steps;
        let doubt = match ended {
            Ok(()) => {
                searched.finished += kernel.together.count();
                continue;
            }
            Err(Halt::Launch(Stop::Unsupported(why))) => why,
            Err(Halt::Launch(Stop::Fault(error))) => format!("a block ends in {error}"),
            Err(_) => break,
        };
        searched.doubt.get_or_insert(doubt);
        if let Some(thread) = machine.tracker.overran_budget.take() {
            searched.ran_too_long = true;
            if let Some((why, at, origin)) = machine.endless_loop(thread) {
                searched.polls |= why == Endlessness::Waits;
                let kind = HazardKind::Endless { why, reads_memory: origin.is_data };
                machine.tracker.suspect_here(kind, at);
            }
        }
        // Later blocks may read what this one was to write.
        if machine.tracker.order.is_fenced {
            break;
        }
    }
    conclude(machine.tracker, searched)
}

//! Runs some blocks of a launch, to find the mistakes that raise no error.
//!
//! Threads run one at a time, so a race never changes a result here. It is found from the order that
//! barriers, fences and atomics give the accesses, which holds for every schedule.

mod barriers;
mod order;
mod races;
mod remedy;
mod search;
mod suspicion;
mod taint;
mod watcher;

pub use remedy::is_remedied;
pub use search::{Search, Searched};
pub use suspicion::Suspicion;
use watcher::Watcher;

use super::ir::DecodedKernel;
use super::launch::{Launch, Memory, Stop};
use super::machine::{Machine, corner};
use super::tracker::Halt;
use crate::finding::{Endlessness, HazardKind};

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

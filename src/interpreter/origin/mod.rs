//! Runs one block with every value carrying its origin, to say how a thread came to go wrong.

mod access;
mod arithmetic;
mod division;
mod lifted;
mod loop_range;
mod loops;
mod observer;
mod paths;
mod pieces;
mod poly;
mod store;
mod sweep;
mod target;
mod tracer;
mod trail;
mod value;

use observer::Observer;
pub use store::Store;
use store::StoreWatch;
pub use target::{Target, Unexplained};
use tracer::Tracer;

use super::ir::DecodedKernel;
use super::launch::{Launch, Memory, Stop};
use super::machine::Machine;
use super::tracker::Halt;
use crate::cuda::Dim3;
use crate::finding::Explanation;

/// The `budget` of a diagnosis.
pub const BUDGET: u64 = 24_000_000;

/// `kernel` is `launch` decoded. The block may run `budget` instructions before it gets to `target`.
pub fn explain(
    launch: &Launch,
    kernel: &DecodedKernel,
    memory: &mut dyn Memory,
    target: Target,
    budget: u64,
) -> Result<Explanation, Unexplained> {
    let size = launch.shape.block;
    let (block, leader) = match target {
        Target::FailedCheck(failed) => {
            let leader = (0..size.count()).position(|index| size.position(index) == failed.thread);
            (failed.block, Some(leader.ok_or(Unexplained::NotReached)?))
        }
        Target::FirstIn(block) | Target::Nothing(block) => (block, None),
    };
    let tracer = Tracer::new(launch, Observer::new(launch, kernel, target, leader, budget));
    let mut machine = Machine::new(launch, kernel, memory, tracer);
    let trouble = match machine.run_block(block, leader) {
        Err(Halt::Launch(Stop::Unsupported(reason))) => Some(reason),
        Err(Halt::Launch(Stop::Fault(fault))) => Some(format!("the block ends in {fault}")),
        _ => None,
    };
    machine.tracker.observer.conclude(trouble, machine.memory)
}

/// The last store to `address` that a block makes within `budget` instructions.
pub fn last_store(
    launch: &Launch,
    kernel: &DecodedKernel,
    memory: &mut dyn Memory,
    (block, address): (Dim3, u64),
    budget: u64,
) -> Option<Store> {
    let mut tracer =
        Tracer::new(launch, Observer::new(launch, kernel, Target::Nothing(block), None, budget));
    tracer.watch = Some(StoreWatch::new(address));
    let mut machine = Machine::new(launch, kernel, memory, tracer);
    // However the block ends, the caller compares what was stored with what is there.
    let _ = machine.run_block(block, None);
    machine.tracker.watch?.last
}

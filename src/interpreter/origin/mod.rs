//! Runs one block with every value carrying its origin, to say how a thread came to go wrong.

mod arithmetic;
mod division;
mod inquiry;
mod loops;
mod pieces;
mod poly;
mod sweep;
mod tracer;
mod trail;
mod value;

use inquiry::Inquiry;
use tracer::Tracer;

use super::machine::Machine;
use super::tracker::Halt;
use super::{Launch, Memory, Stop, decode};
use crate::code::ptx::FailedCheck;
use crate::cuda::Dim3;
use crate::finding::Explanation;

/// What to explain.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target {
    /// The moment at which this thread runs this line with this address, whether or not `Memory`
    /// allows it. In shared memory, whose layout is the compiler's, any overrun on that line.
    FailedCheck(FailedCheck),
    /// The first fault of any kind in this block.
    FirstIn(Dim3),
    /// Nothing: this block runs to its end, to show whether all of its course is known.
    Nothing(Dim3),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unexplained {
    /// The block ran, and it did not happen.
    NotReached,
    /// The interpreter cannot tell, for this reason.
    Unknown(String),
}

pub fn explain(
    launch: &Launch,
    memory: &mut dyn Memory,
    target: Target,
) -> Result<Explanation, Unexplained> {
    let program = decode::decode(launch).map_err(Unexplained::Unknown)?;
    let size = launch.shape.block;
    let (block, leader) = match target {
        Target::FailedCheck(stray) => {
            let leader = (0..size.count()).position(|index| size.position(index) == stray.thread);
            (stray.block, Some(leader.ok_or(Unexplained::NotReached)?))
        }
        Target::FirstIn(block) | Target::Nothing(block) => (block, None),
    };
    let tracer = Tracer::new(launch, Inquiry::new(launch, &program, target, leader));
    let mut machine = Machine::new(launch, &program, memory, tracer);
    let trouble = match machine.run_block(block, leader) {
        Err(Halt::Launch(Stop::Unsupported(reason))) => Some(reason),
        Err(Halt::Launch(Stop::Fault(fault))) => Some(format!("the block ends in {fault}")),
        _ => None,
    };
    machine.tracker.inquiry.conclude(trouble)
}

//! A thread's stack ran out.

use crate::capsule::bytes;
use crate::code::container::demangle;
use crate::diagnose::{Facts, Hypothesis, Standing};
use crate::finding::{Cause, Edit, Prediction, ThreadFault};

/// The driver allows no more for one thread.
const LARGEST_STACK: u64 = 256 << 10;

pub fn examine(facts: &Facts, found: &mut Vec<Hypothesis>) -> Option<()> {
    let limit = facts.case.launch()?.stack_limit;
    let hypothesis = |standing, summary: String, needed: u64| {
        let larger = needed.min(LARGEST_STACK).next_power_of_two();
        Hypothesis::new(Cause::StackOverflow, standing, summary)
            .help("raise cudaLimitStackSize with cudaDeviceSetLimit, or turn the recursion into a loop")
            .repair(format!("a stack of {}", bytes(larger)), vec![Edit::StackLimit(larger)], Prediction::Clean)
    };
    match facts.fault() {
        Some(ThreadFault::StackOverflow { function, depth, deepest }) => {
            let summary = format!(
                "`{}` goes {depth} calls deep and needs at least {} of stack, but each thread has {}",
                demangle(function),
                bytes(*deepest),
                bytes(limit)
            );
            // The interpreter sees a frame's arrays, but not the registers that the compiler saves.
            let because = "the interpreter counted the frames";
            let margins = [4, 16].map(|margin| deepest.saturating_mul(margin));
            found.extend(margins.map(|needed| {
                hypothesis(Standing::Fits, summary.clone(), needed).because(because)
            }));
        }
        // Even with every access checked, the kernel died.
        None if facts.evidence.reproduced && facts.evidence.coverage.is_none() => {
            let summary = format!(
                "the kernel needs more than the {} of stack that each thread has",
                bytes(limit)
            );
            found.push(hypothesis(Standing::Conjecture, summary, limit.saturating_mul(16)));
        }
        _ => {}
    }
    Some(())
}

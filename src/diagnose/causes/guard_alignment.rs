//! The program is correct, and `--guard` gave it less alignment than CUDA promises.

use crate::diagnose::mistake::GuardAlignment;
use crate::diagnose::{Facts, Hypothesis, Standing};

pub fn examine(facts: &Facts, found: &mut Vec<Hypothesis>) -> Option<()> {
    facts.evidence.needs_alignment.then_some(())?;
    found.push(Hypothesis::new(Standing::Seen, GuardAlignment));
    Some(())
}

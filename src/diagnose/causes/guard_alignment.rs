//! The program is correct, and `--guard` gave it less alignment than CUDA promises.

use crate::diagnose::{Facts, Hypothesis, Standing};
use crate::finding::{Cause, Layout};

pub fn examine(facts: &Facts, found: &mut Vec<Hypothesis>) -> Option<()> {
    facts.evidence.needs_alignment.then_some(())?;
    let promised = Layout::PROMISED_ALIGNMENT;
    let summary = format!(
        "--guard caused this, and not the program: the kernel relies on CUDA's promise that an \
         allocation is aligned to {promised} bytes"
    );
    found.push(
        Hypothesis::new(Cause::GuardAlignment, Standing::Seen, summary)
            .because("with that alignment the same launch runs clean between guard pages")
            .help(format!("run again with `--guard-align {promised}`")),
    );
    Some(())
}

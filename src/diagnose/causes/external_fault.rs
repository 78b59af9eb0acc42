//! The hardware, another device or the MPS server ended the work, so no launch is to blame.

use crate::diagnose::{Facts, Hypothesis, Standing};
use crate::finding::{Cause, Confidence};

pub fn examine(facts: &Facts, found: &mut Vec<Hypothesis>) -> Option<()> {
    let error = facts.case.symptom.error().filter(|error| error.is_external_fault())?;
    let summary = format!("the GPU's work was ended from outside the program, with {error}");
    found.push(
        Hypothesis::new(Cause::Unexplained, Standing::Seen, summary)
            .at_most(Confidence::Located)
            .because("no kernel can raise this error; the launch only happened to be in flight")
            .help(format!("`cufault explain {}` says where to look", error.0)),
    );
    Some(())
}

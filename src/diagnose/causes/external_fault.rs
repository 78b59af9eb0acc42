//! The hardware, another device or the MPS server ended the work, so no launch is to blame.

use crate::diagnose::mistake::Unexplained;
use crate::diagnose::{Facts, Hypothesis, Standing};
use crate::finding::Confidence;

pub fn examine(facts: &Facts, found: &mut Vec<Hypothesis>) -> Option<()> {
    let error = facts.case.symptom.error().filter(|error| error.is_external_fault())?;
    found.push(
        Hypothesis::new(Standing::Seen, Unexplained::External(error)).at_most(Confidence::Located),
    );
    Some(())
}

//! The CPU reads or writes through a device pointer.

use crate::capsule::Symptom;
use crate::diagnose::mistake::HostDereference;
use crate::diagnose::{CallRole, Facts, Hypothesis, Standing};

pub fn examine(facts: &Facts, found: &mut Vec<Hypothesis>) -> Option<()> {
    let case = facts.case;
    let Symptom::HostAccess { address, write } = case.symptom else { return None };
    let buffer = case.freed_at(address.0).or(case.live_at(address.0));
    found.push(
        Hypothesis::new(Standing::Seen, HostDereference { address, write })
            .blame(CallRole::Allocated, buffer.and_then(|buffer| buffer.made.stack)),
    );
    Some(())
}

//! The CPU reads or writes through a device pointer.

use crate::capsule::Symptom;
use crate::diagnose::{Facts, Hypothesis, Standing};
use crate::finding::Cause;

pub fn examine(facts: &Facts, found: &mut Vec<Hypothesis>) -> Option<()> {
    let case = facts.case;
    let Symptom::HostAccess { address, write } = case.symptom else { return None };
    let (verb, direction) = if write { ("writes", "Host") } else { ("reads", "Device") };
    let buffer = case.freed_at(address.0).or(case.live_at(address.0));
    let target = case.resolve(address.0).unwrap_or(address.to_string());
    let summary = format!("the CPU {verb} device memory: {target}");
    let other = if write { "Device" } else { "Host" };
    found.push(
        Hypothesis::new(Cause::HostDereference, Standing::Seen, summary)
            .because(format!("the segmentation fault's address, {address}, is in that allocation"))
            .blame("allocated here", buffer.and_then(|buffer| buffer.made.stack))
            .help(format!(
                "use a host copy and move it with cudaMemcpy{direction}To{other}, or allocate with \
                 cudaMallocManaged"
            )),
    );
    Some(())
}

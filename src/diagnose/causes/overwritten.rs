//! `--guard` found a buffer's padding changed, and no replay shows which access changed it.

use crate::capsule::{Symptom, Write};
use crate::diagnose::mistake::OutOfBounds;
use crate::diagnose::{CallRole, Facts, Hypothesis, Standing};
use crate::finding::Confidence;

pub fn examine(facts: &Facts, found: &mut Vec<Hypothesis>) -> Option<()> {
    let (case, evidence) = (facts.case, facts.evidence);
    let Symptom::Overwritten { buffer, address } = case.symptom else { return None };
    (evidence.explanation.is_none() && evidence.overrun.is_none()).then_some(())?;
    facts.strayed_from().is_none().then_some(())?;
    let buffer = case.buffer(buffer)?;
    let offset = buffer.offset_of(address.0);
    let copy = case.history.iter().rfind(|record| {
        record.seq > buffer.made.seq
            && Write::of(&record.event).is_some_and(|write| write.range.contains(&address.0))
    });
    let writer = copy.map(|copy| facts.work_id(copy));
    let hypothesis =
        Hypothesis::new(Standing::Fits, OutOfBounds::Padding { buffer: buffer.id, offset, writer })
            .at_most(Confidence::Located)
            .argument(facts.argument_into(buffer));
    found.push(match copy {
        Some(copy) => hypothesis.blame(CallRole::Wrote, copy.stack),
        None => hypothesis.blame(CallRole::Allocated, buffer.made.stack),
    });
    Some(())
}

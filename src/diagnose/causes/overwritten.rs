//! `--guard` found a buffer's padding changed, and no replay shows which access changed it.

use crate::capsule::{Symptom, Write, bytes};
use crate::diagnose::{Facts, Hypothesis, Standing};
use crate::finding::{Cause, Confidence};

pub fn examine(facts: &Facts, found: &mut Vec<Hypothesis>) -> Option<()> {
    let (case, evidence) = (facts.case, facts.evidence);
    let Symptom::Overwritten { buffer, address } = case.symptom else { return None };
    (evidence.explanation.is_none() && evidence.overrun.is_none()).then_some(())?;
    facts.strayed_from().is_none().then_some(())?;
    let buffer = case.buffer(buffer)?;
    let offset = buffer.offset_of(address.0);
    let side = match offset.saturating_sub(buffer.size as i64) {
        _ if offset < 0 => format!("{} before its start", bytes(offset.unsigned_abs())),
        ..=0 => "just past its end".into(),
        past => format!("{} past its end", bytes(past as u64)),
    };
    let copy = case.history.iter().rfind(|record| {
        record.seq > buffer.made.seq
            && Write::of(&record.event).is_some_and(|write| write.range.contains(&address.0))
    });
    let (name, particulars) = (case.buffer_name(buffer), case.particulars(buffer));
    let who = copy.map_or("something".into(), |copy| case.work_name(copy));
    let summary = format!("{who} wrote byte {offset} of {name} {particulars}, {side}");
    let hypothesis = Hypothesis::new(Cause::OutOfBounds, Standing::Fits, summary)
        .at_most(Confidence::Located)
        .argument(facts.argument_into(buffer))
        .because("the pattern that --guard put there has changed");
    found.push(match copy {
        Some(copy) => hypothesis
            .blame("written here", copy.stack)
            .help("give the call and the allocation the same size, in bytes"),
        None => hypothesis
            .blame("allocated here", buffer.made.stack)
            .help("run again with a larger `--guard-budget`, so that the buffer gets a guard page"),
    });
    Some(())
}

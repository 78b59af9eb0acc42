//! An earlier call failed, and the launch uses what that call never made.

use super::{pointer_standing, through_it};
use crate::capsule::{Symptom, bytes};
use crate::cuda::{CuResult, DeviceAddr};
use crate::diagnose::facts::Pointer;
use crate::diagnose::hypothesis::set;
use crate::diagnose::{Facts, Hypothesis, Standing};
use crate::finding::{Cause, Edit, Prediction};
use crate::trace::{Attempt, Failure, Moment};

/// The largest buffer that a repair makes in place of one that the driver refused.
const LARGEST_STAND_IN: u64 = 1 << 30;
/// Where it goes: an address that no program has.
const STAND_IN: u64 = 0x1c00_0000_0000;

pub fn examine(facts: &Facts, found: &mut Vec<Hypothesis>) -> Option<()> {
    found.extend(missing_kernel(facts));
    found.extend(facts.pointers().iter().find_map(|pointer| missing_memory(facts, pointer)));
    Some(())
}

fn missing_kernel(facts: &Facts) -> Option<Hypothesis> {
    let (case, launch) = (facts.case, facts.case.launch()?);
    if !matches!(case.symptom, Symptom::Refused { .. }) || !launch.kernel.name.is_empty() {
        return None;
    }
    let mut lookups = case.failures().rev().filter_map(|(made, failure)| match &failure.attempt {
        Attempt::LookUp { module, name, left } if *left == launch.kernel.handle => {
            Some((made, failure, *module, name))
        }
        _ => None,
    });
    let (looked_up, lookup, module, name) = lookups.next()?;
    // Every failed lookup leaves the same null, so any of them may be the one.
    let rival = lookups.map(|(.., other)| other).find(|other| *other != name);
    let mut earlier = case.failures().rev().filter(|(made, _)| made.seq < looked_up.seq);
    let load = earlier.find(
        |(_, failure)| matches!(failure.attempt, Attempt::Load { left, .. } if left == module),
    );
    let (made, failure) = load.unwrap_or((looked_up, lookup));
    let summary =
        format!("{} failed with {}, so `{name}` was never launched", failure.call, failure.error);
    let chain = match load {
        Some(_) => format!(
            "the handle that it left was passed to {}, and that call's to the launch",
            lookup.call
        ),
        None => "the handle that it left was passed to the launch".into(),
    };
    let log =
        facts.evidence.jit_log.as_ref().map(|log| format!("the driver's compiler says: {log}"));
    let rival = rival.filter(|_| load.is_none());
    let standing = if rival.is_some() { Standing::Fits } else { Standing::Seen };
    let rival =
        rival.map(|other| format!("the lookup of `{other}` failed too, and may be the one"));
    let mangled = (load.is_none() && !name.starts_with("_Z")).then(|| {
        "a kernel that is not extern \"C\" has a mangled name: `cufault signature` lists them"
            .to_owned()
    });
    Some(
        unchecked(made, failure, standing, summary)
            .because(chain)
            .note(log)
            .note(rival)
            .note(mangled),
    )
}

fn missing_memory(facts: &Facts, pointer: &Pointer) -> Option<Hypothesis> {
    let case = facts.case;
    if case.live_at(pointer.value).or(case.freed_at(pointer.value)).is_some() {
        return None;
    }
    let (made, failure, size, offset) = case.failures().rev().find_map(|(made, failure)| {
        let Attempt::Allocate { size, left } = failure.attempt else { return None };
        let is_status = pointer.value == u64::from(failure.error.0);
        // A runtime leaves null in the program's variable, whatever its own held.
        let from = [left, 0].into_iter().map(|start| pointer.value.wrapping_sub(start));
        let offset = if is_status { 0 } else { from.min().filter(|offset| *offset < size)? };
        // The same call succeeding later means that the program tried again, unless it went on
        // to a copy that failed in between.
        let others = case.failures().filter(|(_, it)| matches!(it.attempt, Attempt::Work(_)));
        let next_failure = others.map(|(later, _)| later.seq).find(|seq| *seq > made.seq);
        let again = |later: Moment| {
            later.seq > made.seq
                && later.stack == made.stack
                && next_failure.is_none_or(|seq| later.seq < seq)
        };
        let retried = case.buffers.iter().any(|buffer| again(buffer.made) && buffer.size <= size);
        (is_status || !retried).then_some((made, failure, size, offset))
    })?;
    let is_status = pointer.value == u64::from(failure.error.0);
    let holds = match pointer.value {
        _ if is_status => "its status code, not an address".into(),
        0 => "null".into(),
        value => format!("{value:#x}, which is no address"),
    };
    let (call, name) = (&failure.call, facts.name(pointer));
    let asked = if (size as i64) < 0 { format!("{} bytes", size as i64) } else { bytes(size) };
    let summary = format!("{call} of {asked} failed with {}, and {name} is {holds}", failure.error);
    let mut hypothesis = unchecked(made, failure, pointer_standing(facts), summary)
        .argument(pointer.argument)
        .because(through_it(facts));
    if !is_status {
        // Null does not say which call left it so.
        hypothesis = hypothesis
            .or_else(Cause::NullPointer, "the pointer was not meant to come from that call");
    }
    let Some(span) = pointer.argument.filter(|_| pointer.cell.is_none()) else {
        return Some(hypothesis);
    };
    let allocate =
        Edit::Allocate { address: DeviceAddr(STAND_IN), size: size.min(LARGEST_STAND_IN) };
    let edits = vec![allocate, set(span, STAND_IN.wrapping_add(offset))];
    Some(hypothesis.repair("the allocation made", edits, Prediction::Clean))
}

fn unchecked(made: Moment, failure: &Failure, standing: Standing, summary: String) -> Hypothesis {
    Hypothesis::new(Cause::IgnoredError, standing, summary)
        .blame("this call failed", made.stack)
        .help("check the status of that call, and stop if it failed")
        .note(
            (failure.error == CuResult::NOT_INITIALIZED)
                .then(|| "cuInit had not been called yet".to_owned()),
        )
}

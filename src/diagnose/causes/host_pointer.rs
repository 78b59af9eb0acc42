//! A host address reaches the kernel.

use super::{pointer_standing, through_it};
use crate::cuda::HostAddr;
use crate::diagnose::hypothesis::set;
use crate::diagnose::{Facts, Hypothesis};
use crate::finding::{Cause, Prediction};
use crate::trace::{CopyEnd, Event};

pub fn examine(facts: &Facts, found: &mut Vec<Hypothesis>) -> Option<()> {
    let case = facts.case;
    let on_host = |value| case.host_at(value).filter(|_| case.live_at(value).is_none());
    let pointers = facts.pointers();
    let (pointer, host) =
        pointers.iter().find_map(|pointer| Some((pointer, on_host(pointer.value)?)))?;
    if case.device.pageable_access {
        return None;
    }
    let summary =
        format!("{} points into {}, which the GPU cannot reach", facts.name(pointer), host.name);
    let mut hypothesis = Hypothesis::new(Cause::HostPointer, pointer_standing(facts), summary)
        .argument(pointer.argument)
        .because(through_it(facts))
        .note(pointer.cell.map(|cell| facts.provenance(&cell)))
        .help("copy the data to the device and pass that pointer; copying a struct does not copy what it points to");
    let twin = case.history.iter().rev().find_map(|record| match &record.event {
        Event::Copy(copy) if copy.from == CopyEnd::Host(HostAddr(pointer.value)) => {
            let CopyEnd::Device(to) = copy.to else { return None };
            Some((record, to, case.live_at(to.0)?))
        }
        _ => None,
    });
    if let Some((copy, to, buffer)) = twin {
        hypothesis = hypothesis.blame("its device copy is made here", copy.stack).help(format!(
            "pass the device copy, {} {}",
            buffer.name(),
            case.particulars(buffer)
        ));
        if let (None, Some(span)) = (pointer.cell, pointer.argument) {
            hypothesis = hypothesis.repair(
                "the device copy in its place",
                vec![set(span, to.0)],
                Prediction::Clean,
            );
        }
    }
    found.push(hypothesis);
    Some(())
}

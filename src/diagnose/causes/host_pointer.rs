//! A host address reaches the kernel.

use crate::cuda::HostAddr;
use crate::diagnose::hypothesis::set;
use crate::diagnose::mistake::HostPointer;
use crate::diagnose::{CallRole, Clue, Facts, Hypothesis, Standing};
use crate::finding::{Prediction, RepairKind};
use crate::trace::{CopyEnd, Event};

pub fn examine(facts: &Facts, found: &mut Vec<Hypothesis>) -> Option<()> {
    let case = facts.case;
    let on_host = |value| case.host_at(value).is_some() && case.live_at(value).is_none();
    let pointer = facts.pointers().into_iter().find(|pointer| on_host(pointer.value))?;
    if case.device.pageable_access {
        return None;
    }
    let device_copy = case.history.iter().rev().find_map(|record| match &record.event {
        Event::Copy(copy) if copy.from == CopyEnd::Host(HostAddr(pointer.value)) => {
            let CopyEnd::Device(to) = copy.to else { return None };
            Some((record, to, case.live_at(to.0)?))
        }
        _ => None,
    });
    let mistake = HostPointer {
        pointer: pointer.id(),
        value: HostAddr(pointer.value),
        evidence: facts.pointer_evidence(),
        provenance: pointer.cell.map(|cell| facts.provenance_of(&cell)),
        device_copy: device_copy.map(|(.., buffer)| buffer.id),
    };
    let mut hypothesis =
        Hypothesis::new(Standing::of_pointer(facts), mistake).prior(1).argument(pointer.argument);
    if let Some((copy, to, _)) = device_copy {
        hypothesis =
            hypothesis.blame(CallRole::CopiedToDevice, copy.stack).explaining([Clue::Recognised]);
        if let (None, Some(span)) = (pointer.cell, pointer.argument) {
            hypothesis = hypothesis.repair(
                RepairKind::UseDeviceCopy,
                vec![set(span, to.0)],
                Prediction::Clean,
            );
        }
    }
    found.push(hypothesis);
    Some(())
}

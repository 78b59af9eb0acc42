//! The launch uses memory that has been freed.

use crate::diagnose::mistake::{StaleNode, UseAfterFree};
use crate::diagnose::{CallRole, Facts, Hypothesis, Standing};
use crate::finding::{Edit, Prediction, RepairKind};

pub fn examine(facts: &Facts, found: &mut Vec<Hypothesis>) -> Option<()> {
    let (case, launch) = (facts.case, facts.case.launch()?);
    let pointers = facts.pointers();
    let (pointer, buffer) =
        pointers.iter().find_map(|pointer| Some((pointer, case.freed_at(pointer.value)?)))?;
    let freed = buffer.freed?;
    let node = launch.node.as_ref().filter(|_| pointer.cell.is_none());
    let mistake = UseAfterFree {
        pointer: pointer.id(),
        buffer: buffer.id,
        evidence: facts.pointer_evidence(),
        provenance: pointer.cell.map(|cell| facts.provenance_of(&cell)),
        node: node.map(|node| StaleNode { stack: node.stack }),
    };
    // Its siblings in a table are usually gone too.
    let others = case.buffers.iter().filter(|other| case.freed_at(other.address.0) == Some(other));
    let unused = |other: &&crate::capsule::Buffer| {
        case.live()
            .all(|live| live.range().end <= other.address.0 || other.range().end <= live.address.0)
    };
    let edits = others.filter(unused).map(|other| Edit::Revive(other.id)).collect();
    found.push(
        Hypothesis::new(Standing::of_pointer(facts), mistake)
            .argument(pointer.argument)
            .blame(CallRole::Freed, freed.stack)
            .repair(RepairKind::UndoFree, edits, Prediction::Clean),
    );
    Some(())
}

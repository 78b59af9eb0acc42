//! The launch uses memory that has been freed.

use super::{pointer_standing, through_it};
use crate::diagnose::{Facts, Hypothesis};
use crate::finding::{Cause, Edit, Prediction};

pub fn examine(facts: &Facts, found: &mut Vec<Hypothesis>) -> Option<()> {
    let (case, launch) = (facts.case, facts.case.launch()?);
    let pointers = facts.pointers();
    let (pointer, buffer) =
        pointers.iter().find_map(|pointer| Some((pointer, case.freed_at(pointer.value)?)))?;
    let freed = buffer.freed?;
    let summary = format!(
        "{} points into {} {}, which was freed{}",
        facts.name(pointer),
        buffer.name(),
        case.particulars(buffer),
        case.at(freed.stack)
    );
    let stale_graph = launch.node.as_ref().filter(|_| pointer.cell.is_none());
    let help = match stale_graph {
        Some(_) => {
            "a graph keeps the addresses that it was made with: capture it again, or update the node"
        }
        None => "free the buffer only after the last launch that uses it",
    };
    // Its siblings in a table are usually gone too.
    let others = case.buffers.iter().filter(|other| case.freed_at(other.address.0) == Some(other));
    let unused = |other: &&crate::capsule::Buffer| {
        case.live()
            .all(|live| live.range().end <= other.address.0 || other.range().end <= live.address.0)
    };
    let edits = others.filter(unused).map(|other| Edit::Revive(other.id)).collect();
    found.push(
        Hypothesis::new(Cause::UseAfterFree, pointer_standing(facts), summary)
            .argument(pointer.argument)
            .because(through_it(facts))
            .blame("freed here", freed.stack)
            .note(
                stale_graph.map(|node| {
                    format!("the graph's node got that address{}", case.at(node.stack))
                }),
            )
            .note(pointer.cell.map(|cell| facts.provenance(&cell)))
            .help(help)
            .repair("the memory not freed", edits, Prediction::Clean),
    );
    Some(())
}

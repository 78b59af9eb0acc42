//! The kernel follows a pointer that nothing set.

use super::{pointer_standing, through_it};
use crate::capsule::{Buffer, BufferKind, Write};
use crate::cuda::DeviceAddr;
use crate::diagnose::facts::{Cell, Pointer};
use crate::diagnose::{Facts, Hypothesis, Standing};
use crate::finding::{Cause, Edit, Prediction};
use crate::trace::{Attempt, MemoryKind};

/// Nothing is mapped this low, so a pointer below it is null plus a field's offset.
const NEAR_NULL: u64 = 4096;

const SET_ALL: &str = "set every pointer that the kernel reads, and copy all of them to the device";

pub fn examine(facts: &Facts, found: &mut Vec<Hypothesis>) -> Option<()> {
    let mut pointers = facts.pointers();
    found.extend(pointers.first().and_then(|pointer| never_written(facts, pointer)));
    pointers.retain(|pointer| pointer.value < NEAR_NULL);
    // Null is also how an optional argument is left out, so of several none can be blamed.
    let [pointer] = pointers[..] else { return None };
    let null = if pointer.value == 0 { "null".into() } else { format!("null + {}", pointer.value) };
    let summary = format!("{} is {null}", facts.name(&pointer));
    let hypothesis = Hypothesis::new(Cause::NullPointer, pointer_standing(facts), summary)
        .argument(pointer.argument)
        .because(through_it(facts));
    // A loop that allocates several buffers looks like one that tries again.
    let mut failures = facts.case.failures().rev();
    let hypothesis = match failures.find(|(_, it)| matches!(it.attempt, Attempt::Allocate { .. })) {
        Some((made, failure)) => {
            let how =
                format!("{}{} failed, and left it null", failure.call, facts.case.at(made.stack));
            hypothesis.or_else(Cause::IgnoredError, how)
        }
        None => hypothesis,
    };
    found.push(match pointer.cell {
        Some(cell) if cell.buffer.variable().is_some() => in_variable(facts, cell, hypothesis),
        Some(cell) => hypothesis
            .note(facts.provenance(&cell))
            .blame("last written here", facts.author(&cell))
            .help(SET_ALL),
        None => hypothesis.help("set the pointer before this launch, or have the kernel test it"),
    });
    Some(())
}

/// The pointer is whatever its memory held when that was allocated.
fn never_written(facts: &Facts, pointer: &Pointer) -> Option<Hypothesis> {
    let cell = pointer
        .cell
        .filter(|cell| cell.buffer.kind == BufferKind::Allocation(MemoryKind::Device))?;
    let is_junk = pointer.value >= NEAR_NULL && facts.case.resolve(pointer.value).is_none();
    (is_junk && facts.bad?.owner.is_none() && facts.writer(&cell).is_none()).then_some(())?;
    let summary = format!("{} was never set, and holds {:#x}", facts.name(pointer), pointer.value);
    Some(
        Hypothesis::new(Cause::NullPointer, Standing::Fits, summary)
            .argument(pointer.argument)
            .because(facts.provenance(&cell))
            .blame("last written here", facts.author(&cell))
            .help(SET_ALL),
    )
}

/// A pointer that was copied into `variable`, and the offset that it went to.
fn copied_pointer<'a>(
    facts: &Facts<'a>,
    variable: &'a Buffer,
) -> Option<(u64, u64, &'a crate::trace::Record)> {
    facts.case.writers(variable, variable.range()).find_map(|record| {
        let range = Write::of(&record.event)
            .filter(|write| write.range.end - write.range.start == 8)?
            .range;
        let offset = range.start.checked_sub(variable.address.0)?;
        let value = facts.memory.number(variable.id, offset, 8)?;
        facts.case.live_at(value).map(|_| (offset, value, record))
    })
}

fn in_variable(facts: &Facts, cell: Cell, mut hypothesis: Hypothesis) -> Hypothesis {
    let (case, name) = (facts.case, cell.buffer.name());
    let Some((offset, _, copy)) =
        copied_pointer(facts, cell.buffer).filter(|_| facts.writer(&cell).is_none())
    else {
        if facts.writer(&cell).is_some() || facts.short_copy(&cell).is_some() {
            return hypothesis
                .blame("last written here", facts.author(&cell))
                .note(facts.provenance(&cell))
                .help("copy a device pointer to that offset of the symbol");
        }
        hypothesis.finding.summary += ": no write to it reached the driver";
        return hypothesis
            .note("a symbol copy that the runtime refused looks like this, as when cudaMemcpyToSymbol is given a member or an address".to_owned())
            .help(format!("call cudaMemcpyToSymbol on {name} itself with offset {}, and check its status", cell.offset));
    };
    hypothesis.finding.summary += &format!(": a pointer was copied to offset {offset} instead");
    // The same slip is usually made for each variable of the type.
    let edits = case.live().filter(|other| other.variable().is_some()).filter_map(|other| {
        let (put, value, _) = copied_pointer(facts, other)?;
        let unset = put == offset && facts.memory.number(other.id, cell.offset, 8) == Some(0);
        let address = DeviceAddr(other.address.0 + cell.offset);
        unset.then(|| Edit::Memory { address, bytes: value.to_le_bytes().to_vec() })
    });
    hypothesis
        .blame("copied here", copy.stack)
        .help(format!("if that copy is meant for this field, give it offset {}", cell.offset))
        .repair(
            format!("the pointer at offset {}", cell.offset),
            edits.collect(),
            Prediction::Clean,
        )
}

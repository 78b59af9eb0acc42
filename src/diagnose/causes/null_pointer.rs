//! The kernel follows a pointer that nothing set.

use crate::capsule::{Buffer, BufferKind, Write};
use crate::cuda::DeviceAddr;
use crate::diagnose::facts::{Cell, NEAR_NULL, Pointer};
use crate::diagnose::mistake::{NullPointer, NullSource};
use crate::diagnose::{CallRole, Facts, Hypothesis, Standing};
use crate::finding::{Edit, Prediction, RepairKind};
use crate::trace::{MemoryKind, Record};

pub fn examine(facts: &Facts, found: &mut Vec<Hypothesis>) -> Option<()> {
    let mut pointers = facts.pointers();
    found.extend(pointers.first().and_then(|pointer| never_written(facts, pointer)));
    pointers.retain(|pointer| pointer.value < NEAR_NULL);
    // Null is also how an optional argument is left out, so of several none can be blamed.
    let [pointer] = pointers[..] else { return None };
    let hypothesis = match pointer.cell {
        Some(cell) if cell.buffer.variable().is_some() => in_variable(facts, &pointer, cell),
        Some(cell) => null(facts, &pointer, NullSource::Allocation(facts.provenance_of(&cell)))
            .blame(CallRole::WroteLast, facts.writer_stack(&cell)),
        None => null(facts, &pointer, NullSource::Argument),
    };
    found.push(hypothesis);
    Some(())
}

fn null(facts: &Facts, pointer: &Pointer, source: NullSource) -> Hypothesis {
    let evidence = facts.pointer_evidence();
    let mistake =
        NullPointer::Null { pointer: pointer.id(), offset: pointer.value, evidence, source };
    Hypothesis::new(Standing::of_pointer(facts), mistake).argument(pointer.argument)
}

/// The pointer is whatever its memory held when that was allocated.
fn never_written(facts: &Facts, pointer: &Pointer) -> Option<Hypothesis> {
    let cell = pointer
        .cell
        .filter(|cell| cell.buffer.kind == BufferKind::Allocation(MemoryKind::Device))?;
    let is_junk = pointer.value >= NEAR_NULL && !facts.is_known_address(pointer.value);
    (is_junk && facts.bad?.owner.is_none() && facts.writer(&cell).is_none()).then_some(())?;
    let mistake = NullPointer::NeverSet {
        pointer: pointer.id(),
        value: pointer.value,
        provenance: facts.provenance_of(&cell),
    };
    Some(
        Hypothesis::new(Standing::Fits, mistake)
            .argument(pointer.argument)
            .blame(CallRole::WroteLast, facts.writer_stack(&cell)),
    )
}

/// For a pointer that was copied into `variable`: the offset that it went to, its value, the copy.
fn copied_pointer<'a>(facts: &Facts<'a>, variable: &'a Buffer) -> Option<(u64, u64, &'a Record)> {
    facts.case.writers(variable, variable.range()).find_map(|record| {
        let range = Write::of(&record.event)
            .filter(|write| write.range.end - write.range.start == 8)?
            .range;
        let offset = range.start.checked_sub(variable.address.0)?;
        let value = facts.memory.number(variable.id, offset, 8)?;
        facts.case.live_at(value).map(|_| (offset, value, record))
    })
}

fn in_variable(facts: &Facts, pointer: &Pointer, cell: Cell) -> Hypothesis {
    let (case, field) = (facts.case, cell.offset);
    let Some((offset, _, copy)) =
        copied_pointer(facts, cell.buffer).filter(|_| facts.writer(&cell).is_none())
    else {
        if facts.writer(&cell).is_some() || facts.short_copy(&cell).is_some() {
            return null(facts, pointer, NullSource::WrittenVariable(facts.provenance_of(&cell)))
                .blame(CallRole::WroteLast, facts.writer_stack(&cell));
        }
        return null(
            facts,
            pointer,
            NullSource::UnwrittenVariable { variable: cell.buffer.id, field },
        );
    };
    // The same slip is usually made for each variable of the type.
    let edits = case.live().filter(|other| other.variable().is_some()).filter_map(|other| {
        let (put, value, _) = copied_pointer(facts, other)?;
        let unset = put == offset && facts.memory.number(other.id, cell.offset, 8) == Some(0);
        let address = DeviceAddr(other.address.0.wrapping_add(field));
        unset.then(|| Edit::Memory { address, bytes: value.to_le_bytes().to_vec() })
    });
    null(facts, pointer, NullSource::MisplacedCopy { field, copied_to: offset })
        .blame(CallRole::Copied, copy.stack)
        .repair(RepairKind::PlacePointer(field), edits.collect(), Prediction::Clean)
}

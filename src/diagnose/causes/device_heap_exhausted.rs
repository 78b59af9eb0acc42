//! `malloc` in a kernel returned null.

use crate::code::ptx::HeapUse;
use crate::diagnose::mistake::DeviceHeapExhausted;
use crate::diagnose::{CallRole, Clue, Facts, Hypothesis, Standing};
use crate::finding::{Confidence, Edit, Prediction, RepairKind};

/// A repair takes no more of the device than this.
const LARGEST_HEAP: u64 = 4 << 30;
/// About what the driver adds to a small block.
const OVERHEAD: u64 = 128;
/// How far a field may lie past the bytes that were asked for.
const NEAR_NULL: u64 = 4096;

pub fn examine(facts: &Facts, found: &mut Vec<Hypothesis>) -> Option<()> {
    let heap = facts.case.launch()?.heap.as_ref()?;
    let coverage = facts.evidence.coverage.as_ref().map(|(_, coverage)| coverage);
    let counts = coverage.and_then(|coverage| coverage.heap);
    counts.is_none_or(|counts| counts.refused > 0).then_some(())?;

    let base = facts.bad.and_then(|bad| bad.base);
    let is_traced = base.is_some_and(|base| base.is_from_malloc() && base.value == 0);
    // A test of the pointer ends in an assertion or a trap, which have no access.
    let fits = coverage.and_then(|it| it.first).zip(counts).is_some_and(|(first, counts)| {
        let reach = counts.largest_refused.saturating_add(NEAR_NULL);
        first.access.is_none_or(|access| access.address < reach)
    });
    // A larger heap also hides an overrun of one of its blocks.
    // With checks and no counts, it is only another kernel of the module that allocates.
    let is_uncounted = counts.is_none() && !facts.was_checked() && facts.evidence.reproduced;
    (is_traced || fits || is_uncounted).then_some(())?;

    let mistake = DeviceHeapExhausted { size: heap.size, counts, is_traced };
    // Threads that go beyond the data may be all that fills the heap.
    let is_alone = facts.overrun_beside_the_heap().is_none();
    let standing = match (is_traced, is_alone) {
        (true, true) => Standing::Seen,
        (true, false) => Standing::Apparent,
        (false, _) => Standing::Conjecture,
    };
    let filler = heap.refills().max_by_key(|(_, run)| run.count).and_then(|(call, _)| call.stack);
    let larger = enough(heap.size, counts);
    let mut hypothesis = Hypothesis::new(standing, mistake)
        .explaining((fits && is_alone).then_some(Clue::Recognised))
        .blame(CallRole::FilledHeap, filler)
        .at_most(if is_traced || fits { Confidence::Confirmed } else { Confidence::Likely });
    if larger > heap.size && counts.is_none_or(|counts| counts.largest_refused < larger) {
        let edits = vec![Edit::HeapSize(larger)];
        hypothesis = hypothesis.repair(RepairKind::Heap(larger), edits, Prediction::Clean);
    }
    found.push(hypothesis);
    Some(())
}

/// With a margin, since a thread that got null may have gone on to ask for more.
fn enough(size: u64, counts: Option<HeapUse>) -> u64 {
    let asked = counts.map_or(size.saturating_mul(32), |it| {
        let overhead = it.granted.saturating_add(it.refused).saturating_mul(OVERHEAD);
        it.granted_bytes.saturating_add(it.refused_bytes).saturating_add(overhead)
    });
    asked.max(size).saturating_mul(4).min(LARGEST_HEAP).next_power_of_two()
}

//! A pointer or a row's offset is not aligned to the width of the access.

use crate::cuda::CuResult;
use crate::diagnose::address::lone;
use crate::diagnose::mistake::MisalignedPointer;
use crate::diagnose::{Facts, Hypothesis, Standing};
use crate::finding::{Confidence, Term, ThreadFault};

pub fn examine(facts: &Facts, found: &mut Vec<Hypothesis>) -> Option<()> {
    let launch = facts.case.launch()?;
    let Some(ThreadFault::Access { access, address, .. }) = facts.fault() else {
        (facts.case.symptom.error() == Some(CuResult::MISALIGNED_ADDRESS)).then_some(())?;
        let lowest = launch
            .spans()
            .filter(|span| span.size == 8 && facts.case.live_at(launch.value(*span)).is_some());
        let lowest = lowest
            .min_by_key(|span| launch.value(*span).trailing_zeros())
            .filter(|span| launch.value(*span) % 16 != 0);
        let aligned = lowest.map(|span| (span, 1 << launch.value(span).trailing_zeros()));
        found.push(
            Hypothesis::new(Standing::Fits, MisalignedPointer::Untraced(aligned))
                .argument(lowest)
                .at_most(if lowest.is_some() { Confidence::Likely } else { Confidence::Located }),
        );
        return Some(());
    };
    let width = u64::from(access.size.max(1));
    let unowned = facts.bad.is_some_and(|bad| bad.owner.is_none());
    let owner = facts.bad.and_then(|bad| bad.owner);
    // Where `--guard-align` put the buffer is not the program's doing.
    let shift = owner.filter(|it| it.guarded).map_or(0, |owner| {
        let granule = facts.code.map_or(1, |code| code.granule(&launch.kernel.name));
        owner.guard_shift(access.address, granule)
    });
    let excess = access.address.wrapping_sub(shift) % width;
    if excess == 0 || unowned {
        return None;
    }
    let is_odd = |term: &&Term| {
        let is_base = facts.bad.is_some_and(|bad| bad.base.is_some() && lone(term) == bad.base);
        !(term.value() as u64).wrapping_sub(if is_base { shift } else { 0 }).is_multiple_of(width)
    };
    let term = address.terms.iter().find(is_odd)?;
    let base = facts.bad.and_then(|bad| bad.base).filter(|base| lone(term) == Some(base));
    let (mistake, argument) = match (base, owner) {
        (Some(_), Some(owner)) => {
            let found = *facts.pointers().first()?;
            let (pointer, offset) = (found.id(), owner.offset_of(found.value));
            (
                MisalignedPointer::Base { pointer, buffer: owner.id, offset, width, excess },
                found.argument,
            )
        }
        _ => (
            MisalignedPointer::Offset { term: term.clone(), width, excess },
            term.factors.iter().find_map(|factor| facts.input(factor)?.argument),
        ),
    };
    found.push(Hypothesis::new(Standing::Seen, mistake).argument(argument));
    Some(())
}

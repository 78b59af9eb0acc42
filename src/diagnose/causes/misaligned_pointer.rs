//! A pointer or a row's offset is not aligned to the width of the access.

use crate::cuda::CuResult;
use crate::diagnose::address::lone;
use crate::diagnose::{Facts, Hypothesis, Standing};
use crate::finding::{Cause, Confidence, ThreadFault};

pub fn examine(facts: &Facts, found: &mut Vec<Hypothesis>) -> Option<()> {
    let launch = facts.case.launch()?;
    let hypothesis =
        |standing, summary: String| Hypothesis::new(Cause::MisalignedPointer, standing, summary);
    let Some(ThreadFault::Access { access, address, .. }) = facts.fault() else {
        (facts.case.symptom.error() == Some(CuResult::MISALIGNED_ADDRESS)).then_some(())?;
        let lowest = launch
            .spans()
            .filter(|span| span.size == 8 && facts.case.live_at(launch.value(*span)).is_some());
        let lowest = lowest
            .min_by_key(|span| launch.value(*span).trailing_zeros())
            .filter(|span| launch.value(*span) % 16 != 0);
        let summary = lowest.map_or("an access is not aligned to its width".into(), |span| {
            format!(
                "an access is not aligned to its width, and {} is aligned to only {} bytes",
                launch.argument(span),
                1 << launch.value(span).trailing_zeros()
            )
        });
        found.push(
            hypothesis(Standing::Fits, summary)
                .argument(lowest)
                .because("the driver says so, but with no PTX the access cannot be traced")
                .at_most(if lowest.is_some() { Confidence::Likely } else { Confidence::Located }),
        );
        return Some(());
    };
    let width = u64::from(access.size.max(1));
    let unowned = facts.bad.is_some_and(|bad| bad.owner.is_none());
    if access.address % width == 0 || unowned {
        return None;
    }
    let term = address.terms.iter().find(|term| !(term.value() as u64).is_multiple_of(width))?;
    let base = facts.bad.and_then(|bad| bad.base).filter(|base| lone(term) == Some(base));
    let wide = format!("the kernel accesses {width} bytes at a time there");
    let (summary, argument, help) = match (base, facts.bad.and_then(|bad| bad.owner)) {
        (Some(_), Some(owner)) => {
            let pointer = *facts.pointers().first()?;
            let summary = format!(
                "{} is {} bytes into {}, but {wide}",
                facts.name(&pointer),
                owner.offset_of(pointer.value),
                owner.name()
            );
            (
                summary,
                pointer.argument,
                "use the wide access only where the pointer is aligned to it, and a narrow one elsewhere",
            )
        }
        _ => {
            let offset = launch.render(&term.clone().into());
            let value =
                if term.factors.is_empty() { String::new() } else { format!("{}, ", term.value()) };
            let summary =
                format!("the offset {offset} is {value}not a multiple of {width}, but {wide}");
            (
                summary,
                term.factors.iter().find_map(|factor| facts.input(factor)?.argument),
                "pad each row or record to a multiple of the access's width",
            )
        }
    };
    let because = format!(
        "the replay's first bad address is {} past a multiple of {width}",
        access.address % width
    );
    found.push(hypothesis(Standing::Seen, summary).argument(argument).because(because).help(help));
    Some(())
}

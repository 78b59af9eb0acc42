//! The kernel uses more shared memory than it declared or was launched with.

use crate::capsule::bytes;
use crate::code::container::demangle;
use crate::code::ptx::Space;
use crate::cuda::Shape;
use crate::diagnose::address::unit;
use crate::diagnose::{Facts, Hypothesis, Standing};
use crate::finding::{Cause, Edit, Prediction, ThreadFault};

pub fn examine(facts: &Facts, found: &mut Vec<Hypothesis>) -> Option<()> {
    let launch = facts.case.launch()?;
    let ThreadFault::Access { access, address, within, .. } = facts.fault()? else { return None };
    (access.space == Space::Shared).then_some(())?;
    let hypothesis = |summary: String| {
        let hypothesis = Hypothesis::new(Cause::SharedMemoryOverrun, Standing::Seen, summary);
        hypothesis.because("the replay's first bad access lies outside it")
    };
    let offset =
        access.address.wrapping_sub(within.as_ref().map_or(0, |window| window.start)) as i64;
    if let Some((window, name)) =
        within.as_ref().and_then(|window| Some((window, window.variable.as_ref()?)))
    {
        let name = demangle(name);
        let name = name.rsplit("::").next()?;
        let summary = format!(
            "the kernel accesses byte {offset} of the shared array `{name}`, which has {}",
            bytes(window.size)
        );
        found.push(
            hypothesis(summary)
                .help("size the array for the block that is launched, or bound the index"),
        );
        return Some(());
    }
    let shape = launch.call.shape;
    let given = if shape.shared == 0 { "none".into() } else { bytes(shape.shared.into()) };
    // The index runs to its bound, or else over the block.
    let indexes = facts
        .bounds()
        .map(|bound| bound.limit.value() as u64 + u64::from(bound.inclusive))
        .chain([shape.block.count()]);
    let mut sizes = indexes
        .filter_map(|count| u32::try_from(count.checked_mul(unit(address)?)?).ok())
        .collect::<Vec<_>>();
    sizes.retain(|size| i64::from(*size) > offset && *size <= 48 << 10);
    let summary = format!(
        "the kernel accesses byte {offset} of dynamic shared memory, but is launched with {given}"
    );
    let overrun =
        hypothesis(summary).help("pass the size in bytes as the third value of <<<...>>>");
    found.push(match sizes.into_iter().max() {
        Some(shared) => {
            let edits = vec![Edit::Shape(Shape { shared, ..shape })];
            overrun.repair(
                format!("{} of shared memory", bytes(shared.into())),
                edits,
                Prediction::Clean,
            )
        }
        None => overrun,
    });
    Some(())
}

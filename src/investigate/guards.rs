//! Finds an overrun that no check can see, as in machine code or through an im2col map, by moving
//! the guard pages until the fault comes and goes.
//!
//! The probes run one after another. Only a fault costs a new worker, and a GPU that the program has
//! nearly filled has room for no more than one.

use std::collections::BTreeMap;
use std::ops::Range;

use super::investigation::Investigation;
use crate::capsule::bytes;
use crate::finding::{Layout, Outcome, Overrun, Side};
use crate::replay::{Experiment, Replayed, Room};
use crate::trace::AllocationId;

/// The most room that a buffer is given: what a 32-bit index into 8-byte elements can reach.
const FAR: u64 = 32 << 30;
/// A guard page moves in steps of this many bytes, since a buffer keeps its alignment.
const STEP: u64 = 256;
/// With more buffers than this, giving each that much room takes too long.
const MOST_BUFFERS: usize = 48;
const PROBES: usize = 7;

pub fn locate(investigation: &mut Investigation) -> Option<()> {
    let case = &investigation.capsule.case;
    case.symptom.error().is_none_or(|error| error.may_be_unmapped()).then_some(())?;
    let reachable = investigation.capsule.reachable();
    let buffers =
        case.live().filter(|buffer| reachable.contains(&buffer.id) && buffer.variable().is_none());
    let buffers: Vec<_> = buffers.map(|buffer| buffer.id).collect();
    if buffers.len() > MOST_BUFFERS {
        investigation.evidence.limits.push(format!(
            "the launch can reach over {MOST_BUFFERS} buffers, too many to try one by one"
        ));
        return None;
    }
    // All buffers have room all round, but for one side of one of them.
    let probe =
        |investigation: &Investigation, tight: Option<(AllocationId, Side, u64)>| -> Replayed {
            let far = Room { before: FAR, after: FAR };
            let mut room: BTreeMap<_, _> = buffers.iter().map(|&id| (id, far)).collect();
            room.extend(tight.map(|(id, side, bytes)| match side {
                Side::Before => (id, Room { before: bytes, ..far }),
                Side::After => (id, Room { after: bytes, ..far }),
            }));
            let layout = match tight {
                Some((_, Side::Before, _)) => Layout::Guarded(Side::Before),
                _ => investigation.layout,
            };
            investigation.replayer.run(
                &investigation.capsule,
                &Experiment { room, ..investigation.experiment(layout, &[]) },
            )
        };
    investigation.replayer.announce("moving the guard pages, to find the buffer and the reach");
    let roomy = probe(investigation, None);
    investigation.note(format!("with {} of room around each buffer", bytes(FAR)), &roomy);
    (roomy.outcome == Outcome::Clean).then_some(())?;

    let mut sides = [Side::After, Side::Before]
        .into_iter()
        .flat_map(|side| buffers.iter().map(move |&id| (id, side)));
    let (buffer, side) =
        sides.find(|&(id, side)| probe(investigation, Some((id, side, 0))).outcome.is_failure())?;
    let mut reach = narrow(|room| probe(investigation, Some((buffer, side, room))).outcome);
    // The buffer's alignment may leave up to a step between it and its guard page.
    reach.end += STEP;
    investigation.evidence.overrun = Some(Overrun { buffer, side, reach });
    Some(())
}

/// A room with which the launch faults, and one with which it does not. Each probe halves the
/// ratio's logarithm, since an overrun may be of bytes or of gigabytes.
fn narrow(mut probe: impl FnMut(u64) -> Outcome) -> Range<u64> {
    let mut reach = 0..FAR;
    for _ in 0..PROBES {
        let middle = (u128::from(reach.start.max(STEP / 2)) * u128::from(reach.end)).isqrt() as u64;
        let room = (middle / STEP * STEP).max(reach.start + STEP);
        match (room < reach.end).then(|| probe(room)) {
            Some(Outcome::Clean) => reach.end = room,
            Some(Outcome::Failed(_)) => reach.start = room,
            _ => break,
        }
    }
    reach
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cuda::CuResult;

    #[test]
    fn a_reach_of_any_size_is_narrowed_to_a_step_or_a_quarter() {
        for needed in [4, 256, 257, 5000, 1 << 20, 200_000_000, FAR] {
            let fault = Outcome::Failed(CuResult::ILLEGAL_ADDRESS);
            let reach = narrow(|room| if room < needed { fault.clone() } else { Outcome::Clean });
            assert!(reach.start < needed && needed <= reach.end, "{needed}: {reach:?}");
            assert!(reach.end - reach.start <= STEP.max(needed / 4), "{needed}: {reach:?}");
        }
    }

    #[test]
    fn a_probe_that_cannot_run_narrows_nothing() {
        assert_eq!(narrow(|_| Outcome::TimedOut), 0..FAR);
    }
}

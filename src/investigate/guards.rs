//! Finds an overrun that no check can see, as in machine code or through a tensor map, by moving the guard pages until the fault comes and goes.

use std::collections::BTreeMap;

use super::{Inquiry, SIDE_BY_SIDE, side_by_side};
use crate::capsule::bytes;
use crate::cuda::CuResult;
use crate::finding::{Layout, Outcome, Overrun, Side};
use crate::replay::{Experiment, Replayed, Room};
use crate::trace::AllocationId;

/// The most room that a buffer is given: what a 32-bit index into 8-byte elements can reach.
const FAR: u64 = 32 << 30;
/// A guard page moves in steps of this many bytes, since a buffer keeps its alignment.
const STEP: u64 = 256;
/// With more buffers than this, giving each that much room takes too long.
const MOST_BUFFERS: usize = 48;
const ROUNDS: usize = 2;

pub fn locate(inquiry: &mut Inquiry) -> Option<()> {
    let case = &inquiry.capsule.case;
    let unmapped = [CuResult::ILLEGAL_ADDRESS, CuResult::INVALID_ADDRESS_SPACE];
    case.symptom.error().filter(|error| unmapped.contains(error))?;
    let reachable = inquiry.capsule.reachable();
    let buffers =
        case.live().filter(|buffer| reachable.contains(&buffer.id) && buffer.variable().is_none());
    let buffers: Vec<_> = buffers.map(|buffer| buffer.id).collect();
    if buffers.len() > MOST_BUFFERS {
        inquiry.evidence.limits.push(format!(
            "the launch can reach over {MOST_BUFFERS} buffers, too many to try one by one"
        ));
        return None;
    }
    // All buffers have room all round, but for one side of one of them.
    let probe = |inquiry: &Inquiry, tight: Option<(AllocationId, Side, u64)>| -> Replayed {
        let far = Room { before: FAR, after: FAR };
        let mut room: BTreeMap<_, _> = buffers.iter().map(|&id| (id, far)).collect();
        room.extend(tight.map(|(id, side, bytes)| match side {
            Side::Before => (id, Room { before: bytes, ..far }),
            Side::After => (id, Room { after: bytes, ..far }),
        }));
        let layout = Layout::Guarded(tight.map_or(Side::After, |(_, side, _)| side));
        inquiry
            .replayer
            .run(&inquiry.capsule, &Experiment { room, ..inquiry.experiment(layout, false) })
    };
    inquiry.replayer.announce("moving the guard pages, to find the buffer and the reach");
    let roomy = probe(inquiry, None);
    inquiry.note(format!("with {} of room around each buffer", bytes(FAR)), &roomy);
    (roomy.outcome == Outcome::Clean).then_some(())?;

    let sides = [Side::After, Side::Before]
        .into_iter()
        .flat_map(|side| buffers.iter().map(move |&id| (id, side)));
    let sides: Vec<_> = sides.collect();
    let (buffer, side) = sides.chunks(SIDE_BY_SIDE).find_map(|batch| {
        let faults = side_by_side(batch, |&(id, side)| {
            probe(inquiry, Some((id, side, 0))).outcome.is_failure()
        });
        faults.iter().position(|faults| *faults).map(|at| batch[at])
    })?;
    let mut reach = 0..FAR;
    for _ in 0..ROUNDS {
        let rooms = spread(reach.start, reach.end);
        let outcomes =
            side_by_side(&rooms, |&room| probe(inquiry, Some((buffer, side, room))).outcome);
        for (room, outcome) in rooms.into_iter().zip(outcomes) {
            match outcome {
                Outcome::Clean => reach.end = reach.end.min(room),
                Outcome::Failed(_) if room < reach.end => reach.start = room,
                _ => {}
            }
        }
    }
    // The buffer's alignment may leave up to a step between it and its guard page.
    reach.end += STEP;
    inquiry.evidence.overrun = Some(Overrun { buffer, side, reach });
    Some(())
}

/// Sizes between two others, each larger than the last by the same factor.
fn spread(low: u64, high: u64) -> Vec<u64> {
    let (from, to) = ((low.max(STEP / 2) as f64).log2(), (high as f64).log2());
    let at = |n: usize| (from + (to - from) * n as f64 / (SIDE_BY_SIDE + 1) as f64).exp2() as u64;
    let mut sizes: Vec<_> = (1..=SIDE_BY_SIDE).map(|n| at(n).next_multiple_of(STEP)).collect();
    sizes.retain(|size| low < *size && *size < high);
    sizes.dedup();
    sizes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn probes_grow_by_one_factor_and_stay_inside() {
        assert_eq!(spread(1024, 1024 << 7), [2048, 4096, 8192, 16384, 32768, 65536]);
        assert_eq!(spread(0, 512), [256]);
        assert!(spread(256, 512).is_empty());
    }
}

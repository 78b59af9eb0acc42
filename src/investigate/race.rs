//! Puts a suspected race between streams to the test.
//!
//! No replay can bring the timing back. But a fault ends all work on the device, so a writer that had
//! not finished can be run to its end now, and the reader then tried on what it leaves.

use super::investigation::Investigation;
use crate::capsule::{Capsule, Reader};
use crate::diagnose::mistake::Mistake;
use crate::diagnose::{Facts, LateWrite, Stage, hypotheses};
use crate::finding::{Layout, Outcome};
use crate::replay::Experiment;
use crate::trace::{AllocationId, Event, Seq};

/// The largest buffer that is read back.
const LARGEST: u64 = 64 << 20;

/// What the launch that `reader` did not wait for would have written, if the fault cut it short.
pub fn late_write(recorded: &Capsule, reader: &Investigation) -> Option<LateWrite> {
    (reader.evidence.reproduced && recorded.case.suspects.len() > 1).then_some(())?;
    let (buffer, seq) = reader.with_facts(marked_writer)?;
    // A launch whose own mark was passed is no suspect.
    let n = recorded.case.suspects.iter().position(|launch| launch.made.seq == seq)?;
    let writer = Investigation::new(recorded.narrowed(n), reader.replayer);
    let size = writer.capsule.case.buffer(buffer)?.size;
    (writer.can_run && size <= LARGEST).then_some(())?;

    reader.replayer.announce("running the other stream's launch to its end");
    let plain = Experiment { read_back: Some(buffer), ..writer.experiment(Layout::Recorded, &[]) };
    let replayed = reader.replayer.run(&writer.capsule, &plain);
    (replayed.outcome == Outcome::Clean).then_some(())?;
    let left = Capsule { memory: replayed.memory, ..writer.capsule };
    let mut bytes = vec![0; size as usize];
    Reader::new(&left, Default::default()).read(buffer, 0, &mut bytes)?;
    Some(LateWrite { buffer, launch: seq, bytes })
}

/// The buffer of a race, and its writer, if that is a launch with a progress mark of its own. There is
/// none if the streams may have met through a free, which the same test would seem to repair.
fn marked_writer(facts: &Facts) -> Option<(AllocationId, Seq)> {
    let mut mistakes = Vec::from_iter(hypotheses(facts).into_iter().map(|it| it.mistake));
    mistakes.retain(|it| Stage::of(it) == Stage::StreamOrder);
    let [Mistake::StreamRace(race)] = &mistakes[..] else { return None };
    let record = &facts.case.history[race.writer.0];
    matches!(&record.event, Event::Launch(it) if it.marked).then_some((race.buffer, record.seq))
}

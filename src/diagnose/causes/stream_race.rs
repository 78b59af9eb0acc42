//! The launch reads what another stream has not finished writing.

use crate::capsule::{Buffer, Launch, Symptom, words};
use crate::diagnose::mistake::StreamRace;
use crate::diagnose::{CallRole, Clue, Facts, Hypothesis, Standing};
use crate::finding::{Edit, Outcome, Prediction, RepairKind};
use crate::trace::{Event, Record};

pub fn examine(facts: &Facts, found: &mut Vec<Hypothesis>) -> Option<()> {
    let (case, launch) = (facts.case, facts.case.launch()?);
    // If the writer finished before the capture, the replay finds good data and runs clean.
    let vanished = matches!(case.symptom, Symptom::Fault { .. })
        && facts.evidence.trials.iter().all(|trial| trial.outcome == Outcome::Clean)
        && !facts.evidence.trials.is_empty();
    let given = words(&launch.call.buffer, 8)
        .filter(|_| vanished)
        .filter_map(|(_, word)| case.live_at(word));
    let mut read = facts.cells().into_iter().map(|cell| cell.buffer).chain(given);
    let (buffer, writer) =
        read.find_map(|buffer| Some((buffer, unordered_writer(facts, launch, buffer)?)))?;

    let mistake =
        StreamRace { buffer: buffer.id, writer: facts.work_id(writer), replays_clean: vanished };
    let race = |standing| {
        Hypothesis::new(standing, mistake.clone())
            .argument(facts.argument_into(buffer))
            .blame(CallRole::WroteFromOtherStream, writer.stack)
    };
    found.push(race(Standing::Fits));
    // Offered apart, since the repair can fail in a true race: the writer may lack its own input.
    let late = facts.late_write.filter(|it| (it.buffer, it.launch) == (buffer.id, writer.seq))?;
    let edit = Edit::Memory { address: buffer.address, bytes: late.bytes.clone() };
    found.push(race(Standing::Conjecture).explaining([Clue::Unfinished(mistake.writer)]).repair(
        RepairKind::AwaitWriter,
        vec![edit],
        Prediction::Clean,
    ));
    Some(())
}

fn unordered_writer<'a>(
    facts: &Facts<'a>,
    launch: &Launch,
    buffer: &'a Buffer,
) -> Option<&'a Record> {
    facts.case.writers(buffer, buffer.range()).find(|record| {
        let blocking = matches!(&record.event, Event::Copy(copy) if !copy.asynchronous);
        !blocking
            && record.seq > launch.maybe_after
            && record.event.stream().is_some_and(|stream| !launch.after.covers(stream, record.seq))
    })
}

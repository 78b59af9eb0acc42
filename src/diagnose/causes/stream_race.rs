//! The launch reads what another stream has not finished writing.

use crate::capsule::{Buffer, Launch, Symptom, words};
use crate::diagnose::{Facts, Hypothesis, Standing};
use crate::finding::{Cause, Outcome};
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

    let (name, work) = (case.buffer_name(buffer), case.work_name(writer));
    let because = if vanished {
        "no event or synchronisation orders the two, and the launch runs clean on the memory as both left it"
    } else {
        "the bad address depends on that buffer, and no event or synchronisation orders the two"
    };
    found.push(
        Hypothesis::new(Cause::StreamRace, Standing::Fits, format!("the launch reads {name} without waiting for {work} in another stream"))
            .argument(facts.argument_into(buffer))
            .because(because)
            .blame("written from here", writer.stack)
            .help("record an event after the writer and pass it to cudaStreamWaitEvent, or put both in one stream"),
    );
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

//! Finds launches that a process left in flight, and that the shim had no chance to ask about.

use std::collections::{HashMap, VecDeque};

use crate::trace::{Attempt, Event, Failure, Log, Progress, Seq, StreamId};

/// How many of a stream's latest launches are remembered, in case the very latest were refused.
const REMEMBERED: usize = 64;

/// Says so, if the process ended with a launch after `settled` that is not known to have finished.
pub fn work(log: &Log, marks: &[u32], settled: Seq) -> Option<String> {
    let is_launch = |event: &Event| matches!(event, Event::Launch(_) | Event::GraphLaunch(_));
    log.records_after(settled).find(|record| is_launch(&record.event))?;

    let (mut progress, mut process) = (Progress::default(), None);
    let mut latest: HashMap<StreamId, VecDeque<Seq>> = HashMap::new();
    for (_, record) in log.records() {
        progress.apply(&record);
        match record.event {
            Event::Process(found) => process = Some(found),
            // It has been reported, and nothing runs after it.
            Event::Fault { .. } => return None,
            Event::Failure(Failure { attempt: Attempt::Work(refused), .. }) => {
                latest.values_mut().for_each(|launches| launches.retain(|seq| *seq != refused))
            }
            event if is_launch(&event) && record.seq > settled => {
                let launches = latest.entry(event.stream()?).or_default();
                launches.push_front(record.seq);
                launches.truncate(REMEMBERED);
            }
            _ => {}
        }
    }
    let finished = progress.finished(marks, log.last_seq());
    latest.iter().find(|(stream, launches)| {
        launches.front().is_some_and(|last| !finished.covers(**stream, *last))
    })?;
    Some(format!(
        "process {} was killed, or ended before it could be asked for a fault, with launches in \
         flight",
        process?.pid
    ))
}

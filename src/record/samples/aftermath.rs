//! What the log says of a sampled launch, beyond the point at which its snapshot was taken.

use std::collections::HashSet;

use crate::capsule::{Case, Launch};
use crate::record::scan;
use crate::trace::{Attempt, Copy, CopyEnd, Event, Failure, Log, Progress, Seq};

/// How many records after a launch are searched for the copies that fetch its results.
const NEARBY: usize = 64;

pub fn was_refused(log: &Log, launch: Seq) -> bool {
    log.records_after(launch).any(|record| {
        matches!(record.event, Event::Failure(Failure { attempt: Attempt::Work(it), .. }) if it == launch)
    })
}

/// Adds the copies that say how large a buffer is meant to be: those that were refused before the
/// launch, and the first that fetches each buffer after it.
pub fn add_witnesses(log: &Log, case: &mut Case) {
    case.bad_calls = scan::refused_writes(log, case.now());
    let mut fetched = HashSet::new();
    for record in log.records_after(case.now()).take(NEARBY) {
        if let Event::Copy(Copy { from: CopyEnd::Device(from), to: CopyEnd::Host(_), .. }) =
            record.event
            && case.live_at(from.0).is_some_and(|buffer| fetched.insert(buffer.id))
        {
            case.history.push(record);
        }
    }
}

/// Whether a mark follows the launch, and has not been passed.
pub fn is_running(log: &Log, marks: &[u32], launch: &Launch) -> bool {
    let (mut progress, mut is_marked) = (Progress::default(), false);
    for (_, record) in log.records() {
        progress.apply(&record);
        let marked = match record.event {
            Event::Launch(it) => it.marked && it.stream == launch.stream,
            Event::GraphLaunch(it) => it.marked && it.stream == launch.stream,
            _ => false,
        };
        is_marked |= marked && record.seq >= launch.made.seq;
    }
    is_marked && !progress.finished(marks, log.last_seq()).covers(launch.stream, launch.made.seq)
}

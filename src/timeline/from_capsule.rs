//! The records that a capsule stands for, when its trace is not at hand.

use crate::capsule::{BufferKind, Case, Symptom};
use crate::trace::{Allocation, Attempt, Event, Failure, Launch, Moment, Record, Share};

/// In the order of the log that they came from. A capsule keeps few times, so none is given.
pub fn records(case: &Case) -> Vec<Record> {
    let mut records = Vec::new();
    let mut add = |Moment { seq, stack }: Moment, event| {
        records.push(Record { seq, time: 0, thread: 0, stack, event });
    };
    for buffer in &case.buffers {
        let BufferKind::Allocation(kind) = buffer.kind else { continue };
        let (id, address, size, guarded) = (buffer.id, buffer.address, buffer.size, buffer.guarded);
        let (device, share) = (case.device.ordinal, Share::None);
        add(
            buffer.made,
            Event::Allocation(Allocation { id, address, size, kind, device, guarded, share }),
        );
        if let Some(freed) = buffer.freed {
            add(freed, Event::Free { id, stream: None });
        }
    }
    for launch in &case.suspects {
        let (id, stream, call) = (launch.id, launch.stream, launch.call.clone());
        add(launch.made, Event::Launch(Launch { id, stream, call, marked: false }));
    }
    match case.symptom.clone() {
        Symptom::Fault { call, error } => add(case.seen, Event::Fault { call, error }),
        Symptom::HostAccess { address, write } => {
            add(case.seen, Event::HostAccess { address, write })
        }
        Symptom::Refused { call, error } => {
            add(
                case.seen,
                Event::Failure(Failure { call, error, attempt: Attempt::Work(case.now()) }),
            );
        }
        Symptom::FailedCall(bad) => {
            let (call, error) = (bad.call, bad.error);
            add(case.seen, Event::Failure(Failure { call, error, attempt: Attempt::Other }));
        }
        Symptom::Overwritten { buffer, address } => {
            add(case.seen, Event::Overwritten { allocation: buffer, address, since: case.now() })
        }
        Symptom::BadSlot { .. }
        | Symptom::Mistyped { .. }
        | Symptom::Healthy
        | Symptom::Interrupted
        | Symptom::Unordered(_)
        | Symptom::Leak(_) => {}
    }
    let is_new = |record: &&Record| {
        record.seq != case.seen.seq
            && case.suspects.iter().all(|launch| launch.made.seq != record.seq)
    };
    case.history
        .iter()
        .filter(is_new)
        .for_each(|record| add(record.moment(), record.event.clone()));
    records.sort_by_key(|record| record.seq);
    records
}

//! Decides what became of each launch, from the marks, the host's waits and the diagnosis.

use std::collections::{BTreeMap, HashSet};

use super::entry::{Entry, EntryKind, Status};
use crate::capsule::{Case, Launch, Symptom};
use crate::record::Failure;
use crate::trace::{self, Attempt, Clock, Event, Packing, Progress, Record, Seq, StreamId};

#[derive(Default)]
pub struct StatusTracker {
    marks: Vec<u32>,
    progress: Progress,
    last: Seq,
    refused: HashSet<Seq>,
    /// For each stream, the work that a mark follows.
    marked: BTreeMap<StreamId, Vec<Seq>>,
    /// The first fault, and what had finished by then.
    fault: Option<(Seq, Clock)>,
    /// In a capsule, what is sure to have finished before its launch started.
    preceding: Clock,
}

impl StatusTracker {
    pub fn new(marks: Vec<u32>) -> Self {
        Self { marks, ..Self::default() }
    }

    pub fn of_capsule(case: &Case) -> Self {
        let started = case.launch().filter(|_| matches!(case.symptom, Symptom::Fault { .. }));
        let preceding =
            started.map(|launch| launch.after.until(Seq(launch.made.seq.0.saturating_sub(1))));
        Self { preceding: preceding.unwrap_or_default(), ..Self::default() }
    }

    pub fn apply(&mut self, record: &Record) {
        self.progress.apply(record);
        self.last = record.seq;
        match &record.event {
            Event::Launch(launch) if matches!(launch.call.packing, Packing::BadSlot { .. }) => {
                self.refused.insert(record.seq);
            }
            Event::Launch(trace::Launch { stream, marked: true, .. })
            | Event::GraphLaunch(trace::GraphLaunch { stream, marked: true, .. }) => {
                self.marked.entry(*stream).or_default().push(record.seq);
            }
            Event::Failure(trace::Failure { attempt: Attempt::Work(work), .. }) => {
                self.refused.insert(*work);
            }
            Event::Fault { .. } if self.fault.is_none() => {
                self.fault = Some((record.seq, self.progress.finished(&self.marks, record.seq)));
            }
            _ => {}
        }
    }

    /// Gives a status to each entry of the process that is work in a stream.
    pub fn assign<'a>(
        &self,
        entries: &mut [Entry],
        mut failures: impl Iterator<Item = &'a Failure>,
    ) {
        let (culprit, at_end) =
            (failures.find_map(culprit), self.progress.finished(&self.marks, self.last));
        let stops: BTreeMap<_, _> =
            self.marked.keys().filter_map(|&stream| Some((stream, self.stop(stream)?))).collect();
        for entry in entries {
            let Some(stream) = entry.stream else { continue };
            let fault = self.fault.as_ref();
            let finished =
                fault.filter(|(seq, _)| entry.seq < *seq).map_or(&at_end, |(_, clock)| clock);
            let status = match (fault, culprit) {
                _ if self.refused.contains(&entry.seq) => Status::Refused,
                (_, Some(culprit)) if entry.seq == culprit.made.seq => {
                    // A graph's other kernels may run beside it, so they stay in doubt.
                    let is_it = entry.launch().is_none_or(|id| id == culprit.id);
                    if is_it { Status::Faulted } else { Status::Suspect }
                }
                _ if finished.covers(stream, entry.seq)
                    || self.preceding.covers(stream, entry.seq) =>
                {
                    Status::Finished
                }
                (None, _) => Status::Queued,
                (Some((fault, _)), _) if entry.seq > *fault => Status::NeverRan,
                (_, Some(culprit)) if culprit.after.covers(stream, entry.seq) => Status::Finished,
                (_, Some(culprit)) if stream == culprit.stream && entry.seq > culprit.made.seq => {
                    Status::NeverRan
                }
                _ if stops.get(&stream).is_some_and(|stop| entry.seq > *stop) => Status::NeverRan,
                _ => Status::Suspect,
            };
            let runs_kernels =
                matches!(entry.kind, EntryKind::Launch { .. } | EntryKind::Graph { .. });
            // A free takes effect on the host whatever the stream does.
            let lost = matches!(status, Status::Refused | Status::NeverRan)
                && entry.kind != EntryKind::Free;
            if runs_kernels || lost {
                entry.status = status;
            }
        }
    }

    /// The first mark that the stream had not passed at the fault. Nothing behind it ran.
    fn stop(&self, stream: StreamId) -> Option<Seq> {
        let (_, finished) = self.fault.as_ref()?;
        let unpassed = |seq: &Seq| !finished.covers(stream, *seq) && !self.refused.contains(seq);
        self.marked.get(&stream)?.iter().copied().find(unpassed)
    }
}

/// The launch that a replay showed to fault.
fn culprit(failure: &Failure) -> Option<&Launch> {
    let (case, evidence) = (&failure.capsule.case, &failure.diagnosis.evidence);
    let shown = evidence.trials.iter().any(|trial| trial.outcome.is_failure())
        && (evidence.reproduced || evidence.explanation.is_some());
    case.launch().filter(|_| shown && matches!(case.symptom, Symptom::Fault { .. }))
}

#[cfg(test)]
mod tests {
    use super::Status::{Finished, NeverRan, Queued, Refused, Suspect};
    use super::*;
    use crate::cuda::{CuResult, Shape};
    use crate::trace::{KernelCall, KernelId, LaunchId, Stream, StreamKind};

    const STREAM: StreamId = StreamId(1);

    /// Launches are records 2 to 7, with a mark after 3 and 5. The stream's mark says `passed`.
    fn statuses(passed: u32, last: Event) -> Vec<Status> {
        let stream = Stream { id: STREAM, device: 0, kind: StreamKind::Legacy, mark: Some(0) };
        let call = KernelCall {
            kernel: KernelId(1),
            shape: Shape::default(),
            buffer: vec![],
            packing: Packing::Slots,
            attributes: vec![],
        };
        let launch = |seq| {
            let marked = seq == 3 || seq == 5;
            Event::Launch(trace::Launch {
                id: LaunchId(seq),
                stream: STREAM,
                call: call.clone(),
                marked,
            })
        };
        let events = [Event::Stream(stream)].into_iter().chain((2..8).map(launch)).chain([last]);
        let mut statuses = StatusTracker::new(vec![passed]);
        for (event, seq) in events.zip(1..) {
            statuses.apply(&Record { seq: Seq(seq), time: 0, thread: 0, stack: None, event });
        }
        let entry = |seq| Entry {
            kind: EntryKind::Launch { id: LaunchId(seq), kernel: 0, node: None },
            status: Status::Called,
            process: 0,
            stream: Some(STREAM),
            seq: Seq(seq),
            time: 0,
            position: None,
        };
        let mut entries: Vec<_> = (2..8).map(entry).collect();
        statuses.assign(&mut entries, std::iter::empty());
        entries.iter().map(|entry| entry.status).collect()
    }

    #[test]
    fn suspects_lie_between_the_last_mark_passed_and_the_next() {
        let fault = Event::Fault { call: None, error: CuResult(700) };
        assert_eq!(statuses(3, fault), [Finished, Finished, Suspect, Suspect, NeverRan, NeverRan]);
    }

    #[test]
    fn without_a_fault_nothing_is_a_suspect() {
        let refusal = trace::Failure {
            call: "cuLaunchKernel".into(),
            error: CuResult(1),
            attempt: Attempt::Work(Seq(7)),
        };
        let found = statuses(5, Event::Failure(refusal));
        assert_eq!(found, [Finished, Finished, Finished, Finished, Queued, Refused]);
    }
}

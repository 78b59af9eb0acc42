//! This process's log.

use std::collections::HashSet;

use std::path::PathBuf;
use std::sync::Arc;

use rustix::time::{ClockId, clock_gettime};

use super::stop::{is_stopped, stop_recording};
use super::supervisor::Supervisor;
use crate::shim::sys::signals;
use crate::shim::sys::thread::thread_id;
use crate::trace::{Event, Record, Seq, StackId, Writer};

/// How many records pass between checks that somebody still wants them.
const CHECK_EVERY: u64 = 1024;

/// The thread that made a record, and its stack if that was taken.
#[derive(Clone, Copy)]
pub struct Caller {
    pub thread: u32,
    pub stack: Option<StackId>,
}

impl Caller {
    pub fn without_stack() -> Self {
        Self { thread: thread_id(), stack: None }
    }
}

pub struct ProcessLog {
    writer: Writer,
    supervisor: Arc<Supervisor>,
    last: Seq,
    time: u64,
    gaps: HashSet<String>,
}

impl ProcessLog {
    pub fn new(folder: PathBuf, supervisor: Arc<Supervisor>) -> Self {
        Self {
            writer: Writer::new(folder),
            supervisor,
            last: Seq(0),
            time: 0,
            gaps: HashSet::new(),
        }
    }

    pub fn put(&mut self, by: Caller, event: Event) -> Seq {
        self.write(by, event).seq
    }

    /// Numbers go on after recording has stopped, because guarding orders work by them.
    pub fn write(&mut self, by: Caller, event: Event) -> Record {
        self.last.0 += 1;
        // These outnumber launches when a framework's pool is off, and the exact clock stalls.
        self.time = match event {
            Event::Allocation(_) | Event::Free { .. } => {
                now(ClockId::RealtimeCoarse).max(self.time)
            }
            Event::LibraryCall(_) => self.time,
            _ => now(ClockId::Realtime),
        };
        if self.last.0.is_multiple_of(CHECK_EVERY) {
            self.supervisor.check();
        }
        let Caller { thread, stack } = by;
        let record = Record { seq: self.last, time: self.time, thread, stack, event };
        if !is_stopped() && !self.writer.append_in_place(&record) {
            self.append_to_new_file(&record);
        }
        record
    }

    #[cold]
    fn append_to_new_file(&mut self, record: &Record) {
        if self.writer.has_grown() && !self.supervisor.has_room() {
            stop_recording("the trace cannot be compacted, and would grow without bound");
        } else if let Err(error) = signals::without_write_signals(|| self.writer.append(record)) {
            stop_recording(format_args!("cannot write the trace: {error}"));
        }
    }

    pub fn gap(&mut self, by: Caller, text: String) {
        if self.gaps.insert(text.clone()) {
            self.put(by, Event::Gap(text));
        }
    }

    /// Says, once, why some work is not checked. The run can then no longer pass.
    pub fn unchecked(&mut self, by: Caller, why: String) {
        if self.gaps.insert(why.clone()) {
            self.put(by, Event::Unchecked(why));
        }
    }

    /// Records a call whose effects are not recorded.
    pub fn opaque(&mut self, by: Caller, name: &str) {
        self.gap(by, format!("what {name} does is not recorded"));
        self.put(by, Event::Opaque { call: name.to_owned() });
    }

    pub fn last(&self) -> Seq {
        self.last
    }

    /// The time of the last record: a clock that costs nothing to read.
    pub fn time(&self) -> u64 {
        self.time
    }
}

/// In nanoseconds since the Unix epoch.
fn now(clock: ClockId) -> u64 {
    let time = clock_gettime(clock);
    (time.tv_sec as u64).wrapping_mul(1_000_000_000).wrapping_add(time.tv_nsec as u64)
}

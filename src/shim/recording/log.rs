//! This process's log.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use rustix::time::{ClockId, clock_gettime};

use super::stop::{is_stopped, stop_recording};
use super::supervisor::Supervisor;
use crate::shim::sys::signals;
use crate::shim::sys::thread::thread_id;
use crate::trace::{Event, LaunchId, LibraryCall, Numbers, Record, Seq, StackId, Tail, Writer};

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
    gaps: HashSet<String>,
}

impl ProcessLog {
    pub fn new(folder: PathBuf, supervisor: Arc<Supervisor>) -> Self {
        Self { writer: Writer::new(folder), supervisor, gaps: HashSet::new() }
    }

    pub fn tail(&self) -> Arc<Tail> {
        self.writer.tail().clone()
    }

    pub fn put(&mut self, by: Caller, event: Event) -> Seq {
        // These outnumber launches when a framework's pool is off, and the exact clock stalls.
        let time = match event {
            Event::Allocation(_) | Event::Free { .. } => {
                read_clock(ClockId::RealtimeCoarse).max(self.writer.tail().time())
            }
            _ => now(),
        };
        let seq = self.write(by, time, event);
        self.release(seq);
        seq
    }

    /// Records work that takes `count` launch ids. `event` is given the first, and `made_by` its number.
    pub fn put_launch(
        &mut self,
        by: Caller,
        count: u32,
        event: impl FnOnce(LaunchId) -> Event,
        made_by: impl FnOnce(Seq) -> Option<LibraryCall>,
    ) -> Seq {
        let (time, last) = (now(), &mut self.writer.hold().launch);
        let first = LaunchId(last.0 + 1);
        last.0 += u64::from(count);
        let seq = self.write(by, time, event(first));
        if let Some(made_by) = made_by(seq) {
            self.write(Caller { stack: None, ..by }, time, Event::LibraryCall(made_by));
        }
        self.release(seq);
        seq
    }

    /// Numbers go on after recording has stopped, because guarding orders work by them.
    fn write(&mut self, Caller { thread, stack }: Caller, time: u64, event: Event) -> Seq {
        self.writer.tail().set_time(time);
        let Numbers { seq, .. } = self.writer.hold();
        seq.0 += 1;
        let record = Record { seq: *seq, time, thread, stack, event };
        if !is_stopped() && !self.writer.append_in_place(&record) {
            self.append_to_new_file(&record);
        }
        record.seq
    }

    fn release(&mut self, written: Seq) {
        if !is_stopped() {
            self.writer.release();
        }
        check_now_and_then(&self.supervisor, written);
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

    /// Other threads' launches go on record at any moment, even while the log is locked.
    pub fn last(&self) -> Seq {
        self.writer.numbers().seq
    }

    pub fn last_launch(&self) -> LaunchId {
        self.writer.numbers().launch
    }
}

#[inline]
pub fn check_now_and_then(supervisor: &Supervisor, written: Seq) {
    // A launch and its library call take two numbers.
    if written.0 % CHECK_EVERY < 2 && written.0 >= CHECK_EVERY {
        supervisor.check();
    }
}

/// In nanoseconds since the Unix epoch.
pub fn now() -> u64 {
    read_clock(ClockId::Realtime)
}

fn read_clock(clock: ClockId) -> u64 {
    let time = clock_gettime(clock);
    (time.tv_sec as u64).wrapping_mul(1_000_000_000).wrapping_add(time.tv_nsec as u64)
}

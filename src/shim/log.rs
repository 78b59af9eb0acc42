//! This process's log, and the switch that stops recording.

use std::collections::HashSet;
use std::fmt::Display;
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use rustix::time::{ClockId, clock_gettime};

use super::entry::signals;
use super::session::Session;
use super::supervisor::{self, Supervisor};
use crate::trace::{Event, Record, STOPPED_FILE, Seq, StackId, Writer};

/// How many records pass between checks that somebody still wants them.
const CHECK_EVERY: u64 = 1024;

static STOPPED: AtomicBool = AtomicBool::new(false);

pub fn stopped() -> bool {
    STOPPED.load(Relaxed)
}

/// Ends recording for good, with one warning, and keeps the run from passing.
pub fn stop(reason: impl Display) {
    if !STOPPED.swap(true, Relaxed) {
        let warning = format!("cufault: recording stopped, and the program runs on: {reason}\n");
        let _ = signals::unsignalled(|| std::io::stderr().write_all(warning.as_bytes()));
        // An empty file, which even a full disk has room for.
        let _ = Session::current().map(|session| File::create(session.folder.join(STOPPED_FILE)));
        supervisor::tell_stopped(format!(
            "recording stopped in process {}: {reason}",
            std::process::id()
        ));
    }
}

/// Who made a record.
#[derive(Clone, Copy)]
pub struct Origin {
    pub thread: u32,
    pub stack: Option<StackId>,
}

pub struct Log {
    writer: Writer,
    supervisor: Arc<Supervisor>,
    last: Seq,
    time: u64,
    gaps: HashSet<String>,
}

impl Log {
    pub fn new(folder: PathBuf, supervisor: Arc<Supervisor>) -> Self {
        Self {
            writer: Writer::new(folder),
            supervisor,
            last: Seq(0),
            time: 0,
            gaps: HashSet::new(),
        }
    }

    pub fn put(&mut self, by: Origin, event: Event) -> Seq {
        self.write(by, event).seq
    }

    /// Numbers go on after recording has stopped, because guarding orders work by them.
    pub fn write(&mut self, by: Origin, event: Event) -> Record {
        self.last.0 += 1;
        // These outnumber launches when a framework's pool is off, and the exact clock stalls.
        self.time = match event {
            Event::Allocation(_) | Event::Free { .. } => {
                now(ClockId::RealtimeCoarse).max(self.time)
            }
            _ => now(ClockId::Realtime),
        };
        if self.last.0.is_multiple_of(CHECK_EVERY) {
            self.supervisor.check();
        }
        let Origin { thread, stack } = by;
        let record = Record { seq: self.last, time: self.time, thread, stack, event };
        if !stopped() && !self.writer.append_in_place(&record) {
            self.append_to_new_file(&record);
        }
        record
    }

    #[cold]
    fn append_to_new_file(&mut self, record: &Record) {
        if self.writer.has_grown() && !self.supervisor.has_room() {
            stop("the trace cannot be compacted, and would grow without bound");
        } else if let Err(error) = signals::unsignalled(|| self.writer.append(record)) {
            stop(format_args!("cannot write the trace: {error}"));
        }
    }

    pub fn gap(&mut self, by: Origin, text: String) {
        if self.gaps.insert(text.clone()) {
            self.put(by, Event::Gap(text));
        }
    }

    /// Says, once, why some work is not checked. The run can then no longer pass.
    pub fn unchecked(&mut self, by: Origin, why: String) {
        if self.gaps.insert(why.clone()) {
            self.put(by, Event::Unchecked(why));
        }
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

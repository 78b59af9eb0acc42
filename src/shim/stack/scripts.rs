//! Stamps Python's source files, so that a report can tell whether one is still the text that ran.

use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use rustix::time::{ClockId, clock_gettime};

use crate::trace::FileStamp;

/// The unit of the times in `/proc`.
const TICK: Duration = Duration::from_millis(10);
/// `PF_FORKNOEXEC`: the process runs the program that it inherited.
const FORKED: u64 = 0x40;
const MOST_FORKS: usize = 16;

/// The file as Python read it. If it has been written since the program began, Python may have read
/// an earlier text: its stamp then has the time of that beginning, and no size.
pub fn stamp(path: &Path) -> Option<FileStamp> {
    let file = FileStamp::of(path.to_owned()).ok()?;
    let now = UNIX_EPOCH.elapsed().ok()?;
    let began = now.saturating_sub(age().unwrap_or_default()).as_nanos() as u64;
    let is_written = began < file.modified && u128::from(file.modified) <= now.as_nanos();
    Some(if is_written { FileStamp { modified: began, size: 0, ..file } } else { file })
}

/// How long the program has run, at least. A forked child has the modules that its parent imported.
fn age() -> Option<Duration> {
    let (mut process, mut started) = ("self".to_owned(), None);
    for _ in 0..MOST_FORKS {
        let Some([parent, flags, start]) = status(&process) else { break };
        // An orphan's parent is no longer the process that forked it.
        let program = |process: &str| std::fs::read_link(format!("/proc/{process}/exe")).ok();
        let is_inherited = flags & FORKED != 0 && program(&parent.to_string()) == program("self");
        (process, started) = (parent.to_string(), Some(start));
        if !is_inherited {
            break;
        }
    }
    // Some sandboxes give no time.
    let started = started.filter(|&ticks| ticks != 0)?;
    let uptime = Duration::try_from(clock_gettime(ClockId::Boottime)).ok()?;
    uptime.checked_sub(Duration::from_millis((started + 1) * TICK.as_millis() as u64))
}

/// A process's parent, its flags, and the tick since boot in which it started.
fn status(process: &str) -> Option<[u64; 3]> {
    let text = std::fs::read(format!("/proc/{process}/stat")).ok()?;
    let text = String::from_utf8_lossy(&text);
    let fields: Vec<_> = text.rsplit_once(") ")?.1.split(' ').collect();
    let number = |index: usize| fields.get(index)?.parse().ok();
    Some([number(1)?, number(6)?, number(19)?])
}

//! The processes that outlive the command: how long each is waited for, and which go unchecked.

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, thread};

use crate::trace::link::SOCKET_VARIABLE;

/// How long a process that uses CUDA, or is busy and may be about to, is given to end.
const PATIENCE: Duration = Duration::from_secs(10);
/// How long any other is given to show that it is more than a daemon.
const GRACE: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(20);

/// Waits for what the command left running, and says what is still there that uses CUDA.
/// `recorded` gives the processes that are connected to `socket`.
pub fn wait(socket: &Path, recorded: impl Fn() -> BTreeSet<i32>) -> Vec<String> {
    let variable = [SOCKET_VARIABLE.as_bytes(), b"=", socket.as_os_str().as_bytes()].concat();
    let (start, born) = (Instant::now(), ProcStat::of("self").map_or(0, |own| own.born));
    loop {
        let mut left = descendants(&variable, born);
        if left.is_empty() {
            // One that forked and ended during the first look has a child that it did not list.
            left = descendants(&variable, born);
        }
        let mut users = recorded();
        users.extend(left.iter().map(|(pid, _)| *pid).filter(|&pid| has_loaded_cuda(pid)));
        if start.elapsed() >= PATIENCE {
            return users.into_iter().map(outlived).collect();
        }
        let may_start = |(_, status): &(i32, ProcStat)| status.is_busy || start.elapsed() < GRACE;
        if users.is_empty() && !left.iter().any(may_start) {
            return Vec::new();
        }
        thread::sleep(POLL);
    }
}

fn outlived(pid: i32) -> String {
    let name = fs::read_to_string(format!("/proc/{pid}/comm")).unwrap_or_default();
    format!(
        "process {pid} ({}) had CUDA loaded and was still running {} s after the command ended",
        name.trim_end(),
        PATIENCE.as_secs()
    )
}

/// The processes that have the run's `variable`. Being their reaper would find them too, but they
/// would see a parent other than the one that they have alone.
fn descendants(variable: &[u8], born: u64) -> Vec<(i32, ProcStat)> {
    let descendant = |name: &str| {
        let (pid, status) = (name.parse().ok()?, ProcStat::of(name).filter(|it| it.born >= born)?);
        let read = || fs::read(format!("/proc/{pid}/environ")).ok();
        let mut variables = read()?;
        if variables.is_empty() {
            // In the middle of `exec` it has none yet.
            if ProcStat::of(name)?.is_loading {
                return Some((pid, ProcStat { is_busy: true, ..status }));
            }
            variables = read()?;
        }
        variables.split(|byte| *byte == 0).any(|entry| entry == variable).then_some((pid, status))
    };
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| descendant(entry.file_name().to_str()?)).collect()
}

/// The driver or the runtime, whose names both start this way.
fn has_loaded_cuda(pid: i32) -> bool {
    let maps = fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
    String::from_utf8_lossy(&maps).contains("/libcuda")
}

struct ProcStat {
    is_busy: bool,
    is_loading: bool,
    /// In clock ticks since the machine started.
    born: u64,
}

impl ProcStat {
    fn of(process: &str) -> Option<Self> {
        let bytes = fs::read(format!("/proc/{process}/stat")).ok()?;
        let text = String::from_utf8_lossy(&bytes);
        // They are numbered as in proc(5). The second is a name, which may hold anything.
        let fields: Vec<_> = text.rsplit_once(')')?.1.split_whitespace().collect();
        let field = |number: usize| fields.get(number - 3).copied();
        let (state, born, memory, code) = (field(3)?, field(22)?, field(23)?, field(26)?);
        Some(Self {
            is_busy: matches!(state, "R" | "D"),
            is_loading: memory != "0" && code == "0",
            born: born.parse().ok()?,
        })
    }
}

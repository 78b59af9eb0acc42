//! Starts the wrapped program, and passes its signals on.

use std::ffi::OsString;
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fmt, fs, io, thread};

use anyhow::{Context, Result, ensure};
use rustix::process::{self, Pid, Resource, Signal};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::{SignalsInfo, exfiltrator::WithRawSiginfo};
use xxhash_rust::xxh3::xxh3_64;

use super::{Chosen, Unsaved};
use crate::finding::Side;
use crate::gpu::prepend;
use crate::trace::{Run, State, Trace, link};

const SHIM: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/shim.so"));

/// A framework's pool would put many tensors behind one guard page, so `--guard` turns it off.
const POOL_SETTINGS: [(&str, &str); 3] = [
    ("PYTORCH_NO_CUDA_MEMORY_CACHING", "1"),
    // Its `platform` allocator maps whole pages by itself.
    ("XLA_PYTHON_CLIENT_ALLOCATOR", "cuda_async"),
    ("XLA_PYTHON_CLIENT_PREALLOCATE", "false"),
];

pub struct Program {
    pub command: Vec<OsString>,
    pub guard: Option<Guard>,
    pub capture: Option<Chosen>,
}

pub struct Guard {
    pub side: Side,
    pub alignment: u32,
    /// The bytes that guarding may waste; the shim has a default.
    pub budget: Option<u64>,
    /// Whether frameworks keep their pools, each part of which is then guarded as a whole.
    pub keeps_pools: bool,
}

impl Guard {
    pub const ALIGNMENT: u32 = 16;

    pub fn alignment(bytes: u32) -> Result<u32> {
        let fits = bytes.is_power_of_two() && bytes <= 4096;
        anyhow::ensure!(fits, "an alignment is a power of two, at most 4096");
        Ok(bytes)
    }
}

/// The program could not be started.
#[derive(Debug)]
pub struct NotStarted(OsString, io::Error);

impl NotStarted {
    /// As `env` has it.
    pub fn status(&self) -> u8 {
        if self.1.kind() == io::ErrorKind::NotFound { 127 } else { 126 }
    }
}

impl fmt::Display for NotStarted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot run {}: {}", self.0.display(), self.1)
    }
}

impl std::error::Error for NotStarted {}

impl Program {
    /// What the trace says of it before it starts.
    pub fn described(&self) -> Run {
        let guard = self.guard.as_ref();
        Run {
            command: self.command.iter().map(|word| word.to_string_lossy().into()).collect(),
            directory: std::env::current_dir().unwrap_or_default().to_string_lossy().into(),
            guard: guard.is_some(),
            guard_before: guard.is_some_and(|guard| guard.side == Side::Before),
            guard_align: guard.map(|guard| guard.alignment),
            ..Run::default()
        }
    }

    /// What cufault has changed about these processes, for the report.
    pub fn notes(&self, processes: &[State]) -> Vec<String> {
        let mut objects = processes.iter().flat_map(|process| &process.objects);
        let python = objects.any(|object| object.file.path.to_string_lossy().contains("python"));
        let note = "the memory pools of PyTorch, CuPy and JAX were turned off, so that each tensor had its own guard page; `--keep-pools` leaves them on";
        (self.turns_pools_off() && python).then(|| note.into()).into_iter().collect()
    }

    fn turns_pools_off(&self) -> bool {
        self.guard.as_ref().is_some_and(|guard| !guard.keeps_pools)
    }

    pub(super) fn command(&self, socket: &Path, trace: &Trace) -> Result<Command> {
        let (program, arguments) = self.command.split_first().context("no program was given")?;
        let shim = unpack_shim().context("cannot unpack the shim")?;
        let mut command = Command::new(program);
        prepend(command.args(arguments), "LD_PRELOAD", &shim);
        command.env(link::SOCKET_VARIABLE, socket);
        command.env(link::TRACE_VARIABLE, std::path::absolute(trace.root())?);
        command.env_remove(link::GUARD_VARIABLE);
        match &self.capture {
            Some(Chosen::Launch(number)) => command.env(link::CAPTURE_VARIABLE, number.to_string()),
            Some(Chosen::Kernels(_)) => command.env(link::CAPTURE_VARIABLE, "ask"),
            None => command.env_remove(link::CAPTURE_VARIABLE),
        };
        if let Some(Guard { side, alignment, budget, .. }) = &self.guard {
            let side = if *side == Side::Before { "before" } else { "after" };
            let setting = format!("{side},{alignment},{}", budget.unwrap_or(0));
            command.env(link::GUARD_VARIABLE, setting);
        }
        if self.turns_pools_off() {
            command.envs(POOL_SETTINGS);
            let python = socket.with_file_name("python");
            fs::create_dir(&python)?;
            fs::write(python.join("sitecustomize.py"), include_str!("sitecustomize.py"))?;
            prepend(&mut command, "PYTHONPATH", &python);
        }
        Ok(command)
    }
}

/// The shim outlives the run, in a folder of the user's own. A daemon that the program leaves behind
/// keeps `LD_PRELOAD`, and the loader would complain of a missing file in each of its children.
fn unpack_shim() -> Result<PathBuf> {
    let user = process::geteuid().as_raw();
    let folder = std::path::absolute(std::env::temp_dir())?.join(format!("cufault-shims-{user}"));
    let splits = folder.to_string_lossy().contains([' ', ':']);
    ensure!(!splits, "LD_PRELOAD cannot hold a space or a colon: set TMPDIR to a plainer path");
    fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
    let found = folder.symlink_metadata()?;
    let own = found.is_dir() && found.uid() == user && found.mode() & 0o022 == 0;
    ensure!(own, "others can write to {}: remove it, or set TMPDIR", folder.display());
    let path = folder.join(format!("{:016x}.so", xxh3_64(SHIM)));
    if !fs::read(&path).is_ok_and(|there| there == SHIM) {
        let mut file = tempfile::NamedTempFile::new_in(&folder)?;
        file.write_all(SHIM)?;
        file.persist(&path)?;
    }
    Ok(path)
}

/// Runs the program, and gives its status as a shell would.
pub(super) fn run(mut command: Command) -> Result<u8> {
    // It starts first, so that it inherits the limits and ignored signals that cufault was given.
    let mut child =
        command.spawn().map_err(|error| NotStarted(command.get_program().to_owned(), error))?;
    // The supervisor holds a descriptor for each piece of the program's virtual memory.
    let files = process::getrlimit(Resource::Nofile);
    _ = process::setrlimit(Resource::Nofile, process::Rlimit { current: files.maximum, ..files });

    let ending = [SIGINT, SIGQUIT, SIGTERM, SIGHUP];
    let mut signals = SignalsInfo::<WithRawSiginfo>::new(ending.iter().chain(&[SIGUSR1, SIGUSR2]))?;
    let (ended, pid) = (Arc::new(AtomicBool::new(false)), Pid::from_child(&child));
    let has_ended = ended.clone();
    thread::spawn(move || {
        for info in signals.forever() {
            if !has_ended.load(Ordering::SeqCst) {
                // What the terminal sends reaches the program by itself.
                let sent = Signal::from_named_raw(info.si_signo);
                _ = sent
                    .filter(|_| info.si_code != libc::SI_KERNEL)
                    .map(|it| process::kill_process(pid, it));
            } else if ending.contains(&info.si_signo) {
                // With the program gone, it is meant for cufault.
                Unsaved::wait_for_none();
                _ = signal_hook::low_level::emulate_default_handler(info.si_signo);
            }
        }
    });
    let status = child.wait()?;
    ended.store(true, Ordering::SeqCst);
    Ok(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8)
}

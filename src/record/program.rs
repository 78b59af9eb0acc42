//! The wrapped program, and the environment in which it is recorded.

use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::num::NonZeroU64;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fmt, fs, io};

use anyhow::{Context, Result, ensure};
use rustix::process;
use xxhash_rust::xxh3::xxh3_64;

use super::LaunchSelector;
use crate::capsule::Ignored;
use crate::finding::Side;
use crate::frameworks::{POOLS, PYTHON_SETTINGS, Pool};
use crate::gpu::scratch::{self, prepend};
use crate::trace::{Run, State, Trace, link};

const SHIM: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/shim.so"));

/// AddressSanitizer's shared runtime refuses to start behind another library, in case that one
/// replaces the allocator. The shim does not, and passes on each call that it wraps. The user's
/// own options come after this one.
const ASAN_OPTION: &str = "verify_asan_link_order=0";

/// Names the library to which NVTX sends a program's annotations.
const NVTX_VARIABLE: &str = "NVTX_INJECTION64_PATH";

/// How the name of the folder that holds a user's shims starts.
const SHIMS: &str = "cufault-shims-";

pub struct Program {
    pub command: Vec<OsString>,
    pub guard: Option<Guard>,
    pub capture: Option<LaunchSelector>,
}

pub struct Guard {
    pub side: Side,
    pub alignment: u32,
    /// The bytes that guarding may waste; the shim has a default.
    pub budget: Option<u64>,
    /// Whether frameworks keep their pools, each part of which is then guarded as a whole.
    pub keeps_pools: bool,
    pub check: Option<link::CheckMode>,
    pub ignored: Vec<Ignored>,
}

impl Default for Guard {
    fn default() -> Self {
        let (budget, keeps_pools, check, ignored) = Default::default();
        Self { side: Side::After, alignment: Self::ALIGNMENT, budget, keeps_pools, check, ignored }
    }
}

impl Guard {
    /// What the driver's own allocations have, which is enough for a texture.
    pub const ALIGNMENT: u32 = 512;

    pub fn alignment(bytes: u32) -> Result<u32> {
        let fits = bytes.is_power_of_two() && bytes <= 4096;
        anyhow::ensure!(fits, "an alignment is a power of two, at most 4096");
        Ok(bytes)
    }
}

/// The program could not be started.
#[derive(Debug)]
pub struct NotStarted(pub(super) OsString, pub(super) io::Error);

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
            check: guard.and_then(|guard| guard.check),
            ..Run::default()
        }
    }

    /// What cufault has changed about these processes, for the report.
    pub fn notes(&self, processes: &[State]) -> Vec<String> {
        let objects = || processes.iter().flat_map(|process| &process.objects);
        let is_loaded = |pool: &Pool| objects().any(|object| pool.is_in(&object.file.path));
        let note = |Pool { framework, .. }: &Pool| {
            format!(
                "{framework}'s memory pool was turned off, so that each tensor had its own guard \
                 page; `--keep-pools` leaves it on"
            )
        };
        let changed = POOLS.iter().filter(|pool| self.turns_pools_off() && is_loaded(pool));
        changed.map(note).collect()
    }

    fn turns_pools_off(&self) -> bool {
        self.guard.as_ref().is_some_and(|guard| !guard.keeps_pools)
    }

    pub(super) fn command(&self, socket: &Path, trace: &Trace) -> Result<Command> {
        let (program, arguments) = self.command.split_first().context("no program was given")?;
        let shim = unpack_shim().context("cannot unpack the shim")?;
        let mut command = Command::new(program);
        command.args(arguments).env("LD_PRELOAD", users_preloads());
        prepend(&mut command, "LD_PRELOAD", &shim);
        prepend(&mut command, "ASAN_OPTIONS", ASAN_OPTION);
        command.env(link::SOCKET_VARIABLE, socket);
        command.env(link::TRACE_VARIABLE, std::path::absolute(trace.root())?);
        command.env_remove(link::GUARD_VARIABLE);
        match &self.capture {
            Some(LaunchSelector::Launch(number)) => {
                command.env(link::CAPTURE_VARIABLE, number.to_string())
            }
            Some(LaunchSelector::Kernels(_)) => command.env(link::CAPTURE_VARIABLE, "ask"),
            None => command.env_remove(link::CAPTURE_VARIABLE),
        };
        if let Some(Guard { side, alignment, budget, check, .. }) = &self.guard {
            let settings = link::GuardSettings {
                before: *side == Side::Before,
                alignment: (*alignment).into(),
                budget: budget.and_then(NonZeroU64::new),
                check: *check,
            };
            command.env(link::GUARD_VARIABLE, serde_json::to_string(&settings)?);
        }
        // A profiler that the user has named there keeps the calls.
        if self.guard.as_ref().is_some_and(|it| it.check.is_some())
            && env::var_os(NVTX_VARIABLE).is_none()
        {
            command.env(NVTX_VARIABLE, &shim);
        }
        if self.turns_pools_off() {
            for (name, value) in POOLS.iter().flat_map(|pool| pool.settings) {
                command.env(name, value).env(format!("{}{name}", link::DEFAULT_PREFIX), value);
            }
            let python = socket.with_file_name("python");
            fs::create_dir(&python)?;
            for (name, text) in PYTHON_SETTINGS {
                fs::write(python.join(name), text)?;
            }
            prepend(&mut command, "PYTHONPATH", &python);
        }
        Ok(command)
    }
}

/// `LD_PRELOAD` without the shim of a run around this one, which would record everything again.
fn users_preloads() -> OsString {
    let is_shim = |item: &[u8]| {
        let folder = Path::new(OsStr::from_bytes(item)).parent().and_then(Path::file_name);
        folder.is_some_and(|name| name.as_bytes().starts_with(SHIMS.as_bytes()))
    };
    let all = env::var_os("LD_PRELOAD").unwrap_or_default();
    let items = all.as_bytes().split_inclusive(|byte| b": ".contains(byte));
    OsString::from_vec(items.filter(|item| !is_shim(item)).flatten().copied().collect())
}

/// The shim outlives the run, in a folder of the user's own. A daemon that the program leaves behind
/// keeps `LD_PRELOAD`, and the loader would complain of a missing file in each of its children.
fn unpack_shim() -> Result<PathBuf> {
    let user = process::geteuid().as_raw();
    let folder = scratch::root()?.join(format!("{SHIMS}{user}"));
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

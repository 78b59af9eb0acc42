//! The recording of one process: its start at the first CUDA call, and its reports of failure.
#![allow(unsafe_code)]

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32};
use std::sync::{Arc, Mutex, OnceLock, TryLockError};
use std::{env, fs, io};

use super::entry::{environment, signals};
use super::guard::policy::settings::Settings;
use super::guard::slots::Guard;
use super::hooks::snapshot::Snapshots;
use super::hooks::{allocations, contexts, graphs, ipc, kernels, legacy, mappings, modules};
use super::hooks::{order, streams};
use super::lock;
use super::log::{self, Log, Origin};
use super::marks::Marks;
use super::stack::stacks;
use super::supervisor::Supervisor;
use crate::cuda::CuResult;
use crate::trace::link::{
    CAPTURE_VARIABLE, GUARD_VARIABLE, Message, SOCKET_VARIABLE, TRACE_VARIABLE,
};
use crate::trace::{Event, Process};

/// How many refused launches are reported at once. A program that tunes itself may make thousands.
const REFUSALS: u32 = 4;

/// Where launchers put a process's rank.
const RANK_VARIABLES: [&str; 5] =
    ["RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID"];

/// Leaked, and behind a pointer so that a forked child can walk away from it, locks and all.
static SESSION: AtomicPtr<OnceLock<Option<Session>>> = AtomicPtr::new(null_mut());

pub struct Session {
    pub trace: PathBuf,
    /// This process's subfolder of the trace.
    pub folder: PathBuf,
    pub supervisor: Arc<Supervisor>,
    pub marks: Marks,
    pub guard: Option<Guard>,
    pub snapshots: Option<Snapshots>,
    pub state: Mutex<State>,
    /// Whether any stream is being captured into a graph.
    pub capturing: AtomicBool,
    /// Whether the CUDA runtime may be making the calls. It gets them from `cuGetProcAddress`.
    pub has_runtime: AtomicBool,
    fault: OnceLock<CuResult>,
    refusals: AtomicU32,
    /// Held while the supervisor looks at a failure.
    hold: Mutex<()>,
}

/// The log, and the tables that must change in step with it.
pub struct State {
    pub log: Log,
    pub stacks: stacks::Table,
    pub contexts: contexts::Table,
    pub streams: streams::Table,
    pub events: order::Table,
    pub modules: modules::Table,
    pub kernels: kernels::Table,
    pub legacy: legacy::Table,
    pub graphs: graphs::Table,
    pub allocations: allocations::Table,
    pub mappings: mappings::Table,
    pub ipc: ipc::Table,
    pub launches: u64,
}

impl Session {
    /// The session, if one has begun.
    pub fn current() -> Option<&'static Self> {
        // SAFETY: the pointer is null or to a leaked cell.
        unsafe { SESSION.load(Acquire).as_ref() }?.get()?.as_ref()
    }

    /// The session, begun now if need be. There is none outside `cufault run`.
    pub fn start() -> Option<&'static Self> {
        if SESSION.load(Acquire).is_null() {
            signals::prepare();
            let cell = Box::into_raw(Box::default());
            let _ = SESSION.compare_exchange(null_mut(), cell, AcqRel, Acquire);
        }
        // SAFETY: the pointer is to a leaked cell.
        let cell = unsafe { SESSION.load(Acquire).as_ref() }?;
        let begin = || {
            let socket = environment::variable(SOCKET_VARIABLE).filter(|_| !log::stopped())?;
            Self::new(Path::new(socket))
                .map_err(|error| log::stop(format_args!("cannot start: {error}")))
                .ok()
        };
        cell.get_or_init(begin).as_ref()
    }

    fn new(socket: &Path) -> io::Result<Self> {
        let invalid = |name| io::Error::other(format!("{name} is not as cufault set it"));
        let text = |name| environment::variable(name).and_then(|value| value.to_str());
        let guard = text(GUARD_VARIABLE).map(Settings::parse);
        let guard = guard.map(|settings| settings.ok_or(invalid(GUARD_VARIABLE))).transpose()?;
        let trace =
            PathBuf::from(environment::variable(TRACE_VARIABLE).ok_or(invalid(TRACE_VARIABLE))?);
        let supervisor = Arc::new(Supervisor::connect(socket)?);
        let marks = Marks::new()?;
        let process = this_process();
        let name = create_folder(&trace, &process)?;
        let folder = trace.join(&name);
        let mut log = Log::new(folder.clone(), supervisor.clone());
        log.put(Origin { thread: stacks::thread_id(), stack: None }, Event::Process(process));
        supervisor.ask(&Message::Hello { folder: name }, Some(marks.file()));
        adopt_process();
        let state = State {
            log,
            stacks: Default::default(),
            contexts: Default::default(),
            streams: Default::default(),
            events: Default::default(),
            modules: Default::default(),
            kernels: Default::default(),
            legacy: Default::default(),
            graphs: Default::default(),
            allocations: Default::default(),
            mappings: Default::default(),
            ipc: Default::default(),
            launches: 0,
        };
        Ok(Self {
            trace,
            folder,
            supervisor,
            marks,
            guard: guard.map(Guard::new),
            snapshots: text(CAPTURE_VARIABLE).map(Snapshots::new),
            state: Mutex::new(state),
            capturing: AtomicBool::new(false),
            has_runtime: AtomicBool::new(false),
            fault: OnceLock::new(),
            refusals: AtomicU32::new(0),
            hold: Mutex::new(()),
        })
    }

    pub fn fault(&self) -> Option<CuResult> {
        self.fault.get().copied()
    }

    /// Records the first sticky error. Every thread that meets it waits here for the supervisor.
    pub fn report_fault(&self, by: impl FnOnce() -> Origin, call: Option<&str>, error: CuResult) {
        // Unwinding takes the loader's lock, which a thread waiting for `hold` may have.
        let by = self.fault().is_none().then(by);
        let _hold = lock(&self.hold);
        if let Some(by) = by
            && self.fault.set(error).is_ok()
        {
            lock(&self.state).log.put(by, Event::Fault { call: call.map(str::to_owned), error });
            self.send_failed();
        }
    }

    /// Reports the refused launch that is now on record.
    pub fn report_refusal(&self) {
        if self.refusals.fetch_update(Relaxed, Relaxed, |n| (n < REFUSALS).then_some(n + 1)).is_ok()
        {
            self.report();
        }
    }

    /// Reports what is now on record, and waits until the supervisor has what it needs.
    pub fn report(&self) {
        let _hold = lock(&self.hold);
        self.send_failed();
    }

    fn send_failed(&self) {
        if !log::stopped() {
            signals::uninterrupted(|| self.supervisor.ask(&Message::Failed, None));
        }
    }

    pub fn is_reporting(&self) -> bool {
        matches!(self.hold.try_lock(), Err(TryLockError::WouldBlock))
    }

    /// Waits out a report in progress. Whatever gives memory up calls this first.
    pub fn await_report(&self) {
        drop(lock(&self.hold));
    }
}

/// Installs the handlers, which a forked child inherits.
fn adopt_process() {
    static ADOPTED: AtomicBool = AtomicBool::new(false);
    extern "C" fn in_child() {
        if let Some(session) = Session::current() {
            session.supervisor.disown();
        }
        SESSION.store(null_mut(), Release);
    }
    if !ADOPTED.swap(true, Relaxed) {
        // The shim has its own copy of `std`, so a Rust program keeps its own hook.
        std::panic::set_hook(Box::new(|panic| log::stop(format_args!("the shim {panic}"))));
        signals::install();
        // SAFETY: the handler makes only calls that are safe after a fork.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
    }
}

fn this_process() -> Process {
    let text = |path| String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned();
    Process {
        host: rustix::system::uname().nodename().to_string_lossy().into_owned(),
        pid: std::process::id(),
        command: text("/proc/self/cmdline").split_terminator('\0').map(str::to_owned).collect(),
        rank: RANK_VARIABLES.iter().find_map(|name| env::var(name).ok()?.parse().ok()),
    }
}

/// The name is taken after an `exec`, and where containers share a host name.
fn create_folder(trace: &Path, process: &Process) -> io::Result<String> {
    let stem = format!("{}-{}", process.host.replace('/', "_"), process.pid);
    let (mut name, mut copy) = (stem.clone(), 1);
    loop {
        match DirBuilder::new().mode(0o700).create(trace.join(&name)) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => copy += 1,
            other => return other.map(|()| name),
        }
        name = format!("{stem}-{copy}");
    }
}

//! The recording of one process: its start at the first CUDA call, and its reports of failure.
#![allow(unsafe_code)]

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32};
use std::sync::{Arc, Mutex, OnceLock, TryLockError};
use std::{env, io};

use super::state::SessionState;
use crate::cuda::CuResult;
use crate::shim::recording::log::{Caller, ProcessLog};
use crate::shim::recording::marks::Marks;
use crate::shim::recording::stop::{self, is_stopped, stop_recording};
use crate::shim::recording::supervisor::Supervisor;
use crate::shim::stack::objects::{self, Objects};
use crate::shim::stack::variables;
use crate::shim::sys::sync::lock;
use crate::shim::sys::{environment, signals};
use crate::shim::tables::guard::state::Guard;
use crate::shim::tables::pools;
use crate::shim::tables::snapshots::Snapshots;
use crate::trace::link::{
    CAPTURE_VARIABLE, GUARD_VARIABLE, GuardSettings, Message, SOCKET_VARIABLE, TRACE_VARIABLE,
};
use crate::trace::{Event, Process, Tail, Tensors};

/// How many refused launches are reported at once. A program that tunes itself may make thousands.
const REFUSALS: u32 = 4;

const TENSORS_IN_A_RECORD: usize = 256;

/// Where launchers put a process's rank.
const RANK_VARIABLES: [&str; 5] =
    ["RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID"];

/// Leaked, and behind a pointer so that a forked child can abandon it, even with its locks held.
static SESSION: AtomicPtr<OnceLock<Option<Session>>> = AtomicPtr::new(null_mut());

pub struct Session {
    pub trace: PathBuf,
    /// This process's subfolder of the trace.
    pub folder: PathBuf,
    pub supervisor: Arc<Supervisor>,
    pub marks: Marks,
    pub guard: Option<Guard>,
    pub snapshots: Option<Snapshots>,
    pub tail: Arc<Tail>,
    pub state: Mutex<SessionState>,
    /// Whether any stream is being captured into a graph.
    pub capturing: AtomicBool,
    /// Whether the CUDA runtime may be making the calls. It gets them from `cuGetProcAddress`.
    pub has_runtime: AtomicBool,
    /// Whether a launch, copy, fill or free has been refused since the last `Message::Paused`.
    pub has_new_refusal: AtomicBool,
    /// Whether any of the program's pools has been given a stand-in.
    pub has_stand_ins: AtomicBool,
    fault: OnceLock<CuResult>,
    refusals: AtomicU32,
    /// Held while the supervisor looks at a failure.
    reporting: Mutex<()>,
}

impl Session {
    /// The session, if one has begun.
    pub fn current() -> Option<&'static Self> {
        // SAFETY: the pointer is null or to a leaked cell.
        unsafe { SESSION.load(Acquire).as_ref() }?.get()?.as_ref()
    }

    /// The session, begun now if need be. There is none outside `cufault run`. `on_connect` runs
    /// once the supervisor knows of this process.
    #[cold]
    pub fn start(on_connect: fn()) -> Option<&'static Self> {
        if SESSION.load(Acquire).is_null() {
            signals::prepare();
            let cell = Box::into_raw(Box::default());
            let _ = SESSION.compare_exchange(null_mut(), cell, AcqRel, Acquire);
        }
        // SAFETY: the pointer is to a leaked cell.
        let cell = unsafe { SESSION.load(Acquire).as_ref() }?;
        let begin = || {
            let socket = environment::variable(SOCKET_VARIABLE).filter(|_| !is_stopped())?;
            Self::new(Path::new(socket), on_connect)
                .map_err(|error| stop_recording(format_args!("cannot start: {error}")))
                .ok()
        };
        cell.get_or_init(begin).as_ref()
    }

    fn new(socket: &Path, on_connect: fn()) -> io::Result<Self> {
        let invalid = |name| io::Error::other(format!("{name} is not as cufault set it"));
        let text = |name| environment::variable(name).and_then(|value| value.to_str());
        let guard = text(GUARD_VARIABLE).map(GuardSettings::decode);
        let guard = guard.map(|settings| settings.ok_or(invalid(GUARD_VARIABLE))).transpose()?;
        let trace =
            PathBuf::from(environment::variable(TRACE_VARIABLE).ok_or(invalid(TRACE_VARIABLE))?);
        let supervisor = Arc::new(Supervisor::connect(socket)?);
        let marks = Marks::new()?;
        let process = this_process();
        let name = create_folder(&trace, &process)?;
        let folder = trace.join(&name);
        let mut log = ProcessLog::new(folder.clone(), supervisor.clone());
        log.put(Caller::without_stack(), Event::Process(process));
        supervisor.ask(&Message::Hello { folder: name }, Some(marks.file()));
        on_connect();
        stop::set_folder(folder.clone());
        Ok(Self {
            trace,
            folder,
            supervisor,
            marks,
            guard: guard.map(Guard::new),
            snapshots: text(CAPTURE_VARIABLE).map(Snapshots::new),
            tail: log.tail(),
            state: Mutex::new(SessionState::new(log)),
            capturing: AtomicBool::new(false),
            has_runtime: AtomicBool::new(false),
            has_new_refusal: AtomicBool::new(false),
            has_stand_ins: AtomicBool::new(false),
            fault: OnceLock::new(),
            refusals: AtomicU32::new(0),
            reporting: Mutex::new(()),
        })
    }

    /// Makes a forked child start a session of its own. Safe after a fork.
    pub fn forget_in_child() {
        if let Some(session) = Self::current() {
            session.supervisor.disown();
        }
        SESSION.store(null_mut(), Release);
        stop::forget_folder();
    }

    /// The objects that are loaded now.
    pub fn loaded_objects(&self) -> Arc<Objects> {
        let generation = objects::generation();
        let known = lock(&self.state).stacks.objects.clone();
        known.filter(|objects| objects.generation == generation).unwrap_or_else(|| {
            let objects = Arc::new(Objects::scan());
            lock(&self.state).stacks.objects = Some(objects.clone());
            objects
        })
    }

    /// The last record, and the last up to which all work has finished. Memory freed after the
    /// first may have work that the second knows nothing of.
    pub fn progress(&self) -> (u64, u64) {
        let state = &mut *lock(&self.state);
        let last = state.log.last().0;
        (last, state.streams.horizon(&self.marks).min(last))
    }

    pub fn fault(&self) -> Option<CuResult> {
        self.fault.get().copied()
    }

    /// Records the first sticky error. Every thread that gets it waits here for the supervisor.
    pub fn report_fault(&self, by: impl FnOnce() -> Caller, call: Option<&str>, error: CuResult) {
        // Unwinding takes the loader's lock, which a thread waiting for `reporting` may have.
        let by = self.fault().is_none().then(by);
        let _reporting = lock(&self.reporting);
        if let Some(by) = by
            && self.fault.set(error).is_ok()
        {
            lock(&self.state).log.put(by, Event::Fault { call: call.map(str::to_owned), error });
            signals::deferring_termination(|| {
                self.record_tensors(by.thread);
                self.send_failed();
            });
        }
    }

    fn record_tensors(&self, thread: u32) {
        let views = if is_stopped() { Vec::new() } else { variables::views() };
        let state = &mut *lock(&self.state);
        let (blocks, complete_from) = state.allocations.blocks.all();
        let blocks = blocks.chunks(TENSORS_IN_A_RECORD);
        let blocks = blocks.map(|part| Tensors::Blocks { blocks: part.to_vec(), complete_from });
        let views = views.chunks(TENSORS_IN_A_RECORD).map(|part| Tensors::Views(part.to_vec()));
        for part in blocks.chain(views) {
            state.log.put(Caller { thread, stack: None }, Event::Tensors(part));
        }
    }

    /// Reports the refused launch that is now on record.
    #[cold]
    pub fn report_refusal(&self) {
        if self.refusals.fetch_update(Relaxed, Relaxed, |n| (n < REFUSALS).then_some(n + 1)).is_ok()
        {
            self.report();
        }
    }

    /// Reports what is now on record, and waits until the supervisor has what it needs.
    pub fn report(&self) {
        let _reporting = lock(&self.reporting);
        signals::deferring_termination(|| self.send_failed());
    }

    fn send_failed(&self) {
        if !is_stopped() {
            // Only after a fault: a pool never gives back memory that it has exported.
            let pools = self.fault().map(|_| pools::exportable(&lock(&self.state).pools));
            let find_pool = |key| pools.as_ref()?.get(&key).copied();
            self.supervisor.report_failure(find_pool);
        }
    }

    /// No thread gives up memory while `work` runs.
    pub fn keeping_memory<T>(&self, work: impl FnOnce() -> T) -> T {
        let _reporting = lock(&self.reporting);
        work()
    }

    pub fn is_reporting(&self) -> bool {
        matches!(self.reporting.try_lock(), Err(TryLockError::WouldBlock))
    }

    /// Waits out a report in progress. Whatever gives memory up calls this first.
    pub fn await_report(&self) {
        drop(lock(&self.reporting));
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

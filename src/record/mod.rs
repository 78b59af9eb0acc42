//! The supervisor: starts the program, serves the shim, and turns each failure into a capsule.

mod assemble;
mod capture;
mod connection;
mod copier;
mod history;
mod imports;
mod program;
mod scan;
mod snapshot;
mod sources;
mod unsaved;

use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::{io, thread};

use anyhow::{Context, Result};
pub use assemble::{describe, in_flight, unreported};
pub use copier::{CaptureLimits, serve};
pub use program::{Guard, NotStarted, Program};
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
pub use snapshot::Chosen;
pub use sources::{KERNEL_CONTEXT, Sources, quote_evidence};
pub use unsaved::Unsaved;

use crate::capsule::Capsule;
use crate::gpu::Workers;
use crate::trace::Trace;

pub struct Supervisor<'a> {
    pub trace: &'a Trace,
    pub workers: &'a Workers,
    pub limits: CaptureLimits,
    /// Whether `on_failure` replays, and so has a use for the worker that captured.
    pub replays: bool,
    /// Is told what takes time between a failure and `on_failure`.
    pub on_step: &'a (dyn Fn(&str) + Sync),
    /// Is given each failure or captured launch, on a thread of its own, once the process has been let go.
    pub on_failure: &'a (dyn Fn(Result<Capsule>, Unsaved) + Sync),
}

/// How a supervised program ended.
pub struct Finished {
    /// As a shell would give it.
    pub status: u8,
    /// The folder of each of its processes that used CUDA.
    pub processes: Vec<PathBuf>,
    /// Why some of its work was not checked, where no process's log could say so.
    pub unchecked: Vec<String>,
}

impl Supervisor<'_> {
    /// Runs the program to its end, and until every failure has been handled.
    pub fn run(&self, program: &Program) -> Result<Finished> {
        // Only this user can enter the folder, and so reach the socket.
        let mut private = tempfile::Builder::new();
        private.prefix("cufault-").permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let private = private.tempdir().context("cannot make a temporary folder")?;
        let socket = private.path().join("socket");
        let listener = listen(&socket).context("cannot open the supervisor's socket")?;

        let mut command = program.command(&socket, self.trace)?;
        self.workers.configure(&mut command);
        let (connections, ended) =
            (Mutex::new(Vec::<Weak<OwnedFd>>::new()), AtomicBool::new(false));
        thread::scope(|scope| {
            let accepting = scope.spawn(|| {
                let mut serving = Vec::new();
                while let Ok(socket) = net::accept_with(&listener, SocketFlags::CLOEXEC)
                    && !ended.load(Ordering::SeqCst)
                {
                    let socket = Arc::new(socket);
                    connections.lock().unwrap().push(Arc::downgrade(&socket));
                    serving.push(
                        scope.spawn(move || connection::serve(self, program, socket.as_fd())),
                    );
                }
                serving
            });
            let status = program::run(command);
            ended.store(true, Ordering::SeqCst);
            // One last connection wakes the thread above.
            _ = packet_socket().and_then(|last| Ok(net::connect(last, &address(&socket)?)?));
            let serving = accepting.join().unwrap_or_default();
            // A daemon that the program left behind runs on, unrecorded.
            for socket in connections.lock().unwrap().iter().filter_map(Weak::upgrade) {
                _ = net::shutdown(&socket, net::Shutdown::Read);
            }
            let folders = serving.into_iter().filter_map(|served| served.join().ok()?);
            Ok(Finished { status: status?, processes: folders.collect(), unchecked: Vec::new() })
        })
    }
}

fn packet_socket() -> io::Result<OwnedFd> {
    Ok(net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?)
}

fn address(path: &Path) -> io::Result<SocketAddrUnix> {
    Ok(SocketAddrUnix::new(path)?)
}

fn listen(path: &Path) -> io::Result<OwnedFd> {
    let socket = packet_socket()?;
    net::bind(&socket, &address(path)?)?;
    net::listen(&socket, 128)?;
    Ok(socket)
}

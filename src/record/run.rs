//! Starts the program, and accepts a connection from each of its processes that uses CUDA.

use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::{io, thread};

use anyhow::{Context, Result};
use rustix::net::{self, AddressFamily, RecvFlags, SocketAddrUnix, SocketFlags, SocketType};

use super::connection::{self, Served};
use super::witness::Witness;
use super::{Program, Supervisor, findings, leftovers, relay};
use crate::gpu::scratch;
use crate::trace::SampleCounts;
use crate::trace::link::ALARM_FILE;

/// How a supervised program ended.
pub struct Finished {
    /// As a shell would give it.
    pub status: u8,
    /// The folder of each of its processes that used CUDA.
    pub processes: Vec<PathBuf>,
    /// Why some of its work was not checked, where no process's log could say so.
    pub unchecked: Vec<String>,
    pub samples: SampleCounts,
}

impl Supervisor<'_> {
    /// Runs the program to its end, and until every failure has been handled.
    pub fn run(&self, program: &Program) -> Result<Finished> {
        // It comes first, so that it has no copy of the socket.
        let witness = Witness::start(program.command.len()).context("cannot start a process")?;
        // Only this user can enter the folder, and so reach the socket.
        let private = scratch::private_folder()?;
        let (socket, alarm) = (private.path().join("socket"), private.path().join(ALARM_FILE));
        let listener = listen(&socket).context("cannot open the supervisor's socket")?;
        let readers = &UnixListener::bind(private.path().join(findings::SOCKET_FILE))
            .context("cannot open the socket for findings")?;
        File::create(&alarm).context("cannot make a temporary file")?;

        let mut command = program.command(&socket, self.trace)?;
        self.workers.configure(&mut command);
        let (connections, ended) =
            (&Mutex::new(Vec::<Weak<OwnedFd>>::new()), &AtomicBool::new(false));
        let open = || {
            let connections = &mut *connections.lock().unwrap();
            connections.retain(|socket| socket.strong_count() > 0);
            connections.iter().filter_map(Weak::upgrade).collect::<Vec<_>>()
        };
        thread::scope(|scope| {
            let listener = Arc::new(listener);
            let waker = Arc::downgrade(&listener);
            let accepting = scope.spawn(move || {
                let mut serving = Vec::new();
                while let Ok(socket) =
                    rustix::io::retry_on_intr(|| net::accept_with(&listener, SocketFlags::CLOEXEC))
                {
                    let socket = Arc::new(socket);
                    connections.lock().unwrap().push(Arc::downgrade(&socket));
                    serving.push(
                        scope.spawn(move || connection::serve(self, program, socket.as_fd())),
                    );
                }
                // The listener closes here, so no process is left waiting for an answer.
                (serving, ended.load(Ordering::SeqCst))
            });
            scope.spawn(|| self.findings.serve(readers));
            let status = relay::run(command, witness);
            let recorded = || open().iter().filter_map(|socket| live_peer(socket)).collect();
            let mut unchecked = leftovers::wait(&socket, recorded);
            unchecked.extend(raised(&alarm).map(String::from));
            ended.store(true, Ordering::SeqCst);
            // This refuses later processes, and wakes the thread above.
            _ = waker.upgrade().map(|listener| net::shutdown(listener, net::Shutdown::Both));
            _ = net::shutdown(readers, net::Shutdown::Both);
            let (serving, lasted) = accepting.join().unwrap_or_default();
            if !lasted {
                unchecked.push("cufault could not take the connection of a process".into());
            }
            // A daemon that the program left behind runs on, unrecorded.
            open().iter().for_each(|socket| _ = net::shutdown(socket, net::Shutdown::Read));

            let (processes, samples) = Default::default();
            let mut finished = Finished { status: status?, processes, unchecked, samples };
            for served in serving {
                match served.join() {
                    Ok(Served::Nothing) => {}
                    Ok(Served::Stopped { why }) => finished.unchecked.push(why),
                    Ok(Served::Process { folder, abandoned, samples }) => {
                        finished.samples.add(&samples);
                        finished.processes.push(folder);
                        // With any other status, the report names the launches in flight.
                        finished.unchecked.extend(abandoned.filter(|_| finished.status == 0));
                    }
                    Err(_) => {
                        finished.unchecked.push("cufault failed while it served a process".into())
                    }
                }
            }
            Ok(finished)
        })
    }
}

/// The process at the other end, unless it has gone.
fn live_peer(socket: &OwnedFd) -> Option<i32> {
    let waiting = net::recv(socket, &mut [0; 1], RecvFlags::PEEK | RecvFlags::DONTWAIT);
    let is_open = matches!(waiting, Ok((1.., _)) | Err(rustix::io::Errno::AGAIN));
    Some(net::sockopt::socket_peercred(socket).ok().filter(|_| is_open)?.pid.as_raw_pid())
}

/// What the alarm file says of processes that could not use the socket.
fn raised(alarm: &Path) -> Option<&'static str> {
    match alarm.metadata() {
        Ok(file) if file.permissions().mode() & 0o777 != 0 => None,
        Ok(_) => Some("recording stopped in a process that could not reach cufault"),
        Err(_) => {
            Some("cufault's temporary folder was removed, so later processes were not recorded")
        }
    }
}

fn listen(path: &Path) -> io::Result<OwnedFd> {
    let socket =
        net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
    net::bind(&socket, &SocketAddrUnix::new(path)?)?;
    net::listen(&socket, 128)?;
    Ok(socket)
}

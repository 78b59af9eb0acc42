//! The processes that use the driver on cufault's behalf, and the messages to and from them.
#![allow(unsafe_code)]

pub mod scratch;

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::fs::symlink;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex, Weak, mpsc};
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, Result};
use rustix::io::{FdFlags, fcntl_setfd};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::TempDir;

use crate::trace::link::SOCKET_VARIABLE;

const CPU_DRIVER: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/cpu-driver.so"));

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Backend {
    /// The installed CUDA driver
    Gpu,
    /// cufault's PTX interpreter, standing in for the driver
    Cpu,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Job {
    /// Goes on to serve replays.
    Capture,
    Replay,
}

/// Starts workers on one backend. When it is dropped, none of them is left.
pub struct Workers {
    /// Holds the CPU driver, under the names that programs look for.
    cpu_driver: Option<TempDir>,
    /// Killed, but the driver takes a while to let go of a process, so they are waited for last.
    dying: Arc<Mutex<Vec<Child>>>,
    spare: Mutex<Vec<Worker>>,
}

impl Workers {
    pub fn new(backend: Backend) -> Result<Self> {
        let unpack = || {
            let folder = scratch::private_folder()?;
            fs::write(folder.path().join("libcuda.so.1"), CPU_DRIVER)?;
            symlink("libcuda.so.1", folder.path().join("libcuda.so"))?;
            anyhow::Ok(folder)
        };
        let cpu_driver = (backend == Backend::Cpu).then(unpack).transpose();
        let cpu_driver = cpu_driver.context("cannot unpack the CPU device")?;
        Ok(Self { cpu_driver, dying: Arc::default(), spare: Mutex::default() })
    }

    pub fn backend(&self) -> Backend {
        if self.cpu_driver.is_some() { Backend::Cpu } else { Backend::Gpu }
    }

    /// Makes `command` find this backend's driver.
    pub fn configure(&self, command: &mut Command) {
        if let Some(folder) = &self.cpu_driver {
            scratch::prepend(command, "LD_LIBRARY_PATH", folder.path());
        }
    }

    /// Keeps a worker that has done its job for the replays that follow, since starting the driver
    /// takes longer than most of them do.
    pub fn spare(&self, worker: Worker) {
        self.spare.lock().unwrap().push(worker);
    }

    pub fn for_replay(&self) -> Result<Worker> {
        let spare = self.spare.lock().unwrap().pop();
        spare.map_or_else(|| self.start(Job::Replay, Vec::new()), Ok)
    }

    /// Starts a worker that has the descriptors in `inherit` under the same numbers.
    pub fn start(&self, job: Job, inherit: Vec<RawFd>) -> Result<Worker> {
        let (ours, theirs) = UnixStream::pair()?;
        let job = clap::ValueEnum::to_possible_value(&job).expect("no job is hidden");
        let mut command = Command::new("/proc/self/exe");
        command.arg0("cufault").args(["worker", job.get_name()]);
        // Its own group keeps Ctrl-C from it, and a replayed kernel's printf goes nowhere.
        command.process_group(0).stdin(OwnedFd::from(theirs));
        command.stdout(Stdio::null()).stderr(Stdio::null());
        // It uses one stream, and each further channel to the device takes time to open.
        command.env("CUDA_DEVICE_MAX_CONNECTIONS", "1");
        // Its faults are made on purpose, and are no business of a `cufault run` around this one.
        command.env(SOCKET_VARIABLE, "");
        self.configure(&mut command);
        if !inherit.is_empty() {
            // SAFETY: the hook only calls fcntl, on descriptors that the caller keeps open.
            unsafe {
                command.pre_exec(move || {
                    let keep = |&file| fcntl_setfd(BorrowedFd::borrow_raw(file), FdFlags::empty());
                    Ok(inherit.iter().try_for_each(keep)?)
                })
            };
        }
        let child = command.spawn().context("cannot start a worker process")?;
        Ok(Worker { child: Some(child), socket: Arc::new(ours), dying: self.dying.clone() })
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        self.spare.lock().unwrap().clear();
        self.dying.lock().unwrap().iter_mut().for_each(|child| _ = child.wait());
    }
}

/// Killed on drop, which also ends its kernel.
pub struct Worker {
    child: Option<Child>,
    socket: Arc<UnixStream>,
    dying: Arc<Mutex<Vec<Child>>>,
}

impl Worker {
    pub fn send(&self, request: &impl Serialize) -> Result<()> {
        send(&self.socket, request).context("the worker process died")
    }

    /// The next reply, or `None` if none came in time.
    pub fn receive<T: DeserializeOwned>(&self, limit: Duration) -> Result<Option<T>> {
        self.socket.set_read_timeout(Some(limit))?;
        match receive(&self.socket) {
            Ok(bytes) => Ok(Some(postcard::from_bytes(&bytes)?)),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(None),
            Err(_) => anyhow::bail!("the worker process died"),
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let mut dying = self.dying.lock().unwrap();
        dying.retain_mut(|child| matches!(child.try_wait(), Ok(None)));
        dying.extend(self.child.take().map(|mut child| {
            _ = child.kill();
            child
        }));
    }
}

/// Lets another thread hang up on workers. Each then exits, and whoever waits for it gets an error.
#[derive(Clone, Default)]
pub struct Cancel(Arc<Mutex<Watched>>);

#[derive(Default)]
struct Watched {
    cancelled: bool,
    sockets: Vec<Weak<UnixStream>>,
}

impl Cancel {
    /// Fails if it is too late for that.
    pub fn watch(&self, worker: Worker) -> Result<Worker> {
        let mut watched = self.0.lock().unwrap();
        anyhow::ensure!(!watched.cancelled, "it was cancelled");
        watched.sockets.push(Arc::downgrade(&worker.socket));
        Ok(worker)
    }

    pub fn cancel(&self) {
        let mut watched = self.0.lock().unwrap();
        watched.cancelled = true;
        for socket in watched.sockets.iter().filter_map(Weak::upgrade) {
            _ = socket.shutdown(std::net::Shutdown::Both);
        }
    }
}

/// A worker's end of the conversation.
pub struct Channel {
    socket: UnixStream,
    requests: mpsc::Receiver<Vec<u8>>,
}

impl Channel {
    /// From now on the process ends as soon as cufault does, whatever it is doing.
    pub fn open() -> Result<Self> {
        let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
        let (incoming, (queue, requests)) = (socket.try_clone()?, mpsc::channel());
        thread::spawn(move || {
            while receive(&incoming).is_ok_and(|request| queue.send(request).is_ok()) {}
            // Exit handlers would wait for a running kernel.
            signal_hook::low_level::exit(0);
        });
        Ok(Self { socket, requests })
    }

    pub fn request<T: DeserializeOwned>(&self) -> Result<T> {
        Ok(postcard::from_bytes(&self.requests.recv()?)?)
    }

    pub fn reply(&self, reply: &impl Serialize) -> Result<()> {
        send(&self.socket, reply)
    }
}

fn send(mut socket: &UnixStream, message: &impl Serialize) -> Result<()> {
    let bytes = postcard::to_stdvec(message)?;
    socket.write_all(&bytes.len().to_le_bytes())?;
    Ok(socket.write_all(&bytes)?)
}

fn receive(mut socket: &UnixStream) -> io::Result<Vec<u8>> {
    let mut length = [0; size_of::<usize>()];
    socket.read_exact(&mut length)?;
    let mut bytes = vec![0; usize::from_le_bytes(length)];
    socket.read_exact(&mut bytes)?;
    Ok(bytes)
}

/// Takes a descriptor that `Workers::start` passed to this worker. Each may be taken once.
pub fn inherited(file: RawFd) -> fs::File {
    // SAFETY: the supervisor left it open across exec, and nothing else in this process owns it.
    unsafe { fs::File::from_raw_fd(file) }
}

//! Holds the files behind shareable memory where they cost the program no descriptor.
//!
//! NVIDIA's driver holds none for an allocation, so a program may have more allocations than it may
//! have open files. Here threads hold them, each in a table of descriptors of its own, and `/proc`
//! leads to them.

#![allow(unsafe_code)]

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::MetadataExt;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Mutex, PoisonError};

use memmap2::MmapRaw;
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{Resource, getrlimit};

/// Where any process of the same user can open a file.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Location {
    pub process: u32,
    thread: u32,
    descriptor: u64,
    /// Tells the file from a later one with the same descriptor.
    pub inode: u64,
}

impl Location {
    pub fn path(self) -> String {
        format!("/proc/{}/task/{}/fd/{}", self.process, self.thread, self.descriptor)
    }
}

#[derive(Clone)]
pub enum Source {
    New { size: u64 },
    Path(String),
}

/// A file that stays open until this is dropped.
pub struct Held {
    pub location: Location,
    keeper: Sender<Request>,
}

enum Request {
    Open(Source, Sender<io::Result<(Location, MmapRaw)>>),
    Close(RawFd),
}

pub fn open(path: &str) -> io::Result<File> {
    File::options().read(true).write(true).open(path)
}

/// Opens a file and maps all of it.
pub fn hold(source: &Source) -> io::Result<(Held, MmapRaw)> {
    /// Each with its process, since a forked child has none of the threads. The last had room last.
    static KEEPERS: Mutex<Vec<(u32, Sender<Request>)>> = Mutex::new(Vec::new());
    let mut keepers = KEEPERS.lock().unwrap_or_else(PoisonError::into_inner);
    let process = std::process::id();
    keepers.retain(|&(owner, _)| owner == process);
    for _ in 0..keepers.len() {
        match ask(&keepers[keepers.len() - 1].1, source) {
            Err(error) if error.raw_os_error() == Some(libc::EMFILE) => keepers.rotate_right(1),
            answer => return answer,
        }
    }
    let keeper = start()?;
    ask(&keeper, source).inspect(|_| keepers.push((process, keeper)))
}

fn ask(keeper: &Sender<Request>, source: &Source) -> io::Result<(Held, MmapRaw)> {
    let (reply, answer) = mpsc::channel();
    _ = keeper.send(Request::Open(source.clone(), reply));
    let (location, mapping) = answer.recv().map_err(io::Error::other)??;
    Ok((Held { location, keeper: keeper.clone() }, mapping))
}

fn start() -> io::Result<Sender<Request>> {
    let (keeper, requests) = mpsc::channel();
    let thread = std::thread::Builder::new().name("cufault-files".into());
    // The thread inherits the mask, and so runs none of the program's handlers without its files.
    // SAFETY: both sets are locals, and the caller's mask is put back.
    unsafe {
        let (mut all, mut before) = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let started = thread.spawn(move || serve(requests));
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
        started.map(|_| keeper)
    }
}

fn serve(requests: Receiver<Request>) {
    // Before Linux 5.9 this fails, and the files count against the program's limit.
    // SAFETY: it gives this thread an empty table, and closes nothing for any other.
    unsafe { libc::syscall(libc::SYS_close_range, 0, u32::MAX, libc::CLOSE_RANGE_UNSHARE) };
    let (process, thread) = (std::process::id(), rustix::thread::gettid().as_raw_pid() as u32);
    let mut files = HashMap::new();
    for request in requests {
        match request {
            Request::Close(descriptor) => _ = files.remove(&descriptor),
            Request::Open(source, reply) => {
                _ = reply.send(source.open().and_then(|file| {
                    let (descriptor, inode) = (file.as_raw_fd() as u64, file.metadata()?.ino());
                    let mapping = MmapRaw::map_raw(&file)?;
                    files.insert(file.as_raw_fd(), file);
                    Ok((Location { process, thread, descriptor, inode }, mapping))
                }));
            }
        }
    }
}

impl Source {
    fn open(self) -> io::Result<File> {
        match self {
            Self::Path(path) => open(&path),
            // A larger file would raise SIGXFSZ.
            Self::New { size }
                if getrlimit(Resource::Fsize).current.is_some_and(|most| size > most) =>
            {
                Err(io::ErrorKind::FileTooLarge.into())
            }
            Self::New { size } => {
                let file = File::from(memfd_create("cufault-device-memory", MemfdFlags::CLOEXEC)?);
                file.set_len(size).map(|()| file)
            }
        }
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        _ = self.keeper.send(Request::Close(self.location.descriptor as RawFd));
    }
}

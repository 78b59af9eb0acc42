//! The connection to the supervisor, and the descriptors that it keeps for this process.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::net::{self, RecvFlags};

use super::stop::{is_stopped, stop_recording};
use crate::cuda::DeviceAddr;
use crate::shim::sys::driver::{self, get};
use crate::shim::sys::sync::lock;
use crate::shim::sys::{signals, vmm};
use crate::trace::Share;
use crate::trace::link::{self, Answer, Message};

/// How many descriptors the supervisor holds for this process.
static DESCRIPTORS: AtomicU64 = AtomicU64::new(0);

pub fn descriptors_held() -> u64 {
    DESCRIPTORS.load(Relaxed)
}

/// The `size` bytes that `read` gives, in a form that can be sent with `Message::Copied`.
pub fn in_memory_file(size: u64, read: impl FnOnce(&mut [u8]) -> driver::Result) -> Option<File> {
    let mut bytes = vec![0; size as usize];
    read(&mut bytes).ok()?;
    let mut file = File::from(memfd_create("cufault-capture", MemfdFlags::CLOEXEC).ok()?);
    signals::without_write_signals(|| file.write_all(&bytes)).ok().map(|()| file)
}

pub struct Supervisor {
    socket: OwnedFd,
    /// A program that closes every descriptor may reuse the number for a socket of its own.
    inode: u64,
    /// Pairs each answer with its message.
    asking: Mutex<()>,
    keys: AtomicU64,
}

impl Supervisor {
    pub fn connect(path: &Path) -> io::Result<Self> {
        let socket = link::connect(path)?;
        let inode = rustix::fs::fstat(&socket)?.st_ino;
        Ok(Self { socket, inode, asking: Mutex::new(()), keys: AtomicU64::new(1) })
    }

    fn socket(&self) -> io::Result<BorrowedFd<'_>> {
        match rustix::fs::fstat(&self.socket) {
            Ok(found) if found.st_ino == self.inode => Ok(self.socket.as_fd()),
            _ => Err(io::Error::other("the program closed the connection")),
        }
    }

    /// Sends a message and waits until it has been dealt with.
    pub fn ask(&self, message: &Message, file: Option<BorrowedFd>) {
        let _asking = lock(&self.asking);
        self.exchange(message, file);
    }

    /// Waits until the log may grow, unless it never may.
    pub fn has_room(&self) -> bool {
        let _asking = lock(&self.asking);
        self.exchange(&Message::Grown, None) == Answer::Yes
    }

    /// As `ask`, while giving the supervisor each range of device memory that it wants.
    pub fn ask_and_copy(
        &self,
        message: &Message,
        read: impl Fn(DeviceAddr, u64) -> Option<File>,
    ) -> bool {
        let _asking = lock(&self.asking);
        let mut answer = self.exchange(message, None);
        while let Answer::Copy { address, size } = answer {
            answer = self.exchange(
                &Message::Copied,
                read(DeviceAddr(address), size).as_ref().map(File::as_fd),
            );
        }
        answer == Answer::Yes
    }

    /// Reports a failure, while exporting what the supervisor wants of the pools that `find_pool`
    /// gives by their keys.
    pub fn report_failure(&self, find_pool: impl Fn(u64) -> Option<u64>) {
        let _asking = lock(&self.asking);
        let mut answer = self.exchange(&Message::Failed, None);
        loop {
            let (pointer, file) = match answer {
                Answer::ExportPool { key } => {
                    (None, find_pool(key).and_then(|pool| vmm::export_pool(pool).ok()))
                }
                Answer::ExportPointer { address } => (
                    get(|export| driver::cuMemPoolExportPointer(export, DeviceAddr(address))).ok(),
                    None,
                ),
                _ => return,
            };
            answer = self.exchange(&Message::Exported { pointer }, file.as_ref().map(AsFd::as_fd));
        }
    }

    /// A number for memory that the supervisor may be given a descriptor of.
    pub fn new_key(&self) -> u64 {
        self.keys.fetch_add(1, Relaxed)
    }

    fn exchange(&self, message: &Message, file: Option<BorrowedFd>) -> Answer {
        self.socket().and_then(|socket| link::ask(socket, message, file)).unwrap_or_else(|error| {
            stop_recording(format_args!("lost the supervisor: {error}"));
            Answer::No
        })
    }

    /// Stops recording if the supervisor has gone. Never blocks.
    #[cold]
    pub fn check(&self) {
        let flags = RecvFlags::PEEK | RecvFlags::DONTWAIT;
        match self.socket().map(|socket| net::recv(socket, &mut [0; 1], flags)) {
            Ok(Ok((1.., _)) | Err(rustix::io::Errno::AGAIN)) => {}
            _ => stop_recording("lost the supervisor"),
        }
    }

    /// Closes a forked child's copy, or the supervisor would not see the parent end.
    pub fn disown(&self) {
        if rustix::fs::fstat(&self.socket).is_ok_and(|found| found.st_ino == self.inode) {
            // SAFETY: the child never uses or drops its parent's session.
            unsafe { libc::close(self.socket.as_raw_fd()) };
        }
    }

    /// Has the supervisor hold on to physical memory, so that it can be read after a fault.
    pub fn keep(self: &Arc<Self>, handle: u64, size: u64) -> Option<ExportedMemory> {
        let file = vmm::export(handle).ok().filter(|_| !is_stopped())?;
        let key = self.new_key();
        self.ask(&Message::Keep { key }, Some(file.as_fd()));
        DESCRIPTORS.fetch_add(1, Relaxed);
        Some(ExportedMemory { supervisor: self.clone(), key, size })
    }
}

/// Physical memory that the supervisor holds until this is dropped, which waits for its answer.
pub struct ExportedMemory {
    supervisor: Arc<Supervisor>,
    key: u64,
    size: u64,
}

impl ExportedMemory {
    pub fn share(&self, offset: u64) -> Share {
        Share::Physical { key: self.key, size: self.size, offset }
    }
}

impl Drop for ExportedMemory {
    fn drop(&mut self) {
        DESCRIPTORS.fetch_sub(1, Relaxed);
        self.supervisor.ask(&Message::Close { key: self.key }, None);
    }
}

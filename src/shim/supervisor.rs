//! The connection to the supervisor, and the descriptors that it keeps for this process.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use rustix::net::{self, AddressFamily, RecvFlags, SocketAddrUnix, SocketFlags, SocketType};

use super::entry::{driver, environment};
use super::{lock, log};
use crate::cuda::structs::FILE_DESCRIPTOR;
use crate::trace::Share;
use crate::trace::link::{self, ALARM_FILE, Answer, LONGEST_NAME, Message, SOCKET_VARIABLE};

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
        let flags = SocketFlags::CLOEXEC;
        let socket = net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, flags, None)?;
        let address = SocketAddrUnix::new(path)?;
        rustix::io::retry_on_intr(|| net::connect(&socket, &address))?;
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
    pub fn lend(&self, message: &Message, read: impl Fn(u64, u64) -> Option<File>) -> bool {
        let _asking = lock(&self.asking);
        let mut answer = self.exchange(message, None);
        while let Answer::Copy { address, size } = answer {
            answer = self.exchange(&Message::Copied, read(address, size).as_ref().map(File::as_fd));
        }
        answer == Answer::Yes
    }

    fn exchange(&self, message: &Message, file: Option<BorrowedFd>) -> Answer {
        self.socket().and_then(|socket| link::ask(socket, message, file)).unwrap_or_else(|error| {
            log::stop(format_args!("lost the supervisor: {error}"));
            Answer::No
        })
    }

    /// Stops recording if the supervisor has gone. Never blocks.
    pub fn check(&self) {
        let flags = RecvFlags::PEEK | RecvFlags::DONTWAIT;
        match self.socket().map(|socket| net::recv(socket, &mut [0; 1], flags)) {
            Ok(Ok((1.., _)) | Err(rustix::io::Errno::AGAIN)) => {}
            _ => log::stop("lost the supervisor"),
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
    pub fn keep(self: &Arc<Self>, handle: u64, size: u64) -> Option<Kept> {
        let file = export(handle).ok().filter(|_| !log::stopped())?;
        let key = self.keys.fetch_add(1, Relaxed);
        self.ask(&Message::Keep { key }, Some(file.as_fd()));
        Some(Kept { supervisor: self.clone(), key, size })
    }
}

/// Says why this process is no longer recorded. Its own connection may be busy, lost or never made.
pub fn tell_stopped(why: String) {
    let Some(path) = environment::variable(SOCKET_VARIABLE).map(Path::new) else { return };
    let message = Message::Stopped { why: why.chars().take(LONGEST_NAME / 4).collect() };
    let tell = |fresh: Supervisor| link::ask(fresh.socket.as_fd(), &message, None);
    if Supervisor::connect(path).and_then(tell).is_err() {
        let _ = rustix::fs::chmod(path.with_file_name(ALARM_FILE), rustix::fs::Mode::empty());
    }
}

/// A new descriptor for physical memory.
pub fn export(handle: u64) -> driver::Result<OwnedFd> {
    let file =
        driver::get(|file| driver::cuMemExportToShareableHandle(file, handle, FILE_DESCRIPTOR, 0))?;
    // SAFETY: the driver has just opened it for the caller.
    Ok(unsafe { OwnedFd::from_raw_fd(file) })
}

/// Physical memory that the supervisor holds until this is dropped, which waits for its answer.
pub struct Kept {
    supervisor: Arc<Supervisor>,
    key: u64,
    size: u64,
}

impl Kept {
    pub fn share(&self, offset: u64) -> Share {
        Share::Physical { key: self.key, size: self.size, offset }
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        self.supervisor.ask(&Message::Close { key: self.key }, None);
    }
}

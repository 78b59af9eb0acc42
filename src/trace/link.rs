//! What the shim and its supervisor tell each other.
//!
//! The supervisor sets the variables below. At its first CUDA call a process connects to the
//! socket, and keeps the connection. Each message is one packet with at most one descriptor, and
//! is answered with one byte once it has been dealt with.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::BorrowedFd;

use rustix::io::retry_on_intr;
use rustix::net::{self, RecvFlags, SendFlags};
use serde::{Deserialize, Serialize};

/// The trace folder, as an absolute path. Without it the shim passes every call through.
pub const TRACE_VARIABLE: &str = "CUFAULT_TRACE";
/// The path of the supervisor's `SOCK_SEQPACKET` socket.
pub const SOCKET_VARIABLE: &str = "CUFAULT_SOCKET";
/// Set under `--guard`: `SIDE,ALIGNMENT,BUDGET`, as in `after,16,0`. The side is `after` or
/// `before`, and the budget is the bytes that guarding may waste, or 0 for the default.
pub const GUARD_VARIABLE: &str = "CUFAULT_GUARD";

/// How many 32-bit words the marks have.
pub const MARK_WORDS: usize = 4096;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Message {
    /// The name of this process's subfolder in the trace, with a memfd that holds its marks.
    Hello { folder: String },
    /// Comes with the descriptor of the physical memory that `Share::Physical` calls `key`.
    Keep { key: u64 },
    /// That descriptor must be closed, or the memory would outlive its release.
    Close { key: u64 },
    /// The log now ends in a fault, a host access, a refused launch or a bad slot. The calling
    /// thread is held until the answer, and the process's memory must stay as it is meanwhile.
    Failed,
}

/// Sends a message and waits for its answer.
#[cfg(feature = "shim")]
pub fn ask(socket: BorrowedFd, message: &Message, file: Option<BorrowedFd>) -> io::Result<()> {
    let bytes = postcard::to_stdvec(message).map_err(io::Error::other)?;
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = net::SendAncillaryBuffer::new(&mut space);
    if file.is_some() {
        control.push(net::SendAncillaryMessage::ScmRights(file.as_slice()));
    }
    let packet = [io::IoSlice::new(&bytes)];
    retry_on_intr(|| net::sendmsg(socket, &packet, &mut control, SendFlags::NOSIGNAL))?;
    match retry_on_intr(|| net::recv(socket, &mut [0; 1], RecvFlags::empty()))? {
        (0, _) => Err(io::ErrorKind::UnexpectedEof.into()),
        _ => Ok(()),
    }
}

/// The next message, or `None` once the process has gone.
#[cfg(feature = "tool")]
pub fn receive(socket: BorrowedFd) -> io::Result<Option<(Message, Option<std::os::fd::OwnedFd>)>> {
    let mut bytes = [0; 1024];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = net::RecvAncillaryBuffer::new(&mut space);
    let flags = RecvFlags::CMSG_CLOEXEC;
    let packet = &mut [io::IoSliceMut::new(&mut bytes)];
    let size = retry_on_intr(|| net::recvmsg(socket, packet, &mut control, flags))?.bytes;
    if size == 0 {
        return Ok(None);
    }
    let file = control.drain().find_map(|message| match message {
        net::RecvAncillaryMessage::ScmRights(mut files) => files.next(),
        _ => None,
    });
    Ok(Some((postcard::from_bytes(&bytes[..size]).map_err(io::Error::other)?, file)))
}

#[cfg(feature = "tool")]
pub fn answer(socket: BorrowedFd) -> io::Result<()> {
    retry_on_intr(|| net::send(socket, &[1], SendFlags::NOSIGNAL))?;
    Ok(())
}

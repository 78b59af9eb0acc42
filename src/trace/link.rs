//! What the shim and its supervisor tell each other.
//!
//! The supervisor sets the variables below. At its first CUDA call a process connects to the
//! socket, and keeps the connection. Each message is one packet with at most one descriptor, and
//! is answered with another once it has been dealt with.

use std::io;
use std::mem::MaybeUninit;
use std::num::NonZeroU64;
use std::os::fd::BorrowedFd;

use rustix::io::retry_on_intr;
use rustix::net::{self, RecvFlags, SendFlags};
use serde::{Deserialize, Serialize};

use super::{PoolExport, Seq};

/// The trace folder, as an absolute path.
pub const TRACE_VARIABLE: &str = "CUFAULT_TRACE";
/// The path of the supervisor's `SOCK_SEQPACKET` socket. Set to nothing, it keeps a process and its
/// children out of the run.
pub const SOCKET_VARIABLE: &str = "CUFAULT_SOCKET";
/// Set under `--guard`: the `GuardSettings`, as JSON.
pub const GUARD_VARIABLE: &str = "CUFAULT_GUARD";
/// Set under `--capture`: a launch's number, or anything else to have the supervisor choose kernels.
pub const CAPTURE_VARIABLE: &str = "CUFAULT_CAPTURE";

#[cfg(feature = "shim")]
pub const VARIABLES: [&str; 4] =
    [TRACE_VARIABLE, SOCKET_VARIABLE, GUARD_VARIABLE, CAPTURE_VARIABLE];
/// With a name after it, an item that the list of that name must hold in every child.
pub const FIRST_PREFIX: &str = "CUFAULT_FIRST_";
/// With a name after it, the value for a child that lacks the variable of that name.
pub const DEFAULT_PREFIX: &str = "CUFAULT_DEFAULT_";

/// An empty file beside the socket. A process that can neither record nor send `Message::Stopped`
/// takes all its permissions away, which needs no descriptor and no room on the disk.
pub const ALARM_FILE: &str = "alarm";

/// The most bytes of a kernel's symbol in a message.
pub const LONGEST_NAME: usize = 16 << 10;

/// How many 32-bit words the marks have.
pub const MARK_WORDS: usize = 4096;

/// What `--guard` was asked to do.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct GuardSettings {
    /// Whether a buffer starts at a guard page, where otherwise it ends at one.
    pub before: bool,
    /// A power of two.
    pub alignment: u64,
    /// The bytes that guarding may waste on each device, if not the default.
    pub budget: Option<NonZeroU64>,
    pub check: Option<CheckMode>,
}

/// Which launches `--check` looks at.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "tool", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum CheckMode {
    /// Each kernel with each new shape and sizes, and a few repeats
    Distinct,
    /// Every launch
    All,
}

/// Under `--check`, each word of a new allocation holds this until it is written. As a float of any
/// width it is close to zero, so a program that counts on zeros mostly runs on as it did.
pub const UNWRITTEN: u32 = 0x0b1d_0c2e;

#[cfg(any(feature = "shim", test))]
impl GuardSettings {
    /// Reads the value of `GUARD_VARIABLE`.
    pub fn decode(text: &str) -> Option<Self> {
        serde_json::from_str(text).ok().filter(|it: &Self| it.alignment.is_power_of_two())
    }
}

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
    /// Whether this kernel's first launch is to be captured.
    Wants { kernel: String },
    /// The device is idle, and the launch that is on record as `launch` waits for the answer.
    Before { launch: Seq },
    /// That launch is over, and the device is idle again.
    After { ran: bool },
    /// Follows `Answer::Copy`, with a memfd that holds the bytes if they could be read.
    Copied,
    /// The log has grown by a file's worth. The answer waits while compaction is too far behind,
    /// and is `No` if the log cannot be kept within its bound.
    Grown,
    /// The work on record up to `through` has finished, or the log says what became of it.
    Settled { through: Seq },
    /// In place of `Hello`, on a connection of its own: the process is no longer recorded.
    Stopped { why: String },
    /// A test or a notebook's cell is over, so no second try will make up for the refusals on record.
    Paused,
    /// Follows `Answer::ExportPool` with a descriptor, or `Answer::ExportPointer` with `pointer`,
    /// unless the driver refused.
    Exported { pointer: Option<PoolExport> },
    /// The launch that is on record as `launch` is to be checked. Its stream is idle, and it waits
    /// for the answer, which is `No` if more launches of its kernel would be of little use.
    Sample { launch: Seq },
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Answer {
    No,
    Yes,
    /// To `Before`, `After`, `Sample` and `Copied`: the supervisor needs these bytes of device memory first.
    Copy {
        address: u64,
        size: u64,
    },
    /// To `Failed` and `Exported`: the supervisor needs the pool that `Share::Pool` calls `key`.
    ExportPool {
        key: u64,
    },
    /// Likewise for the allocation at this address, whose pool has been exported.
    ExportPointer {
        address: u64,
    },
}

#[cfg(feature = "shim")]
pub fn connect(path: &std::path::Path) -> io::Result<std::os::fd::OwnedFd> {
    let (family, kind) = (net::AddressFamily::UNIX, net::SocketType::SEQPACKET);
    let socket = net::socket_with(family, kind, net::SocketFlags::CLOEXEC, None)?;
    let address = net::SocketAddrUnix::new(path)?;
    retry_on_intr(|| net::connect(&socket, &address))?;
    Ok(socket)
}

/// Sends a message and waits for its answer.
#[cfg(feature = "shim")]
pub fn ask(socket: BorrowedFd, message: &Message, file: Option<BorrowedFd>) -> io::Result<Answer> {
    let bytes = postcard::to_stdvec(message).map_err(io::Error::other)?;
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = net::SendAncillaryBuffer::new(&mut space);
    if file.is_some() {
        control.push(net::SendAncillaryMessage::ScmRights(file.as_slice()));
    }
    let packet = [io::IoSlice::new(&bytes)];
    retry_on_intr(|| net::sendmsg(socket, &packet, &mut control, SendFlags::NOSIGNAL))?;
    let mut answer = [0; 32];
    match retry_on_intr(|| net::recv(socket, &mut answer, RecvFlags::empty()))? {
        (0, _) => Err(io::ErrorKind::UnexpectedEof.into()),
        _ => postcard::from_bytes(&answer).map_err(io::Error::other),
    }
}

/// The next message, or `None` once the process has gone.
#[cfg(feature = "tool")]
pub fn receive(socket: BorrowedFd) -> io::Result<Option<(Message, Option<std::os::fd::OwnedFd>)>> {
    let mut bytes = [0; LONGEST_NAME + 16];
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
pub fn answer(socket: BorrowedFd, answer: &Answer) -> io::Result<()> {
    let bytes = postcard::to_stdvec(answer).map_err(io::Error::other)?;
    retry_on_intr(|| net::send(socket, &bytes, SendFlags::NOSIGNAL))?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn guard_settings_need_an_alignment_that_is_a_power_of_two() {
        for (alignment, is_valid) in [(16, true), (24, false), (0, false)] {
            let settings = GuardSettings {
                before: true,
                alignment,
                budget: NonZeroU64::new(7),
                check: Some(CheckMode::All),
            };
            let text = serde_json::to_string(&settings).unwrap();
            assert_eq!(GuardSettings::decode(&text), is_valid.then_some(settings));
        }
        assert_eq!(GuardSettings::decode("after"), None);
    }
}

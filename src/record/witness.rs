//! Tells a signal that was sent to the whole process group from one sent to cufault alone.
//!
//! The signal itself does not say, and the program must stay in cufault's group for the terminal's
//! sake. So a third process waits in that group with every signal blocked. What is pending there
//! was sent to the program too.
#![allow(unsafe_code)]

use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::ptr::null_mut;

use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};

/// A job scheduler signals the processes one by one, so the witness's turn may come a little later.
const DELAY_MILLISECONDS: u8 = 50;

unsafe extern "C" {
    /// The first argument, where the kernel put it. The others follow.
    static program_invocation_name: *mut u8;
}

/// It ends when this is dropped, or with cufault.
pub struct Witness {
    pid: Pid,
    socket: UnixStream,
}

impl Witness {
    /// `program_words` is how many of cufault's last arguments are the program's command.
    pub fn start(program_words: usize) -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        let words = std::env::args_os();
        let own_words = words.len().saturating_sub(program_words).max(1);
        let own_bytes = words.take(own_words).map(|word| word.len() + 1).sum();
        // SAFETY: the child makes only system calls, and never returns. The bytes that it clears
        // are those of its own copy of the arguments.
        let forked = unsafe {
            let (mut all, mut before) = std::mem::zeroed();
            libc::sigfillset(&mut all);
            libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
            let pid = libc::fork();
            if pid == 0 {
                drop(ours);
                // A lock on the trace must not outlast a cufault that is killed.
                (0..theirs.as_raw_fd()).for_each(|file| _ = libc::close(file));
                // `pkill` must find it when it finds the program, and not when it finds only cufault.
                _ = rustix::thread::set_name(c"signal-witness");
                program_invocation_name.write_bytes(0, own_bytes);
                _ = answer(&theirs);
                libc::_exit(0);
            }
            let forked = Pid::from_raw(pid.max(0)).ok_or_else(io::Error::last_os_error);
            libc::pthread_sigmask(libc::SIG_SETMASK, &before, null_mut());
            forked
        };
        Ok(Self { pid: forked?, socket: ours })
    }

    /// Whether it has been sent `signal` since it was last asked, or is in a moment.
    pub fn was_sent(&self, signal: i32) -> bool {
        self.ask(signal, DELAY_MILLISECONDS)
    }

    /// The same, without waiting.
    pub fn has(&self, signal: i32) -> bool {
        self.ask(signal, 0)
    }

    fn ask(&self, signal: i32, milliseconds: u8) -> bool {
        // The group may have been stopped, and only cufault continued.
        _ = kill_process(self.pid, Signal::CONT);
        let (mut socket, mut answer) = (&self.socket, [0]);
        let asked = socket.write_all(&[signal as u8, milliseconds]);
        asked.and_then(|()| socket.read_exact(&mut answer)).is_ok() && answer == [1]
    }
}

fn answer(mut socket: &UnixStream) -> io::Result<()> {
    loop {
        let mut question = [0; 2];
        socket.read_exact(&mut question)?;
        let [signal, milliseconds] = question;
        let delay = libc::timespec { tv_sec: 0, tv_nsec: i64::from(milliseconds) * 1_000_000 };
        // SAFETY: zeros are an empty set, and the details may be left out.
        let taken = unsafe {
            let mut set = std::mem::zeroed();
            libc::sigaddset(&mut set, signal.into());
            libc::sigtimedwait(&set, null_mut(), &delay)
        };
        socket.write_all(&[u8::from(taken > 0)])?;
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        _ = kill_process(self.pid, Signal::KILL);
        _ = rustix::io::retry_on_intr(|| waitpid(Some(self.pid), WaitOptions::empty()));
    }
}

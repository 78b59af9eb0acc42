//! The signals that cufault was started ignoring, which the program is to ignore too.
//!
//! Rust changes SIGPIPE before `main`, so they are read before that.
#![allow(unsafe_code)]

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicUsize};

use libc::{SIG_DFL, SIG_IGN, SIGCHLD, SIGKILL, SIGSTOP, SIGXFSZ};

/// One bit for each standard signal.
static IGNORED: AtomicU32 = AtomicU32::new(0);

fn standard() -> impl Iterator<Item = i32> {
    (1..32).filter(|signal| ![SIGKILL, SIGSTOP].contains(signal))
}

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = before_main;

extern "C" fn before_main() {
    extern "C" fn carry_on(_: i32) {}
    // SAFETY: zeros are a valid action to be filled in, and the one handler does nothing.
    unsafe {
        for signal in standard() {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &mut action);
            IGNORED.fetch_or(u32::from(action.sa_sigaction == SIG_IGN) << signal, Relaxed);
        }
        // While it is ignored, no child leaves a status.
        libc::signal(SIGCHLD, SIG_DFL);
        // A write past `ulimit -f` is then an error like any other. No child inherits a handler.
        if !was_ignored(SIGXFSZ) {
            libc::signal(SIGXFSZ, carry_on as *const () as usize);
        }
    }
}

pub fn was_ignored(signal: i32) -> bool {
    IGNORED.load(Relaxed) & 1 << signal != 0
}

/// Has `command` start with the actions that cufault started with. It is then given the signal in
/// `missed`, if that is set by the time its process exists.
pub fn pass_on(command: &mut Command, missed: Arc<AtomicUsize>) {
    // SAFETY: the hook makes only calls that are safe after a fork.
    unsafe {
        command.pre_exec(move || {
            for signal in standard() {
                libc::signal(signal, if was_ignored(signal) { SIG_IGN } else { SIG_DFL });
            }
            libc::raise(missed.load(SeqCst) as i32);
            Ok(())
        })
    };
}

/// Lets the calling thread take these signals, even if cufault was started with them blocked.
pub fn unblock(signals: &[i32]) {
    // SAFETY: zeros are an empty set.
    unsafe {
        let mut set = std::mem::zeroed();
        signals.iter().for_each(|&signal| _ = libc::sigaddset(&mut set, signal));
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &set, std::ptr::null_mut());
    }
}

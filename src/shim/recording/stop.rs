//! The switch that ends recording for good.
#![allow(unsafe_code)]

use std::fmt::Display;
use std::fs::File;
use std::io::Write;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};

use crate::shim::sys::{environment, signals};
use crate::trace::STOPPED_FILE;
use crate::trace::link::{self, ALARM_FILE, LONGEST_NAME, Message, SOCKET_VARIABLE};

static STOPPED: AtomicBool = AtomicBool::new(false);

/// This process's subfolder of the trace, once it has a session. It is leaked and behind a pointer,
/// so that a forked child can forget it without a lock.
static FOLDER: AtomicPtr<PathBuf> = AtomicPtr::new(null_mut());

pub fn set_folder(folder: PathBuf) {
    FOLDER.store(Box::into_raw(Box::new(folder)), Release);
}

/// Safe after a fork.
pub fn forget_folder() {
    FOLDER.store(null_mut(), Release);
}

pub fn is_stopped() -> bool {
    STOPPED.load(Relaxed)
}

/// Ends recording for good, with one warning, and keeps the run from passing.
pub fn stop_recording(reason: impl Display) {
    if !STOPPED.swap(true, Relaxed) {
        let warning = format!("cufault: recording stopped, and the program runs on: {reason}\n");
        let _ = signals::without_write_signals(|| std::io::stderr().write_all(warning.as_bytes()));
        // SAFETY: the pointer is null or to a leaked path.
        let folder = unsafe { FOLDER.load(Acquire).as_ref() };
        // An empty file, which even a full disk has room for.
        let _ = folder.map(|folder| File::create(folder.join(STOPPED_FILE)));
        tell_stopped(format!("recording stopped in process {}: {reason}", std::process::id()));
    }
}

/// Says why this process is no longer recorded. Its own connection may be busy, lost or never made.
fn tell_stopped(why: String) {
    let Some(path) = environment::variable(SOCKET_VARIABLE).map(Path::new) else { return };
    let message = Message::Stopped { why: why.chars().take(LONGEST_NAME / 4).collect() };
    let tell = |socket: OwnedFd| link::ask(socket.as_fd(), &message, None);
    if link::connect(path).and_then(tell).is_err() {
        let _ = rustix::fs::chmod(path.with_file_name(ALARM_FILE), rustix::fs::Mode::empty());
    }
}

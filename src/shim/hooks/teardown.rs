//! The last check for a fault, before a context or the process ends.
//!
//! A process may exit from a signal handler, with any lock held. So a thread that was started
//! beforehand makes the check, and the one that exits only waits for it, and not for ever. The
//! supervisor is told of each check that was completed, and so knows of a process that had none.
#![allow(unsafe_code)]

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::thread;
use std::time::{Duration, Instant};

use rustix::thread::futex;

use crate::cuda::CuResult;
use crate::shim::recording::log::Caller;
use crate::shim::recording::stop::is_stopped;
use crate::shim::session::process::Session;
use crate::shim::sys::signals;
use crate::shim::sys::sync::lock;
use crate::shim::sys::thread::{errno, set_errno, thread_id};
use crate::trace::link::Message;

/// How long work that nobody waited for is given to finish or fault.
const DRAIN_LIMIT: Duration = Duration::from_secs(2);
/// How long an exiting thread waits for the check, and how long while a failure is being captured.
const CHECK_LIMIT: Duration = Duration::from_secs(4);
const CAPTURE_LIMIT: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_micros(200);

/// The process that has the checking thread. A child of `fork` or `vfork` sees its parent's number.
static WATCHED: AtomicU32 = AtomicU32::new(0);
/// How many checks have been asked for, and how many of those are over.
static ASKED: AtomicU32 = AtomicU32::new(0);
static ANSWERED: AtomicU32 = AtomicU32::new(0);
/// The thread that asked last.
static REQUESTER: AtomicU32 = AtomicU32::new(0);

unsafe extern "C" {
    fn at_quick_exit(handler: extern "C" fn()) -> i32;
}

/// Prepares for `check_before_exit`, and has `exit` call it. The driver must have been initialised.
pub fn watch_exit() {
    static REGISTERED: AtomicBool = AtomicBool::new(false);
    if WATCHED.swap(std::process::id(), SeqCst) != std::process::id() {
        let start = || thread::Builder::new().name("cufault-exit".into()).spawn(check_when_asked);
        if signals::all_blocked(start).is_err() {
            WATCHED.store(0, SeqCst);
        }
    }
    if !REGISTERED.swap(true, Relaxed) {
        // SAFETY: the shim is never unloaded. Coming after the driver's handler, this runs before
        // it.
        unsafe {
            libc::atexit(check_before_exit);
            at_quick_exit(check_before_exit);
        }
    }
}

fn check_when_asked() {
    loop {
        let asked = ASKED.load(SeqCst);
        if asked == ANSWERED.load(SeqCst) {
            let _ = futex::wait(&ASKED, futex::Flags::PRIVATE, asked, None);
            continue;
        }
        let check = |session: &Session| settle_for(REQUESTER.load(SeqCst), session, |_| true);
        let _ = std::panic::catch_unwind(|| Session::current().map(check));
        ANSWERED.store(asked, SeqCst);
    }
}

/// Has `settle` run for the whole process. It is safe in a signal handler and after `vfork`.
pub extern "C" fn check_before_exit() {
    let is_watched = WATCHED.load(SeqCst) == std::process::id() && !is_stopped();
    let Some(session) = Session::current().filter(|_| is_watched) else { return };
    let (saved, start) = (errno(), Instant::now());
    REQUESTER.store(thread_id(), SeqCst);
    let ticket = ASKED.fetch_add(1, SeqCst) + 1;
    let _ = futex::wake(&ASKED, futex::Flags::PRIVATE, 1);
    let limit = || if session.is_reporting() { CAPTURE_LIMIT } else { CHECK_LIMIT };
    while ANSWERED.load(SeqCst) < ticket && start.elapsed() < limit() {
        thread::sleep(POLL);
    }
    set_errno(saved);
}

/// Watches outstanding work for a while, so that a fault which the program never asks about is
/// seen.
pub fn settle(session: &Session, is_ending: impl Fn(u64) -> bool) {
    settle_for(thread_id(), session, is_ending);
}

fn settle_for(thread: u32, session: &Session, is_ending: impl Fn(u64) -> bool) {
    let (by, deadline) = (Caller { thread, stack: None }, Instant::now() + DRAIN_LIMIT);
    let (mut busy, through) = {
        let state = &mut *lock(&session.state);
        (state.streams.busy(&session.marks).to_vec(), state.log.last())
    };
    let is_everything = busy.iter().all(|stream| is_ending(stream.context.handle));
    busy.retain(|stream| is_ending(stream.context.handle));
    while !busy.is_empty() && !is_stopped() && session.fault().is_none() {
        // Read first, so that every stream is asked once more after the time is up.
        let is_late = Instant::now() >= deadline;
        // A query would spoil a capture, and then only the marks can tell.
        let is_capturing = session.capturing.load(Relaxed);
        busy.retain(|stream| {
            if is_capturing {
                return stream.progress(&session.marks).is_busy();
            }
            let answer = stream.query(&session.marks);
            if let Some(error) = answer.err().filter(|error| error.is_fault()) {
                session.report_fault(|| by, None, error);
            }
            // A capture may have begun just now.
            matches!(answer, Err(CuResult::NOT_READY | CuResult::STREAM_CAPTURE_UNSUPPORTED))
        });
        if busy.is_empty() {
            break;
        }
        if is_late {
            let why = if is_capturing {
                "the program ended its use of the GPU during a graph capture, so the driver could \
                 not be asked about the work that was still in flight"
            } else {
                "work was still running when the program ended its use of the GPU"
            };
            lock(&session.state).log.unchecked(by, why.to_owned());
            break;
        }
        thread::sleep(POLL);
    }
    session.guard.iter().for_each(|guard| guard.check_all_padding(session));
    session.await_report();
    if is_everything && !is_stopped() {
        session.supervisor.ask(&Message::Settled { through }, None);
    }
}

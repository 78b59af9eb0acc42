//! The last look for a fault, before a context or the process ends.
#![allow(unsafe_code)]

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::log::{self, Origin};
use super::session::Session;
use super::{lock, stacks};
use crate::cuda::CuResult;

/// How long work that nobody waited for is given to finish or fault.
const PATIENCE: Duration = Duration::from_secs(2);

/// Has `exit` take that look. The driver must have been initialised.
pub fn watch_exit() {
    static REGISTERED: AtomicBool = AtomicBool::new(false);
    extern "C" fn at_exit() {
        let _ =
            std::panic::catch_unwind(|| Session::current().map(|found| settle(found, |_| true)));
    }
    if !REGISTERED.swap(true, Relaxed) {
        // SAFETY: the shim is never unloaded. Coming after the driver's handler, this runs before it.
        unsafe { libc::atexit(at_exit) };
    }
}

/// Watches outstanding work for a while, so that a fault which the program never asks about is seen.
pub fn settle(session: &Session, is_ending: impl Fn(u64) -> bool) {
    let deadline = Instant::now() + PATIENCE;
    let mut busy = lock(&session.state).streams.busy(&session.marks).to_vec();
    busy.retain(|stream| is_ending(stream.context.handle));
    // A query would spoil a capture.
    let may_ask =
        || !log::stopped() && session.fault().is_none() && !session.capturing.load(Relaxed);
    let by = Origin { thread: stacks::thread_id(), stack: None };
    while let Some(stream) = busy.last().filter(|_| may_ask()) {
        match stream.query(&session.marks) {
            Err(CuResult::NOT_READY) if Instant::now() < deadline => {
                std::thread::sleep(Duration::from_micros(200));
            }
            Err(CuResult::NOT_READY) => {
                let text = "work was still running when the program ended its use of the GPU";
                lock(&session.state).log.unchecked(by, text.to_owned());
                break;
            }
            Err(error) if error.is_fault() => session.report_fault(|| by, None, error),
            _ => drop(busy.pop()),
        }
    }
    session.await_report();
}

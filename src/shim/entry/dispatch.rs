//! What every wrapper does first: it starts the session, and passes a nested call straight through.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::segv;
use crate::cuda::CuResult;
use crate::shim::recording::stop::{is_stopped, stop_recording};
use crate::shim::session::call::{self, Call, EntryPoint};
use crate::shim::session::process::Session;
use crate::shim::sys::thread::{Errno, errno, set_errno};

thread_local! {
    static INSIDE: Cell<bool> = const { Cell::new(false) };
}

/// Runs `hook` around `forward`, which makes the program's call to the function at an address.
pub fn enter(
    entry: &'static EntryPoint,
    forward: &dyn Fn(usize) -> CuResult,
    hook: &dyn Fn(&Call) -> CuResult,
) -> CuResult {
    let errno = Errno::of_this_thread();
    let saved = Cell::new(errno.get());
    let nested = INSIDE.replace(true);
    // A nested call may come from the next wrapper in line, so it goes to the driver itself.
    let target = if nested { entry.symbol.own() } else { entry.symbol.next() };
    let real = || {
        errno.set(saved.get());
        let result = target.map_or(CuResult::NOT_SUPPORTED, forward);
        saved.set(errno.get());
        result
    };
    let session = if nested {
        None
    } else {
        Session::current()
            .or_else(|| catch_unwind(|| Session::start(install_handlers)).ok().flatten())
    };
    // Guarded memory and a pool's stand-in need the hooks for as long as the program has any.
    let needs_hooks =
        |session: &Session| session.guard.is_some() || session.has_stand_ins.load(Relaxed);
    let result = match session.filter(|session| !is_stopped() || needs_hooks(session)) {
        Some(session) => call::run(session, entry, &real, hook),
        None => real(),
    };
    INSIDE.set(nested);
    errno.set(saved.get());
    result
}

/// Does some work of the shim's ahead of a call that has no hook, unless that call is nested.
pub fn without_hook(work: impl FnOnce(&Session)) {
    let saved = errno();
    if !INSIDE.replace(true) {
        let _ = catch_unwind(AssertUnwindSafe(|| Session::start(install_handlers).map(work)));
        INSIDE.set(false);
    }
    set_errno(saved);
}

/// A forked child inherits them.
fn install_handlers() {
    static INSTALLED: AtomicBool = AtomicBool::new(false);
    extern "C" fn in_child() {
        Session::forget_in_child();
    }
    if !INSTALLED.swap(true, Relaxed) {
        // The shim has its own copy of `std`, so a Rust program keeps its own hook.
        std::panic::set_hook(Box::new(|panic| stop_recording(format_args!("the shim {panic}"))));
        segv::install();
        // SAFETY: the handler makes only calls that are safe after a fork.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
    }
}

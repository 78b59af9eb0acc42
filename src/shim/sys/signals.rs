//! Keeps signals away from the shim's own work, by the C library's real functions.
#![allow(unsafe_code)]

use std::ffi::CStr;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use libc::{SIG_DFL, SIGSEGV, sigaction as Action, sighandler_t};

use super::loader;

pub type Sigaction = unsafe extern "C" fn(i32, *const Action, *mut Action) -> i32;

/// The next definition of `name` after the shim's.
pub fn next(cache: &AtomicUsize, name: &CStr) -> usize {
    if cache.load(Relaxed) == 0 {
        cache.store(
            loader::find(libc::RTLD_NEXT, name).unwrap_or_else(|| std::process::abort()),
            Relaxed,
        );
    }
    cache.load(Relaxed)
}

pub fn real_sigaction() -> Sigaction {
    static REAL: AtomicUsize = AtomicUsize::new(0);
    // SAFETY: that is the C library's function, or a wrapper of it.
    unsafe { std::mem::transmute::<usize, Sigaction>(next(&REAL, c"sigaction")) }
}

pub fn action(handler: sighandler_t, flags: i32) -> Action {
    // SAFETY: zeros are an action with an empty mask.
    Action { sa_sigaction: handler, sa_flags: flags, ..unsafe { std::mem::zeroed() } }
}

/// Looks up `sigaction` now, since that needs the loader's lock.
pub fn prepare() {
    real_sigaction();
}

/// Runs `act` with the signals by which a launcher ends its ranks deferred until it is done.
pub fn deferring_termination(act: impl FnOnce()) {
    static DEFERRED: AtomicU64 = AtomicU64::new(0);
    extern "C" fn defer(signal: i32) {
        DEFERRED.fetch_or(1 << signal, SeqCst);
    }
    let exchange = |signal, new: &Action| {
        let mut old = action(SIG_DFL, 0);
        // SAFETY: both actions are valid.
        unsafe { real_sigaction()(signal, new, &mut old) };
        old
    };
    // Any thread may be given such a signal, so blocking it in this one would not do.
    let ours = action(defer as *const () as usize, libc::SA_RESTART);
    let chosen = [libc::SIGHUP, libc::SIGINT, libc::SIGTERM].map(|it| (it, exchange(it, &ours)));
    act();
    for (signal, theirs) in chosen {
        let meanwhile = exchange(signal, &theirs);
        if meanwhile.sa_sigaction != ours.sa_sigaction {
            exchange(signal, &meanwhile);
        }
        if DEFERRED.fetch_and(!(1 << signal), SeqCst) & 1 << signal != 0 {
            // SAFETY: the process sends itself the signal that it was sent.
            unsafe { libc::kill(libc::getpid(), signal) };
        }
    }
}

fn set_of(signals: &[i32]) -> libc::sigset_t {
    // SAFETY: zeros are an empty set.
    unsafe {
        let mut set = std::mem::zeroed();
        signals.iter().for_each(|&signal| _ = libc::sigaddset(&mut set, signal));
        set
    }
}

fn blocking<T>(signals: &libc::sigset_t, act: impl FnOnce() -> T) -> T {
    let mut before = set_of(&[]);
    // SAFETY: both sets are valid.
    unsafe { libc::pthread_sigmask(libc::SIG_BLOCK, signals, &mut before) };
    let value = act();
    // SAFETY: as above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &before, null_mut()) };
    value
}

/// A thread that `start` starts is never given a signal that was meant for the program.
pub fn all_blocked<T>(start: impl FnOnce() -> T) -> T {
    let mut all = set_of(&[]);
    // SAFETY: the set is valid. A fault that is blocked would kill without a handler's say.
    unsafe {
        libc::sigfillset(&mut all);
        libc::sigdelset(&mut all, SIGSEGV);
    }
    blocking(&all, start)
}

/// Runs `write`, in which a file past `ulimit -f` or a closed pipe is an error and raises no
/// signal.
pub fn without_write_signals<T>(write: impl FnOnce() -> T) -> T {
    const RAISED: [i32; 2] = [libc::SIGXFSZ, libc::SIGPIPE];
    let pending = || {
        let mut set = set_of(&[]);
        // SAFETY: the set is valid.
        unsafe {
            libc::sigpending(&mut set);
            RAISED.map(|signal| libc::sigismember(&set, signal) == 1)
        }
    };
    // The kernel gives both to the thread that wrote.
    blocking(&set_of(&RAISED), || {
        let (before, value, after) = (pending(), write(), pending());
        for index in (0..RAISED.len()).filter(|&index| after[index] && !before[index]) {
            let at_once = libc::timespec { tv_sec: 0, tv_nsec: 0 };
            // SAFETY: the set and the time are valid, and the details may be left out.
            unsafe { libc::sigtimedwait(&set_of(&[RAISED[index]]), null_mut(), &at_once) };
        }
        value
    })
}

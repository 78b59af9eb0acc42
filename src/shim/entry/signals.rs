//! Stays first in line for SIGSEGV, while the program sees and gets the action that it chose.
//!
//! The kernel is given the program's mask and flags with the shim's handler, so it blocks signals
//! and picks a stack as it would have. The rest of the action fits one atomic word.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_void};
use std::ptr::{null, null_mut};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use libc::{SA_RESETHAND, SA_SIGINFO, SIG_DFL, SIG_ERR, SIG_IGN, SIGSEGV};
use libc::{sigaction as Action, sighandler_t, siginfo_t, ucontext_t};

use super::{call, driver, peek};
use crate::shim::hooks::host_access;

type Sigaction = unsafe extern "C" fn(i32, *const Action, *mut Action) -> i32;
type Signal = unsafe extern "C" fn(i32, sighandler_t) -> sighandler_t;

static INSTALLED: AtomicBool = AtomicBool::new(false);

/// The program's handler, under the two flags that the kernel is not told as they are.
static CHOSEN: AtomicU64 = AtomicU64::new(0);
const TAKES_INFO: u64 = 1 << 63;
const ONE_SHOT: u64 = 1 << 62;
const FLAGS: [(u64, i32); 2] = [(TAKES_INFO, SA_SIGINFO), (ONE_SHOT, SA_RESETHAND)];

fn handler_of(chosen: u64) -> sighandler_t {
    (chosen & !(TAKES_INFO | ONE_SHOT)) as sighandler_t
}

fn next(cache: &AtomicUsize, name: &CStr) -> usize {
    if cache.load(Relaxed) == 0 {
        cache.store(
            driver::find(libc::RTLD_NEXT, name).unwrap_or_else(|| std::process::abort()),
            Relaxed,
        );
    }
    cache.load(Relaxed)
}

fn real_sigaction() -> Sigaction {
    static REAL: AtomicUsize = AtomicUsize::new(0);
    // SAFETY: that is the C library's function, or a wrapper of it.
    unsafe { std::mem::transmute::<usize, Sigaction>(next(&REAL, c"sigaction")) }
}

fn action(handler: sighandler_t, flags: i32) -> Action {
    // SAFETY: zeros are an action with an empty mask.
    Action { sa_sigaction: handler, sa_flags: flags, ..unsafe { std::mem::zeroed() } }
}

/// Does the part of `install` that needs the loader's lock.
pub fn prepare() {
    real_sigaction();
}

pub fn install() {
    let mut current = action(SIG_DFL, 0);
    // SAFETY: both actions are valid.
    unsafe {
        real_sigaction()(SIGSEGV, null(), &mut current);
        INSTALLED.store(true, SeqCst);
        sigaction(SIGSEGV, &current, null_mut());
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigaction(signal: i32, new: *const Action, old: *mut Action) -> i32 {
    // SAFETY: the program passes null or valid actions, which may be one and the same.
    unsafe {
        if signal != SIGSEGV || !INSTALLED.load(SeqCst) {
            return real_sigaction()(signal, new, old);
        }
        let mut before = CHOSEN.load(SeqCst);
        let ours = new.as_ref().map(|&new| {
            let flags = FLAGS.iter().filter(|(_, flag)| new.sa_flags & flag != 0);
            before =
                CHOSEN.swap(flags.fold(new.sa_sigaction as u64, |all, (bit, _)| all | bit), SeqCst);
            let sa_flags = new.sa_flags & !SA_RESETHAND | SA_SIGINFO;
            Action { sa_sigaction: on_signal as *const () as usize, sa_flags, ..new }
        });
        let result = real_sigaction()(signal, ours.as_ref().map_or(null(), |ours| ours), old);
        if let Some(old) = old.as_mut() {
            old.sa_sigaction = handler_of(before);
            for (bit, flag) in FLAGS {
                old.sa_flags = old.sa_flags & !flag | if before & bit != 0 { flag } else { 0 };
            }
        }
        result
    }
}

/// The C library's forms of `signal` do not go through its exported `sigaction`.
macro_rules! signal {
    ($name:ident, $text:literal, $flags:expr) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(signal: i32, handler: sighandler_t) -> sighandler_t {
            static REAL: AtomicUsize = AtomicUsize::new(0);
            // SAFETY: the next function of this name has this signature; both actions are valid.
            unsafe {
                if signal != SIGSEGV || handler == SIG_ERR || !INSTALLED.load(SeqCst) {
                    return std::mem::transmute::<usize, Signal>(next(&REAL, $text))(
                        signal, handler,
                    );
                }
                let mut old = action(SIG_ERR, 0);
                sigaction(signal, &action(handler, $flags), &mut old);
                old.sa_sigaction
            }
        }
    };
}

signal!(signal, c"signal", libc::SA_RESTART);
signal!(__sysv_signal, c"__sysv_signal", SA_RESETHAND | libc::SA_NODEFER);

/// Runs `act` with the signals by which a launcher ends its ranks put off until it is done.
pub fn uninterrupted(act: impl FnOnce()) {
    static PUT_OFF: AtomicU64 = AtomicU64::new(0);
    extern "C" fn put_off(signal: i32) {
        PUT_OFF.fetch_or(1 << signal, SeqCst);
    }
    let exchange = |signal, new: &Action| {
        let mut old = action(SIG_DFL, 0);
        // SAFETY: both actions are valid.
        unsafe { real_sigaction()(signal, new, &mut old) };
        old
    };
    // Any thread may be given such a signal, so blocking it in this one would not do.
    let ours = action(put_off as *const () as usize, libc::SA_RESTART);
    let chosen = [libc::SIGHUP, libc::SIGINT, libc::SIGTERM].map(|it| (it, exchange(it, &ours)));
    act();
    for (signal, theirs) in chosen {
        let meanwhile = exchange(signal, &theirs);
        if meanwhile.sa_sigaction != ours.sa_sigaction {
            exchange(signal, &meanwhile);
        }
        if PUT_OFF.fetch_and(!(1 << signal), SeqCst) & 1 << signal != 0 {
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

/// Runs `write`, in which a file past `ulimit -f` or a closed pipe is an error and raises no signal.
pub fn unsignalled<T>(write: impl FnOnce() -> T) -> T {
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

/// May unwind, because some programs throw from their handler.
unsafe extern "C-unwind" fn on_signal(signal: i32, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes valid details, and the handler is called as its flags ask.
    unsafe {
        let is_fault = (*info).si_code > 0;
        if is_fault {
            let registers = &mut (*context.cast::<ucontext_t>()).uc_mcontext.gregs;
            if let Some(resume) = peek::recovery(registers[libc::REG_RIP as usize] as u64) {
                registers[libc::REG_RIP as usize] = resume as i64;
                return;
            }
            let errno = call::errno();
            host_access::examine((*info).si_addr() as u64, registers);
            call::set_errno(errno);
        }
        let chosen = CHOSEN.load(SeqCst);
        match handler_of(chosen) {
            SIG_IGN if !is_fault => {}
            SIG_DFL | SIG_IGN => {
                // A fault happens again on return, and so dumps core at the guilty instruction.
                real_sigaction()(signal, &action(SIG_DFL, 0), null_mut());
                if !is_fault {
                    libc::raise(signal);
                }
            }
            handler => {
                if chosen & ONE_SHOT != 0 {
                    CHOSEN.store(SIG_DFL as u64, SeqCst);
                }
                // The kernel, too, gives all three arguments to a handler that takes one.
                type Handler = unsafe extern "C-unwind" fn(i32, *mut siginfo_t, *mut c_void);
                std::mem::transmute::<usize, Handler>(handler)(signal, info, context);
            }
        }
    }
}

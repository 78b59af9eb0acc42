//! Stays first in line for SIGSEGV, while the program sees and gets the action that it chose.
//!
//! The kernel is given the program's mask and flags with the shim's handler, so it blocks signals
//! and picks a stack as it would have. The rest of the action fits one atomic word.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use libc::{
    SA_RESETHAND, SA_SIGINFO, SIG_DFL, SIG_ERR, SIG_IGN, SIGSEGV, sigaction as Action,
    sighandler_t, siginfo_t, ucontext_t,
};

use super::host_access;
use crate::cuda::DeviceAddr;
use crate::shim::sys::peek;
use crate::shim::sys::signals::{action, next, real_sigaction};
use crate::shim::sys::thread::{errno, set_errno};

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
            let saved = errno();
            host_access::examine(DeviceAddr((*info).si_addr() as u64), registers);
            set_errno(saved);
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

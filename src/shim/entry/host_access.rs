//! Recognises a segmentation fault on device memory, and records it from inside the handler.
#![allow(unsafe_code)]

use std::ptr::{null, null_mut};
use std::sync::TryLockError;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::Duration;

use memmap2::MmapMut;

use crate::cuda::DeviceAddr;
use crate::shim::recording::stop::is_stopped;
use crate::shim::session::process::Session;
use crate::shim::session::thread::ThreadState;
use crate::shim::stack::unwind;
use crate::shim::sys::sync::lock;
use crate::trace::Event;

/// A program whose handler recovers may do this for ever.
const REPORTS: u32 = 4;
const STACK_SIZE: usize = 1 << 20;

type Registers = [i64; 23];

struct HostAccess<'a> {
    session: &'static Session,
    address: DeviceAddr,
    registers: &'a Registers,
}

pub fn examine(address: DeviceAddr, registers: &Registers) {
    static LAST: AtomicU64 = AtomicU64::new(0);
    static COUNT: AtomicU32 = AtomicU32::new(0);
    // A handler that restores the default action and returns makes the same access fault twice.
    if let Some(session) = Session::current()
        && !is_stopped()
        && COUNT.load(Relaxed) < REPORTS
        && is_device_memory(session, address)
        && LAST.swap(address.0, Relaxed) != address.0
    {
        COUNT.fetch_add(1, Relaxed);
        on_own_stack(&HostAccess { session, address, registers });
    }
}

/// Gives up after a second, since the thread that faulted may itself hold the lock.
fn is_device_memory(session: &Session, address: DeviceAddr) -> bool {
    for _ in 0..10_000 {
        match session.state.try_lock() {
            Ok(state) => return state.allocations.is_device_only(address),
            Err(TryLockError::Poisoned(_)) => break,
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_micros(100)),
        }
    }
    false
}

/// An alternate signal stack has too little room to unwind in. Signals are blocked around the
/// switch: one that came meanwhile would start again at the top of that stack, over this handler.
#[inline(never)]
fn on_own_stack(access: &HostAccess) {
    let Ok(mut stack) = MmapMut::map_anon(STACK_SIZE) else { return };
    // SAFETY: the new stack is aligned and outlives the call, and `r12` survives the call.
    unsafe {
        let (mut all, mut before) = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        std::arch::asm!("mov r12, rsp", "mov rsp, {top}", "call {run}", "mov rsp, r12",
            top = in(reg) stack.as_mut_ptr_range().end, run = sym with_faults_allowed,
            in("rdi") access, out("r12") _, clobber_abi("C"));
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, null_mut());
    }
}

/// `peek` recovers by way of SIGSEGV, which must therefore arrive, and on this stack.
extern "C" fn with_faults_allowed(access: &HostAccess) {
    // SAFETY: all the structures are valid, and both settings are put back.
    unsafe {
        let (mut faults, mut alternate) = std::mem::zeroed();
        let none = libc::stack_t { ss_sp: null_mut(), ss_flags: libc::SS_DISABLE, ss_size: 0 };
        libc::sigaddset(&mut faults, libc::SIGSEGV);
        libc::sigaltstack(null(), &mut alternate);
        libc::sigaltstack(&none, null_mut());
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &faults, null_mut());
        let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| record(access)));
        libc::pthread_sigmask(libc::SIG_BLOCK, &faults, null_mut());
        libc::sigaltstack(&alternate, null_mut());
    }
}

fn record(&HostAccess { session, address, registers }: &HostAccess) {
    const WRITE: u64 = 2;
    let [instruction, stack, frame, error] =
        [libc::REG_RIP, libc::REG_RSP, libc::REG_RBP, libc::REG_ERR]
            .map(|register| registers[register as usize] as u64);
    let by = ThreadState::new(session).caller_at(unwind::Registers { instruction, stack, frame });
    let event = Event::HostAccess { address, write: error & WRITE != 0 };
    lock(&session.state).log.put(by, event);
    session.report();
}

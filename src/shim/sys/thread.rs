//! The calling thread's id and its `errno`.
#![allow(unsafe_code)]

pub fn errno() -> i32 {
    // SAFETY: every thread has an `errno`.
    unsafe { *libc::__errno_location() }
}

pub fn set_errno(value: i32) {
    // SAFETY: every thread has an `errno`.
    unsafe { *libc::__errno_location() = value }
}

pub fn thread_id() -> u32 {
    // SAFETY: the call has no arguments and cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}

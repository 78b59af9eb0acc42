//! The calling thread's id and its `errno`.
#![allow(unsafe_code)]

/// Where a thread's `errno` lies. To find that takes a call to the C library.
#[derive(Clone, Copy)]
pub struct Errno(*mut i32);

impl Errno {
    pub fn of_this_thread() -> Self {
        // SAFETY: every thread has an `errno`.
        Self(unsafe { libc::__errno_location() })
    }

    pub fn get(self) -> i32 {
        // SAFETY: a pointer cannot leave its thread, so that still lives.
        unsafe { *self.0 }
    }

    pub fn set(self, value: i32) {
        // SAFETY: as above.
        unsafe { *self.0 = value }
    }
}

pub fn errno() -> i32 {
    Errno::of_this_thread().get()
}

pub fn set_errno(value: i32) {
    Errno::of_this_thread().set(value);
}

pub fn thread_id() -> u32 {
    // SAFETY: the call has no arguments and cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}

//! What runs inside the wrapped program.
//!
//! The rules for living in another's process:
//!
//! - Before the first CUDA call there is no file, thread or signal handler. The shim only remembers
//!   cufault's variables, and keeps them in the environment of the process's children.
//! - The program gets the driver's result and the driver's `errno`. No panic escapes. When the shim
//!   cannot go on, it warns once and the program runs on unrecorded.
//! - No lock that all threads need is held across a call to the driver, the loader or the
//!   supervisor, except that all wait while the log is at its bound. A stream's turn is held across
//!   a launch, so that its records are in its order.
//! - No write of the shim's raises a signal.
//! - The program's pointers are integers here, and are followed only through `peek`.
//! - Work is on record before the driver sees it, since the call may never return.
//! - Without `--guard` or `--capture` the shim never waits for the device until a context ends, so
//!   races stay alive.
//! - A driver call made from inside another, as by a profiler, goes straight through.
//! - The signal handler allocates nothing until it knows that the address is device memory.
//! - Every table is bounded by what the program keeps alive, or by a constant.

#[cfg(not(all(target_arch = "x86_64", target_os = "linux", target_env = "gnu")))]
compile_error!("cufault's shim supports only x86-64 Linux with glibc");

#[cfg(feature = "shim")]
mod entry;
pub mod guard;
#[cfg(feature = "shim")]
mod hashing;
#[cfg(feature = "shim")]
mod hooks;
#[cfg(feature = "shim")]
mod images;
#[cfg(feature = "shim")]
mod log;
#[cfg(feature = "shim")]
mod marks;
#[cfg(feature = "shim")]
mod session;
#[cfg(feature = "shim")]
mod stack;
#[cfg(feature = "shim")]
mod supervisor;

#[cfg(feature = "shim")]
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks even after a panic, since guarded memory must still be freed when recording has stopped.
#[cfg(feature = "shim")]
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

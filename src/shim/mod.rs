//! What runs inside the wrapped program.
//!
//! The rules for living in another's process:
//!
//! - Before the first CUDA call there is no file, thread or signal handler. The shim only remembers
//!   cufault's variables, and keeps them in the environment of the process's children.
//! - The program gets the driver's result and the driver's `errno`. No panic escapes. When the shim
//!   cannot go on, it warns once and the program runs on unrecorded.
//! - No lock that all threads need is held across a call to the driver, the loader or the
//!   supervisor, except that all wait while the log is at its bound. A stream's launch lock is held
//!   across a launch, so that its records are in its order.
//! - Under plain `run`, a kernel's launch takes no lock that other streams need, once its thread has
//!   seen the kernel, the stream and the call site. So the log can grow while the state is locked.
//! - No write of the shim's raises a signal.
//! - The program's pointers are integers here, and are followed only through `peek`.
//! - Work is on record before the driver sees it, since the call may never return.
//! - Without `--guard`, `--check` or `--capture` the shim never waits for the device until a context ends, so
//!   races stay alive.
//! - A driver call made from inside another, as by a profiler, goes straight through.
//! - The signal handler allocates nothing until it knows that the address is device memory.
//! - Every table is bounded by what the program keeps alive, or by a constant.
//!
//! The modules below are in dependency order.

#[cfg(not(all(target_arch = "x86_64", target_os = "linux", target_env = "gnu")))]
compile_error!("cufault's shim supports only x86-64 Linux with glibc");

mod sys;

mod policy;

mod recording;

mod stack;

mod tables;

mod session;

mod tracking;

mod guard;

mod hooks;

mod entry;

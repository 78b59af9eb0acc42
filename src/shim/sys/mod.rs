//! The driver, the C library and the program's memory. Nothing here knows of a session.

pub mod device;
pub mod driver;
pub mod environment;
pub mod hashing;
pub mod ipc_socket;
pub mod libraries;
pub mod loader;
pub mod open_captures;
pub mod peek;
pub mod signals;
pub mod sync;
pub mod thread;
pub mod vmm;

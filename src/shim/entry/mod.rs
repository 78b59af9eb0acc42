//! The ways into the shim: its exported functions and its signal handler.

mod cublas;
mod dispatch;
mod dlsym;
mod exports;
mod host_access;
mod nvtx;
mod pause;
mod process;
mod pytorch;
mod segv;
mod stub_table;
mod unlisted;

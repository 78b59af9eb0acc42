//! `cufault find-driver`: whether a CUDA driver is installed. It leaves the GPU alone.
#![allow(unsafe_code)]

use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

const MISSING: u8 = 1;

pub fn run() -> ExitCode {
    // SAFETY: the name is a C string, and this process does nothing else.
    let driver = unsafe { libc::dlopen(c"libcuda.so.1".as_ptr(), libc::RTLD_LAZY) };
    ExitCode::from(if driver.is_null() { MISSING } else { 0 })
}

/// Asks another process, since the supervisor never loads the driver.
pub fn is_missing() -> bool {
    let asked = Command::new("/proc/self/exe").arg0("cufault").arg("find-driver").output();
    asked.is_ok_and(|asked| asked.status.code() == Some(MISSING.into()))
}

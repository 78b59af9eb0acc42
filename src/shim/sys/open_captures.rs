//! Keeps the shim's own waits for the device apart from the program's graph captures.
//!
//! To wait for a context, or to use its legacy stream, spoils any capture in it, whatever the
//! capture's mode and whichever thread does it.

use std::sync::{PoisonError, RwLock};

use crate::cuda::CuResult;

/// How many captures are open or about to begin. Read-locked for the length of a wait.
static OPEN: RwLock<usize> = RwLock::new(0);

/// Stands for a capture, from before it begins until it has ended.
pub struct OpenCapture(());

impl OpenCapture {
    /// Waits until no thread of the shim is waiting for the device.
    pub fn new() -> Self {
        *OPEN.write().unwrap_or_else(PoisonError::into_inner) += 1;
        Self(())
    }
}

impl Drop for OpenCapture {
    fn drop(&mut self) {
        *OPEN.write().unwrap_or_else(PoisonError::into_inner) -= 1;
    }
}

/// Makes a call if no capture is open, and lets none begin meanwhile.
pub fn unless_open(call: impl FnOnce() -> Result<(), CuResult>) -> Result<(), CuResult> {
    match OPEN.read().unwrap_or_else(PoisonError::into_inner) {
        open if *open > 0 => Err(CuResult::STREAM_CAPTURE_UNSUPPORTED),
        _none => call(),
    }
}

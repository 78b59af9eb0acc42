//! Keeps cufault alive until what it has captured is on disk. A launcher ends every rank's cufault
//! as soon as one rank has failed.

use std::sync::{Condvar, Mutex};

static COUNT: Mutex<usize> = Mutex::new(0);
static SAVED: Condvar = Condvar::new();

/// Stands for a failure that is only in memory, until it is dropped.
pub struct Unsaved(());

impl Unsaved {
    pub(super) fn new() -> Self {
        *COUNT.lock().unwrap() += 1;
        Self(())
    }

    pub(super) fn wait_for_none() {
        drop(SAVED.wait_while(COUNT.lock().unwrap(), |count| *count > 0));
    }
}

impl Drop for Unsaved {
    fn drop(&mut self) {
        *COUNT.lock().unwrap() -= 1;
        SAVED.notify_all();
    }
}

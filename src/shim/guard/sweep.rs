//! Freed memory is pending until the work queued before its free has finished. A sweep then
//! unmaps or recycles it.

use std::sync::atomic::Ordering::Relaxed;

use crate::shim::session::call::Call;
use crate::shim::sys::driver;
use crate::shim::sys::sync::lock;
use crate::shim::tables::contexts::Context;
use crate::shim::tables::guard::state::Guard;
use crate::shim::tracking::ordering;

/// With more freed slots than this still waiting for marks, some stream has stopped giving any.
pub const MOST_PENDING: usize = 8192;

impl Guard {
    /// Unmaps or recycles the freed slots and cells that no work can still be using, and checks
    /// padding.
    pub fn sweep(&self, call: &Call) {
        if call.session.capturing.load(Relaxed) || call.session.fault().is_some() {
            return;
        }
        let (last, horizon) = call.session.progress();
        let mut finished = Vec::new();
        for device in lock(&self.table).devices.values_mut() {
            finished.append(&mut device.pool.advance(horizon));
        }
        for slot in finished {
            call.session.await_report();
            self.unmap(slot);
        }
        if self.has_padded.load(Relaxed) {
            self.sweep_cells(call, last, horizon);
        }
    }
}

/// Follows each wait by the host, since the work that may use freed memory may now have finished.
pub fn after_wait(call: &Call) {
    if let Some(guard) = &call.session.guard {
        guard.sweep(call);
    }
}

/// Waits for a context's work, as the driver's own free does.
pub fn wait(call: &Call, context: &Context) -> driver::Result {
    let since = call.state().log.last();
    driver::within(context.handle, driver::cuCtxSynchronize)?;
    ordering::context_finished(call, context, since);
    after_wait(call);
    Ok(())
}

/// Waits until freed memory can be reused. If a capture has just begun that cannot be done, and
/// need not be.
pub fn wait_for_pending(call: &Call, context: &Context) -> driver::Result {
    wait(call, context).or_else(|error| if error.is_fault() { Err(error) } else { Ok(()) })
}

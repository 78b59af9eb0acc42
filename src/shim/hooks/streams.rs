//! Hooks that create and destroy streams.

use std::sync::atomic::Ordering::Relaxed;

use crate::cuda::CuResult;
use crate::shim::session::call::Call;
use crate::shim::tables::streams::StreamKey;
use crate::shim::tracking::streams;

/// The driver is asked about a stream now, since to ask while it is being captured spoils the
/// capture.
pub fn create(call: &Call, out: u64) -> CuResult {
    call.forward_output(out, |handle| {
        let description = streams::describe(call, handle);
        call.state().streams.unused.insert(handle, description);
    })
}

pub fn destroy(call: &Call, handle: u64) -> CuResult {
    // Forgotten first, since another thread can be given the same handle at once.
    call.state().streams.unused.remove(&handle);
    let known = call.state().streams.known.remove(&StreamKey::Created(handle));
    if let Some(stream) = known {
        if !streams::is_capturing(call, handle) {
            stream.mark_tail();
        }
        stream.destroyed.store(true, Relaxed);
        call.state().streams.retired.extend(stream.word.map(|_| stream));
    }
    call.forward()
}

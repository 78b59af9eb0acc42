//! Finds the stream that a handle means, and records a stream when first seen.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crate::cuda::CuResult;
use crate::cuda::structs::{LEGACY_STREAM, PER_THREAD_STREAM};
use crate::shim::session::call::Call;
use crate::shim::session::state::SessionState;
use crate::shim::sys::driver::{self, get};
use crate::shim::tables::streams::{Stream, StreamKey};
use crate::trace::{self, Event, StreamId, StreamKind};

/// The handle that means the same stream to every form of an entry point.
pub fn explicit(call: &Call, handle: u64) -> u64 {
    match handle {
        0 if call.per_thread() => PER_THREAD_STREAM,
        0 => LEGACY_STREAM,
        _ => handle,
    }
}

/// Whether work given to this stream goes into a graph, and does not run.
pub fn is_capturing(call: &Call, handle: u64) -> bool {
    let status = || get(|status| driver::cuStreamIsCapturing(explicit(call, handle), status));
    call.session.capturing.load(Relaxed) && status().is_ok_and(|status| status != 0)
}

pub fn find(call: &Call, handle: u64) -> Arc<Stream> {
    with(call, handle, Arc::clone)
}

/// Lends the stream, which spares the changes to its count. A thread most likely uses the one that it
/// used last.
#[inline]
pub fn with<T>(call: &Call, handle: u64, work: impl FnOnce(&Arc<Stream>) -> T) -> T {
    let handle = explicit(call, handle);
    let context = || call.context_handle();
    let key = match handle {
        LEGACY_STREAM => StreamKey::Legacy { context: context() },
        PER_THREAD_STREAM => {
            StreamKey::PerThread { context: context(), thread: call.thread().thread }
        }
        _ => StreamKey::Created(handle),
    };
    let last = call.thread_state().last_stream.take();
    let stream = last.filter(|last| last.key == key && last.is_alive());
    let stream = stream.unwrap_or_else(|| look_up(call, key, handle));
    let result = work(&stream);
    call.thread_state().last_stream = Some(stream);
    result
}

#[inline(never)]
fn look_up(call: &Call, key: StreamKey, handle: u64) -> Arc<Stream> {
    let known = call.state().streams.known.get(&key).cloned();
    known.unwrap_or_else(|| register(call, key, handle))
}

/// A stream's context, or zero if the handle is no stream's, and its kind.
pub fn describe(call: &Call, handle: u64) -> (u64, StreamKind) {
    // Only one that was made by a route with no hook. This kind assumes the most order.
    if is_capturing(call, handle) {
        return (call.context_handle(), StreamKind::Blocking);
    }
    let context = match get(|context| driver::cuStreamGetCtx(handle, context)) {
        Err(CuResult::NOT_SUPPORTED) => call.context_handle(),
        context => context.unwrap_or(0),
    };
    let flags = get(|flags| driver::cuStreamGetFlags(handle, flags)).unwrap_or(0);
    (context, if flags & 1 == 0 { StreamKind::Blocking } else { StreamKind::NonBlocking })
}

#[cold]
fn register(call: &Call, key: StreamKey, handle: u64) -> Arc<Stream> {
    let (context, kind) = match key {
        StreamKey::Legacy { context } => (call.find_context(context), StreamKind::Legacy),
        StreamKey::PerThread { context, .. } => (call.find_context(context), StreamKind::PerThread),
        StreamKey::Created(_) => {
            let unused = call.state().streams.unused.remove(&handle);
            let (context, kind) = unused.unwrap_or_else(|| describe(call, handle));
            (call.find_context(context), kind)
        }
    };
    let marks = &call.session.marks;
    let SessionState { log, streams: table, .. } = &mut *call.state();
    if let Some(raced) = table.known.get(&key) {
        return raced.clone();
    }
    let (is_valid, device) = (context.handle != 0, context.device);
    let reusable = is_valid.then(|| table.take_reusable(marks, &context, kind)).flatten();
    let (id, word) = reusable.map(|old| (old.id, old.word)).unwrap_or_else(|| {
        table.count += 1;
        let (id, mark) =
            (StreamId(table.count), is_valid.then(|| table.take_word(marks)).flatten());
        log.put(call.thread(), Event::Stream(trace::Stream { id, device, kind, mark }));
        if let Some(context) = context.id {
            log.put(call.thread(), Event::StreamContext { stream: id, context });
        }
        (id, mark)
    });
    if let Some(word) = word {
        marks.words()[word as usize].store(log.last().0 as u32, Relaxed);
    }
    let stream = Arc::new(Stream::new(id, kind, context, key, handle, word));
    // A handle that means nothing now may mean something later.
    if is_valid
        || matches!(key, StreamKey::Legacy { context: 0 } | StreamKey::PerThread { context: 0, .. })
    {
        table.known.insert(key, stream.clone());
    }
    stream
}

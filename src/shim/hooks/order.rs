//! Hooks for what orders work: events, and waits by the host.

use crate::cuda::CuResult;
use crate::shim::guard::sweep;
use crate::shim::session::call::Call;
use crate::shim::tables::events::RecordedEvent;
use crate::shim::tracking::{ordering, streams};
use crate::trace::{Event, EventId, Order, WaitTarget};

pub fn record_event(call: &Call, handle: u64, stream: u64) -> CuResult {
    if streams::is_capturing(call, stream) {
        return record_untraced(call, handle);
    }
    let stream = streams::find(call, stream);
    // A side stream's work ends in an event, and freed slots cannot be reused until it has passed.
    if call.session.guard.is_some() {
        stream.mark_tail();
    }
    let after = call.state().log.last();
    call.forward_then(|| {
        let state = &mut *call.state();
        let table = &mut state.events;
        let id = table.recorded.get(&handle).map(|known| known.id).unwrap_or_else(|| {
            table.count += 1;
            EventId(table.count)
        });
        state
            .log
            .put(call.thread(), Event::Order(Order::RecordEvent { event: id, stream: stream.id }));
        table.recorded.insert(handle, RecordedEvent { id, stream, after });
    })
}

/// For a call that gives an event a new meaning, which is not a point in one stream.
pub fn record_untraced(call: &Call, handle: u64) -> CuResult {
    ordering::forget_event(call, handle);
    call.forward()
}

pub fn destroy_event(call: &Call, handle: u64) -> CuResult {
    ordering::forget_event(call, handle);
    call.forward()
}

/// For a call that tells the host or another device how far a stream has got.
pub fn signal(call: &Call, stream: u64) -> CuResult {
    untraced_in(call, stream, false)
}

/// For a call that holds a stream back until a word in memory or a semaphore says so.
pub fn await_signal(call: &Call, stream: u64) -> CuResult {
    untraced_in(call, stream, true)
}

fn untraced_in(call: &Call, stream: u64, lasting: bool) -> CuResult {
    call.forward_then(|| {
        if !streams::is_capturing(call, stream) {
            ordering::untraced(call, lasting);
        }
    })
}

pub fn context_waits(call: &Call) -> CuResult {
    call.forward_then(|| ordering::untraced(call, false))
}

pub fn stream_waits(call: &Call, stream: u64, event: u64) -> CuResult {
    call.forward_then(|| {
        if streams::is_capturing(call, stream) {
            return;
        }
        let event = call.state().events.recorded.get(&event).map(|known| known.id);
        let Some(event) = event else { return ordering::untraced(call, false) };
        let order = Order::StreamWaits { stream: streams::find(call, stream).id, event };
        call.state().log.put(call.thread(), Event::Order(order));
    })
}

pub fn wait_for_event(call: &Call, handle: u64) -> CuResult {
    let (since, known) = {
        let state = call.state();
        (state.log.last(), state.events.recorded.get(&handle).cloned())
    };
    call.forward_then(|| {
        let Some(RecordedEvent { id, stream, after }) = known else {
            return ordering::untraced(call, false);
        };
        stream.finish(after.0);
        ordering::host_waited(call, WaitTarget::Event(id), since);
        sweep::after_wait(call);
    })
}

pub fn wait_for_stream(call: &Call, handle: u64) -> CuResult {
    let since = call.state().log.last();
    call.forward_then(|| {
        ordering::stream_finished(call, &streams::find(call, handle), since);
        sweep::after_wait(call);
    })
}

pub fn wait_for_context(call: &Call, handle: u64) -> CuResult {
    let since = call.state().log.last();
    call.forward_then(|| {
        let context = if handle == 0 { call.context() } else { call.find_context(handle) };
        ordering::context_finished(call, &context, since);
        sweep::after_wait(call);
    })
}

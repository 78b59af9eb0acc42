//! Hooks for what orders work: events, and waits by the host.

use std::sync::Arc;

use super::contexts::{self, Context};
use super::streams::{self, Stream};
use crate::cuda::CuResult;
use crate::shim::entry::call::Call;
use crate::shim::hashing::WordMap;
use crate::trace::{Event, EventId, Order, Seq, Waited};

#[derive(Default)]
pub struct Table {
    recorded: WordMap<u64, Recorded>,
    count: u64,
    /// The last wait on record, and where.
    last_wait: Option<(Waited, Seq)>,
    last_untraced: Option<Seq>,
}

/// An event, and the point in a stream at which it was last recorded.
#[derive(Clone)]
struct Recorded {
    id: EventId,
    stream: Arc<Stream>,
    /// The last record before the call.
    after: Seq,
}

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
        table.recorded.insert(handle, Recorded { id, stream, after });
    })
}

/// For a call that gives an event a new meaning, which is not a point in one stream.
pub fn record_untraced(call: &Call, handle: u64) -> CuResult {
    forget(call, handle);
    call.forward()
}

/// A wait for this event is from now on a wait for who knows what.
pub fn forget(call: &Call, event: u64) {
    call.state().events.recorded.remove(&event);
}

pub fn destroy_event(call: &Call, handle: u64) -> CuResult {
    forget(call, handle);
    call.forward()
}

/// Says that later work may wait for earlier work by means that the trace does not show.
pub fn untraced(call: &Call, lasting: bool) {
    let state = &mut *call.state();
    // A loop that polls says nothing new.
    if lasting || state.events.last_untraced != Some(state.log.last()) {
        let seq = state.log.put(call.thread(), Event::Order(Order::Untraced { lasting }));
        state.events.last_untraced = Some(seq);
    }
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
            untraced(call, lasting);
        }
    })
}

pub fn context_waits(call: &Call) -> CuResult {
    call.forward_then(|| untraced(call, false))
}

pub fn stream_waits(call: &Call, stream: u64, event: u64) -> CuResult {
    call.forward_then(|| {
        if streams::is_capturing(call, stream) {
            return;
        }
        let event = call.state().events.recorded.get(&event).map(|known| known.id);
        let Some(event) = event else { return untraced(call, false) };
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
        let Some(Recorded { id, stream, after }) = known else { return untraced(call, false) };
        stream.finish(after.0);
        waited(call, Waited::Event(id), since);
    })
}

pub fn wait_for_stream(call: &Call, handle: u64) -> CuResult {
    let since = call.state().log.last();
    call.forward_then(|| stream_finished(call, &streams::find(call, handle), since))
}

pub fn wait_for_context(call: &Call, handle: u64) -> CuResult {
    let since = call.state().log.last();
    call.forward_then(|| {
        let context =
            if handle == 0 { contexts::current(call) } else { contexts::find(call, handle) };
        context_finished(call, &context, since);
    })
}

pub fn stream_finished(call: &Call, stream: &Stream, since: Seq) {
    stream.finish(since.0);
    waited(call, Waited::Stream(stream.id), since);
}

pub fn context_finished(call: &Call, context: &Context, since: Seq) {
    call.state().streams.finish_context(context.handle, since.0);
    // A wait for a primary context covers its green contexts, and nothing says which those are.
    if call.state().contexts.count_on(context.device) > 1 {
        untraced(call, false);
    }
    waited(call, context.id.map_or(Waited::Device(context.device), Waited::Context), since);
}

fn waited(call: &Call, on: Waited, since: Seq) {
    {
        let state = &mut *call.state();
        // A loop that polls finished work says nothing new.
        if state.events.last_wait != Some((on, since)) {
            let seq = state.log.put(call.thread(), Event::Order(Order::HostWaited { on, since }));
            state.events.last_wait = Some((on, seq));
        }
    }
    if let Some(guard) = &call.session.guard {
        guard.sweep(call);
    }
}

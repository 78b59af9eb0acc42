//! Records what is learnt of the order of work: waits that have ended, and order that cannot be
//! traced.

use crate::shim::session::call::Call;
use crate::shim::tables::contexts::Context;
use crate::shim::tables::streams::Stream;
use crate::trace::{Event, Order, Seq, WaitTarget};

/// From now on a wait for this event counts as untraced.
pub fn forget_event(call: &Call, event: u64) {
    call.state().events.recorded.remove(&event);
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

pub fn stream_finished(call: &Call, stream: &Stream, since: Seq) {
    stream.finish(since.0);
    host_waited(call, WaitTarget::Stream(stream.id), since);
}

pub fn context_finished(call: &Call, context: &Context, since: Seq) {
    call.state().streams.finish_context(context.handle, since.0);
    // A wait for a primary context covers its green contexts, and nothing says which those are.
    if call.state().contexts.count_on(context.device) > 1 {
        untraced(call, false);
    }
    host_waited(
        call,
        context.id.map_or(WaitTarget::Device(context.device), WaitTarget::Context),
        since,
    );
}

pub fn host_waited(call: &Call, on: WaitTarget, since: Seq) {
    let state = &mut *call.state();
    // A loop that polls finished work says nothing new.
    if state.events.last_wait != Some((on, since)) {
        let seq = state.log.put(call.thread(), Event::Order(Order::HostWaited { on, since }));
        state.events.last_wait = Some((on, seq));
    }
}

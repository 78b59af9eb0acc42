//! Frees guarded buffers, or retains them for the graphs that may use them.

use std::sync::atomic::Ordering::Relaxed;

use super::sweep;
use crate::cuda::{CuResult, DeviceAddr};
use crate::shim::policy::capture_range::CaptureRange;
use crate::shim::policy::pool::FreeAction;
use crate::shim::session::call::Call;
use crate::shim::sys::sync::lock;
use crate::shim::tables::guard::slots::GuardedBuffer;
use crate::shim::tables::guard::state::Guard;
use crate::shim::tables::streams::Stream;
use crate::trace::{Attempt, Event, StreamId};

impl Guard {
    /// Frees a guarded buffer. `None` means that the address is the driver's business.
    pub fn free(
        &self,
        call: &Call,
        address: DeviceAddr,
        stream: Option<&Stream>,
    ) -> Option<CuResult> {
        if self.has_unguarded.load(Relaxed) {
            lock(&self.table).unguarded.remove(&address);
        }
        call.state().allocations.arena.contains(&address).then_some(())?;
        let now = call.session.tail.time();
        call.attempts(Attempt::Free { address: address.0 });
        self.caller_at(call, address);
        let (buffer, unmaps, has_margins) = {
            let table = &mut *lock(&self.table);
            match table.buffer_at(address).map(|(buffer, _)| *buffer) {
                Some(it) if it.address == address => {
                    let has_margins = table.margins.contains_key(&address);
                    (it, table.unmap_rate.take(now) || it.is_exported, has_margins)
                }
                _ => return Some(CuResult::INVALID_VALUE),
            }
        };
        call.session.await_report();
        if let Some(fault) = call.session.fault() {
            return Some(fault);
        }
        let is_capturing = call.session.capturing.load(Relaxed);
        if stream.is_none()
            && !is_capturing
            && (unmaps || has_margins || host_copy_in_flight(call))
            && let Err(error) = sweep::wait(call, &call.find_context(buffer.context))
            && error.is_fault()
        {
            return Some(error);
        }
        if has_margins && !is_capturing {
            self.check_margins(call.session, address.range(1), || call.caller());
        }
        let is_retained = is_capturing || buffer.captures.is_some();
        let captures = is_retained.then(|| call.state().graphs.now());
        let captures = captures.map(|now| now.with(buffer.captures.unwrap_or(now)));
        {
            let table = &mut *lock(&self.table);
            match table.buffer_entry(address).map(|(buffer, _)| buffer) {
                Some(now) if now.is_some_and(|now| now.id == buffer.id && !now.is_retained) => {
                    *now = is_retained.then_some(GuardedBuffer { is_retained, captures, ..buffer });
                }
                // Another thread has freed it meanwhile.
                _ => return Some(CuResult::INVALID_VALUE),
            }
            table.retained.extend(is_retained.then_some(address));
        }
        if !is_retained {
            let action = if unmaps { FreeAction::Unmap } else { FreeAction::Recycle };
            self.reclaim(call, buffer, stream.map(|stream| stream.id), action);
        }
        if unmaps {
            self.sweep(call);
        }
        Some(CuResult::SUCCESS)
    }

    fn reclaim(
        &self,
        call: &Call,
        buffer: GuardedBuffer,
        stream: Option<StreamId>,
        action: FreeAction,
    ) {
        let caller = call.caller();
        let after = {
            let state = &mut *call.state();
            if buffer.is_exported {
                state.ipc.withdraw(buffer.id.0);
            }
            state.allocations.pytorch_usage.remove(buffer.id.0);
            state.log.put(caller, Event::Free { id: buffer.id, stream })
        };
        lock(&self.table).reclaim(buffer, after.0, action);
    }

    /// Frees what was kept for graphs, unless a graph that still lives has one of these captures.
    pub fn release_retained(&self, call: &Call, in_use: &[CaptureRange]) {
        let is_needed =
            |captures: CaptureRange| in_use.iter().any(|graph| graph.overlaps(captures));
        let ended =
            lock(&self.table).take_retained(|buffer| !buffer.captures.is_some_and(is_needed));
        if !ended.is_empty() {
            self.release(call, ended);
        }
    }

    /// Frees what the driver would have freed with this context.
    pub fn end_context(&self, call: &Call, context: u64) {
        {
            let table = &mut *lock(&self.table);
            table.padding_streams.retain(|stream| stream.context != context);
            table.unguarded.retain(|_, owner| *owner != context);
        }
        let ended = lock(&self.table).take_buffers(|it| it.context == context && !it.is_ordered);
        self.release(call, ended);
        self.unmap_idle();
    }

    fn release(&self, call: &Call, ended: Vec<GuardedBuffer>) {
        ended.into_iter().for_each(|buffer| self.reclaim(call, buffer, None, FreeAction::Unmap));
        self.sweep(call);
    }
}

/// A program may count on a free to wait for such a copy, and then use the host's end of it.
fn host_copy_in_flight(call: &Call) -> bool {
    let marks = &call.session.marks;
    let in_flight =
        |stream: &Stream| stream.last_host_copy.load(Relaxed) > stream.progress(marks).horizon();
    let streams = &mut call.state().streams;
    streams.may_copy_for_host =
        streams.may_copy_for_host && streams.busy(marks).iter().any(|stream| in_flight(stream));
    streams.may_copy_for_host
}

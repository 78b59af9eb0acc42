//! Hooks that start and end contexts.

use super::teardown;
use crate::cuda::CuResult;
use crate::shim::session::call::Call;
use crate::shim::sys::driver::{self, get};
use crate::trace::Event;

pub fn initialise(call: &Call) -> CuResult {
    call.forward_then(|| {
        call.session.guard.iter().for_each(|guard| guard.detect_frameworks(call));
        teardown::watch_exit();
    })
}

pub fn create(call: &Call, out: u64) -> CuResult {
    call.forward_output(out, |handle| {
        call.state().contexts.created.insert(handle);
        call.find_context(handle);
    })
}

pub fn destroy(call: &Call, handle: u64) -> CuResult {
    end(call, &[handle], || true)
}

pub fn retain(call: &Call, device: u32) -> CuResult {
    call.forward_then(|| *call.state().contexts.retains.entry(device).or_default() += 1)
}

pub fn release(call: &Call, device: u32) -> CuResult {
    let left = call.state().contexts.retains.get_mut(&device).map_or(0, |count| {
        *count = count.saturating_sub(1);
        *count
    });
    if left > 0 {
        return call.forward();
    }
    // The runtime can hold the context by a private route, so ask whether this ended it.
    let active = || get(|active| driver::cuDevicePrimaryCtxGetState(device, &mut 0, active));
    end(call, &primary(call, device), || active() == Ok(0))
}

pub fn reset(call: &Call, device: u32) -> CuResult {
    end(call, &primary(call, device), || true)
}

fn primary(call: &Call, device: u32) -> Vec<u64> {
    let table = &call.state().contexts;
    let on_device = table.known.values().filter(|context| context.device == device);
    on_device.map(|context| context.handle).filter(|found| !table.created.contains(found)).collect()
}

/// Makes a call that may end these contexts, and if it `ended` them forgets all that was theirs.
fn end(call: &Call, handles: &[u64], ended: impl FnOnce() -> bool) -> CuResult {
    teardown::settle(call.session, |context| handles.contains(&context));
    let result = call.forward();
    if result.is_ok() && ended() {
        for &handle in handles {
            let caller = call.caller();
            {
                let state = &mut *call.state();
                state.contexts.known.remove(&handle);
                state.contexts.created.remove(&handle);
                state.streams.end_context(handle);
                state.log.put(caller, Event::ContextEnded);
                state.allocations.end_context(&mut state.log, caller, handle);
            }
            if let Some(guard) = &call.session.guard {
                guard.end_context(call, handle);
            }
        }
    }
    result
}

pub fn set_limit(call: &Call, limit: u32, value: u64) -> CuResult {
    call.forward_then(|| {
        call.record(Event::Limit { device: call.context().device, limit, value });
    })
}

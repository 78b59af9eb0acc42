//! Contexts and their devices.

use std::collections::{HashMap, HashSet};
use std::ffi::CStr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use crate::cuda::CuResult;
use crate::shim::entry::call;
use crate::shim::entry::call::Call;
use crate::shim::entry::driver;
use crate::shim::entry::driver::get;
use crate::shim::entry::leaving;
use crate::shim::hashing::WordMap;
use crate::shim::marks::Window;
use crate::trace::{ContextId, Device, Event};

#[derive(Default)]
pub struct Context {
    /// Zero stands for no context, in which every call fails.
    pub handle: u64,
    pub device: u32,
    /// `None` for one that had its device to itself when it was first used.
    pub id: Option<ContextId>,
    window: OnceLock<Window>,
    refuses_marks: AtomicBool,
}

#[derive(Default)]
pub struct Table {
    known: WordMap<u64, Arc<Context>>,
    /// The contexts from `cuCtxCreate`. Any other ends with its device's primary context.
    created: HashSet<u64>,
    retains: HashMap<u32, u32>,
    devices: HashSet<u32>,
    ids: u32,
}

impl Table {
    pub fn count_on(&self, device: u32) -> usize {
        self.known.values().filter(|context| context.device == device).count()
    }
}

impl Context {
    pub fn window(&self) -> Option<&Window> {
        self.window.get().filter(|_| !self.refuses_marks.load(Relaxed))
    }

    pub fn refuse_marks(&self, call: &Call, error: CuResult) {
        if !error.is_fault() {
            self.refuses_marks.store(true, Relaxed);
            call.gap(format!(
                "the driver refused progress marks with {error}, so every launch since the last \
                 wait is a suspect"
            ));
        }
    }
}

pub fn current(call: &Call) -> Arc<Context> {
    let handle = call.context_handle();
    let last = call.last_stream().filter(|stream| stream.context.handle == handle);
    last.map_or_else(|| find(call, handle), |stream| stream.context.clone())
}

pub fn find(call: &Call, handle: u64) -> Arc<Context> {
    let known = call.state().contexts.known.get(&handle).cloned();
    known.or_else(|| meet(call, handle)).unwrap_or_default()
}

#[cold]
fn meet(call: &Call, handle: u64) -> Option<Arc<Context>> {
    (handle != 0).then_some(())?;
    let device = driver::within(handle, || get(driver::cuCtxGetDevice)).ok()?;
    let description = describe(device);
    let context = {
        let state = &mut *call.state();
        if let Some(raced) = state.contexts.known.get(&handle) {
            return Some(raced.clone());
        }
        let id = (state.contexts.count_on(device) > 0).then(|| {
            state.contexts.ids += 1;
            ContextId(state.contexts.ids)
        });
        let context = Arc::new(Context { handle, device, id, ..Context::default() });
        state.contexts.known.insert(handle, context.clone());
        if state.contexts.devices.insert(device) {
            state.log.put(call.thread(), Event::Device(description));
        }
        context
    };
    match driver::within(handle, || call.session.marks.register()) {
        Ok(window) => drop(context.window.set(window)),
        // A primary context that was reset keeps its handle, and may come back.
        Err(error) if call::lacks_context(error) => {
            call.state().contexts.known.remove(&handle);
            return None;
        }
        Err(error) => context.refuse_marks(call, error),
    }
    Some(context)
}

pub fn attribute(device: u32, attribute: u32) -> u32 {
    get(|value| driver::cuDeviceGetAttribute(value, attribute, device)).unwrap_or(0)
}

fn describe(ordinal: u32) -> Device {
    const MAJOR: u32 = 75;
    const MINOR: u32 = 76;
    const PAGEABLE_ACCESS: u32 = 88;
    let mut name = [0; 256];
    let _ = driver::cuDeviceGetName(&mut name, 255, ordinal);
    let uuid = get(|uuid| driver::cuDeviceGetUuid_v2(uuid, ordinal));
    Device {
        ordinal,
        name: CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned(),
        uuid: uuid
            .or_else(|_| get(|uuid| driver::cuDeviceGetUuid(uuid, ordinal)))
            .unwrap_or_default(),
        architecture: 10 * attribute(ordinal, MAJOR) + attribute(ordinal, MINOR),
        driver: get(driver::cuDriverGetVersion).unwrap_or(0),
        pageable_access: attribute(ordinal, PAGEABLE_ACCESS) != 0,
    }
}

pub fn initialise(call: &Call) -> CuResult {
    call.forward_then(|| {
        call.session.guard.iter().for_each(|guard| guard.meet_frameworks(call));
        leaving::watch_exit();
    })
}

pub fn create(call: &Call, out: u64) -> CuResult {
    call.forward_output(out, |handle| {
        call.state().contexts.created.insert(handle);
        find(call, handle);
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
    leaving::settle(call.session, |context| handles.contains(&context));
    let result = call.forward();
    if result.is_ok() && ended() {
        for &handle in handles {
            let here = call.here();
            {
                let state = &mut *call.state();
                state.contexts.known.remove(&handle);
                state.contexts.created.remove(&handle);
                state.streams.end_context(handle);
                state.log.put(here, Event::ContextEnded);
                state.allocations.end_context(&mut state.log, here, handle);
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
        call.record(Event::Limit { device: current(call).device, limit, value });
    })
}

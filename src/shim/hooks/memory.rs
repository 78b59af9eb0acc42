//! Hooks that allocate and free memory.

use super::allocations::{self, New};
use super::contexts::{self, Context};
use super::streams;
use crate::cuda::CuResult;
use crate::cuda::HostAddr;
use crate::frameworks::pytorch;
use crate::shim::entry::call::Call;
use crate::shim::entry::driver;
use crate::shim::entry::driver::get;
use crate::shim::entry::peek;
use crate::shim::guard::slots::{Guard, Request};
use crate::shim::stack::stacks;
use crate::trace::{Attempt, Event, MemoryKind, Share};

/// An allocation by the driver in this context, which no other process can read.
pub fn unshared(context: &Context, address: u64, size: u64, kind: MemoryKind) -> New {
    let (device, context) = (context.device, context.handle);
    New { address, size, kind, device, context, share: Share::None }
}

/// Leaves an allocation to the driver.
pub fn forward(call: &Call, out: u64, size: u64, made: impl FnOnce(u64)) -> CuResult {
    let result = call.forward_output(out, made);
    call.attempts(Attempt::Allocate { size, left: peek::read(out).unwrap_or(0) });
    if result == CuResult::OUT_OF_MEMORY {
        call.session.guard.iter().for_each(|guard| guard.own_up(call, size));
    }
    result
}

/// Gives back the memory that guarding holds idle, if the device is short of `size` bytes.
pub fn make_room(call: &Call, size: u64) {
    call.session.guard.iter().for_each(|guard| guard.make_room(call, size));
}

/// Serves a request from guarded memory. What that cannot do is left to the driver, so a request
/// that the driver would refuse fails in the driver's own way.
fn guard(
    call: &Call,
    out: u64,
    request: &Request,
    by_driver: impl FnOnce() -> CuResult,
) -> CuResult {
    let guard = call.session.guard.as_ref().filter(|_| peek::read::<u64>(out).is_some());
    let Some(guard) = guard else { return by_driver() };
    match guard.allocate(call, request) {
        Ok(Some(address)) if peek::write(out, address) => CuResult::SUCCESS,
        Ok(_) => by_driver(),
        Err(shortage) => {
            let result = by_driver();
            if let Some(address) = peek::read(out).filter(|_| result.is_ok()) {
                guard.note_bare(address, request.context, shortage);
            }
            result
        }
    }
}

/// The handle must be taken now: after a fault the driver gives out no more.
fn add_shared(call: &Call, context: &Context, address: u64, size: u64, kind: MemoryKind) {
    let handle =
        driver::outside_capture(|| get(|handle| driver::cuIpcGetMemHandle(handle, address)));
    let share =
        handle.map_or(Share::None, |handle| Share::Ipc(handle.0.map(u64::to_le_bytes).concat()));
    allocations::add(call, New { share, ..unshared(context, address, size, kind) });
}

pub fn allocate(call: &Call, out: u64, size: u64) -> CuResult {
    let (context, kind) = (&contexts::current(call), MemoryKind::Device);
    let by_driver =
        || forward(call, out, size, |address| add_shared(call, context, address, size, kind));
    guard(call, out, &Request { context, size, alignment: 1, kind }, by_driver)
}

pub fn allocate_pitched(
    call: &Call,
    out: u64,
    pitch_out: u64,
    width: u64,
    height: u64,
    element: u32,
) -> CuResult {
    const TEXTURE_ALIGNMENT: u32 = 14;
    let context = &contexts::current(call);
    let by_driver = || {
        forward(call, out, width.saturating_mul(height), |address| {
            let pitch = peek::read(pitch_out).unwrap_or(width);
            add_shared(
                call,
                context,
                address,
                pitch * height,
                MemoryKind::Pitched { pitch, width },
            );
        })
    };
    if call.session.guard.is_some() && matches!(element, 4 | 8 | 16) {
        // The driver pads rows to this, which is 512 bytes on every GPU so far.
        let alignment = u64::from(contexts::attribute(context.device, TEXTURE_ALIGNMENT)).max(512);
        if let Some(pitch) = width.checked_next_multiple_of(alignment)
            && let Some(size) = pitch.checked_mul(height)
            && let Some(before) = peek::read::<u64>(pitch_out)
        {
            let kind = MemoryKind::Pitched { pitch, width };
            peek::write(pitch_out, pitch);
            return guard(call, out, &Request { context, size, alignment, kind }, || {
                peek::write(pitch_out, before);
                by_driver()
            });
        }
    }
    by_driver()
}

pub fn allocate_ordered(
    call: &Call,
    out: u64,
    size: u64,
    pool: Option<u64>,
    handle: u64,
) -> CuResult {
    let stream = streams::find(call, handle);
    let (context, kind) = (&*stream.context, MemoryKind::StreamOrdered(stream.id));
    let by_driver = || {
        forward(call, out, size, |address| {
            allocations::add(call, New { context: 0, ..unshared(context, address, size, kind) });
        })
    };
    let stands_in = |guard: &Guard| guard.stands_in_for(call, pool, context.device);
    // In a capture this makes a node of the graph, and the graph owns the memory.
    if call.session.guard.as_ref().is_some_and(stands_in) && !streams::is_capturing(call, handle) {
        return guard(call, out, &Request { context, size, alignment: 1, kind }, by_driver);
    }
    make_room(call, size);
    by_driver()
}

pub fn allocate_managed(call: &Call, out: u64, size: u64) -> CuResult {
    forward(call, out, size, |address| {
        allocations::add(
            call,
            unshared(&contexts::current(call), address, size, MemoryKind::Managed),
        );
    })
}

pub fn allocate_pinned(call: &Call, out: u64, size: u64) -> CuResult {
    forward(call, out, size, |host| add_pinned(call, host, size))
}

pub fn pin(call: &Call, host: u64, size: u64) -> CuResult {
    call.forward_then(|| add_pinned(call, host, size))
}

fn device_address(host: u64) -> u64 {
    get(|address| driver::cuMemHostGetDevicePointer_v2(address, host, 0)).unwrap_or(host)
}

fn add_pinned(call: &Call, host: u64, size: u64) {
    let new = unshared(&contexts::current(call), device_address(host), size, MemoryKind::Pinned);
    allocations::add(call, New { share: Share::Host(HostAddr(host)), ..new });
}

/// The driver reuses these handles, so there are never more than were once alive together.
pub fn create_texture(call: &Call, out: u64) -> CuResult {
    call.forward_output(out, |handle| {
        let state = &mut *call.state();
        if state.allocations.textures.insert(handle) {
            state.log.put(call.thread(), Event::Texture(handle));
        }
    })
}

pub fn unpin(call: &Call, host: u64) -> CuResult {
    forward_free(call, device_address(host))
}

pub fn free(call: &Call, address: u64) -> CuResult {
    let Some(guard) = &call.session.guard else { return forward_free(call, address) };
    let result = guard.free(call, address, None).unwrap_or_else(|| forward_free(call, address));
    // PyTorch's pool, which is switched off, would have taken the memory back without a word. An
    // error reaches a destructor, and aborts a program that could have handled the fault.
    if result.is_fault() && stacks::loaded(call.session).includes(pytorch::ALLOCATOR_LIBRARY) {
        call.session.report_fault(|| call.here(), Some(call.name()), result);
        return CuResult::SUCCESS;
    }
    result
}

/// Leaves a free to the driver.
pub fn forward_free(call: &Call, address: u64) -> CuResult {
    call.session.await_report();
    call.attempts(Attempt::Free { address });
    let live = allocations::find(call, address);
    call.forward_then(|| allocations::remove(call, live, None))
}

pub fn free_ordered(call: &Call, address: u64, handle: u64) -> CuResult {
    let stream = streams::find(call, handle);
    let guarded =
        call.session.guard.as_ref().and_then(|guard| guard.free(call, address, Some(&stream)));
    guarded.unwrap_or_else(|| {
        call.session.await_report();
        call.attempts(Attempt::Free { address });
        // Memory that a graph frees comes back each time that the graph runs.
        let live =
            allocations::find(call, address).filter(|_| !streams::is_capturing(call, handle));
        call.forward_then(|| allocations::remove(call, live, Some(stream.id)))
    })
}

//! Hooks for the program's own use of the virtual memory API.

use std::sync::Arc;

use super::{guarded, memory};
use crate::cuda::structs::{FILE_DESCRIPTOR, MemoryProperties};
use crate::cuda::{CuResult, DeviceAddr};
use crate::shim::session::call::Call;
use crate::shim::sys::driver::{self, get};
use crate::shim::sys::peek;
use crate::shim::tables::allocations::NewAllocation;
use crate::shim::tables::mappings::PhysicalMemory;
use crate::shim::tracking::allocations;
use crate::trace::{MemoryKind, Share};

pub fn create(call: &Call, out: u64, size: u64, properties: u64, flags: u64) -> CuResult {
    let asked = peek::read::<MemoryProperties>(properties).unwrap_or_default();
    let add = |handle, is_exportable: bool| {
        if let Some(device) = asked.location.device() {
            let exported =
                is_exportable.then(|| allocations::export(call, handle, size, false)).flatten();
            let physical = Arc::new(PhysicalMemory { device, exported });
            call.state().mappings.handles.entry(handle).or_default().push(physical);
        }
    };
    memory::make_room(call, size);
    let exportable = MemoryProperties { handle_types: FILE_DESCRIPTOR, ..asked };
    if asked.handle_types == 0
        && asked.location.device().is_some()
        && peek::read::<u64>(out).is_some()
        && let Ok(handle) = get(|handle| driver::cuMemCreate(handle, size, &exportable, flags))
    {
        peek::write(out, handle);
        add(handle, true);
        return CuResult::SUCCESS;
    }
    memory::forward(call, out, size, |handle| {
        add(handle, asked.handle_types & FILE_DESCRIPTOR != 0)
    })
}

pub fn retain(call: &Call, out: u64, address: DeviceAddr) -> CuResult {
    // Libraries ask this to learn how a buffer was allocated, and would map a whole slot.
    call.may_fail();
    if guarded::buffer_at(call, address).is_some() {
        return CuResult::INVALID_VALUE;
    }
    call.forward_output(out, |handle| {
        let state = &mut *call.state();
        let table = &mut state.mappings;
        if let Some(physical) =
            state.allocations.at(address).and_then(|at| table.mapped.get(&at.address))
        {
            table.handles.entry(handle).or_default().push(physical.clone());
        }
    })
}

pub fn release(call: &Call, handle: u64) -> CuResult {
    call.session.await_report();
    let _reference = {
        let handles = &mut call.state().mappings.handles;
        let reference = handles.get_mut(&handle).and_then(Vec::pop);
        if handles.get(&handle).is_some_and(Vec::is_empty) {
            handles.remove(&handle);
        }
        reference
    };
    call.forward()
}

pub fn map(call: &Call, address: DeviceAddr, size: u64, offset: u64, handle: u64) -> CuResult {
    call.forward_then(|| {
        let known = call.state().mappings.handles.get(&handle).and_then(|all| all.first().cloned());
        let physical = known.unwrap_or_else(|| {
            Arc::new(PhysicalMemory { device: call.context().device, exported: None })
        });
        let share =
            physical.exported.as_ref().map_or(Share::None, |exported| exported.share(offset));
        let (kind, device) = (MemoryKind::Mapped, physical.device);
        allocations::add(call, NewAllocation { address, size, kind, device, context: 0, share });
        let _replaced = call.state().mappings.mapped.insert(address, physical);
    })
}

pub fn unmap(call: &Call, address: DeviceAddr, size: u64) -> CuResult {
    call.session.await_report();
    let mappings = call.state().allocations.starting_in(address.range(size));
    call.forward_then(|| {
        for mapping in mappings {
            allocations::remove(call, [mapping], None);
            // Dropped with the state unlocked, since that may wait for the supervisor.
            let _physical = call.state().mappings.mapped.remove(&mapping.address);
        }
    })
}

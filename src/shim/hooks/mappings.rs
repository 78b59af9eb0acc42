//! Hooks for the program's own use of the virtual memory API.
//!
//! Physical memory lives while it has a handle or a mapping. The supervisor's descriptor for it
//! must go with the last of those, so each of them holds the `Readable`.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::allocations::{self, New};
use super::{contexts, memory};
use crate::cuda::CuResult;
use crate::cuda::structs::{FILE_DESCRIPTOR, MemoryProperties};
use crate::shim::entry::call::Call;
use crate::shim::entry::driver;
use crate::shim::entry::driver::get;
use crate::shim::entry::peek;
use crate::shim::guard::guarded;
use crate::shim::guard::physical::Readable;
use crate::trace::{MemoryKind, Share};

struct Physical {
    device: u32,
    kept: Option<Readable>,
}

#[derive(Default)]
pub struct Table {
    /// One entry for each reference that the program has to a handle.
    handles: HashMap<u64, Vec<Arc<Physical>>>,
    mapped: BTreeMap<u64, Arc<Physical>>,
}

pub fn create(call: &Call, out: u64, size: u64, properties: u64, flags: u64) -> CuResult {
    let asked = peek::read::<MemoryProperties>(properties).unwrap_or_default();
    let add = |handle, is_exportable: bool| {
        if let Some(device) = asked.location.device() {
            let kept = is_exportable.then(|| Readable::new(call, handle, size, false)).flatten();
            let physical = Arc::new(Physical { device, kept });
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

pub fn retain(call: &Call, out: u64, address: u64) -> CuResult {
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

pub fn map(call: &Call, address: u64, size: u64, offset: u64, handle: u64) -> CuResult {
    call.forward_then(|| {
        let known = call.state().mappings.handles.get(&handle).and_then(|all| all.first().cloned());
        let physical = known.unwrap_or_else(|| {
            Arc::new(Physical { device: contexts::current(call).device, kept: None })
        });
        let share = physical.kept.as_ref().map_or(Share::None, |kept| kept.share(offset));
        let (kind, device) = (MemoryKind::Mapped, physical.device);
        allocations::add(call, New { address, size, kind, device, context: 0, share });
        let _replaced = call.state().mappings.mapped.insert(address, physical);
    })
}

pub fn unmap(call: &Call, address: u64, size: u64) -> CuResult {
    call.session.await_report();
    let mappings = call.state().allocations.starting_in(address..address.saturating_add(size));
    call.forward_then(|| {
        for mapping in mappings {
            allocations::remove(call, [mapping], None);
            // Dropped with the state unlocked, since that may wait for the supervisor.
            let _physical = call.state().mappings.mapped.remove(&mapping.address);
        }
    })
}

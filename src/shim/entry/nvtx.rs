//! Takes NVTX's memory calls, with which a program describes its own pool.
//!
//! NVTX's headers load the library that `NVTX_INJECTION64_PATH` names, and let it fill a table of
//! functions. The offsets below are those of version 1 of the structs in `nvToolsExtMem.h`. The handle
//! of a heap or a region is its address.
#![allow(unsafe_code)]

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::cuda::DeviceAddr;
use crate::shim::recording::stop::is_stopped;
use crate::shim::session::process::Session;
use crate::shim::session::thread::ThreadState;
use crate::shim::stack::unwind;
use crate::shim::sys::peek;
use crate::shim::sys::sync::lock;
use crate::trace::{Annotation, Event};

const MEMORY_MODULE: u16 = 1;
const SUB_ALLOCATOR: u32 = 1;
const VIRTUAL_ADDRESS: u32 = 1;
/// A larger count is no count.
const MOST_IN_A_BATCH: u64 = 1 << 20;

type Callback = extern "C" fn(domain: u64, argument: u64) -> u64;

/// In the order of NVTX's table.
const CALLBACKS: [Callback; 6] = [
    register_heap,
    unregister_heap,
    reset_heap,
    register_regions,
    resize_regions,
    unregister_regions,
];

/// `module` is an `nvtxExtModuleInfo_t`. Returns 0 for a module that is not served.
#[unsafe(export_name = "InitializeInjectionNvtxExtension")]
extern "C" fn initialize(module: u64) -> i32 {
    let fill = || {
        (peek::read::<u16>(module + 4)? == MEMORY_MODULE).then_some(())?;
        let segment = peek::read::<u64>(module + 16)?;
        let (count, slots) = (peek::read::<u64>(segment + 8)?, peek::read::<u64>(segment + 16)?);
        let mut all = CALLBACKS.iter().zip(0..count);
        all.all(|(callback, slot)| peek::write(slots + 8 * slot, *callback as usize as u64))
            .then_some(())
    };
    fill().is_some().into()
}

fn record(annotations: impl IntoIterator<Item = Annotation>) {
    let Some(session) = Session::current().filter(|_| !is_stopped()) else { return };
    _ = catch_unwind(AssertUnwindSafe(|| {
        let mut thread = ThreadState::take(session);
        let by = thread.caller_at(unwind::registers());
        thread.put_back();
        let log = &mut lock(&session.state).log;
        annotations.into_iter().for_each(|it| _ = log.put(by, Event::Annotation(it)));
    }));
}

/// An `nvtxMemVirtualRangeDesc_t`.
fn range(at: u64) -> Option<(DeviceAddr, u64)> {
    Some((peek::read(at.wrapping_add(8))?, peek::read(at)?))
}

/// The address of each element of a batch, given where its count, its stride and its array are listed.
fn elements(listed: u64) -> impl Iterator<Item = u64> {
    let [count, stride, first] = [0, 8, 16].map(|offset| peek::word(listed.wrapping_add(offset)));
    (0..count.min(MOST_IN_A_BATCH)).map(move |n| first.wrapping_add(n.wrapping_mul(stride)))
}

fn is(at: u64, wanted: u32) -> bool {
    peek::read(at) == Some(wanted)
}

extern "C" fn register_heap(_: u64, heap: u64) -> u64 {
    let is_pool = is(heap + 8, SUB_ALLOCATOR) && is(heap + 12, VIRTUAL_ADDRESS);
    let found = is_pool.then(|| range(peek::word(heap + 24))).flatten();
    record(found.map(|(address, size)| Annotation::Heap { address, size }));
    found.map_or(0, |(address, _)| address.0)
}

extern "C" fn unregister_heap(_: u64, heap: u64) -> u64 {
    record([Annotation::Reset { heap: DeviceAddr(heap), stays: false }]);
    0
}

extern "C" fn reset_heap(_: u64, heap: u64) -> u64 {
    record([Annotation::Reset { heap: DeviceAddr(heap), stays: true }]);
    0
}

extern "C" fn register_regions(_: u64, batch: u64) -> u64 {
    let regions = Vec::from_iter(
        elements(batch + 16).map_while(range).filter(|_| is(batch + 4, VIRTUAL_ADDRESS)),
    );
    let handles = peek::word(batch + 40);
    for ((address, _), n) in regions.iter().zip(0..).filter(|_| handles != 0) {
        peek::write(handles.wrapping_add(8 * n), *address);
    }
    record(regions.into_iter().map(|(address, size)| Annotation::Region { address, size }));
    0
}

extern "C" fn resize_regions(_: u64, batch: u64) -> u64 {
    let regions = elements(batch + 8).map_while(range).filter(|_| is(batch + 4, VIRTUAL_ADDRESS));
    record(regions.map(|(address, size)| Annotation::Resized { address, size }));
    0
}

extern "C" fn unregister_regions(_: u64, batch: u64) -> u64 {
    record(elements(batch + 8).map_while(peek::read).map(|address| Annotation::Freed { address }));
    0
}

//! Hooks that make a guarded buffer answer as one from the driver's allocator would.

use crate::cuda::structs::{Access, PoolProperties, RESIDENT};
use crate::cuda::{CuResult, DeviceAddr};
use crate::shim::session::call::Call;
use crate::shim::sys::sync::lock;
use crate::shim::sys::{driver, peek};
use crate::shim::tables::guard::slot::PeerGrant;
use crate::shim::tables::guard::slots::GuardedBuffer;

pub fn buffer_at(call: &Call, address: DeviceAddr) -> Option<GuardedBuffer> {
    lock(&call.session.guard.as_ref()?.table).buffer_at(address).map(|(buffer, _)| *buffer)
}

/// Programs ask these questions to learn what kind of pointer they have.
fn ask(call: &Call, address: DeviceAddr, correct: impl FnOnce(GuardedBuffer)) -> CuResult {
    call.may_fail();
    call.forward_then(|| buffer_at(call, address).map_or((), correct))
}

pub fn address_range(call: &Call, start: u64, size: u64, address: DeviceAddr) -> CuResult {
    ask(call, address, |buffer| {
        peek::write(start, buffer.address);
        peek::write(size, buffer.size);
    })
}

pub fn attribute(call: &Call, out: u64, attribute: u32, address: DeviceAddr) -> CuResult {
    ask(call, address, |buffer| correct(out, attribute, buffer))
}

pub fn attributes(
    call: &Call,
    count: u32,
    attributes: u64,
    outs: u64,
    address: DeviceAddr,
) -> CuResult {
    ask(call, address, |buffer| {
        for index in 0..count.into() {
            if let Some((out, attribute)) =
                peek::element(outs, index).zip(peek::element(attributes, index))
            {
                correct(out, attribute, buffer);
            }
        }
    })
}

fn correct(out: u64, attribute: u32, buffer: GuardedBuffer) {
    const CONTEXT: u32 = 1;
    const BUFFER_ID: u32 = 7;
    const IS_IPC_CAPABLE: u32 = 10;
    const RANGE_START: u32 = 11;
    const RANGE_SIZE: u32 = 12;
    match attribute {
        CONTEXT => peek::write(out, buffer.context),
        // Clear of the driver's own, which count up from 1.
        BUFFER_ID => peek::write(out, 1 << 62 | buffer.id.0),
        // The driver has written a zero, of whatever width it uses.
        IS_IPC_CAPABLE => peek::write(out, 1u8),
        RANGE_START => peek::write(out, buffer.address),
        RANGE_SIZE => peek::write(out, buffer.size),
        _ => true,
    };
}

/// The one attribute that can be set, synchronous copies, is refused for mapped memory.
pub fn set_attribute(call: &Call, address: DeviceAddr) -> CuResult {
    match call.forward() {
        CuResult::NOT_SUPPORTED if buffer_at(call, address).is_some() => CuResult::SUCCESS,
        result => result,
    }
}

/// Peer access covers the driver's allocations, but each mapping needs a grant of its own.
fn grant_peers(call: &Call, owner: u32, user: u32) {
    let Some(guard) = call.session.guard.as_ref().filter(|_| owner != user) else { return };
    let grants = lock(&guard.table).grant_peers(owner, user);
    grants.into_iter().for_each(PeerGrant::apply);
}

pub fn enable_peer(call: &Call, peer: u64) -> CuResult {
    call.forward_then(|| grant_peers(call, call.find_context(peer).device, call.context().device))
}

pub fn create_pool(call: &Call, out: u64, properties: u64) -> CuResult {
    call.forward_output(out, |pool| {
        if let Some(guard) = &call.session.guard {
            let plain = peek::read::<PoolProperties>(properties).filter(|asked| {
                asked.kind == RESIDENT && asked.handle_types == 0 && asked.limit == 0
            });
            lock(&guard.table).pools.insert(pool, plain.and_then(|asked| asked.location.device()));
        }
    })
}

/// Slots do not remember their pool, so a device let into one pool may use every slot that it can.
pub fn share_pool(call: &Call, access: u64, count: u64) -> CuResult {
    call.forward_then(|| {
        let asked = (0..count).map_while(|index| peek::element::<Access>(access, index));
        for user in
            asked.filter(|asked| asked.flags != 0).filter_map(|asked| asked.location.device())
        {
            let owners = driver::get(driver::cuDeviceGetCount).unwrap_or(0);
            (0..owners).for_each(|owner| grant_peers(call, owner, user));
        }
    })
}

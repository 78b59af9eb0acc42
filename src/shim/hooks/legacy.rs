//! Hooks for the legacy launcher, which builds a launch up in the function itself, call by call.

use super::launches;
use crate::cuda::{CuResult, Dim3, Shape};
use crate::shim::session::call::Call;
use crate::shim::sys::peek;
use crate::shim::tables::legacy::LegacyLaunch;
use crate::shim::tracking::kernels::{self, LARGEST_BUFFER};
use crate::trace::{KernelCall, Packing, ParamWrite, Span};

/// What was meant for a handle that is no kernel's is kept too: it shows what the launch would be.
fn change(call: &Call, function: u64, change: impl FnOnce(&mut LegacyLaunch)) -> CuResult {
    let result = call.forward();
    let state = &mut *call.state();
    if result.is_ok() || !state.kernels.knows(function) {
        change(state.legacy.by_function.entry(function).or_default());
    }
    result
}

pub fn set(call: &Call, function: u64, offset: u32, bytes: &[u8]) -> CuResult {
    let span = Span { offset, size: bytes.len() as u32 };
    if offset.saturating_add(span.size) > LARGEST_BUFFER {
        return call.forward();
    }
    let write = ParamWrite { span, stack: call.caller().stack };
    change(call, function, |pending| pending.write(write, bytes))
}

pub fn set_bytes(call: &Call, function: u64, offset: u32, address: u64, size: u32) -> CuResult {
    match (size <= LARGEST_BUFFER).then(|| peek::bytes(address, size.into())).flatten() {
        Some(bytes) => set(call, function, offset, &bytes),
        None => call.forward(),
    }
}

pub fn set_size(call: &Call, function: u64, size: u32) -> CuResult {
    change(call, function, |pending| pending.size = size.min(LARGEST_BUFFER))
}

pub fn set_block(call: &Call, function: u64, x: u32, y: u32, z: u32) -> CuResult {
    change(call, function, |pending| pending.block = Some(Dim3::new(x, y, z)))
}

pub fn set_shared(call: &Call, function: u64, size: u32) -> CuResult {
    change(call, function, |pending| pending.shared = size)
}

pub fn launch(call: &Call, function: u64, x: u32, y: u32, stream: u64) -> CuResult {
    let (known, kernel) = kernels::find_on_record(call, function);
    let pending = call.state().legacy.by_function.get(&function).cloned().unwrap_or_default();
    let LegacyLaunch { block, shared, size, bytes: mut buffer, writes } = pending;
    buffer.resize(size as usize, 0);
    let shape =
        Shape { grid: Dim3::new(x, y, 1), block: block.unwrap_or(Dim3::new(1, 1, 1)), shared };
    let packing = Packing::Legacy(writes);
    let gathered = KernelCall { kernel, shape, buffer, packing, attributes: Vec::new() };
    call.launching(|thread| launches::submit(call, &mut thread.recorder, stream, &known, &gathered))
}

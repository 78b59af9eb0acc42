//! Hooks for the legacy launcher, which builds a launch up in the function itself, call by call.

use std::collections::HashMap;

use super::kernels::{self, LARGEST_BUFFER};
use super::launches;
use crate::cuda::{CuResult, Dim3, Shape};
use crate::shim::entry::call::Call;
use crate::shim::entry::peek;
use crate::trace::{KernelCall, Packing, ParamWrite, Span};

#[derive(Default)]
pub struct Table(HashMap<u64, Pending>);

#[derive(Clone, Default)]
struct Pending {
    block: Option<Dim3>,
    shared: u32,
    size: u32,
    bytes: Vec<u8>,
    writes: Vec<ParamWrite>,
}

impl Table {
    pub fn forget(&mut self, function: u64) {
        self.0.remove(&function);
    }
}

impl Pending {
    fn write(&mut self, write: ParamWrite, bytes: &[u8]) {
        let range = |span: Span| span.offset as usize..(span.offset + span.size) as usize;
        self.bytes.resize(self.bytes.len().max(range(write.span).end), 0);
        self.bytes[range(write.span)].copy_from_slice(bytes);
        self.writes.push(write);
        // From the newest back, keep the writes that have a byte which no later one covers.
        let mut covered = vec![false; self.bytes.len()];
        self.writes.reverse();
        self.writes.retain(|write| {
            let stands = covered[range(write.span)].contains(&false);
            covered[range(write.span)].fill(true);
            stands
        });
        self.writes.reverse();
    }
}

/// What was meant for a handle that is no kernel's is kept too: it shows what the launch would be.
fn change(call: &Call, function: u64, change: impl FnOnce(&mut Pending)) -> CuResult {
    let result = call.forward();
    let state = &mut *call.state();
    if result.is_ok() || !state.kernels.knows(function) {
        change(state.legacy.0.entry(function).or_default());
    }
    result
}

pub fn set(call: &Call, function: u64, offset: u32, bytes: &[u8]) -> CuResult {
    let span = Span { offset, size: bytes.len() as u32 };
    if offset.saturating_add(span.size) > LARGEST_BUFFER {
        return call.forward();
    }
    let write = ParamWrite { span, stack: call.here().stack };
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
    let kernel = kernels::find(call, function).on_record(call, function);
    let pending = call.state().legacy.0.get(&function).cloned().unwrap_or_default();
    let Pending { block, shared, size, bytes: mut buffer, writes } = pending;
    buffer.resize(size as usize, 0);
    let shape =
        Shape { grid: Dim3::new(x, y, 1), block: block.unwrap_or(Dim3::new(1, 1, 1)), shared };
    let packing = Packing::Legacy(writes);
    let gathered = KernelCall { kernel, shape, buffer, packing, attributes: Vec::new() };
    launches::submit(call, stream, &kernels::find(call, function), gathered)
}

//! Hooks for kernel launches, which gather each parameter buffer as the kernel will receive it.

use std::mem::take;

use super::kernels::{self, Function, LARGEST_BUFFER};
use super::streams::{self, Manner};
use super::{graphs, order};
use crate::cuda::structs::{Attribute, Dimensions, KernelNode, LaunchConfig};
use crate::cuda::structs::{
    COMPLETION_EVENT, COOPERATIVE, PROGRAMMATIC_EVENT, PROGRAMMATIC_SERIALIZATION,
};
use crate::cuda::{CuResult, Dim3, Shape};
use crate::shim::entry::call::Call;
use crate::shim::entry::peek;
use crate::shim::guard::stale::Stale;
use crate::trace::{Event, KernelCall, Launch, LaunchAttribute, LaunchId, Packing, Span};

/// More attributes, or keys in `extra`, than this are junk.
const LONGEST_LIST: u64 = 64;

pub fn kernel(
    call: &Call,
    function: u64,
    dimensions: Dimensions,
    stream: u64,
    slots: u64,
    extra: u64,
) -> CuResult {
    launch(call, stream, KernelNode { function, dimensions, slots, extra }, Vec::new())
}

pub fn cooperative(
    call: &Call,
    function: u64,
    dimensions: Dimensions,
    stream: u64,
    slots: u64,
) -> CuResult {
    let attribute = LaunchAttribute { id: COOPERATIVE, value: 1u32.to_le_bytes().into() };
    launch(call, stream, KernelNode { function, dimensions, slots, extra: 0 }, vec![attribute])
}

pub fn configured(call: &Call, config: u64, function: u64, slots: u64, extra: u64) -> CuResult {
    let Some(config) = peek::read::<LaunchConfig>(config) else { return call.forward() };
    let given = (0..LONGEST_LIST.min(config.count.into()))
        .map_while(|index| peek::element::<Attribute>(config.attributes, index));
    let (mut attributes, mut count) = (take(&mut call.kept().attributes), 0);
    for attribute in given.filter(|attribute| attribute.id != 0) {
        if matches!(attribute.id, PROGRAMMATIC_EVENT | COMPLETION_EVENT) {
            order::forget(
                call,
                attribute.value.first_chunk().copied().map_or(0, u64::from_le_bytes),
            );
        }
        count += 1;
        if attributes.len() < count {
            attributes.push(LaunchAttribute { id: 0, value: Vec::new() });
        }
        attributes[count - 1].id = attribute.id;
        attribute.member().clone_into(&mut attributes[count - 1].value);
    }
    attributes.truncate(count);
    let node = KernelNode { function, dimensions: config.dimensions, slots, extra };
    launch(call, config.stream, node, attributes)
}

fn launch(
    call: &Call,
    stream: u64,
    node: KernelNode,
    attributes: Vec<LaunchAttribute>,
) -> CuResult {
    let function = &kernels::find(call, node.function);
    let gathered = KernelCall { attributes, ..gather_for(call, function, &node) };
    submit(call, stream, function, gathered)
}

/// Records and makes a launch, or notes where it was captured.
pub fn submit(call: &Call, stream: u64, function: &Function, gathered: KernelCall) -> CuResult {
    if streams::is_capturing(call, stream) {
        graphs::note_origin(call, function, &gathered);
        return call.forward();
    }
    if call.is_first_try() {
        return call.forward();
    }
    if let Some(guard) = &call.session.guard {
        let mut stale = Stale::default();
        stale.search(guard, function, &gathered.buffer);
        stale.unmap(call, guard);
    }
    let is_set = |attribute: &LaunchAttribute| attribute.value.iter().any(|&byte| byte != 0);
    let manner = Manner {
        dependent: (gathered.attributes.iter())
            .any(|attribute| attribute.id == PROGRAMMATIC_SERIALIZATION && is_set(attribute)),
        doomed: matches!(gathered.packing, Packing::BadSlot { .. }),
        captured: call.session.snapshots.as_ref().filter(|chosen| chosen.wants(call, function)),
    };
    call.here_with(gathered.kernel.0.into());
    let stream = streams::find(call, stream);
    streams::launch(call, &stream, manner, |state, marked| {
        state.launches += 1;
        let id = LaunchId(state.launches);
        Event::Launch(Launch { id, stream: stream.id, call: gathered, marked })
    })
}

/// Reads all of a launch but its attributes.
pub fn gather(call: &Call, node: &KernelNode) -> KernelCall {
    gather_for(call, &kernels::find(call, node.function), node)
}

fn gather_for(call: &Call, function: &Function, node: &KernelNode) -> KernelCall {
    let kernel = function.on_record(call, node.function);
    let mut buffer = take(&mut call.kept().buffer);
    buffer.clear();
    let packing = match (node.slots, node.extra) {
        (0, extra @ 1..) => {
            let (address, size) = packed(extra).unwrap_or_default();
            buffer.resize(size.min(LARGEST_BUFFER.into()) as usize, 0);
            if !peek::fill(&mut buffer, address) {
                buffer.clear();
            }
            Packing::Extra
        }
        (slots, _) => from_slots(&mut buffer, slots, function.layout()),
    };
    let [gx, gy, gz, bx, by, bz, shared] = node.dimensions;
    let shape = Shape { grid: Dim3::new(gx, gy, gz), block: Dim3::new(bx, by, bz), shared };
    KernelCall { kernel, shape, buffer, packing, attributes: Vec::new() }
}

fn from_slots(buffer: &mut Vec<u8>, slots: u64, layout: &[Span]) -> Packing {
    let size = layout.iter().map(|span| span.offset + span.size).max().unwrap_or(0);
    buffer.resize(size as usize, 0);
    for (parameter, span) in (0..).zip(layout) {
        let slot = peek::element(slots, u64::from(parameter)).unwrap_or(0);
        let bytes = &mut buffer[span.range()];
        if !bytes.is_empty() && !peek::fill(bytes, slot) {
            bytes.fill(0);
            return Packing::BadSlot { parameter, slot };
        }
    }
    Packing::Slots
}

/// `extra` is a list of keys, each followed by its value. Gives the buffer's address and size.
fn packed(extra: u64) -> Option<(u64, u64)> {
    const END: u64 = 0;
    const BUFFER: u64 = 1;
    const SIZE: u64 = 2;
    let (mut buffer, mut size) = (0, 0);
    for index in (0..LONGEST_LIST).step_by(2) {
        match peek::element(extra, index)? {
            END => break,
            BUFFER => buffer = peek::element(extra, index + 1)?,
            SIZE => size = peek::read::<u64>(peek::element(extra, index + 1)?)?,
            _ => {}
        }
    }
    Some((buffer, size))
}

//! Hooks for kernel launches, which gather each parameter buffer as the kernel will receive it.

use super::call::Call;
use super::kernels::{self, LARGEST_BUFFER};
use super::stale::Stale;
use super::streams::{self, Manner};
use super::{graphs, peek};
use crate::cuda::structs::{Attribute, Dimensions, KernelNode, LaunchConfig};
use crate::cuda::structs::{COOPERATIVE, PROGRAMMATIC_SERIALIZATION};
use crate::cuda::{CuResult, Dim3, Shape};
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
    let attributes = (0..LONGEST_LIST.min(config.count.into()))
        .map_while(|index| peek::element::<Attribute>(config.attributes, index))
        .filter(|attribute| attribute.id != 0)
        .map(|attribute| LaunchAttribute { id: attribute.id, value: attribute.member().to_vec() });
    let node = KernelNode { function, dimensions: config.dimensions, slots, extra };
    launch(call, config.stream, node, attributes.collect())
}

fn launch(
    call: &Call,
    stream: u64,
    node: KernelNode,
    attributes: Vec<LaunchAttribute>,
) -> CuResult {
    let gathered = KernelCall { attributes, ..gather(call, &node) };
    submit(call, stream, node.function, gathered)
}

/// Records and makes a launch, or notes where it was captured.
pub fn submit(call: &Call, stream: u64, function: u64, gathered: KernelCall) -> CuResult {
    if streams::is_capturing(call, stream) {
        graphs::note_origin(call, function, &gathered);
        return call.forward();
    }
    if call.is_first_try() {
        return call.forward();
    }
    if let Some(guard) = &call.session.guard {
        let mut stale = Stale::default();
        stale.search(guard, &kernels::find(call, function), &gathered.buffer);
        stale.unmap(call, guard);
    }
    let is_set = |attribute: &LaunchAttribute| attribute.value.iter().any(|&byte| byte != 0);
    let manner = Manner {
        dependent: (gathered.attributes.iter())
            .any(|attribute| attribute.id == PROGRAMMATIC_SERIALIZATION && is_set(attribute)),
        doomed: matches!(gathered.packing, Packing::BadSlot { .. }),
        captured: call.session.snapshots.as_ref().filter(|chosen| chosen.wants(call, function)),
    };
    let stream = streams::find(call, stream);
    streams::launch(call, &stream, manner, |state, marked| {
        state.launches += 1;
        let id = LaunchId(state.launches);
        Event::Launch(Launch { id, stream: stream.id, call: gathered, marked })
    })
}

/// Reads all of a launch but its attributes.
pub fn gather(call: &Call, node: &KernelNode) -> KernelCall {
    let function = kernels::find(call, node.function);
    let kernel = function.on_record(call, node.function);
    let (buffer, packing) = match (node.slots, node.extra) {
        (0, extra @ 1..) => (packed(extra).unwrap_or_default(), Packing::Extra),
        (slots, _) => from_slots(slots, function.layout()),
    };
    let [gx, gy, gz, bx, by, bz, shared] = node.dimensions;
    let shape = Shape { grid: Dim3::new(gx, gy, gz), block: Dim3::new(bx, by, bz), shared };
    KernelCall { kernel, shape, buffer, packing, attributes: Vec::new() }
}

fn from_slots(slots: u64, layout: &[Span]) -> (Vec<u8>, Packing) {
    let size = layout.iter().map(|span| span.offset + span.size).max().unwrap_or(0);
    let mut buffer = vec![0; size as usize];
    for (parameter, span) in (0..).zip(layout) {
        let slot = peek::element(slots, u64::from(parameter)).unwrap_or(0);
        let bytes = &mut buffer[span.offset as usize..][..span.size as usize];
        if !bytes.is_empty() && !peek::fill(bytes, slot) {
            bytes.fill(0);
            return (buffer, Packing::BadSlot { parameter, slot });
        }
    }
    (buffer, Packing::Slots)
}

/// `extra` is a list of keys, each followed by its value.
fn packed(extra: u64) -> Option<Vec<u8>> {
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
    peek::bytes(buffer, size.min(LARGEST_BUFFER.into()))
}

//! Hooks for kernel launches.

use std::mem::take;

use super::submit::{self, LaunchOptions};
use crate::cuda::CuResult;
use crate::cuda::structs::{
    Attribute, COMPLETION_EVENT, COOPERATIVE, Dimensions, KernelNode, LaunchConfig,
    PROGRAMMATIC_EVENT, PROGRAMMATIC_SERIALIZATION,
};
use crate::shim::guard::scan::ArgumentScan;
use crate::shim::session::call::Call;
use crate::shim::sys::peek;
use crate::shim::tables::kernels::Function;
use crate::shim::tracking::arguments::{self, LONGEST_LIST};
use crate::shim::tracking::{host_types, kernels, node_stacks, ordering, streams};
use crate::trace::{Event, KernelCall, Launch, LaunchAttribute, LaunchId, Packing};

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
    let (mut attributes, mut count) = (take(&mut call.thread_state().attributes), 0);
    for attribute in given.filter(|attribute| attribute.id != 0) {
        if matches!(attribute.id, PROGRAMMATIC_EVENT | COMPLETION_EVENT) {
            ordering::forget_event(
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
    let gathered = KernelCall { attributes, ..arguments::gather_for(call, function, &node) };
    host_types::note(call, function, &node, gathered.kernel);
    submit(call, stream, function, gathered)
}

/// Records and makes a launch, or notes where it was captured.
pub fn submit(call: &Call, stream: u64, function: &Function, gathered: KernelCall) -> CuResult {
    if streams::is_capturing(call, stream) {
        node_stacks::note(call, function, &gathered);
        return call.forward();
    }
    if call.is_first_try() {
        return call.forward();
    }
    if let Some(guard) = &call.session.guard {
        let mut scan = ArgumentScan::default();
        scan.search(guard, function, &gathered.buffer);
        scan.unmap(call, guard);
    }
    let is_set = |attribute: &LaunchAttribute| attribute.value.iter().any(|&byte| byte != 0);
    let options = LaunchOptions {
        dependent: (gathered.attributes.iter())
            .any(|attribute| attribute.id == PROGRAMMATIC_SERIALIZATION && is_set(attribute)),
        has_bad_slot: matches!(gathered.packing, Packing::BadSlot { .. }),
        captured: call.session.snapshots.as_ref().filter(|chosen| chosen.wants(call, function)),
        sampled: call
            .session
            .guard
            .as_ref()
            .and_then(|it| it.choose_launch(call, function, &gathered)),
    };
    call.caller_with_hint(gathered.kernel.0.into());
    let stream = streams::find(call, stream);
    submit::launch(call, &stream, options, |state, marked| {
        state.launches += 1;
        let id = LaunchId(state.launches);
        Event::Launch(Launch { id, stream: stream.id, call: gathered, marked })
    })
}

//! Hooks for kernel launches.

use super::submit::{self, LaunchOptions, Work};
use crate::cuda::CuResult;
use crate::cuda::structs::{
    Attribute, COMPLETION_EVENT, COOPERATIVE, Dimensions, KernelNode, LaunchConfig,
    PROGRAMMATIC_EVENT, PROGRAMMATIC_SERIALIZATION,
};
use crate::shim::guard::scan::ArgumentScan;
use crate::shim::session::call::Call;
use crate::shim::session::launching::{LaunchRecorder, Launching};
use crate::shim::session::process::Session;
use crate::shim::sys::peek;
use crate::shim::tables::kernels::Function;
use crate::shim::tracking::arguments::{self, LONGEST_LIST};
use crate::shim::tracking::{host_types, kernels, node_stacks, ordering, streams};
use crate::trace::{KernelCall, LaunchAttribute, Packing, prefetch};

pub fn kernel(
    call: &Call,
    function: u64,
    dimensions: Dimensions,
    stream: u64,
    slots: u64,
    extra: u64,
) -> CuResult {
    launch(call, stream, KernelNode { function, dimensions, slots, extra }, &mut std::iter::empty())
}

pub fn cooperative(
    call: &Call,
    function: u64,
    dimensions: Dimensions,
    stream: u64,
    slots: u64,
) -> CuResult {
    let mut attribute = Attribute { id: COOPERATIVE, padding: 0, value: [0; 64] };
    attribute.value[0] = 1;
    let node = KernelNode { function, dimensions, slots, extra: 0 };
    launch(call, stream, node, &mut [attribute].into_iter())
}

pub fn configured(call: &Call, config: u64, function: u64, slots: u64, extra: u64) -> CuResult {
    let Some(config) = peek::read::<LaunchConfig>(config) else { return call.forward() };
    let given = (0..LONGEST_LIST.min(config.count.into()))
        .map_while(|index| peek::element::<Attribute>(config.attributes, index));
    let node = KernelNode { function, dimensions: config.dimensions, slots, extra };
    launch(call, config.stream, node, &mut given.filter(|attribute| attribute.id != 0))
}

fn launch(
    call: &Call,
    stream: u64,
    node: KernelNode,
    attributes: &mut dyn Iterator<Item = Attribute>,
) -> CuResult {
    call.launching(|Launching { kernels: recent, gathered, spare_attributes, recorder }| {
        if !gathered.attributes.is_empty() {
            spare_attributes.append(&mut gathered.attributes);
        }
        for attribute in attributes {
            gathered.attributes.push(read_attribute(call, &attribute, spare_attributes.pop()));
        }
        let kernel = recent.get_or(node.function, || kernels::find_on_record(call, node.function));
        prefetch(&kernel.layout);
        call.caller_with_hint(node.function);
        arguments::gather_into(gathered, kernel.id, (&kernel.layout, kernel.size), &node);
        if call.session.guard.is_some() {
            host_types::note(call, &kernel.function, &node, kernel.id);
        }
        submit(call, recorder, stream, &kernel.function, gathered)
    })
}

#[inline(never)]
fn read_attribute(
    call: &Call,
    given: &Attribute,
    spare: Option<LaunchAttribute>,
) -> LaunchAttribute {
    if matches!(given.id, PROGRAMMATIC_EVENT | COMPLETION_EVENT) {
        let event = given.value.first_chunk().copied().map_or(0, u64::from_le_bytes);
        ordering::forget_event(call, event);
    }
    let mut value = spare.map(|it| it.value).unwrap_or_default();
    given.member().clone_into(&mut value);
    LaunchAttribute { id: given.id, value }
}

/// Records and makes a launch, or notes where it was captured.
#[inline(always)]
pub fn submit(
    call: &Call,
    thread: &mut LaunchRecorder,
    stream: u64,
    function: &Function,
    gathered: &KernelCall,
) -> CuResult {
    if streams::is_capturing(call, stream) {
        node_stacks::note(call, function, gathered);
        return call.forward();
    }
    if call.is_first_try() {
        return call.forward();
    }
    let is_set = |attribute: &LaunchAttribute| attribute.value.iter().any(|&byte| byte != 0);
    let mut options = LaunchOptions {
        dependent: (gathered.attributes.iter())
            .any(|attribute| attribute.id == PROGRAMMATIC_SERIALIZATION && is_set(attribute)),
        has_bad_slot: matches!(gathered.packing, Packing::BadSlot { .. }),
        ..Default::default()
    };
    if call.session.guard.is_some() || call.session.snapshots.is_some() {
        examine(call, thread, function, gathered, &mut options);
    }
    streams::with(call, stream, |stream| {
        submit::launch(call, thread, stream, &options, Work::Kernel(gathered))
    })
}

/// What `--guard` and `--capture` do ahead of a launch. It is kept out of a plain launch's code.
#[inline(never)]
fn examine(
    call: &Call,
    thread: &mut LaunchRecorder,
    function: &Function,
    gathered: &KernelCall,
    options: &mut LaunchOptions,
) {
    let Session { guard, snapshots, .. } = call.session;
    if let Some(guard) = guard {
        let mut scan = ArgumentScan::default();
        scan.search(guard, function, &gathered.buffer);
        scan.unmap(call, guard);
    }
    options.captured = snapshots.as_ref().filter(|chosen| chosen.wants(call, function));
    options.sampled = guard
        .as_ref()
        .and_then(|it| it.choose_launch(call, &mut thread.refusals, function, gathered));
}

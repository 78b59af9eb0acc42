//! Notes what the slots of `kernelParams` point into, from which the host's types can be told.
//!
//! The driver copies as many bytes as the kernel declares, so a `double` for a `float` raises no
//! error. This runs only under `--guard`, and once for each parameter at each of a kernel's first
//! call sites.

use std::sync::atomic::Ordering::Relaxed;

use crate::cuda::structs::KernelNode;
use crate::shim::policy::site_bits;
use crate::shim::session::call::Call;
use crate::shim::sys::peek;
use crate::shim::tables::kernels::Function;
use crate::trace::{Event, Holder, HostArgument, KernelId};

#[inline(never)]
pub fn note(call: &Call, function: &Function, node: &KernelNode, kernel: KernelId) {
    if node.slots == 0 {
        return;
    }
    let site = call.caller().stack.map_or(0, |stack| stack.0);
    let Some(noted) = function.typed_slots.of(site) else { return };
    let (known, mut new) = (noted.load(Relaxed), Vec::new());
    for (parameter, span) in (0..u64::BITS).zip(function.layout()) {
        if span.size > 8 || known >> parameter & 1 == 1 {
            continue;
        }
        let slot = peek::element(node.slots, parameter.into()).unwrap_or(0);
        // Zero is zero in every type, so its slot is looked at again in the next launch.
        let bits = peek::word(slot);
        if bits != 0 && site_bits::claim(noted, parameter) {
            new.push((parameter, slot, bits));
        }
    }
    if new.is_empty() {
        return;
    }
    let frames = call.thread_state().native_frames();
    let describe = |(parameter, slot, bits): (u32, u64, u64)| {
        let holder = match frames.iter().find(|(_, frame)| frame.contains(&slot)) {
            Some((instruction, frame)) => {
                Holder::Frame { instruction: *instruction, depth: frame.end - slot }
            }
            None => Holder::Object(call.thread_state().python()?.type_around(slot)?),
        };
        Some(HostArgument { parameter, bits, holder })
    };
    let arguments = Vec::from_iter(new.into_iter().filter_map(describe));
    if !arguments.is_empty() {
        let by = call.thread();
        call.state().log.put(by, Event::HostArguments { kernel, arguments });
    }
}

//! Notes what the slots of `kernelParams` point into, from which the host's types can be told.
//!
//! The driver copies as many bytes as the kernel declares, so a `double` for a `float` raises no
//! error. This runs only under `--guard`, and once for each parameter at each call site.

use crate::cuda::structs::KernelNode;
use crate::shim::session::call::Call;
use crate::shim::sys::peek;
use crate::shim::sys::sync::lock;
use crate::shim::tables::kernels::Function;
use crate::trace::{Event, Holder, HostArgument, KernelId};

/// How many of one kernel's call sites are looked at.
const MOST_SITES: usize = 64;

#[inline(never)]
pub fn note(call: &Call, function: &Function, node: &KernelNode, kernel: KernelId) {
    if node.slots == 0 {
        return;
    }
    let site = call.caller().stack;
    let mut new = Vec::new();
    {
        let sites = &mut *lock(&function.typed_slots);
        if sites.len() >= MOST_SITES && !sites.contains_key(&site) {
            return;
        }
        let noted = sites.entry(site).or_default();
        for (parameter, span) in (0..u64::BITS).zip(function.layout()) {
            if span.size > 8 || *noted >> parameter & 1 == 1 {
                continue;
            }
            let slot = peek::element(node.slots, parameter.into()).unwrap_or(0);
            // Zero is zero in every type, so its slot is looked at again in the next launch.
            let bits = peek::word(slot);
            if bits != 0 {
                *noted |= 1 << parameter;
                new.push((parameter, slot, bits));
            }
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

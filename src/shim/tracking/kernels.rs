//! Finds the kernel that a handle means, and records it at its first launch.

use std::sync::Arc;

use crate::cuda::CuResult;
use crate::shim::session::call::Call;
use crate::shim::sys::driver::{self, get};
use crate::shim::sys::peek;
use crate::shim::sys::sync::lock;
use crate::shim::tables::kernels::Function;
use crate::trace::{Event, Kernel, KernelId, Span};

/// No parameter buffer is this long. It bounds what a wrong size makes the shim copy.
pub const LARGEST_BUFFER: u32 = 64 << 10;

/// How many sets of attributes a kernel can go back to without a new record.
const VARIANTS: usize = 64;

/// A handle that is no kernel's gives a function with no name.
pub fn find(call: &Call, handle: u64) -> Arc<Function> {
    let known = call.state().kernels.get(handle);
    known.or_else(|| identify(call, handle)).unwrap_or_default()
}

/// Asks the driver about a handle that came by a route with no hook.
#[cold]
fn identify(call: &Call, handle: u64) -> Option<Arc<Function>> {
    peek::read::<u64>(handle)?;
    let name = get(|name| driver::cuFuncGetName(name, handle));
    let name =
        peek::name(name.or_else(|_| get(|name| driver::cuKernelGetName(name, handle))).ok()?);
    let owner = get(|module| driver::cuFuncGetModule(module, handle));
    let owner = owner.or_else(|_| get(|library| driver::cuKernelGetLibrary(library, handle)));
    let state = &mut *call.state();
    Some(state.kernels.bind(handle, owner.ok().and_then(|owner| state.modules.get(owner)), name))
}

/// The kernel, and its id with its attributes as they are now.
pub fn find_on_record(call: &Call, handle: u64) -> (Arc<Function>, KernelId) {
    let function = find(call, handle);
    let id = on_record(call, &function, handle);
    (function, id)
}

/// The kernel's id with its attributes as they are now.
pub fn on_record(call: &Call, function: &Function, handle: u64) -> KernelId {
    let layout = function.layout.get().unwrap_or_else(|| {
        let layout = if function.name.is_empty() { Vec::new() } else { layout(call, handle) };
        function.layout.get_or_init(|| layout)
    });
    let settings = &mut *lock(&function.settings);
    *settings.current.get_or_insert_with(|| {
        let state = &mut *call.state();
        state.kernels.count += 1;
        let id = KernelId(state.kernels.count);
        let kernel = Kernel {
            id,
            handle,
            module: function.module,
            name: function.name.clone(),
            layout: layout.clone(),
            attributes: settings.attributes.clone().into_iter().collect(),
        };
        state.log.put(call.thread(), Event::Kernel(kernel));
        if settings.earlier.len() < VARIANTS {
            settings.earlier.insert(settings.attributes.clone(), id);
        }
        id
    })
}

/// A `CUkernel` may be passed as a `CUfunction`, but each answers only its own kind of query.
fn layout(call: &Call, handle: u64) -> Vec<Span> {
    let (mut spans, mut is_supported) = (Vec::new(), false);
    for query in [driver::cuFuncGetParamInfo, driver::cuKernelGetParamInfo] {
        let (mut offset, mut size) = (0, 0);
        let end = loop {
            match query(handle, spans.len() as u64, &mut offset, &mut size) {
                Ok(()) if offset.saturating_add(size) <= LARGEST_BUFFER.into() => {
                    spans.push(Span { offset: offset as u32, size: size as u32 });
                }
                other => break other,
            }
        };
        is_supported |= end != Err(CuResult::NOT_SUPPORTED);
        if !spans.is_empty() {
            break;
        }
    }
    if !is_supported {
        call.gap("arguments are not recorded: that needs a driver for CUDA 12.4 or later".into());
    }
    spans
}

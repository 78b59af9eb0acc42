//! Hooks that look kernels up and set their attributes.

use super::modules;
use crate::cuda::CuResult;
use crate::shim::session::call::Call;
use crate::shim::sys::peek;
use crate::shim::tracking::kernels;

pub fn look_up(call: &Call, out: u64, module: u64, name: u64) -> CuResult {
    let result = modules::look_up(call, out, module, name);
    if let Some(handle) = peek::read(out).filter(|_| result.is_ok()) {
        let name = peek::name(name);
        let state = &mut *call.state();
        state.kernels.bind(handle, state.modules.get(module), name);
    }
    result
}

pub fn alias(call: &Call, out: u64, kernel: u64) -> CuResult {
    call.forward_output(out, |handle| {
        let function = kernels::find(call, kernel);
        call.state().kernels.alias(handle, &function);
    })
}

pub fn set_attribute(call: &Call, handle: u64, attribute: u32, value: i32) -> CuResult {
    call.forward_then(|| kernels::find(call, handle).set_attribute(attribute, value))
}

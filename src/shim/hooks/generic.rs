//! Hooks that suit any entry point.

use crate::cuda::CuResult;
use crate::shim::session::call::Call;

/// The hook of a call that matters only if it fails.
pub fn plain(call: &Call) -> CuResult {
    call.forward()
}

/// The hook of a call whose effects a trace cannot describe.
pub fn opaque(call: &Call) -> CuResult {
    let (by, name) = (call.thread(), call.name());
    call.state().log.opaque(by, name);
    call.forward()
}

/// The hook of a call that runs kernels which the shim can neither record nor wait for.
pub fn unchecked_work(call: &Call) -> CuResult {
    call.unchecked(format!("the kernels that ran through {} were not recorded", call.name()));
    opaque(call)
}

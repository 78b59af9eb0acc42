//! Launches a kernel whose PTX has lines, and makes it fault. An argument names other PTX to load.

mod cuda;

use std::ffi::{CStr, CString};
use std::ptr::null;

use cuda::*;

const WITH_LINES: &CStr = c"
.version 8.0
.target sm_75
.address_size 64
.file 1 \"kernel.cu\"
.visible .entry put(.param .u64 put_param_0) {
    .reg .u64 %rd<1>;
    .loc 1 3 0
    ld.param.u64 %rd0, [put_param_0];
    .loc 1 4 0
    st.global.u32 [%rd0], 1;
    ret;
}";

fn main() {
    let given = std::env::args().nth(1).map(|text| CString::new(text).unwrap());
    let ptx = given.as_deref().unwrap_or(WITH_LINES);
    unsafe {
        ok(cuInit(0));
        ok(cuCtxSetCurrent(get(|out| cuDevicePrimaryCtxRetain(out, 0))));
        let module = get(|out| cuModuleLoadData(out, ptx.as_ptr()));
        let put = get(|out| cuModuleGetFunction(out, module, c"put".as_ptr()));
        let slots = [address(&0u64)];
        cuLaunchKernel(put, 1, 1, 1, 1, 1, 1, 0, 0, slots.as_ptr(), null()); // the launch
        cuCtxSynchronize();
    }
}

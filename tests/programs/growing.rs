//! Fills a buffer 699 times, and then makes the mistake that its argument names.

mod cuda;

use std::ffi::CStr;

use cuda::*;

/// `job` has a 4-byte `scale`, 4 bytes of padding and an 8-byte `seed`.
const FILL: &CStr = c"
.version 8.0
.target sm_75
.address_size 64
.visible .entry fill(.param .u32 step, .param .u64 out, .param .align 8 .b8 job[16], .param .u32 rows) {
    .reg .pred %p;
    .reg .u32 %r<3>;
    .reg .f32 %f;
    .reg .u64 %rd<4>;
    ld.param.u32 %r2, [step];
    ld.param.u64 %rd0, [out];
    ld.param.f32 %f, [job];
    ld.param.u64 %rd3, [job+8];
    ld.param.u32 %r0, [rows];
    sub.u32 %r1, %r0, 1;
    mul.wide.u32 %rd1, %r1, 4;
    add.u64 %rd2, %rd0, %rd1;
    st.global.f32 [%rd2], %f;
    ret;
}";

#[repr(C)]
struct Job {
    scale: f32,
    padding: u32,
    seed: u64,
}

fn main() {
    let mistake = std::env::args().nth(1).unwrap();
    Gpu::new();
    let module = get(|out| unsafe { cuModuleLoadData(out, FILL.as_ptr()) });
    let fill = get(|out| unsafe { cuModuleGetFunction(out, module, c"fill".as_ptr()) });
    let (mut out, small) = (allocate(2048), allocate(1024));
    // With "late" it gets past the burst in which every launch is marked.
    let last = if mistake == "late" { 5010 } else { 700 };
    for launch in 1..=last + 2u32 {
        let (mut step, mut rows, mut shared) = (0, 512u32, 0);
        let mut job = Job { scale: 0.5, padding: launch, seed: 7 };
        match mistake.as_str() {
            "rows" | "late" if launch == last => rows = 513,
            "many" if launch == last => {
                (step, rows, shared, job.scale, job.seed) = (launch, 513, 16, 1.5, 1 << 40)
            }
            "many" => step = launch,
            "small" if launch == last => out = small,
            "freed" if launch == last => ok(unsafe { cuMemFree_v2(out) }),
            "refused" if launch >= last => shared = 1 << 20,
            _ => {}
        }
        let slots = [address(&step), address(&out), address(&job), address(&rows)];
        unsafe {
            cuLaunchKernel(fill, 1, 1, 1, 1, 1, 1, shared, 0, slots.as_ptr(), std::ptr::null())
        };
    }
    unsafe { cuCtxSynchronize() };
}

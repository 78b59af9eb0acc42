//! Makes the mistake that its argument names, or provokes refusals as correct programs do.
#![allow(unsafe_op_in_unsafe_fn)]

mod cuda;

use std::ffi::CStr;

use cuda::*;

const KERNELS: &CStr = c"
.version 8.0
.target sm_75
.address_size 64
.extern .func (.param .b64 result) malloc(.param .b64 size);
// out[atomicAdd(count, 1)] = 1
.visible .entry append(.param .u64 out, .param .u64 count) {
    .reg .u32 %r<1>;
    .reg .u64 %rd<4>;
    ld.param.u64 %rd0, [out];
    ld.param.u64 %rd1, [count];
    atom.global.add.u32 %r0, [%rd1], 1;
    mul.wide.u32 %rd2, %r0, 4;
    add.u64 %rd3, %rd0, %rd2;
    st.global.u32 [%rd3], 1;
    ret;
}
// **table = 1
.visible .entry follow(.param .u64 table, .param .u64 unused) {
    .reg .u64 %rd<2>;
    ld.param.u64 %rd0, [table];
    ld.global.u64 %rd1, [%rd0];
    st.global.u32 [%rd1], 1;
    ret;
}
// *table = pointer
.visible .entry publish(.param .u64 table, .param .u64 pointer) {
    .reg .u64 %rd<2>;
    ld.param.u64 %rd0, [table];
    ld.param.u64 %rd1, [pointer];
    st.global.u64 [%rd0], %rd1;
    ret;
}
// int window[8]; for (i = 0; i < count; i++) window[i] = 0, four at a time as nvcc has it
.visible .entry clear_window(.param .u64 count, .param .u64 unused) {
    .local .align 16 .b8 __local_depot3[32];
    .reg .pred %p<1>;
    .reg .u32 %r<1>;
    .reg .u64 %rd<3>;
    ld.param.u64 %rd0, [count];
    mov.u64 %rd1, __local_depot3;
    mov.u64 %rd2, 0;
    mov.u32 %r0, 0;
again:
    st.local.v4.u32 [%rd1], {%r0, %r0, %r0, %r0};
    add.s64 %rd1, %rd1, 16;
    add.s64 %rd2, %rd2, 4;
    setp.lt.u64 %p0, %rd2, %rd0;
    @%p0 bra again;
    ret;
}";

unsafe extern "C" {
    fn cuMemcpyHtoD_v2(to: u64, from: u64, size: u64) -> u32;
    fn cuMemcpyDtoH_v2(to: u64, from: u64, size: u64) -> u32;
    fn cuMemAllocHost_v2(out: &mut u64, size: u64) -> u32;
    fn cuDevicePrimaryCtxReset_v2(device: i32) -> u32;
    fn cuMemFreeHost(address: u64) -> u32;
    fn cuStreamBeginCapture_v2(stream: u64, mode: u32) -> u32;
    fn cuStreamEndCapture(stream: u64, out: &mut u64) -> u32;
    fn cuGraphInstantiateWithFlags(out: &mut u64, graph: u64, flags: u64) -> u32;
    fn cuGraphLaunch(executable: u64, stream: u64) -> u32;
    fn mmap(at: u64, size: usize, protection: i32, flags: i32, file: i32, offset: i64) -> u64;
}

#[track_caller]
fn refused(result: u32) {
    assert_eq!(result, 1);
}

fn main() {
    let (gpu, host) = (&Gpu::new(), &[0_u8; 256]);
    let (buffer, host) = (allocate(64), address(host));
    unsafe {
        match std::env::args().nth(1).unwrap().as_str() {
            "long-copies" => {
                for _ in 0..100 {
                    refused(cuMemcpyHtoD_v2(buffer + 16, host, 64));
                }
            }
            "long-download" => refused(cuMemcpyDtoH_v2(host, buffer, 65)),
            "long-fill" => refused(cuMemsetD8_v2(buffer, 0, 256)),
            "long-symbol" => {
                let name = c"limit".as_ptr();
                let limit = get(|out| cuModuleGetGlobal_v2(out, 0, gpu.module, name));
                refused(cuMemcpyHtoD_v2(limit, host, 8));
            }
            "copy-to-freed" => {
                ok(cuMemFree_v2(buffer));
                refused(cuMemcpyHtoD_v2(buffer, host, 64));
            }
            "copy-to-null" => refused(cuMemcpyHtoD_v2(0, host, 64)),
            "second-free" => {
                ok(cuMemFree_v2(buffer));
                refused(cuMemFree_v2(buffer));
            }
            "interior-free" => refused(cuMemFree_v2(buffer + 16)),
            "host-free" => refused(cuMemFree_v2(host)),
            "probes" => {
                cuPointerGetAttribute(&mut 0, 2, host);
                refused(cuMemcpyHtoD_v2(buffer, host, 128));
                ok(cuMemcpy(buffer, host, 64));
                let pinned = get(|out| cuMemAllocHost_v2(out, 64));
                if cuMemFree_v2(pinned) != 0 {
                    ok(cuMemFreeHost(pinned));
                }
                ok(gpu.store(1, 0, buffer, 1));
            }
            "free-after-reset" => {
                ok(cuDevicePrimaryCtxReset_v2(0));
                let gpu = Gpu::new();
                refused(cuMemFree_v2(buffer));
                ok(gpu.store(1, 0, allocate(4), 1));
            }
            "copy-then-fault" => {
                let mut huge = 0;
                assert_ne!(cuMemAlloc_v2(&mut huge, 1 << 50), 0);
                refused(cuMemsetD8_v2(huge, 0, 64));
                gpu.store(1, 0, huge, 1);
            }
            "repeats" => in_graph(gpu, (0..3000).map(|_| (buffer, 7)).chain([(0, 7)])),
            "all-different" => in_graph(gpu, (0..2100).map(|n| (buffer, n)).chain([(0, 7)])),
            "unseen" => _ = gpu.store(1, 0, unseen(buffer), 1),
            "unseen-then-null" => in_graph(gpu, [(unseen(buffer), 1), (0, 1)]),
            "device-heap" => {
                launch(c"publish", [1, 1], buffer, unseen(buffer));
                launch(c"follow", [1, 1], buffer, 0);
            }
            "two-streams" => {
                let [first, second] = [(); 2].map(|()| get(|out| cuStreamCreate(out, 1)));
                ok(gpu.store(1, first, buffer, 1));
                gpu.store(1, second, 0, 1);
            }
            "overrun" => {
                let other = allocate(64);
                for (threads, out) in [(17, buffer), (16, buffer), (17, other), (18, buffer)] {
                    ok(gpu.store(threads, 0, out, 1));
                }
            }
            "counter" => {
                let count = allocate(4);
                ok(gpu.store(1, 0, count, 1 << 28));
                launch(c"append", [1, 1], buffer, count);
            }
            "local-array" => launch(c"clear_window", [2, 2], 16, 0),
            other => panic!("no such scenario: {other}"),
        }
        cuCtxSynchronize();
    }
}

/// An address among the process's mappings, as device memory has, of which no hook knows.
unsafe fn unseen(beside: u64) -> u64 {
    const PRIVATE_AND_ANONYMOUS: i32 = 0x22;
    mmap(beside - (8 << 30), 4096, 0, PRIVATE_AND_ANONYMOUS, -1, 0) + 256
}

unsafe fn in_graph(gpu: &Gpu, stores: impl IntoIterator<Item = (u64, u32)>) {
    let stream = get(|out| cuStreamCreate(out, 1));
    ok(cuStreamBeginCapture_v2(stream, 2));
    stores.into_iter().for_each(|(out, value)| ok(gpu.store(1, stream, out, value)));
    let graph = get(|out| cuStreamEndCapture(stream, out));
    cuGraphLaunch(get(|out| cuGraphInstantiateWithFlags(out, graph, 0)), stream);
}

unsafe fn launch(name: &CStr, [x, y]: [u32; 2], first: u64, second: u64) {
    let module = get(|out| cuModuleLoadData(out, KERNELS.as_ptr()));
    let kernel = get(|out| cuModuleGetFunction(out, module, name.as_ptr()));
    let slots = [address(&first), address(&second)];
    cuLaunchKernel(kernel, x, y, 1, 1, 1, 1, 0, 0, slots.as_ptr(), std::ptr::null());
}

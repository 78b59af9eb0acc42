//! Uses two streams, gets a call wrong to no harm, and in the end stores through a null pointer.

mod cuda;

use cuda::*;

fn main() {
    let gpu = Gpu::new();
    let (left, right) = (allocate(64), allocate(128));
    let side = get(|out| unsafe { cuStreamCreate(out, 1) });
    let name = c"\x1b]0;owned\x07\x1b[2J";
    assert_ne!(unsafe { cuModuleGetFunction(&mut 0, gpu.module, name.as_ptr()) }, 0);
    ok(unsafe { cuMemsetD8_v2(left, 0xab, 64) });
    for round in 1..=3 {
        ok(gpu.store(16, 0, left, round));
        ok(gpu.store(32, side, right, round));
    }
    ok(unsafe { cuCtxSynchronize() });
    gpu.store(32, side, 0, 3);
    gpu.store(16, side, left, 4);
    assert_ne!(unsafe { cuCtxSynchronize() }, 0);
}

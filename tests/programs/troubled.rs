//! Gets into the trouble that its argument names.
#![allow(unsafe_op_in_unsafe_fn)]

mod cuda;

use std::ffi::{CStr, CString};
use std::ptr::null;

use cuda::*;

/// Counts for longer than any test waits.
const COUNT: &str = "
.version 8.0
.target sm_75
.address_size 64
.visible .entry count_up(.param .u64 out) {
    .reg .pred %p;
    .reg .u64 %rd<2>;
    ld.param.u64 %rd0, [out];
    mov.u64 %rd1, 0;
again:
    add.u64 %rd1, %rd1, 1;
    st.global.u64 [%rd0], %rd1;
    setp.lt.u64 %p, %rd1, 4000000000;
    @%p bra again;
    ret;
}";

fn main() {
    let gpu = Gpu::new();
    match std::env::args().nth(1).unwrap().as_str() {
        "hang" => {
            let out = allocate(8);
            ok(gpu.store(1, 0, out, 1));
            println!("{}", std::process::id());
            launch(COUNT, c"count_up", &[out]);
        }
        "busy" => {
            let out = allocate(4);
            for value in 1..=1_000_000 {
                ok(gpu.store(1, 0, out, value));
                if value % 1000 == 0 {
                    println!("{}", std::process::id());
                }
            }
        }
        "waits" => {
            let out = allocate(4);
            println!("ready");
            std::io::stdin().read_line(&mut String::new()).unwrap();
            (1..=5000).for_each(|value| ok(gpu.store(1, 0, out, value)));
            println!("stored {}", first_word(out));
        }
        "recurses" => println!("{}", depth(0)),
        "big-table" => {
            let mut products = vec![0u32; 1 << 16];
            products[0] = 1 << 30;
            let [table, prices, out] = [1 << 18, 64, 4].map(allocate);
            ok(unsafe { cuMemcpy(table, products.as_ptr() as u64, 1 << 18) });
            let ptx = include_str!("../../sample_kernels/look_up_prices.ptx");
            launch(ptx, c"look_up_prices", &[table, prices, out]);
        }
        other => panic!("no such scenario: {other}"),
    }
}

fn launch(ptx: &str, name: &CStr, arguments: &[u64]) {
    let ptx = CString::new(ptx).unwrap();
    let slots: Vec<_> = arguments.iter().map(address).collect();
    unsafe {
        let module = get(|out| cuModuleLoadData(out, ptx.as_ptr()));
        let kernel = get(|out| cuModuleGetFunction(out, module, name.as_ptr()));
        cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, 0, slots.as_ptr(), null());
        cuCtxSynchronize();
    }
}

fn depth(so_far: u64) -> u64 {
    if so_far == u64::MAX { 0 } else { std::hint::black_box(depth(so_far + 1)) + 1 }
}

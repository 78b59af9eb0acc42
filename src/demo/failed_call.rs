//! A buffer is allocated for 256 floats, 512 are copied into it, and nothing looks at the result.

#![allow(unsafe_code)]

use anyhow::Result;
use cudarc::driver::sys;

use super::support::{Module, allocate, expect, launch};

pub fn run(fixed: bool) -> Result<()> {
    let kernel = Module::load(include_str!("../../sample_kernels/negate.ptx"))?.kernel("negate")?;
    let (ones, count) = ([1.0_f32; 512], 256_usize);

    let values = allocate!(if fixed { size_of_val(&ones) } else { count * size_of::<f32>() });
    // SAFETY: the source is that long, and the driver checks the destination.
    let _ = unsafe { sys::cuMemcpyHtoD_v2(values, ones.as_ptr().cast(), size_of_val(&ones)) };
    launch!(kernel, (1, 256, 0), values, count);
    expect(values, count, |_| -1.0_f32)
}

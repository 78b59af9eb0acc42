//! An allocation of 4 TiB fails, nothing looks at its result, and the pointer stays null.

#![allow(unsafe_code)]

use anyhow::Result;
use cudarc::driver::sys;

use super::support::{Module, expect, launch};

pub fn run(fixed: bool) -> Result<()> {
    let kernel =
        Module::load(include_str!("../../sample_kernels/fill_ramp.ptx"))?.kernel("fill_ramp")?;
    let count = 1024_u32;

    let capacity = if fixed { count as usize } else { 1 << 40 };
    let mut ramp = 0;
    // SAFETY: the call writes one address.
    let _ = unsafe { sys::cuMemAlloc_v2(&mut ramp, capacity * size_of::<f32>()) };
    launch!(kernel, (count / 256, 256, 0), count, ramp);
    expect(ramp, count as usize, |i| i as f32)
}

//! A device address passes through a 32-bit variable on its way to the kernel.

use anyhow::Result;

use super::support::{Module, allocate, expect, launch};

pub fn run(fixed: bool) -> Result<()> {
    let kernel =
        Module::load(include_str!("../../sample_kernels/fill_ramp.ptx"))?.kernel("fill_ramp")?;
    let count = 1024_u32;
    let ramp = allocate!(count as usize * size_of::<f32>());

    let address = if fixed { ramp } else { u64::from(ramp as u32) };
    launch!(kernel, (count / 256, 256, 0), count, address);
    expect(ramp, count as usize, |i| i as f32)
}

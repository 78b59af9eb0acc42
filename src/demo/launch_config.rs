//! The launch asks for one block of 1,500 threads, and a block has at most 1,024.

use anyhow::Result;

use super::support::{Module, allocate, expect, launch};

pub fn run(fixed: bool) -> Result<()> {
    let kernel =
        Module::load(include_str!("../../sample_kernels/fill_ramp.ptx"))?.kernel("fill_ramp")?;
    let count = 1500_u32;
    let ramp = allocate!(count as usize * size_of::<f32>());

    let threads = if fixed { 256 } else { count };
    launch!(kernel, (count.div_ceil(threads), threads, 0), count, ramp);
    expect(ramp, count as usize, |i| i as f32)
}

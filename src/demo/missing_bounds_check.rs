//! The grid is rounded up to whole blocks, and the kernel never compares its index with the count.

use anyhow::Result;

use super::support::{Module, expect, launch, upload};

pub fn run(fixed: bool) -> Result<()> {
    let module = Module::load(include_str!("../../sample_kernels/to_kelvin.ptx"))?;
    let count = 1000_u32;
    let degrees = upload!(vec![20.0_f32; count as usize]);

    let kernel = module.kernel(if fixed { "to_kelvin_checked" } else { "to_kelvin" })?;
    launch!(kernel, (count.div_ceil(256), 256, 0), degrees, count);
    expect(degrees, count as usize, |_| 293.0_f32)
}

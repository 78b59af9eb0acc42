//! Only half of the block calls the first barrier, so the rest take the second for it.

use anyhow::Result;

use super::support::{Module, allocate, expect, launch, upload};

pub fn run(fixed: bool) -> Result<()> {
    let module = Module::load(include_str!("../../sample_kernels/block_sums.ptx"))?;
    let blocks = 4;
    let values = upload!(vec![0.5_f32; blocks * 128]);
    let sums = allocate!(blocks * size_of::<f32>());

    let kernel = module.kernel(if fixed { "block_sums" } else { "uneven_sums" })?;
    launch!(kernel, (blocks as u32, 128, 0), values, sums);
    expect(sums, blocks, |_| 64.0_f32)
}

//! The step of a loop is worked out with a division that rounds down to zero.

use anyhow::Result;

use super::support::{Module, allocate, expect, launch, upload};

pub fn run(fixed: bool) -> Result<()> {
    let kernel = Module::load(include_str!("../../sample_kernels/sum_strided.ptx"))?
        .kernel("sum_strided")?;
    let (count, threads) = (128_i32, 32);
    let values = upload!(vec![1.0_f32; count as usize]);
    let sums = allocate!(threads * size_of::<f32>());

    let step = if fixed { threads as i32 } else { threads as i32 / count };
    launch!(kernel, (1, threads as u32, 0), values, sums, count, step);
    expect(sums, threads, |_| 4.0_f32)
}

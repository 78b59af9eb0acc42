//! The samples follow a 4-byte header, and the kernel loads them 16 bytes at a time.

use anyhow::Result;

use super::support::{Module, allocate, expect, launch, upload};

pub fn run(fixed: bool) -> Result<()> {
    let kernel =
        Module::load(include_str!("../../sample_kernels/sum_quads.ptx"))?.kernel("sum_quads")?;
    let quads = 256;
    let header = if fixed { 4 } else { 1 };
    let record = upload!([vec![0.0_f32; header], vec![1.0; 4 * quads]].concat());
    let sums = allocate!(quads * size_of::<f32>());

    let samples = record + (header * size_of::<f32>()) as u64;
    launch!(kernel, (1, quads as u32, 0), samples, sums);
    expect(sums, quads, |_| 4.0_f32)
}

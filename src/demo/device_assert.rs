//! Rounding leaves one variance just below zero, and the kernel asserts that none is.

use anyhow::Result;

use super::support::{Module, expect, launch, upload};

pub fn run(fixed: bool) -> Result<()> {
    let kernel =
        Module::load(include_str!("../../sample_kernels/take_roots.ptx"))?.kernel("take_roots")?;
    let mut estimates = vec![4.0_f32; 512];
    estimates[300] = -1e-7;

    if fixed {
        estimates.iter_mut().for_each(|variance| *variance = variance.max(0.0));
    }
    let variances = upload!(estimates);
    launch!(kernel, (2, 256, 0), variances);
    expect(variances, estimates.len(), |i| estimates[i].sqrt())
}

//! Each frame gets a buffer of its own, and none is freed.

#![allow(unsafe_code)]

use anyhow::Result;
use cudarc::driver::result;

use super::support::{Module, allocate, expect, launch, store};

pub fn run(fixed: bool) -> Result<()> {
    let kernel = Module::load(include_str!("../../sample_kernels/to_kelvin.ptx"))?
        .kernel("to_kelvin_checked")?;
    let count = 256_u32;
    for _ in 0..20 {
        let degrees = allocate!(count as usize * size_of::<f32>());
        store!(degrees, vec![20.0_f32; count as usize]);
        launch!(kernel, (1, count, 0), degrees, count);
        expect(degrees, count as usize, |_| 293.0_f32)?;
        if fixed {
            // SAFETY: the launch that used it has finished.
            unsafe { result::free_sync(degrees) }?;
        }
    }
    Ok(())
}

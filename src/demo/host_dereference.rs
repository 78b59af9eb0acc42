//! The CPU reads a result through the device pointer, instead of copying it back.

#![allow(unsafe_code)]

use anyhow::Result;

use super::support::{Module, allocate, download, launch};

pub fn run(fixed: bool) -> Result<()> {
    let kernel =
        Module::load(include_str!("../../sample_kernels/fill_ramp.ptx"))?.kernel("fill_ramp")?;
    let count = 1024_u32;
    let ramp = allocate!(count as usize * size_of::<f32>());
    launch!(kernel, (count / 256, 256, 0), count, ramp);

    let last = ramp + u64::from(count - 1) * size_of::<f32>() as u64;
    let value = if fixed {
        download::<f32>(last, 1)?[0]
    } else {
        // SAFETY: none; this is the mistake. The page is inaccessible, so the read traps.
        unsafe { *(last as *const f32) }
    };
    anyhow::ensure!(value == 1023.0, "the ramp ends in {value}");
    Ok(())
}

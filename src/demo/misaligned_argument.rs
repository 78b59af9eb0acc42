//! A pointer is packed straight after an `int`, at offset 4; the kernel reads it at offset 8.

#![allow(unsafe_code)]

use anyhow::Result;
use cudarc::driver::sys;

use super::support::{Module, allocate, expect};

pub fn run(fixed: bool) -> Result<()> {
    let kernel =
        Module::load(include_str!("../../sample_kernels/fill_ramp.ptx"))?.kernel("fill_ramp")?;
    let count = 1024;
    let mut ramp = allocate!(count as usize * size_of::<f32>());

    let offset = if fixed { 8 } else { 4 };
    // SAFETY: the one host pointer is to 8 bytes; the rest concerns only the device.
    unsafe {
        sys::cuParamSeti(kernel, 0, count).result()?;
        sys::cuParamSetv(kernel, offset, (&raw mut ramp).cast(), 8).result()?;
        sys::cuParamSetSize(kernel, offset as u32 + 8).result()?;
        sys::cuFuncSetBlockShape(kernel, 256, 1, 1).result()?;
        sys::cuLaunchGrid(kernel, count as i32 / 256, 1).result()?;
    }
    expect(ramp, count as usize, |i| i as f32)
}

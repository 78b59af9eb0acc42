//! The kernel is given the host's vector, although a copy was made on the device.

#![allow(unsafe_code)]

use anyhow::Result;
use cudarc::driver::sys;

use super::support::{Module, allocate, expect, upload};

pub fn run(fixed: bool) -> Result<()> {
    let kernel = Module::load(include_str!("../../sample_kernels/square.ptx"))?.kernel("square")?;
    let mut count = 1024;
    let values = vec![3.0_f64; count as usize];
    let copy = upload!(values);
    let mut squares = allocate!(size_of_val(&values[..]));

    let mut input = if fixed { copy } else { values.as_ptr() as u64 };
    let mut slots = [(&raw mut input).cast(), (&raw mut squares).cast(), (&raw mut count).cast()];
    let config = sys::CUlaunchConfig {
        gridDimX: count / 256,
        gridDimY: 1,
        gridDimZ: 1,
        blockDimX: 256,
        blockDimY: 1,
        blockDimZ: 1,
        sharedMemBytes: 0,
        hStream: std::ptr::null_mut(),
        attrs: std::ptr::null_mut(),
        numAttrs: 0,
    };
    // SAFETY: there is a slot of the right size for each parameter.
    unsafe { sys::cuLaunchKernelEx(&config, kernel, slots.as_mut_ptr(), std::ptr::null_mut()) }
        .result()?;
    expect(squares, values.len(), |_| 9.0_f64)
}

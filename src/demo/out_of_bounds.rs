//! A hash is shifted by the number of bits to keep, instead of the number to drop.

#![allow(unsafe_code)]

use anyhow::Result;
use cudarc::driver::sys;

use super::support::{Module, expect, upload};

pub fn run(fixed: bool) -> Result<()> {
    let kernel = Module::load(include_str!("../../sample_kernels/mark_buckets.ptx"))?
        .kernel("mark_buckets")?;
    let bits = 6;
    let mut buckets = upload!(vec![0_i32; 1 << bits]);

    let mut shift: u32 = if fixed { 32 - bits } else { bits };
    let mut slots = [(&raw mut buckets).cast(), (&raw mut shift).cast()];
    let (stream, slots) = (std::ptr::null_mut(), slots.as_mut_ptr());
    // SAFETY: there is a slot of the right size for each parameter.
    unsafe { sys::cuLaunchCooperativeKernel(kernel, 4, 1, 1, 256, 1, 1, 0, stream, slots) }
        .result()?;
    expect(buckets, 1 << bits, |_| 1_i32)
}

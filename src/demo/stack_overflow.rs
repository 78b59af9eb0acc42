//! A recursive kernel runs with the default stack of 1 KiB for each thread.

#![allow(unsafe_code)]

use anyhow::Result;
use cudarc::driver::sys;

use super::support::{Module, allocate, expect, launch};

pub fn run(fixed: bool) -> Result<()> {
    let kernel =
        Module::load(include_str!("../../sample_kernels/sum_levels.ptx"))?.kernel("sum_levels")?;
    let (threads, depth) = (32, 48);
    let sums = allocate!(threads * size_of::<i32>());

    if fixed {
        // SAFETY: no pointers.
        unsafe { sys::cuCtxSetLimit(sys::CUlimit::CU_LIMIT_STACK_SIZE, 8 << 10) }.result()?;
    }
    launch!(kernel, (1, threads as u32, 0), sums, depth);
    expect::<i32>(sums, threads, |_| depth * (depth + 1) / 2)
}

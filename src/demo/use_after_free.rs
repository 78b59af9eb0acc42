//! The input is freed once it has been filled, before the kernel that reads it is launched.

#![allow(unsafe_code)]

use anyhow::Result;
use cudarc::driver::sys;

use super::support::{Module, allocate, expect, launch, store};

pub fn run(fixed: bool) -> Result<()> {
    let kernel = Module::load(include_str!("../../sample_kernels/square.ptx"))?.kernel("square")?;
    let count = 1024;
    let squares = allocate!(count * size_of::<f64>());
    // Large enough to have pages of its own, which freeing it unmaps.
    let workspace = allocate!(8 << 20);
    store!(workspace, vec![3.0_f64; count]);

    if !fixed {
        // SAFETY: the host never follows this pointer.
        unsafe { sys::cuMemFree_v2(workspace) }.result()?;
    }
    launch!(kernel, (count as u32 / 256, 256, 0), workspace, squares, count as u32);
    expect(squares, count, |_| 9.0_f64)
}

//! The pointer and the count change places in a packed parameter buffer.

#![allow(unsafe_code)]

use anyhow::Result;
use cudarc::driver::sys;

use super::support::{Module, expect, upload};

pub fn run(fixed: bool) -> Result<()> {
    let kernel = Module::load(include_str!("../../sample_kernels/negate.ptx"))?.kernel("negate")?;
    let count = 1024;
    let values = upload!(vec![2.0_f32; count as usize]);

    let packed: [u64; 2] = if fixed { [values, count] } else { [count, values] };
    let size = size_of_val(&packed);
    let (buffer_pointer, buffer_size, end) = (1, 2, 0);
    let mut extra =
        [buffer_pointer, packed.as_ptr() as usize, buffer_size, &raw const size as usize, end];
    let (stream, slots, extra) =
        (std::ptr::null_mut(), std::ptr::null_mut(), extra.as_mut_ptr().cast());
    // SAFETY: `extra` and what it points to outlive the call.
    unsafe { sys::cuLaunchKernel(kernel, 4, 1, 1, 256, 1, 1, 0, stream, slots, extra) }.result()?;
    expect(values, count as usize, |_| -2.0_f32)
}

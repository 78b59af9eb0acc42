//! The kernel stages a row in dynamic shared memory, and the launch asks for none.

use anyhow::Result;

use super::support::{Module, expect, launch, upload};

pub fn run(fixed: bool) -> Result<()> {
    let kernel =
        Module::load(include_str!("../../sample_kernels/reverse.ptx"))?.kernel("reverse")?;
    let length = 1024;
    let row = upload!((0..length).map(f64::from).collect::<Vec<_>>());

    let shared = if fixed { length * size_of::<f64>() as u32 } else { 0 };
    launch!(kernel, (1, length, shared), row);
    expect(row, length as usize, |i| f64::from(length - 1 - i as u32))
}

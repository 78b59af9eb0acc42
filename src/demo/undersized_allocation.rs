//! The output is allocated with the number of doubles, where the number of bytes is wanted.

use anyhow::Result;

use super::support::{Module, allocate, expect, launch, upload};

pub fn run(fixed: bool) -> Result<()> {
    let kernel = Module::load(include_str!("../../sample_kernels/square.ptx"))?.kernel("square")?;
    let count: usize = 1030;
    let values = upload!(vec![3.0_f64; count]);

    let squares = allocate!(if fixed { count * size_of::<f64>() } else { count });
    launch!(kernel, (count.div_ceil(256) as u32, 256, 0), values, squares, count as u32);
    expect(squares, count, |_| 9.0_f64)
}

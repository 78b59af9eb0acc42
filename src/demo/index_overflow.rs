//! `row * width` is computed in 32 bits, and turns negative in an image of over 2 GiB.

use anyhow::Result;

use super::support::{Module, allocate, expect, launch};

pub fn run(fixed: bool) -> Result<()> {
    let module = Module::load(include_str!("../../sample_kernels/mark_rows.ptx"))?;
    let (rows, width) = (1056_u32, 2_u32 << 20);
    let image = allocate!(rows as usize * width as usize);

    let kernel = module.kernel(if fixed { "mark_rows_wide" } else { "mark_rows" })?;
    launch!(kernel, (rows / 32, 32, 0), image, width);
    (0..u64::from(rows)).try_for_each(|row| expect(image + row * u64::from(width), 1, |_| 1_u8))
}

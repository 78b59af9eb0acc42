//! The length of a row is passed in bytes, and the kernel adds it to pointers to pixels.

use anyhow::Result;

use super::support::{Module, allocate, expect, launch, upload};

pub fn run(fixed: bool) -> Result<()> {
    type Pixel = [f32; 4];
    let (columns, rows) = (2048, 32);
    let kernel =
        Module::load(include_str!("../../sample_kernels/dim_image.ptx"))?.kernel("dim_image")?;
    let pixels = (columns * rows) as usize;
    let image = upload!(vec![[1.0_f32; 4]; pixels]);
    let dimmed = allocate!(pixels * size_of::<Pixel>());

    let stride = if fixed { columns } else { columns * size_of::<Pixel>() as u32 };
    launch!(kernel, (columns / 256, 256, 0), image, dimmed, rows, stride);
    expect::<Pixel>(dimmed, pixels, |_| [0.5, 0.5, 0.5, 1.0])
}

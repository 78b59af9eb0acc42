//! The offsets in a table of pointers are scaled by the size of a pointer, not of an element.

use anyhow::Result;

use super::support::{Module, allocate, expect, launch, store};

pub fn run(fixed: bool) -> Result<()> {
    let kernel = Module::load(include_str!("../../sample_kernels/number_tiles.ptx"))?
        .kernel("number_tiles")?;
    let (tiles, length) = (16, 64);
    let table = allocate!(tiles * size_of::<u64>());
    let storage = allocate!(tiles * length * size_of::<f32>());

    let scale = if fixed { size_of::<f32>() } else { size_of::<u64>() };
    let pointers: Vec<_> =
        (0..tiles).map(|tile| storage + (tile * length * scale) as u64).collect();
    store!(table, pointers);
    launch!(kernel, (tiles as u32, length as u32, 0), table);
    expect(storage, tiles * length, |i| (i / length) as f32)
}

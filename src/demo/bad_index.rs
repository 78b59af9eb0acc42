//! An unknown product is given the index `i32::MAX`, instead of the entry that is kept for it.

use anyhow::Result;

use super::support::{Module, allocate, expect, launch, upload};

pub fn run(fixed: bool) -> Result<()> {
    let kernel = Module::load(include_str!("../../sample_kernels/look_up_prices.ptx"))?
        .kernel("look_up_prices")?;
    let orders = 512;
    let prices = upload!((0..64).map(|product| product as f32).collect::<Vec<_>>());

    let unknown = if fixed { 0 } else { i32::MAX };
    let product = |order: usize| if order == 300 { unknown } else { order as i32 % 64 };
    let products = upload!((0..orders).map(product).collect::<Vec<_>>());
    let totals = allocate!(orders * size_of::<f32>());
    launch!(kernel, (orders as u32 / 256, 256, 0), products, prices, totals);
    expect(totals, orders, |order| product(order) as f32)
}

//! The default stream reads indexes that a non-blocking stream has yet to write.

#![allow(unsafe_code)]

use anyhow::Result;
use cudarc::driver::result::{self, stream};
use cudarc::driver::sys::{CUevent_flags, CUevent_wait_flags};

use super::support::{Module, allocate, expect, launch, upload};

pub fn run(fixed: bool) -> Result<()> {
    let draw = Module::load(include_str!("../../sample_kernels/draw_products.ptx"))?
        .kernel("draw_products")?;
    let look_up = Module::load(include_str!("../../sample_kernels/look_up_prices.ptx"))?
        .kernel("look_up_prices")?;
    let (orders, choices) = (256, 64_i32);
    let prices = upload!(vec![2.5_f32; choices as usize]);
    let products = upload!(vec![i32::MAX; orders]);
    let out = allocate!(orders * size_of::<f32>());
    let side = stream::create(stream::StreamKind::NonBlocking)?;
    let drawn = result::event::create(CUevent_flags::CU_EVENT_DISABLE_TIMING)?;
    result::ctx::synchronize()?;

    launch!(in side, draw, (1, orders as u32, 0), products, choices);
    if fixed {
        // SAFETY: the stream and the event are never destroyed.
        unsafe {
            result::event::record(drawn, side)?;
            stream::wait_event(stream::null(), drawn, CUevent_wait_flags::CU_EVENT_WAIT_DEFAULT)?;
        }
    }
    launch!(look_up, (1, orders as u32, 0), products, prices, out);
    expect(out, orders, |_| 2.5_f32)
}

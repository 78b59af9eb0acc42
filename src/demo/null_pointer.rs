//! A table is copied to the device, but its address is never stored in the kernel's symbol.

use anyhow::Result;

use super::support::{Module, expect, launch, store, upload};

pub fn run(fixed: bool) -> Result<()> {
    let module = Module::load(include_str!("../../sample_kernels/apply_gains.ptx"))?;
    let (frames, channels) = (16, 64);
    let samples = upload!(vec![2.0_f32; frames * channels]);
    let gains = upload!(vec![1.5_f32; channels]);

    if fixed {
        store!(module.global("gains")?, [gains]);
    }
    launch!(module.kernel("apply_gains")?, (frames as u32, channels as u32, 0), samples);
    expect(samples, frames * channels, |_| 3.0_f32)
}

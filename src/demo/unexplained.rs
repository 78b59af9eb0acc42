//! A function pointer is junk. The kernel dies in the jump, and makes no bad access.

use anyhow::Result;

use super::support::{Module, download, expect, launch, upload};

pub fn run(fixed: bool) -> Result<()> {
    let module = Module::load(include_str!("../../sample_kernels/apply_filter.ptx"))?;
    let samples = upload!(vec![8.0_f32; 256]);

    let halve = download::<u64>(module.global("filters")?, 1)?[0];
    let filter = if fixed { halve } else { 0x1234_5678_0000 };
    launch!(module.kernel("apply_filter")?, (1, 256, 0), samples, filter);
    expect(samples, 256, |_| 4.0_f32)
}

//! Tries out what cufault needs of a driver and its device.
#![allow(unsafe_code)]

use anyhow::Result;
use cudarc::driver::sys::{self, CUdevice_attribute as Attribute};
use serde::{Deserialize, Serialize};

use super::context::driver;
use super::{Context, PAGE, Pages, caught};

#[derive(Debug, Serialize, Deserialize)]
pub struct Abilities {
    pub name: String,
    /// As in 12040 for CUDA 12.4.
    pub driver: i32,
    /// As in 90 for sm_90.
    pub architecture: i32,
    /// Only one process at a time may use the device.
    pub exclusive: bool,
    /// Why pages cannot be mapped at chosen addresses.
    pub no_guard_pages: Option<String>,
    /// Why memory cannot be handed to another process.
    pub no_sharing: Option<String>,
}

impl Abilities {
    pub fn of(context: &Context) -> Result<Self> {
        let lack = |tried: Result<()>| tried.err().map(|error| format!("{error:#}"));
        Ok(Self {
            name: context.name().into(),
            driver: context.driver_version()? as i32,
            architecture: context.architecture()? as i32,
            exclusive: context.attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_MODE)? != 0,
            no_guard_pages: lack(caught(|| map_a_page(context))),
            no_sharing: lack(caught(take_a_handle)),
        })
    }
}

fn map_a_page(context: &Context) -> Result<()> {
    let mut pages = Pages::new(context);
    let start = pages.reserve(2 * PAGE, None)?;
    pages.map(start..start + PAGE)?;
    context.fill(start, PAGE, [0; 4])
}

fn take_a_handle() -> Result<()> {
    let (mut address, mut handle) = (0, sys::CUipcMemHandle { reserved: [0; 64] });
    // SAFETY: both pointers are to locals, and the allocation is freed once.
    unsafe {
        driver!(cuMemAlloc_v2(&mut address, PAGE as usize))?;
        let taken = driver!(cuIpcGetMemHandle(&mut handle, address));
        driver!(cuMemFree_v2(address)).and(taken)
    }
}

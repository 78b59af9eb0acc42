//! Asks the driver about a device.

use std::ffi::CStr;

use super::driver::{self, get};
use crate::trace::Device;

pub fn attribute(device: u32, attribute: u32) -> u32 {
    get(|value| driver::cuDeviceGetAttribute(value, attribute, device)).unwrap_or(0)
}

pub fn describe(ordinal: u32) -> Device {
    const MAJOR: u32 = 75;
    const MINOR: u32 = 76;
    const PAGEABLE_ACCESS: u32 = 88;
    let mut name = [0; 256];
    let _ = driver::cuDeviceGetName(&mut name, 255, ordinal);
    let uuid = get(|uuid| driver::cuDeviceGetUuid_v2(uuid, ordinal));
    Device {
        ordinal,
        name: CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned(),
        uuid: uuid
            .or_else(|_| get(|uuid| driver::cuDeviceGetUuid(uuid, ordinal)))
            .unwrap_or_default(),
        architecture: 10 * attribute(ordinal, MAJOR) + attribute(ordinal, MINOR),
        driver: get(driver::cuDriverGetVersion).unwrap_or(0),
        pageable_access: attribute(ordinal, PAGEABLE_ACCESS) != 0,
    }
}

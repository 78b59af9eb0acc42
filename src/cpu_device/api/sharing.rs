//! An allocation opened from another process, which reaches its memory file through `/proc`.

use super::abi::Out;
use crate::cpu_device::heap::Kind;
use crate::cpu_device::pages::{Location, Pages};
use crate::cpu_device::require;
use crate::cpu_device::state::current;
use crate::cuda::{CuResult, DeviceAddr};

const MAGIC: [u8; 8] = *b"cufault1";

/// What this driver keeps in the 64 bytes of a `CUipcMemHandle`.
#[repr(C)]
struct IpcHandle {
    magic: [u8; 8],
    file: Location,
    offset: u64,
    size: u64,
    unused: [u64; 2],
}

entry_points! {
    Context fn cuIpcGetMemHandle(handle: Out<IpcHandle>, address: DeviceAddr) |driver| {
        let allocation = driver.heap.allocation(address).filter(|found| found.kind == Kind::Device);
        let found = allocation.zip(driver.heap.space.find(address));
        let (allocation, (base, mapping)) = found.ok_or(CuResult::INVALID_VALUE)?;
        handle.set(IpcHandle {
            magic: MAGIC,
            file: mapping.pages.location().ok_or(CuResult::INVALID_VALUE)?,
            offset: allocation.start - base,
            size: allocation.size,
            unused: [0; 2],
        })
    }

    Context fn cuIpcOpenMemHandle | cuIpcOpenMemHandle_v2(
        address: Out<DeviceAddr>, handle: IpcHandle, _flags: u32,
    ) |driver| {
        let IpcHandle { magic, file, offset, size, .. } = handle;
        require(magic == MAGIC)?;
        if file.process == std::process::id() {
            return Err(CuResult::INVALID_CONTEXT);
        }
        let is_same_file = |pages: &Pages| pages.location().is_some_and(|it| it.inode == file.inode);
        let pages = Pages::import(file.path()).ok().filter(is_same_file).ok_or(CuResult::INVALID_HANDLE)?;
        address.set(driver.heap.adopt(pages, offset, size, Kind::Imported, current())?)
    }

    Context fn cuIpcCloseMemHandle(address: DeviceAddr) |driver| {
        driver.heap.free(address, &[Kind::Imported])
    }
}

//! An allocation opened from another process, which reaches its memory file through `/proc`.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;

use super::abi::Out;
use crate::cuda::CuResult;
use crate::emulate::driver::heap::{Allocation, Kind};
use crate::emulate::driver::pages::Pages;
use crate::emulate::driver::require;
use crate::emulate::driver::state::current;

const MAGIC: [u8; 8] = *b"cufault1";

/// What this driver keeps in the 64 bytes of a `CUipcMemHandle`.
#[repr(C)]
struct IpcHandle {
    magic: [u8; 8],
    process: u64,
    descriptor: u64,
    /// Tells the file from a later one with the same descriptor.
    inode: u64,
    offset: u64,
    size: u64,
    unused: [u64; 2],
}

entry_points! {
    Context fn cuIpcGetMemHandle(handle: Out<IpcHandle>, address: u64) |driver| {
        let allocation = driver.heap.allocation(address).filter(|found| found.kind == Kind::Device);
        let found = allocation.zip(driver.heap.space.find(address));
        let (allocation, (base, mapping)) = found.ok_or(CuResult::INVALID_VALUE)?;
        let file = mapping.pages.file().ok_or(CuResult::INVALID_VALUE)?;
        handle.set(IpcHandle {
            magic: MAGIC,
            process: std::process::id().into(),
            descriptor: file.as_raw_fd() as u64,
            inode: file.metadata().map_err(|_| CuResult::UNKNOWN)?.ino(),
            offset: allocation.start - base,
            size: allocation.size,
            unused: [0; 2],
        })
    }

    Context fn cuIpcOpenMemHandle | cuIpcOpenMemHandle_v2(
        address: Out<u64>, handle: IpcHandle, _flags: u32,
    ) |driver| {
        let IpcHandle { magic, process, descriptor, inode, offset, size, .. } = handle;
        require(magic == MAGIC)?;
        if process == u64::from(std::process::id()) {
            return Err(CuResult::INVALID_CONTEXT);
        }
        let path = format!("/proc/{process}/fd/{descriptor}");
        let file = File::options().read(true).write(true).open(path).ok();
        let file = file.filter(|file| file.metadata().is_ok_and(|found| found.ino() == inode));
        let pages = Pages::import(file.ok_or(CuResult::INVALID_HANDLE)?)?;
        let allocation = Allocation { start: offset, size, kind: Kind::Imported, owner: current() };
        address.set(driver.heap.adopt(pages, allocation)?)
    }

    Context fn cuIpcCloseMemHandle(address: u64) |driver| {
        driver.heap.free(address, &[Kind::Imported])
    }
}

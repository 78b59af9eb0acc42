//! The calls that the shim makes to the driver of its own accord.
#![allow(unsafe_code, non_snake_case)]

use super::loader::DriverSymbol;
use super::open_captures;
use crate::cuda::structs::{
    Access, AllocationNode, Copy3D, FillNode, IpcHandle, KernelNodeV2, Location, MemoryProperties,
    PoolProperties,
};
use crate::cuda::{CuResult, DeviceAddr, HostAddr};

pub type Result<T = ()> = std::result::Result<T, CuResult>;

/// The value that a call leaves in its one output.
pub fn get<T: Default>(call: impl FnOnce(&mut T) -> Result) -> Result<T> {
    let mut value = T::default();
    call(&mut value).map(|()| value)
}

/// Runs calls that a graph capture in progress would otherwise forbid, and be spoilt by.
fn outside_capture<T>(calls: impl FnOnce() -> T) -> T {
    const RELAXED: u32 = 2;
    let mut mode = RELAXED;
    let exchanged = cuThreadExchangeStreamCaptureMode(&mut mode);
    let value = calls();
    let _ = exchanged.and_then(|()| cuThreadExchangeStreamCaptureMode(&mut mode));
    value
}

/// Runs calls with `context` current.
pub fn within<T>(context: u64, calls: impl FnOnce() -> Result<T>) -> Result<T> {
    if get(cuCtxGetCurrent) == Ok(context) {
        return calls();
    }
    cuCtxPushCurrent_v2(context)?;
    let value = calls();
    let _ = get(cuCtxPopCurrent_v2);
    value
}

macro_rules! calls {
    ($around:expr; $($name:ident($($parameter:ident: $type:ty),*);)*) => {$(
        pub fn $name($($parameter: $type),*) -> Result {
            static SYMBOL: DriverSymbol = DriverSymbol::new(concat!(stringify!($name), "\0"));
            type Function = unsafe extern "C" fn($($type),*) -> CuResult;
            let address = SYMBOL.own().ok_or(CuResult::NOT_SUPPORTED)?;
            $around(|| {
                // SAFETY: the signature is that of `cuda.h`. Outputs are references or are sized by
                // the count beside them, and handles are the driver's or come from the program's
                // call.
                let result = unsafe { std::mem::transmute::<usize, Function>(address)($($parameter),*) };
                if result.is_ok() { Ok(()) } else { Err(result) }
            })
        }
    )*};
}

fn directly(call: impl FnOnce() -> Result) -> Result {
    call()
}

// No capture forbids these, but a write to a stream that is being captured would join the graph.
calls! {
    directly;
    cuThreadExchangeStreamCaptureMode(mode: &mut u32);
    cuCtxGetCurrent(context: &mut u64);
    cuCtxPushCurrent_v2(context: u64);
    cuCtxPopCurrent_v2(context: &mut u64);
    cuStreamIsCapturing(stream: u64, status: &mut u32);
    cuStreamWriteValue32_v2(stream: u64, address: DeviceAddr, value: u32, flags: u32);
}

// This is made in place of the program's own call, and so in the program's mode.
calls! {
    directly;
    cuMemAllocFromPoolAsync(address: &mut DeviceAddr, size: u64, pool: u64, stream: u64);
}

// These wait for the device. While a capture is open they fail, and the driver is not called.
calls! {
    open_captures::unless_open;
    cuCtxSynchronize();
    cuStreamQuery(stream: u64);
    cuEventQuery(event: u64);
    cuMemcpyDtoH_v2(host: *mut u8, address: DeviceAddr, size: u64);
}

// These are legal in the relaxed mode, but a stream that is being captured may not be asked about.
calls! {
    outside_capture;
    cuDriverGetVersion(version: &mut u32);
    cuDeviceGetCount(count: &mut u32);
    cuDeviceGetName(name: &mut [u8; 256], size: u32, device: u32);
    cuDeviceGetUuid(uuid: &mut [u8; 16], device: u32);
    cuDeviceGetUuid_v2(uuid: &mut [u8; 16], device: u32);
    cuDeviceGetAttribute(value: &mut u32, attribute: u32, device: u32);
    cuDeviceTotalMem_v2(bytes: &mut u64, device: u32);
    cuDeviceGetMemPool(pool: &mut u64, device: u32);
    cuDeviceGetDefaultMemPool(pool: &mut u64, device: u32);
    cuDevicePrimaryCtxGetState(device: u32, flags: &mut u32, active: &mut u32);
    cuCtxGetDevice(device: &mut u32);

    cuFuncGetName(name: &mut u64, function: u64);
    cuFuncGetModule(module: &mut u64, function: u64);
    cuFuncGetParamInfo(function: u64, index: u64, offset: &mut u64, size: &mut u64);
    cuKernelGetName(name: &mut u64, kernel: u64);
    cuKernelGetLibrary(library: &mut u64, kernel: u64);
    cuKernelGetParamInfo(kernel: u64, index: u64, offset: &mut u64, size: &mut u64);
    cuModuleGetGlobal_v2(address: &mut DeviceAddr, size: &mut u64, module: u64, name: u64);
    cuLibraryGetGlobal(address: &mut DeviceAddr, size: &mut u64, library: u64, name: u64);
    cuLibraryGetManaged(address: &mut DeviceAddr, size: &mut u64, library: u64, name: u64);

    cuEventCreate(event: &mut u64, flags: u32);
    cuEventRecord(event: u64, stream: u64);
    cuEventDestroy_v2(event: u64);
    cuStreamCreate(stream: &mut u64, flags: u32);
    cuStreamSynchronize(stream: u64);
    cuStreamGetCtx(stream: u64, context: &mut u64);
    cuStreamGetFlags(stream: u64, flags: &mut u32);

    cuArray3DGetDescriptor_v2(descriptor: &mut [u64; 5], array: u64);
    cuMemGetInfo_v2(free: &mut u64, total: &mut u64);
    cuMemsetD32Async(address: DeviceAddr, value: u32, count: u64, stream: u64);
    cuMemcpyDtoHAsync_v2(host: *mut u8, address: DeviceAddr, size: u64, stream: u64);
    cuMemHostRegister_v2(host: HostAddr, size: u64, flags: u32);
    cuMemHostGetDevicePointer_v2(address: &mut DeviceAddr, host: HostAddr, flags: u32);
    cuMemGetAddressRange_v2(start: &mut DeviceAddr, size: &mut u64, address: DeviceAddr);
    cuIpcGetMemHandle(handle: &mut IpcHandle, address: DeviceAddr);
    cuMemGetAllocationGranularity(bytes: &mut u64, properties: &MemoryProperties, option: u32);
    cuMemAddressReserve(
        address: &mut DeviceAddr, size: u64, alignment: u64, hint: DeviceAddr, flags: u64
    );
    cuMemAddressFree(address: DeviceAddr, size: u64);
    cuMemCreate(handle: &mut u64, size: u64, properties: &MemoryProperties, flags: u64);
    cuMemRelease(handle: u64);
    cuMemMap(address: DeviceAddr, size: u64, offset: u64, handle: u64, flags: u64);
    cuMemUnmap(address: DeviceAddr, size: u64);
    cuMemSetAccess(address: DeviceAddr, size: u64, access: &Access, count: u64);
    cuMemExportToShareableHandle(file: &mut i32, handle: u64, kind: u32, flags: u64);
    cuMemImportFromShareableHandle(handle: &mut u64, file: u64, kind: u32);
    cuPointerGetAttribute(value: &mut u64, attribute: u32, address: DeviceAddr);

    cuMemPoolCreate(pool: &mut u64, properties: &PoolProperties);
    cuMemPoolDestroy(pool: u64);
    cuMemPoolGetAttribute(pool: u64, attribute: u32, value: &mut u64);
    cuMemPoolSetAttribute(pool: u64, attribute: u32, value: &u64);
    cuMemPoolGetAccess(flags: &mut u32, pool: u64, location: &Location);
    cuMemPoolSetAccess(pool: u64, access: &Access, count: u64);
    cuMemPoolTrimTo(pool: u64, keep: u64);
    cuMemPoolExportToShareableHandle(file: &mut i32, pool: u64, kind: u32, flags: u64);
    cuMemPoolExportPointer(export: &mut [u64; 8], address: DeviceAddr);

    cuGraphGetNodes(graph: u64, nodes: *mut u64, count: &mut usize);
    cuGraphGetEdges(graph: u64, from: *mut u64, to: *mut u64, count: &mut usize);
    cuGraphGetEdges_v2(graph: u64, from: *mut u64, to: *mut u64, data: *mut u64, count: &mut usize);
    cuGraphNodeGetType(node: u64, kind: &mut u32);
    cuGraphKernelNodeGetParams_v2(node: u64, parameters: &mut KernelNodeV2);
    cuGraphKernelNodeGetAttribute(node: u64, attribute: u32, value: &mut [u64; 8]);
    cuGraphChildGraphNodeGetGraph(node: u64, graph: &mut u64);
    cuGraphMemAllocNodeGetParams(node: u64, parameters: &mut AllocationNode);
    cuGraphMemFreeNodeGetParams(node: u64, address: &mut DeviceAddr);
    cuGraphMemcpyNodeGetParams(node: u64, parameters: &mut Copy3D);
    cuGraphMemsetNodeGetParams(node: u64, parameters: &mut FillNode);
}

pub fn lacks_context(error: CuResult) -> bool {
    const CONTEXT_IS_DESTROYED: CuResult = CuResult(709);
    matches!(error, CuResult::INVALID_CONTEXT | CONTEXT_IS_DESTROYED)
}

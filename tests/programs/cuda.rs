//! The driver's functions, linked directly, and the kernels that the test programs launch.
#![allow(dead_code)]

use std::ffi::{CStr, c_char};

/// In `store`, each thread stores `value` at its own index in `out`.
pub const PTX: &CStr = c"
.version 8.0
.target sm_75
.address_size 64
.visible .global .align 4 .u32 limit;
.visible .entry ignore(.param .u64 unused) {
    ret;
}
.visible .entry ncclDevKernel_Generic() {
    trap;
}
.visible .entry store(.param .u64 out, .param .u32 value) {
    .reg .u32 %r<2>;
    .reg .u64 %rd<3>;
    ld.param.u64 %rd0, [out];
    ld.param.u32 %r0, [value];
    mov.u32 %r1, %tid.x;
    mul.wide.u32 %rd1, %r1, 4;
    add.u64 %rd2, %rd0, %rd1;
    st.global.u32 [%rd2], %r0;
    ret;
}";

pub type Launch = unsafe extern "C" fn(
    u64,
    u32,
    u32,
    u32,
    u32,
    u32,
    u32,
    u32,
    u64,
    *const u64,
    *const u64,
) -> u32;

#[repr(C)]
#[derive(Default)]
pub struct IpcHandle(pub [[u8; 32]; 2]);

#[repr(C)]
pub struct Config {
    pub shape: [u32; 7],
    pub stream: u64,
    pub attributes: *const [u64; 9],
    pub count: u32,
}

unsafe extern "C" {
    pub fn cuInit(flags: u32) -> u32;
    pub fn cuGetProcAddress_v2(
        name: *const c_char,
        out: &mut usize,
        version: i32,
        flags: u64,
        status: u64,
    ) -> u32;
    pub fn cuDevicePrimaryCtxRetain(out: &mut u64, device: i32) -> u32;
    pub fn cuCtxSetCurrent(context: u64) -> u32;
    pub fn cuCtxSynchronize() -> u32;
    pub fn cuModuleLoadData(out: &mut u64, image: *const c_char) -> u32;
    pub fn cuModuleGetFunction(out: &mut u64, module: u64, name: *const c_char) -> u32;
    pub fn cuModuleGetGlobal_v2(out: &mut u64, size: u64, module: u64, name: *const c_char) -> u32;
    pub fn cuMemAlloc_v2(out: &mut u64, size: u64) -> u32;
    pub fn cuIpcGetMemHandle(out: &mut IpcHandle, address: u64) -> u32;
    pub fn cuIpcOpenMemHandle_v2(out: &mut u64, handle: IpcHandle, flags: u32) -> u32;
    pub fn cuIpcCloseMemHandle(address: u64) -> u32;
    pub fn cuMemAddressReserve(
        out: &mut u64,
        size: u64,
        alignment: u64,
        hint: u64,
        flags: u64,
    ) -> u32;
    pub fn cuMemCreate(out: &mut u64, size: u64, properties: &[u32; 8], flags: u64) -> u32;
    pub fn cuMemRelease(handle: u64) -> u32;
    pub fn cuMemMap(address: u64, size: u64, offset: u64, handle: u64, flags: u64) -> u32;
    pub fn cuMemUnmap(address: u64, size: u64) -> u32;
    pub fn cuMemAllocAsync(out: &mut u64, size: u64, stream: u64) -> u32;
    pub fn cuMemFreeAsync(address: u64, stream: u64) -> u32;
    pub fn cuPointerGetAttribute(out: &mut u64, attribute: u32, address: u64) -> u32;
    pub fn cuMemFree_v2(address: u64) -> u32;
    pub fn cuMemGetAddressRange_v2(start: &mut u64, size: &mut u64, address: u64) -> u32;
    pub fn cuMemcpy(to: u64, from: u64, size: u64) -> u32;
    pub fn cuMemsetD8_v2(to: u64, value: u8, count: u64) -> u32;
    pub fn cuStreamCreate(out: &mut u64, flags: u32) -> u32;
    pub fn cuStreamSynchronize(stream: u64) -> u32;
    pub fn cuEventCreate(out: &mut u64, flags: u32) -> u32;
    pub fn cuEventRecord(event: u64, stream: u64) -> u32;
    pub fn cuStreamWaitEvent(stream: u64, event: u64, flags: u32) -> u32;
    pub fn cuLaunchKernel(
        function: u64,
        gx: u32,
        gy: u32,
        gz: u32,
        bx: u32,
        by: u32,
        bz: u32,
        shared: u32,
        stream: u64,
        slots: *const u64,
        extra: *const u64,
    ) -> u32;
    pub fn cuLaunchCooperativeKernel(
        function: u64,
        gx: u32,
        gy: u32,
        gz: u32,
        bx: u32,
        by: u32,
        bz: u32,
        shared: u32,
        stream: u64,
        slots: *const u64,
    ) -> u32;
    pub fn cuLaunchKernelEx(
        config: &Config,
        function: u64,
        slots: *const u64,
        extra: *const u64,
    ) -> u32;
    pub fn cuParamSetv(function: u64, offset: u32, bytes: &u64, size: u32) -> u32;
    pub fn cuParamSeti(function: u64, offset: u32, value: u32) -> u32;
    pub fn cuParamSetSize(function: u64, size: u32) -> u32;
    pub fn cuFuncSetBlockShape(function: u64, x: u32, y: u32, z: u32) -> u32;
    pub fn cuLaunchGrid(function: u64, x: u32, y: u32) -> u32;
}

#[track_caller]
pub fn ok(result: u32) {
    assert_eq!(result, 0);
}

#[track_caller]
pub fn get<T: Default>(call: impl FnOnce(&mut T) -> u32) -> T {
    let mut value = T::default();
    ok(call(&mut value));
    value
}

pub fn address<T>(value: &T) -> u64 {
    std::ptr::from_ref(value) as u64
}

pub fn allocate(size: u64) -> u64 {
    get(|out| unsafe { cuMemAlloc_v2(out, size) })
}

pub fn first_word(buffer: u64) -> u32 {
    get(|word: &mut u32| unsafe { cuMemcpy(std::ptr::from_mut(word) as u64, buffer, 4) })
}

pub struct Gpu {
    pub context: u64,
    pub module: u64,
    pub store: u64,
    pub ignore: u64,
}

impl Gpu {
    pub fn new() -> Self {
        unsafe {
            ok(cuInit(0));
            let context = get(|out| cuDevicePrimaryCtxRetain(out, 0));
            ok(cuCtxSetCurrent(context));
            let module = get(|out| cuModuleLoadData(out, PTX.as_ptr()));
            let [store, ignore] = [c"store", c"ignore"]
                .map(|name| get(|out| cuModuleGetFunction(out, module, name.as_ptr())));
            Self { context, module, store, ignore }
        }
    }

    pub fn store_with(
        &self,
        launch: Launch,
        threads: u32,
        stream: u64,
        out: u64,
        value: u32,
    ) -> u32 {
        let slots = [address(&out), address(&value)];
        unsafe {
            launch(self.store, 1, 1, 1, threads, 1, 1, 0, stream, slots.as_ptr(), std::ptr::null())
        }
    }

    pub fn store(&self, threads: u32, stream: u64, out: u64, value: u32) -> u32 {
        self.store_with(cuLaunchKernel, threads, stream, out, value)
    }
}

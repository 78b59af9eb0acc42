//! Loads a module, and launches a kernel as the program did.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_void};
use std::ptr::null_mut;

use anyhow::{Context as _, Result, ensure};
use byteorder::{ByteOrder, LittleEndian};
use cudarc::driver::sys::{self, CUjit_option as Jit};

use super::Context;
use super::context::{checked, driver};
use crate::cuda::CuResult;
use crate::trace::{KernelCall, LaunchAttribute, Span};

/// The values of `CUlaunchAttributeID` that a replay leaves out. They order a launch among its
/// neighbours, are hints, or hold the program's handles and addresses. Any other, one from a newer
/// driver included, may decide whether and how the launch runs.
const INCIDENTAL: [u32; 12] = [
    0,  // IGNORE
    1,  // ACCESS_POLICY_WINDOW
    3,  // SYNCHRONIZATION_POLICY
    6,  // PROGRAMMATIC_STREAM_SERIALIZATION
    7,  // PROGRAMMATIC_EVENT
    8,  // PRIORITY
    9,  // MEM_SYNC_DOMAIN_MAP
    10, // MEM_SYNC_DOMAIN
    12, // LAUNCH_COMPLETION_EVENT
    13, // DEVICE_UPDATABLE_KERNEL_NODE
    14, // PREFERRED_SHARED_MEMORY_CARVEOUT
    16, // NVLINK_UTIL_CENTRIC_SCHEDULING
];

/// All that the program set, since no function attribute holds a handle.
pub fn decisive_function_attributes(all: &[(u32, i32)]) -> impl Iterator<Item = (u32, i32)> {
    all.iter().copied()
}

pub fn decisive_launch_attributes(call: &KernelCall) -> impl Iterator<Item = &LaunchAttribute> {
    call.attributes.iter().filter(|set| !INCIDENTAL.contains(&set.id))
}

pub struct LoadedModule {
    module: sys::CUmodule,
    library: *mut c_void,
}

/// The driver refused an image.
#[derive(Debug)]
pub struct LoadError {
    pub error: CuResult,
    pub log: String,
}

impl std::fmt::Display for LoadError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "loading the module ended in {}", self.error)?;
        self.log.lines().next().map_or(Ok(()), |first| write!(f, ": {first}"))
    }
}

impl std::error::Error for LoadError {}

impl LoadedModule {
    /// Loads a fatbin, a cubin or PTX. PTX is compiled so that `threads` of it fit in one block.
    pub fn load(context: &Context, image: &[u8], threads: Option<u32>) -> Result<Self, LoadError> {
        // Words keep an ELF aligned, and the zero after them ends PTX.
        let word = |chunk: &[u8]| LittleEndian::read_uint(chunk, chunk.len());
        let image: Vec<u64> = image.chunks(8).map(word).chain([0]).collect();
        let mut log = vec![0u8; 8192];
        let mut options = vec![
            (Jit::CU_JIT_ERROR_LOG_BUFFER, log.as_mut_ptr().cast::<c_void>()),
            (Jit::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, (log.len() - 1) as *mut c_void),
        ];
        if let Some(threads) = threads {
            // A multiprocessor has 64 Ki registers, which it hands out four warps at a time.
            let registers = 65536 / threads.clamp(1, 1024).next_multiple_of(128) / 8 * 8;
            options.push((Jit::CU_JIT_MAX_REGISTERS, registers.min(255) as usize as *mut c_void));
        }
        let (mut keys, mut values): (Vec<_>, Vec<_>) = options.into_iter().unzip();
        let (mut module, count) = (null_mut(), keys.len() as u32);
        // SAFETY: the image, the log and both arrays outlive the call, and the lengths are theirs.
        let code = unsafe {
            let (keys, values) = (keys.as_mut_ptr(), values.as_mut_ptr());
            sys::cuModuleLoadDataEx(&mut module, image.as_ptr().cast(), count, keys, values)
        };
        checked(code as u32).map(|()| Self { module, library: context.library }).map_err(|error| {
            let log = CStr::from_bytes_until_nul(&log).unwrap_or_default();
            LoadError { error, log: log.to_string_lossy().trim().into() }
        })
    }

    /// A variable's address and size, unless the compiler dropped it.
    pub fn variable(&self, symbol: &str) -> Option<(u64, u64)> {
        let (name, mut address, mut size) = (CString::new(symbol).ok()?, 0, 0);
        // SAFETY: all pointers are to locals.
        unsafe {
            driver!(cuModuleGetGlobal_v2(&mut address, &mut size, self.module, name.as_ptr()))
        }
        .ok()
        .map(|()| (address, size as u64))
    }

    pub fn kernel(&self, symbol: &str, attributes: &[(u32, i32)]) -> Result<LoadedKernel<'_>> {
        type SetAttribute = unsafe extern "C" fn(sys::CUfunction, u32, i32) -> u32;
        let (name, mut function) = (CString::new(symbol)?, null_mut());
        // SAFETY: all pointers are to locals, and the function is this module's. `SetAttribute` is
        // the type in cuda.h; cudarc's takes an enum that lacks the attributes of newer drivers.
        unsafe {
            driver!(cuModuleGetFunction(&mut function, self.module, name.as_ptr()))?;
            let set = libc::dlsym(self.library, c"cuFuncSetAttribute".as_ptr());
            ensure!(!set.is_null(), "the driver has no cuFuncSetAttribute");
            let set = std::mem::transmute::<*mut c_void, SetAttribute>(set);
            for (id, value) in decisive_function_attributes(attributes) {
                checked(set(function, id, value))
                    .with_context(|| format!("setting function attribute {id} to {value}"))?;
            }
        }
        Ok(LoadedKernel { function, _module: self })
    }
}

impl Drop for LoadedModule {
    fn drop(&mut self) {
        // SAFETY: the module is this value's, and its kernels borrow it.
        unsafe { sys::cuModuleUnload(self.module) };
    }
}

pub struct LoadedKernel<'a> {
    function: sys::CUfunction,
    _module: &'a LoadedModule,
}

impl LoadedKernel<'_> {
    /// Starts the kernel with these parts of `call`'s buffer as its arguments.
    pub fn launch(&self, call: &KernelCall, spans: &[Span]) -> Result<(), CuResult> {
        #[repr(C, align(8))]
        struct Attribute(u64, [u8; 64]);
        let padded = |value: &[u8]| std::array::from_fn(|n| value.get(n).copied().unwrap_or(0));
        let mut attributes: Vec<_> = decisive_launch_attributes(call)
            .map(|attribute| Attribute(attribute.id.into(), padded(&attribute.value)))
            .collect();
        let (grid, block) = (call.shape.grid, call.shape.block);
        let config = sys::CUlaunchConfig {
            gridDimX: grid.x,
            gridDimY: grid.y,
            gridDimZ: grid.z,
            blockDimX: block.x,
            blockDimY: block.y,
            blockDimZ: block.z,
            sharedMemBytes: call.shape.shared,
            hStream: null_mut(),
            attrs: attributes.as_mut_ptr().cast(),
            numAttrs: attributes.len() as u32,
        };
        let slot = |span: &Span| Some(call.buffer.get(span.range())?.as_ptr());
        let slots: Option<Vec<_>> = spans.iter().map(slot).collect();
        let mut slots = slots.ok_or(CuResult::INVALID_VALUE)?;
        let slots = if slots.is_empty() { null_mut() } else { slots.as_mut_ptr().cast() };
        // SAFETY: `Attribute` has the layout of `CUlaunchAttribute`, and all that the arguments
        // point to outlives the call. What the kernel does stays on the device.
        checked(unsafe { sys::cuLaunchKernelEx(&config, self.function, slots, null_mut()) } as u32)
    }
}

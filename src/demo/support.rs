//! What every demo needs from the driver.
//!
//! The calls that a report points to are macros, so that it names the demo's line and not one
//! here. Memory comes from `cuMemAlloc`, and lasts until the process ends.

#![allow(unsafe_code)]

use std::ffi::CString;
use std::fmt::Debug;
use std::ptr;

use anyhow::{Result, ensure};
use cudarc::driver::{DeviceRepr, result, sys};

pub struct Module(sys::CUmodule);

impl Module {
    /// Opens the first device, and loads `ptx` on it.
    pub fn load(ptx: &str) -> Result<Self> {
        let ptx = CString::new(ptx)?;
        // SAFETY: the device and the context are the driver's own, and the text ends in a NUL.
        unsafe {
            ensure!(sys::is_culib_present(), "no CUDA driver (libcuda.so.1) is installed");
            result::init()?;
            result::ctx::set_current(result::primary_ctx::retain(result::device::get(0)?)?)?;
            Ok(Self(result::module::load_data(ptx.as_ptr().cast())?))
        }
    }

    pub fn kernel(&self, name: &str) -> Result<sys::CUfunction> {
        // SAFETY: the module is never unloaded.
        Ok(unsafe { result::module::get_function(self.0, CString::new(name)?) }?)
    }

    pub fn global(&self, name: &str) -> Result<u64> {
        let (name, mut address) = (CString::new(name)?, 0);
        // SAFETY: as above, and the size may be null.
        unsafe { sys::cuModuleGetGlobal_v2(&mut address, ptr::null_mut(), self.0, name.as_ptr()) }
            .result()?;
        Ok(address)
    }
}

/// The address of a new allocation of this many bytes.
#[collapse_debuginfo(yes)]
macro_rules! allocate {
    ($bytes:expr) => {{
        let bytes = $bytes;
        #[allow(unsafe_code)]
        // SAFETY: only the device touches the memory.
        let address = unsafe { cudarc::driver::result::malloc_sync(bytes) };
        address?
    }};
}

/// Copies values to a device address.
#[collapse_debuginfo(yes)]
macro_rules! store {
    ($address:expr, $values:expr) => {
        let (address, values) = ($address, &$values[..]);
        #[allow(unsafe_code)]
        // SAFETY: the source is a slice, and the driver checks the destination.
        let copied = unsafe { cudarc::driver::result::memcpy_htod_sync(address, values) };
        copied?;
    };
}

/// The address of a new allocation that holds these values.
#[collapse_debuginfo(yes)]
macro_rules! upload {
    ($values:expr) => {{
        let values = &$values[..];
        let address = super::support::allocate!(size_of_val(values));
        super::support::store!(address, values);
        address
    }};
}

/// Launches a kernel with `kernelParams`, given its blocks, threads and dynamic shared bytes.
#[collapse_debuginfo(yes)]
macro_rules! launch {
    (in $stream:expr, $kernel:expr, $shape:expr, $($argument:expr),+) => {
        let (kernel, (blocks, threads, shared)) = ($kernel, $shape);
        // Borrowing in a `let` keeps each temporary alive until the launch.
        let values = [$(&$argument as &dyn cudarc::driver::DeviceRepr),+];
        let slots = &mut values.map(|value| std::ptr::from_ref(value) as *mut std::ffi::c_void);
        let (grid, block, stream) = ((blocks, 1, 1), (threads, 1, 1), $stream);
        #[allow(unsafe_code)]
        // SAFETY: each demo passes a value of the right size for each parameter.
        let launched = unsafe { cudarc::driver::result::launch_kernel(kernel, grid, block, shared, stream, slots) };
        launched?;
    };
    ($($rest:expr),+) => {
        super::support::launch!(in std::ptr::null_mut(), $($rest),+)
    };
}

pub(super) use {allocate, launch, store, upload};

/// Waits for the device, and copies `count` values back.
pub fn download<T: DeviceRepr + Clone + Default>(address: u64, count: usize) -> Result<Vec<T>> {
    result::ctx::synchronize()?;
    let mut values = vec![T::default(); count];
    // SAFETY: any bytes are a valid `DeviceRepr`, and the driver checks the source.
    unsafe { result::memcpy_dtoh_sync(&mut values, address) }?;
    Ok(values)
}

/// Checks the `count` results at `address`.
pub fn expect<T>(address: u64, count: usize, expected: impl Fn(usize) -> T) -> Result<()>
where
    T: DeviceRepr + Clone + Default + Debug + PartialEq,
{
    for (index, value) in download::<T>(address, count)?.into_iter().enumerate() {
        ensure!(value == expected(index), "result {index} is {value:?}, not {:?}", expected(index));
    }
    Ok(())
}

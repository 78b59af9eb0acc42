//! Modules and libraries, and the functions, kernels and globals in them.
//!
//! As in NVIDIA's driver, a `CUkernel` can be launched like a `CUfunction`, but each answers only
//! the queries of its own kind.

use std::ffi::{OsStr, c_char};
use std::os::unix::ffi::OsStrExt;

use super::abi::{In, Out};
use super::device::check_device;
use crate::cpu_device::kernels::Refusal;
use crate::cpu_device::modules::Function;
use crate::cpu_device::state::{Driver, current};
use crate::cpu_device::{Handle, Outcome, require};
use crate::cuda::{CuResult, DeviceAddr};

/// `CU_JIT_INFO_LOG_BUFFER` and `CU_JIT_ERROR_LOG_BUFFER`. The option after each is its size.
const INFO_LOG: u32 = 3;
const ERROR_LOG: u32 = 5;

const EAGER_LOADING: u32 = 1;

#[derive(Clone, Copy, PartialEq)]
enum Flavour {
    Function,
    Kernel,
}

entry_points! {
    Context fn cuModuleLoad(module: Out<Handle>, path: In<u8>) |driver| {
        module.set(driver.load(&read_file(&path)?, Some(current())).map_err(|it| it.code)?)
    }

    Context fn cuModuleLoadData | cuModuleLoadFatBinary(module: Out<Handle>, image: In<u8>) |driver| {
        module.set(driver.load(&read_image(&image)?, Some(current())).map_err(|it| it.code)?)
    }

    Context fn cuModuleLoadDataEx(
        module: Out<Handle>, image: In<u8>, count: u32, options: In<u32>, values: Out<*mut u8>,
    ) |driver| {
        let loaded = driver.load(&read_image(&image)?, Some(current()));
        module.set(with_logs(loaded, count, options, &values)?)
    }

    Healthy fn cuLibraryLoadData(
        library: Out<Handle>, image: In<u8>, options: In<u32>, values: Out<*mut u8>, count: u32,
    ) |driver| {
        library.set(with_logs(driver.load(&read_image(&image)?, None), count, options, &values)?)
    }

    Healthy fn cuLibraryLoadFromFile(
        library: Out<Handle>, path: In<u8>, options: In<u32>, values: Out<*mut u8>, count: u32,
    ) |driver| {
        library.set(with_logs(driver.load(&read_file(&path)?, None), count, options, &values)?)
    }

    Healthy fn cuModuleUnload | cuLibraryUnload(program: Handle) |driver| { driver.unload(program) }

    Always fn cuModuleGetLoadingMode(mode: Out<u32>) |_| { mode.set(EAGER_LOADING) }

    // With one device, a library and its module are one thing.
    Context fn cuLibraryGetModule(module: Out<Handle>, library: Handle) |driver| {
        driver.program(library)?;
        module.set(library)
    }

    Context fn cuModuleGetFunction(function: Out<Handle>, module: Handle, name: In<u8>) |driver| {
        function.set(driver.find_function(module, name.symbol()?, false)?)
    }

    Healthy fn cuLibraryGetKernel(kernel: Out<Handle>, library: Handle, name: In<u8>) |driver| {
        kernel.set(driver.find_function(library, name.symbol()?, true)?)
    }

    Context fn cuKernelGetFunction(function: Out<Handle>, kernel: Handle) |driver| {
        let kernel = lookup(driver, kernel, Flavour::Kernel)?.clone();
        let handle = driver.find_function(kernel.program, &kernel.signature.symbol, false)?;
        lookup(driver, handle, Flavour::Function)?.attributes.extend(kernel.attributes);
        function.set(handle)
    }

    Context fn cuModuleGetGlobal_v2 | cuLibraryGetGlobal(
        address: Out<DeviceAddr>, size: Out<u64>, program: Handle, name: In<u8>,
    ) |driver| {
        let global = driver.program(program)?.global(name.symbol()?).ok_or(CuResult::NOT_FOUND)?;
        address.offer(global.0);
        size.offer(global.1);
        Ok(())
    }

    Healthy fn cuFuncGetModule(module: Out<Handle>, function: Handle) |driver| {
        module.set(lookup(driver, function, Flavour::Function)?.program)
    }

    Healthy fn cuKernelGetLibrary(library: Out<Handle>, kernel: Handle) |driver| {
        library.set(lookup(driver, kernel, Flavour::Kernel)?.program)
    }

    Healthy fn cuFuncGetName(name: Out<*const c_char>, function: Handle) |driver| {
        name.set(lookup(driver, function, Flavour::Function)?.name.as_ptr())
    }

    Healthy fn cuKernelGetName(name: Out<*const c_char>, kernel: Handle) |driver| {
        name.set(lookup(driver, kernel, Flavour::Kernel)?.name.as_ptr())
    }

    Healthy fn cuFuncGetParamInfo(function: Handle, index: usize, offset: Out<u64>, size: Out<u64>) |driver| {
        param_info(lookup(driver, function, Flavour::Function)?, index, &offset, &size)
    }

    Healthy fn cuKernelGetParamInfo(kernel: Handle, index: usize, offset: Out<u64>, size: Out<u64>) |driver| {
        param_info(lookup(driver, kernel, Flavour::Kernel)?, index, &offset, &size)
    }

    Healthy fn cuFuncGetAttribute(value: Out<i32>, attribute: u32, function: Handle) |driver| {
        value.set(driver.function(function)?.attribute(attribute)?)
    }

    Healthy fn cuKernelGetAttribute(value: Out<i32>, attribute: u32, kernel: Handle, device: i32) |driver| {
        check_device(device)?;
        value.set(lookup(driver, kernel, Flavour::Kernel)?.attribute(attribute)?)
    }

    Healthy fn cuFuncSetAttribute(function: Handle, attribute: u32, value: i32) |driver| {
        driver.function(function)?.set_attribute(attribute, value)
    }

    Healthy fn cuKernelSetAttribute(attribute: u32, value: i32, kernel: Handle, device: i32) |driver| {
        check_device(device)?;
        lookup(driver, kernel, Flavour::Kernel)?.set_attribute(attribute, value)
    }

    // A preference, which a device without caches is free to ignore.
    Healthy fn cuFuncSetCacheConfig(function: Handle, preference: u32) |driver| {
        driver.function(function)?;
        require(preference <= 3)
    }
}

fn lookup(driver: &mut Driver, handle: Handle, flavour: Flavour) -> Outcome<&mut Function> {
    let function = driver.function(handle)?;
    let matches = function.is_library_kernel == (flavour == Flavour::Kernel);
    if matches { Ok(function) } else { Err(CuResult::INVALID_HANDLE) }
}

fn param_info(function: &Function, index: usize, offset: &Out<u64>, size: &Out<u64>) -> Outcome {
    let param = function.signature.params.get(index).ok_or(CuResult::INVALID_VALUE)?;
    size.offer(param.size.into());
    offset.set(param.offset.into())
}

fn read_file(path: &In<u8>) -> Outcome<Vec<u8>> {
    std::fs::read(OsStr::from_bytes(path.c_string()?.to_bytes()))
        .map_err(|_| CuResult::FILE_NOT_FOUND)
}

/// All of PTX text; of anything else, at least the magic number.
fn read_image(image: &In<u8>) -> Outcome<Vec<u8>> {
    Ok(image.c_string()?.to_bytes().to_vec())
}

/// Fills the log buffers among the JIT options, and sets each one's size to what was written.
fn with_logs(
    loaded: Result<Handle, Refusal>,
    count: u32,
    options: In<u32>,
    values: &Out<*mut u8>,
) -> Outcome<Handle> {
    let errors = loaded.as_ref().err().map_or("", |refusal| &refusal.log);
    let position = |option| (0..count as usize).find(|&index| options.at(index) == Ok(option));
    for (option, text) in [(INFO_LOG, ""), (ERROR_LOG, errors)] {
        if let Some((buffer, size)) = position(option).zip(position(option + 1)) {
            // The size is an `unsigned int` in the place of a pointer.
            let capacity = values.input().at(size)? as usize as u32;
            let written = values.buffer_at(buffer)?.set_text(text, capacity as usize).unwrap_or(0);
            values.cast().set_at(size, written)?;
        }
    }
    loaded.map_err(|refusal| refusal.code)
}

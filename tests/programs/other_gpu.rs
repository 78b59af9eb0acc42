//! Stands before the CPU driver as `libcuda.so`: an sm_70 GPU with the driver of CUDA 11.8, which is
//! shared through MPS while a file named `mps` exists. It lists each launch's attributes in the
//! file `launches`.

use std::ffi::{CStr, c_char, c_void};
use std::io::Write;

unsafe extern "C" {
    fn dlsym(library: isize, name: *const c_char) -> *mut c_void;
}

/// Every argument here is a word or less.
fn forward(name: &CStr, [a, b, c, d, e]: [usize; 5]) -> u32 {
    const RTLD_NEXT: isize = -1;
    type Entry = extern "C" fn(usize, usize, usize, usize, usize) -> u32;
    let next: Entry = unsafe { std::mem::transmute(dlsym(RTLD_NEXT, name.as_ptr())) };
    next(a, b, c, d, e)
}

#[unsafe(no_mangle)]
extern "C" fn cuDriverGetVersion(version: &mut i32) -> u32 {
    *version = 11080;
    0
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetAttribute(value: &mut i32, attribute: u32, device: u32) -> u32 {
    *value = match attribute {
        75 => 7,
        76 => 0,
        133 => std::fs::exists("mps").unwrap().into(),
        _ => {
            let value = std::ptr::from_mut(value) as usize;
            return forward(c"cuDeviceGetAttribute", [value, attribute as _, device as _, 0, 0]);
        }
    };
    0
}

#[unsafe(no_mangle)]
extern "C" fn cuModuleLoadDataEx(a: usize, image: usize, c: usize, d: usize, e: usize) -> u32 {
    let text = unsafe { CStr::from_ptr(image as _) }.to_string_lossy();
    match (text.contains(".version 7."), text.contains(".target sm_70")) {
        (false, _) => 222,
        (_, false) => 209,
        _ => forward(c"cuModuleLoadDataEx", [a, image, c, d, e]),
    }
}

#[unsafe(no_mangle)]
extern "C" fn cuLaunchKernelEx(config: &[usize; 7], b: usize, c: usize, d: usize) -> u32 {
    let (attributes, count) = (config[5] as *const [u64; 9], config[6] as u32 as usize);
    let set = (0..count).map(|index| unsafe { &(&*attributes.add(index))[..2] });
    let mut log = std::fs::File::options().append(true).create(true).open("launches").unwrap();
    writeln!(log, "{:?}", set.collect::<Vec<_>>()).unwrap();
    forward(c"cuLaunchKernelEx", [config.as_ptr() as usize, b, c, d, 0])
}

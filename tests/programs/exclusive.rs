//! Stands before the CPU driver as `libcuda.so`, which cufault's workers load and a linked program
//! does not. It has no device for them while a file named `taken` exists.

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetCount(count: &mut i32) -> u32 {
    const DEVICE_UNAVAILABLE: u32 = 46;
    *count = 1;
    if std::fs::exists("taken").unwrap() { DEVICE_UNAVAILABLE } else { 0 }
}

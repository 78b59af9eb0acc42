//! Another tool's preloaded library, which wraps the driver by way of `RTLD_NEXT`.
#![crate_type = "cdylib"]

use std::ffi::c_char;

type Init = extern "C" fn(u32) -> u32;

unsafe extern "C" {
    fn dlsym(scope: isize, name: *const c_char) -> Option<Init>;
}

const NEXT: isize = -1;

#[unsafe(no_mangle)]
extern "C" fn only_defined_here() {}

#[unsafe(no_mangle)]
extern "C" fn cuInit(flags: u32) -> u32 {
    // Searching from after the shim, and not from after this library, would find these here.
    assert!(unsafe { dlsym(NEXT, c"only_defined_here".as_ptr()) }.is_none());
    println!("the other tool saw cuInit");
    unsafe { dlsym(NEXT, c"cuInit".as_ptr()) }.unwrap()(flags)
}

//! Looks for the driver without having loaded it, as a program with optional GPU support does.

use std::ffi::c_char;

unsafe extern "C" {
    fn dlsym(scope: isize, name: *const c_char) -> usize;
    fn dlerror() -> usize;
}

fn main() {
    const DEFAULT: isize = 0;
    const NEXT: isize = -1;
    for scope in [DEFAULT, NEXT] {
        unsafe {
            assert_eq!(dlsym(scope, c"cuInit".as_ptr()), 0);
            assert_ne!(dlerror(), 0);
            assert_ne!(dlsym(scope, c"getpid".as_ptr()), 0);
            assert_eq!(dlerror(), 0);
        }
    }
}

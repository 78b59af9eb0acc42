//! Hands out wrappers to programs that find the driver's or cuBLAS's functions with `dlsym`.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_void};

use super::exports::ENTRIES;
use super::{cublas, unlisted};
use crate::cuda::entry_points::is_unlisted;
use crate::shim::session::call::EntryPoint;
use crate::shim::sys::loader::{self, real_dlsym};

/// The loader takes the scope of `RTLD_NEXT` and `RTLD_DEFAULT` from the return address, so this
/// jumps to the function that `route` chooses and leaves no frame of its own. That function gets the
/// return address as a third argument.
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn dlsym(scope: *mut c_void, name: *const c_char) -> *mut c_void {
    std::arch::naked_asm!(
        "mov rdx, [rsp]",
        "push rdi",
        "push rsi",
        "push rdx",
        "call {route}",
        "pop rdx",
        "pop rsi",
        "pop rdi",
        "jmp rax",
        route = sym route,
    )
}

/// Allocators call `dlsym` as they start, so this must not allocate.
unsafe extern "C" fn route(scope: *mut c_void, name: *const c_char, caller: usize) -> *const () {
    // SAFETY: `dlsym` requires a C string.
    let hook = unsafe {
        if entry(name).is_some() || unlisted_export(name).is_some() {
            Some(wrapped as *const ())
        } else {
            cublas::export(CStr::from_ptr(name)).map(|_| cublas::look_up as *const ())
        }
    };
    // A library that asks for the next definition is wrapping it, and must not get the shim's.
    let hook = hook.filter(|_| scope != libc::RTLD_NEXT || in_executable(caller));
    hook.unwrap_or_else(|| real_dlsym() as *const ())
}

unsafe fn entry(name: *const c_char) -> Option<&'static EntryPoint> {
    // SAFETY: the caller passes a C string.
    let name = unsafe { CStr::from_ptr(name) };
    name.to_bytes().starts_with(b"cu").then_some(())?;
    ENTRIES.iter().copied().find(|entry| entry.symbol.name() == name)
}

/// The driver's function of this name, if cufault does not know it.
unsafe fn unlisted_export<'a>(name: *const c_char) -> Option<(usize, &'a str)> {
    // SAFETY: the caller passes a C string.
    let name = unsafe { CStr::from_ptr(name) };
    let text = name.to_str().ok().filter(|text| is_unlisted(text))?;
    Some((loader::export(name)?, text))
}

fn in_executable(address: usize) -> bool {
    // SAFETY: `dladdr` only compares the address, and fills in the zeroed structure.
    unsafe {
        let base = |address: usize| {
            let mut found: libc::Dl_info = std::mem::zeroed();
            libc::dladdr(address as *const c_void, &mut found);
            found.dli_fbase
        };
        base(address) == base(libc::getauxval(libc::AT_PHDR) as usize)
    }
}

unsafe extern "C" fn wrapped(scope: *mut c_void, name: *const c_char) -> *mut c_void {
    // SAFETY: these are the program's arguments to `dlsym`. Its lookup comes last, so that
    // `dlerror` speaks of that one.
    unsafe {
        let Some(entry) = entry(name) else {
            let own = unlisted_export(name);
            let found = real_dlsym()(scope, name);
            let own = own.filter(|&(function, _)| function == found as usize);
            return own.map_or(found, |(function, name)| unlisted::stub_for(function, name) as _);
        };
        let (own, wrapper) = (entry.symbol.own(), (entry.wrapper)());
        match real_dlsym()(scope, name) as usize {
            found if found == wrapper && own.is_none() => {
                // Not a tail call: "next" must mean after the shim.
                std::hint::black_box(real_dlsym()(libc::RTLD_NEXT, name))
            }
            found if Some(found) == own => wrapper as *mut c_void,
            found => found as *mut c_void,
        }
    }
}

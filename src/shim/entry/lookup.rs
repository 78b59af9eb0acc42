//! Hands out wrappers to programs that find the driver's functions at run time.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_void};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::call::Call;
use super::exports::{ENTRIES, Entry};
use super::{driver, peek, unlisted};
use crate::cuda::CuResult;
use crate::cuda::entry_points::{is_harmless, is_unlisted};

type Dlsym = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;

pub fn real_dlsym() -> Dlsym {
    static REAL: AtomicUsize = AtomicUsize::new(0);
    if REAL.load(Relaxed) == 0 {
        // SAFETY: both names are C strings.
        let real =
            unsafe { libc::dlvsym(libc::RTLD_NEXT, c"dlsym".as_ptr(), c"GLIBC_2.2.5".as_ptr()) };
        REAL.store(real as usize, Relaxed);
    }
    // SAFETY: every x86-64 glibc has that version of `dlsym`.
    unsafe { std::mem::transmute::<usize, Dlsym>(REAL.load(Relaxed)) }
}

/// The loader takes the scope of `RTLD_NEXT` and `RTLD_DEFAULT` from the return address, so this
/// jumps to the function that `route` chooses and leaves no frame of its own.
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
unsafe extern "C" fn route(scope: *mut c_void, name: *const c_char, caller: usize) -> Dlsym {
    // SAFETY: `dlsym` requires a C string.
    let hooked = unsafe { entry(name).is_some() || unlisted_export(name).is_some() };
    // A library that asks for the next definition is wrapping it, and must not get the shim's.
    if hooked && (scope != libc::RTLD_NEXT || in_executable(caller)) {
        wrapped
    } else {
        real_dlsym()
    }
}

unsafe fn entry(name: *const c_char) -> Option<&'static Entry> {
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
    Some((driver::export(name)?, text))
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

/// The driver picks a version and a default stream by the arguments. Comparing its answer with its
/// own exports finds the wrapper with no table of those rules.
pub fn proc_address(call: &Call, name: u64, out: u64) -> CuResult {
    call.may_fail();
    call.session.has_runtime.store(true, Relaxed);
    call.forward_output(out, |found| {
        let found = found as usize;
        let entry = ENTRIES.iter().find(|entry| entry.symbol.own() == Some(found));
        let stand_in = entry.map(|entry| (entry.wrapper)()).or_else(|| {
            let name = peek::name(name);
            let is_known = found == 0 || is_harmless(&name) || is_obsolete_form(&name, found);
            (!is_known).then(|| unlisted::stub_for(found, &name))
        });
        if let Some(stand_in) = stand_in {
            peek::write(out, stand_in as u64);
        }
    })
}

/// The first revision of an entry point is exported under its plain name.
fn is_obsolete_form(name: &str, function: usize) -> bool {
    !is_unlisted(name) && CString::new(name).is_ok_and(|it| driver::export(&it) == Some(function))
}

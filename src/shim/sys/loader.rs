//! Looks up functions: the driver's own, and those that the shim's exports hide.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_void};
use std::ptr::null_mut;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicUsize};

use libc::dl_phdr_info;

pub type Dlsym = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;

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

/// A name that the driver may export, looked up when first needed.
pub struct DriverSymbol {
    name: &'static CStr,
    own: AtomicUsize,
    next: AtomicUsize,
}

const UNKNOWN: usize = usize::MAX;

impl DriverSymbol {
    pub const fn new(name: &'static str) -> Self {
        let Ok(name) = CStr::from_bytes_with_nul(name.as_bytes()) else { panic!("no NUL") };
        Self { name, own: AtomicUsize::new(UNKNOWN), next: AtomicUsize::new(UNKNOWN) }
    }

    pub fn name(&self) -> &'static CStr {
        self.name
    }

    /// The driver's own definition, if a driver is loaded and has one.
    pub fn own(&self) -> Option<usize> {
        self.cached(&self.own, || library(libc::RTLD_NOLOAD))
    }

    /// What the program would have called without the shim: another preloaded library's
    /// definition, or the driver's.
    #[inline]
    pub fn next(&self) -> Option<usize> {
        // A library's own lazy-loading stub can be bound to the shim before any driver is loaded.
        let loaded = || self.cached(&self.own, || library(0));
        self.cached(&self.next, || Some(libc::RTLD_NEXT)).or_else(loaded)
    }

    fn cached(
        &self,
        cache: &AtomicUsize,
        scope: impl Fn() -> Option<*mut c_void>,
    ) -> Option<usize> {
        let mut address = cache.load(Relaxed);
        if address == UNKNOWN {
            address = self.look_up(cache, &scope)?;
        }
        (address != 0).then_some(address)
    }

    #[cold]
    fn look_up(
        &self,
        cache: &AtomicUsize,
        scope: &dyn Fn() -> Option<*mut c_void>,
    ) -> Option<usize> {
        let address = find(scope()?, self.name).unwrap_or(0);
        cache.store(address, Relaxed);
        Some(address)
    }
}

/// Looks a name up, leaving no error for the program's `dlerror`.
pub fn find(scope: *mut c_void, name: &CStr) -> Option<usize> {
    // SAFETY: `scope` is a pseudo-handle or a library that is open.
    let address = unsafe { real_dlsym()(scope, name.as_ptr()) };
    succeeded(address).map(|address| address as usize)
}

/// The driver's own function of this name, if a driver is loaded and has one.
pub fn export(name: &CStr) -> Option<usize> {
    find(library(libc::RTLD_NOLOAD)?, name)
}

/// Calls `visit` on each loaded object until it returns `false`.
pub fn each_object<F: FnMut(&dl_phdr_info) -> bool>(mut visit: F) {
    unsafe extern "C" fn step<F: FnMut(&dl_phdr_info) -> bool>(
        object: *mut dl_phdr_info,
        _size: usize,
        visit: *mut c_void,
    ) -> i32 {
        // SAFETY: the loader passes a valid object, and the closure that it was given.
        unsafe { i32::from(!(*visit.cast::<F>())(&*object)) }
    }
    // SAFETY: `visit` outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(step::<F>), (&raw mut visit).cast()) };
}

/// A new reference to a library, if it is loaded.
pub fn loaded(path: &CStr) -> Option<*mut c_void> {
    // SAFETY: the path is a C string, and no library is loaded or started.
    succeeded(unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) })
}

fn succeeded(found: *mut c_void) -> Option<*mut c_void> {
    if found.is_null() {
        // SAFETY: this only clears the calling thread's error.
        unsafe { libc::dlerror() };
    }
    (!found.is_null()).then_some(found)
}

fn library(flags: i32) -> Option<*mut c_void> {
    static LIBRARY: AtomicPtr<c_void> = AtomicPtr::new(null_mut());
    if LIBRARY.load(Relaxed).is_null() {
        // SAFETY: the name is a C string. The handle is kept, so cached addresses stay valid.
        let library = unsafe { libc::dlopen(c"libcuda.so.1".as_ptr(), libc::RTLD_LAZY | flags) };
        LIBRARY.store(succeeded(library)?, Relaxed);
    }
    Some(LIBRARY.load(Relaxed))
}

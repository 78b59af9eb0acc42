//! Stands in for cuBLAS's gemm and gemv functions, to note their arguments while they run.
//!
//! A program that links one gets the export, which finds the real function by who called. One that
//! uses `dlsym` gets a stub that is tied to the function that it found. Both jump to `wrapper`, and
//! tell it the rest in floating-point registers, in which none of these functions takes anything.
#![allow(unsafe_code, non_snake_case)]

use std::ffi::{CStr, c_char, c_void};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{LazyLock, Mutex, RwLock};

use super::stub_table::{STUB_BYTES, stub_table};
use crate::frameworks::cublas::{NOT_INITIALIZED, functions};
use crate::shim::session::library_call::{self, MOST_ARGUMENTS};
use crate::shim::stack::objects::generation;
use crate::shim::sys::hashing::{WordMap, mix};
use crate::shim::sys::libraries;
use crate::shim::sys::loader::{self, real_dlsym};
use crate::shim::sys::sync::lock;
use crate::shim::sys::thread::{errno, set_errno};

/// How many arguments go in registers.
const IN_REGISTERS: usize = 6;
/// Past this many call sites, their functions are looked up again.
const REMEMBERED: usize = 4096;
const STUBS: usize = 1024;

pub struct Export {
    name: &'static str,
    /// The addresses of the exported function and of its `wrapper`.
    addresses: fn() -> (usize, usize),
}

macro_rules! exports {
    ($($parameters:tt $($name:ident)*;)*) => {
        $($(exports!(@one $name $parameters);)*)*
        static EXPORTS: &[&Export] = &[$($(&$name::EXPORT,)*)*];
    };
    (@one $name:ident [$($parameter:ident)*]) => {
        mod $name {
            use super::*;
            pub const ON_STACK: usize = [$(stringify!($parameter)),*].len() - IN_REGISTERS;
            pub static EXPORT: Export = Export {
                name: stringify!($name),
                addresses: || ($name as *const () as usize, wrapper::<ON_STACK> as *const () as usize),
            };
        }

        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            std::arch::naked_asm!(
                "lea r11, [rip + {export}]",
                "movq xmm0, r11",
                "xorps xmm1, xmm1",
                "movq xmm2, qword ptr [rsp]",
                "jmp {wrapper}",
                export = sym $name::EXPORT,
                wrapper = sym wrapper::<{ $name::ON_STACK }>,
            )
        }
    };
}

functions!(exports);

/// A structure of this size is passed on the stack, just as that many further arguments are.
#[repr(C)]
struct OnStack<const N: usize>([u64; N]);

/// `real` is zero where it has yet to be found from `caller`, the return address.
unsafe extern "C-unwind" fn wrapper<const N: usize>(
    a: u64,
    b: u64,
    c: u64,
    d: u64,
    e: u64,
    f: u64,
    rest: OnStack<N>,
    export: f64,
    real: f64,
    caller: f64,
) -> u32 {
    type Function<const N: usize> =
        unsafe extern "C-unwind" fn(u64, u64, u64, u64, u64, u64, OnStack<N>) -> u32;
    const { assert!(N > 2 && IN_REGISTERS + N <= MOST_ARGUMENTS) };
    // SAFETY: the export or the stub passes the address of a static.
    let export = unsafe { &*(export.to_bits() as *const Export) };
    let real = match real.to_bits() as usize {
        0 => linked(export, caller.to_bits() as usize),
        real => Some(real),
    };
    // Only a weak reference can have led here with no cuBLAS loaded.
    let Some(real) = real else { return NOT_INITIALIZED };
    let _inside = library_call::enter(export.name, &[a, b, c, d, e, f], &rest.0);
    // SAFETY: the function of this name has this many parameters, and gets the program's arguments.
    unsafe { std::mem::transmute::<usize, Function<N>>(real)(a, b, c, d, e, f, rest) }
}

/// A call site's function, which holds until any library is unloaded.
#[derive(Clone, Copy)]
struct Binding {
    site: [u64; 3],
    real: usize,
}

static BINDINGS: LazyLock<RwLock<WordMap<u64, Binding>>> = LazyLock::new(Default::default);

/// No thread waits for the table: one that finds it busy asks the loader.
fn linked(export: &'static Export, caller: usize) -> Option<usize> {
    let (_, unloads) = generation();
    let site = [std::ptr::from_ref(export) as u64, caller as u64, unloads];
    let known = BINDINGS.try_read().ok().and_then(|table| table.get(&mix(0, site)).copied());
    known.filter(|known| known.site == site).map(|it| it.real).or_else(|| bind(export, site))
}

#[cold]
fn bind(export: &Export, site @ [_, caller, _]: [u64; 3]) -> Option<usize> {
    let saved = errno();
    let real = libraries::bound_for(caller as usize, &std::ffi::CString::new(export.name).ok()?);
    if let (Some(real), Ok(mut table)) = (real, BINDINGS.try_write()) {
        if table.len() >= REMEMBERED {
            table.clear();
        }
        table.insert(mix(0, site), Binding { site, real });
    }
    set_errno(saved);
    real
}

/// This does not allocate.
pub fn export(name: &CStr) -> Option<&'static Export> {
    name.to_bytes().starts_with(b"cublas").then_some(())?;
    EXPORTS.iter().copied().find(|export| export.name.as_bytes() == name.to_bytes())
}

/// `dlsym` for one of these names. It finds nothing where the program alone would find nothing.
pub unsafe extern "C" fn look_up(
    scope: *mut c_void,
    name: *const c_char,
    caller: usize,
) -> *mut c_void {
    // SAFETY: these are the program's arguments to `dlsym`.
    let (symbol, found) = unsafe { (CStr::from_ptr(name), real_dlsym()(scope, name)) };
    let Some(export) = export(symbol).filter(|_| !found.is_null()) else { return found };
    let real = match found as usize {
        found if found != (export.addresses)().0 => Some(found),
        _ if scope == libc::RTLD_DEFAULT => libraries::visible_to(caller, symbol),
        _ => loader::find(libc::RTLD_NEXT, symbol),
    };
    match real {
        Some(real) => stub_for(export, real) as *mut c_void,
        // SAFETY: as above. This fails again, for `dlerror`. It is not a tail call, since "next"
        // must mean after the shim.
        None => std::hint::black_box(unsafe { real_dlsym()(libc::RTLD_NEXT, name) }),
    }
}

/// For each stub in use: its export, the real function and the wrapper.
static TARGETS: [[AtomicUsize; 3]; STUBS] = [const { [const { AtomicUsize::new(0) }; 3] }; STUBS];

/// With no stub left, the program gets the real function, and its calls are not recorded.
fn stub_for(export: &'static Export, real: usize) -> usize {
    static CLAIMING: Mutex<()> = Mutex::new(());
    let wanted = [std::ptr::from_ref(export) as usize, real, (export.addresses)().1];
    let _claiming = lock(&CLAIMING);
    let suits = |target: &[AtomicUsize; 3]| {
        [wanted, [0; 3]].contains(&target.each_ref().map(|word| word.load(Relaxed)))
    };
    let Some(index) = TARGETS.iter().position(suits) else { return real };
    TARGETS[index].iter().zip(wanted).for_each(|(word, value)| word.store(value, Relaxed));
    stubs as *const () as usize + STUB_BYTES * index
}

#[unsafe(naked)]
unsafe extern "C" fn stubs() {
    std::arch::naked_asm!(
        stub_table!(),
        "lea rax, [rip + {targets}]",
        "movq xmm0, qword ptr [rax + r11]",
        "movq xmm1, qword ptr [rax + r11 + 8]",
        "jmp qword ptr [rax + r11 + 16]",
        count = const STUBS,
        step = const 24,
        targets = sym TARGETS,
    )
}

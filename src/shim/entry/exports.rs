//! The exported `cu*` functions, made from the list of hooked entry points.
#![allow(unsafe_code, non_snake_case)]

use super::driver::Symbol;
use super::{call, lookup};
use crate::cuda::CuResult;
use crate::cuda::hooked::hooked;
use crate::cuda::structs::IpcHandle;
use crate::shim::guard::guarded;
use crate::shim::hooks::copies::End::{Array, Device, Host, Unified};
use crate::shim::hooks::graph_walk::NodeParameters::{Child, Tagged, V1, V2};
use crate::shim::hooks::*;

pub struct Entry {
    pub symbol: Symbol,
    /// Whether stream 0 means the calling thread's own stream.
    pub per_thread: bool,
    pub wrapper: fn() -> usize,
}

macro_rules! parameter {
    () => {
        u64
    };
    ($type:ty) => {
        $type
    };
}

macro_rules! wrapper {
    ($name:ident ($($parameter:ident $(: $type:ty)?),*) $module:ident $hook:ident ($($argument:expr),*)) => {
        mod $name {
            pub static ENTRY: super::Entry = super::Entry {
                symbol: super::Symbol::new(concat!(stringify!($name), "\0")),
                per_thread: matches!(
                    stringify!($name).as_bytes(),
                    [.., b'_', b'p', b't', b's', b'z'] | [.., b'_', b'p', b't', b'd', b's']
                ),
                wrapper: || super::$name as *const () as usize,
            };
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($parameter: parameter!($($type)?)),*) -> CuResult {
            type Function = unsafe extern "C" fn($(parameter!($($type)?)),*) -> CuResult;
            // SAFETY: `address` is that of the function of this name, which has this signature,
            // and it gets the program's own arguments.
            let forward = |address| unsafe {
                std::mem::transmute::<usize, Function>(address)($($parameter),*)
            };
            call::enter(&$name::ENTRY, &forward, &|call| $module::$hook(call, $($argument),*))
        }
    };
}

macro_rules! wrappers {
    ($($($name:ident)|+ ($($parameters:tt)*) => $module:ident::$hook:ident $arguments:tt;)*) => {
        $(wrappers!(@line [$($name)+] ($($parameters)*) $module $hook $arguments);)*
        pub static ENTRIES: &[&Entry] = &[$($(&$name::ENTRY),+),*];
    };
    (@line [$($name:ident)+] $parameters:tt $module:ident $hook:ident $arguments:tt) => {
        $(wrapper!($name $parameters $module $hook $arguments);)+
    };
}

hooked!(wrappers);

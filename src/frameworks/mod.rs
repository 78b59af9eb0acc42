//! What cufault knows of particular frameworks and libraries. No other folder tests for one by name.

#[cfg(feature = "tool")]
mod aten;
#[cfg(feature = "tool")]
pub mod autograd;
#[cfg(feature = "tool")]
mod bindings;
#[cfg(feature = "tool")]
mod call;
#[cfg(feature = "tool")]
pub mod collectives;
pub mod cublas;
#[cfg(feature = "tool")]
pub mod cupy;
#[cfg(feature = "tool")]
mod inductor;
pub mod jax;
#[cfg(feature = "tool")]
mod library;
#[cfg(feature = "tool")]
mod nvidia;
#[cfg(any(feature = "shim", feature = "tool"))]
mod nvidia_files;
#[cfg(feature = "tool")]
mod operator;
#[cfg(feature = "tool")]
mod pool;
#[cfg(any(feature = "shim", test))]
pub mod python;
pub mod pytorch;
#[cfg(any(feature = "shim", test))]
pub mod pytorch_allocator;
#[cfg(any(feature = "shim", feature = "tool"))]
pub mod scalars;
#[cfg(feature = "tool")]
pub mod triton;

#[cfg(any(feature = "shim", feature = "tool"))]
pub use nvidia_files::is_nvidia_object;
#[cfg(feature = "tool")]
pub use {bindings::is_direct, call::Call, library::*, nvidia::*, operator::*, pool::Pool};

/// The memory pools that `--guard` turns off.
#[cfg(feature = "tool")]
pub const POOLS: [Pool; 3] = [pytorch::POOL, cupy::POOL, jax::POOL];

/// The Python files that make the settings for `--guard` which no environment variable can.
#[cfg(feature = "tool")]
pub const PYTHON_SETTINGS: [(&str, &str); 2] = [
    ("sitecustomize.py", include_str!("sitecustomize.py")),
    ("pytorch_unpooled.py", include_str!("pytorch_unpooled.py")),
];

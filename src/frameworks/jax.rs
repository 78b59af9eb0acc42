//! JAX, and XLA beneath it.

pub const PLUGIN_LIBRARY: &str = "xla_cuda_plugin.so";

/// XLA checks that its buffers have this alignment before it runs anything.
#[cfg(feature = "shim")]
pub const ALIGNMENT: u64 = 256;

#[cfg(feature = "tool")]
pub const POOL: super::Pool = super::Pool {
    framework: "JAX",
    native_code: &[PLUGIN_LIBRARY],
    // Not the `platform` allocator, which maps whole pages by itself.
    settings: &[
        ("XLA_PYTHON_CLIENT_ALLOCATOR", "cuda_async"),
        ("XLA_PYTHON_CLIENT_PREALLOCATE", "false"),
    ],
};

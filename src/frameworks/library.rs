//! Tells the user's own code from the runtimes and libraries around it.

use std::sync::LazyLock;

use regex::RegexSet;

use super::call::Call;
use super::inductor;

/// Python packages, wherever they are installed, and the interpreter's own modules.
const PYTHON: &str = r"/(site|dist)-packages/|/lib(64)?/python\d[\d.]*t?/";

/// Stands for the folder of a library's source file in a shrunk capsule.
pub const LIBRARY_FOLDER: &str = "<library>/";

/// Python's name for the file of code that is run from a string: by `exec`, or by `python -c`.
pub(super) const STRING: &str = "<string>";

static SOURCES: LazyLock<RegexSet> = LazyLock::new(|| {
    set(&[
        PYTHON,
        LIBRARY_FOLDER,
        r"^<frozen ",
        // What `torch.compile` generates.
        r"^<eval_with_key>|/torchinductor_[^/]*/",
        inductor::CACHED_FILE,
        r"/triton/(language|runtime)/",
        // The toolkit's headers: as nvcc finds them, and where they are installed.
        r"/bin/+\.\./+(include|targets)/|/targets/\w+-linux/include/",
        r"/(cuda(-[\d.]+)?|nvidia/\w+)/include/(crt/|cccl/|cub/|thrust/|cuda[_/.]|\w+_functions|\w+_intrinsics)",
        r"/nvtx3/(nvtxDetail/|nvToolsExt)",
        // The host code that nvcc generates.
        r"\.cudafe1\.stub\.c$",
        r"^/usr/(include|lib/gcc)/|/include/c\+\+/",
        r"^/rustc/|/rustlib/src/|/registry/src/[^/]+-[0-9a-f]{16}/",
    ])
});

static OBJECTS: LazyLock<RegexSet> = LazyLock::new(|| {
    set(&[
        PYTHON,
        r"/(lib)?python[\d.]*[dt]?(\.so[\d.]*)?$",
        r"/lib(cuda|cudart|cublas(Lt)?|cudnn\w*|cufftw?|curand|cusolver\w*|cusparse\w*|cutensor)\.so[\d.]*$",
        r"/lib(nccl|nvrtc|nvJitLink|nvidia-[\w-]+)\.so[\d.]*$",
        r"/(ld-[\w.-]+|lib(c|m|dl|pthread|gcc_s|gomp|omp|ffi|stdc\+\+|c\+\+)(-[\d.]+)?|libstd-\w+)\.so[\d.]*$",
        // The launchers that Triton compiles.
        r"/__triton_launcher\.",
    ])
});

/// Functions that are no user's, whatever file they are said to be in.
static GENERATED: LazyLock<RegexSet> = LazyLock::new(|| {
    set(&[r"(^|::)__(wrapper__)?device_stub_", r"^(__cuda|__nv_|__sti__|libcudart_static_)"])
});

/// Names that tell a library's function where there is no file to judge by.
static FUNCTIONS: LazyLock<RegexSet> = LazyLock::new(|| {
    set(&[
        r"^cu(da|blas|fft|dnn|rand|sparse|solver)?[A-Z]",
        r"^[<&]*(std|core|alloc|test|cudarc|cust|cudart|thrust|cub|__gnu_cxx|__rustc)::",
        r"^<\w+ as (std|core|alloc)::",
        r"^(_start$|__libc_|__rust_)",
    ])
});

pub(super) fn set(patterns: &[&str]) -> RegexSet {
    RegexSet::new(patterns).expect("the patterns are fixed and valid")
}

pub fn is_library_source(path: &str) -> bool {
    SOURCES.is_match(path)
}

/// Whether the frame at `depth` runs a string that a program made, and not one that the user typed.
pub fn is_generated_string(calls: &[Call], depth: usize) -> bool {
    let is_in_a_file = |call: &Call| call.is_python && call.user && call.path != STRING;
    calls[depth].path == STRING
        && (calls.iter().any(is_in_a_file)
            || calls.get(depth + 1).is_some_and(|caller| caller.path.contains(inductor::RUNTIME)))
}

pub fn is_library_object(path: &str) -> bool {
    OBJECTS.is_match(path)
}

/// Whether this is the function through which Rust's harness, pytest or unittest calls a test.
pub fn is_test_harness(function: &str) -> bool {
    function.starts_with("test::__rust_begin_short_backtrace")
        || ["pytest_pyfunc_call", "_callTestMethod"].contains(&function)
}

/// Whether a function inside one of the user's own objects came from a library or a compiler.
pub fn is_library_function(function: Option<&str>, file: Option<&str>) -> bool {
    let name = function.unwrap_or_default();
    GENERATED.is_match(name) || file.map_or_else(|| FUNCTIONS.is_match(name), is_library_source)
}

/// Whether a kernel is one of Thrust's, CUB's or their like, and is running none of the user's `files`.
pub fn is_library_kernel<'a>(name: &str, mut files: impl Iterator<Item = &'a str>) -> bool {
    name.contains("::") && is_library_function(Some(name), None) && files.all(is_library_source)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sources() {
        for path in [
            "/usr/local/cuda/bin/../targets/x86_64-linux/include/cuda_runtime.h",
            "/usr/local/cuda-12.4/include/cuda_runtime.h",
            "/tmp/tmpxft_00001_00000000-6_a.cudafe1.stub.c",
            "/home/a/.cargo/registry/src/index.crates.io-1949cf8c6b5b557f/cudarc-0.19.1/src/lib.rs",
            "/rustc/5980761/library/std/src/rt.rs",
            "/venv/lib/python3.12/site-packages/torch/nn/modules/module.py",
            "/scratch/ei/ceig35qbhapevhpjacgjuyxkuxlz7nua7ufr43j7esn7ix32v6yd.py",
        ] {
            assert!(is_library_source(path), "{path}");
        }
        for path in ["/home/a/cuda/include/solver.h", "/home/a/registry/src/a/b.rs", "train.py"] {
            assert!(!is_library_source(path), "{path}");
        }
    }

    #[test]
    fn objects() {
        for path in ["/usr/lib/libcuda.so.580.178", "/usr/bin/python3.12", "/lib/libc.so.6"] {
            assert!(is_library_object(path), "{path}");
        }
        for path in ["/home/a/libcudasolver.so", "/home/a/python_port", "/home/a/libcurve.so"] {
            assert!(!is_library_object(path), "{path}");
        }
    }

    #[test]
    fn a_file_outweighs_a_name() {
        assert!(is_library_function(Some("cudaMalloc"), None));
        assert!(is_library_function(Some("libcudart_static_da0dce49"), None));
        assert!(!is_library_function(Some("cudaBlur"), Some("/home/a/blur.cu")));
        assert!(!is_library_function(Some("main"), None));
    }
}

//! Tells the kernels of NVIDIA's own binaries, whose licence forbids taking them apart.
//!
//! A wrong yes costs a shorter report and a wrong no breaks the licence, so any one sign is enough.
//! What a user or a framework compiled from NVIDIA's headers (CUB, Thrust, CUTLASS) is not meant.

use std::sync::LazyLock;

use regex::{Regex, RegexSet};

use crate::code::container::demangle;
use crate::symbols::Frame;

/// How the libraries' files, functions and namespaces start, in any case.
const LIBRARIES: &str = "cublas|cudnn|cufft|cusparse|cusolver|curand|cutensor|cudss|cufile|cupti\
    |custatevec|cudensitymat|cuquantum|cupqc|cuequivariance_ops|cudla|nccl|nvshmem|nvblas|nvjpeg\
    |nvtiff|nvcomp|nvcuvid|nvinfer|nvonnxparser|nvgraph|nvoptix|tensorrt|myelin";

/// Every launch passes through the driver and the runtime, so those two are known by name alone.
static OBJECTS: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = format!(r"(?i)(^|/)lib({LIBRARIES}|npp[a-z]*[._-])[^/]*$");
    Regex::new(&pattern).expect("the pattern is fixed and valid")
});

/// The host functions of a library that was linked statically.
static FUNCTIONS: LazyLock<RegexSet> = LazyLock::new(|| {
    set(&[&format!(r"^_*(lib)?({LIBRARIES})(\w*::|[A-Z0-9]|\w*_static_)"), r"^npp[is]?[A-Z]"])
});

static KERNELS: LazyLock<RegexSet> = LazyLock::new(|| {
    set(&[
        // The library's name, in the kernel's or in a type that it was instantiated with. cuRAND's
        // header has the states that a user's own kernels take, so it is left to the list below.
        &format!(r"(?i)(^|[^a-z])({})", LIBRARIES.replace("|curand", "")),
        r"^(npp|Npp)|\bNpp[A-Zi]",
        // Kernels that are named for an architecture, and generated ones.
        r"^(maxwell|pascal|volta|turing|ampere|ada|hopper|blackwell)_",
        r"^(sm\d+_|nvjet_|trt_|__myl_|cask_|fmha_v2_|cutlass\d+x_sm\d+_)|xmma",
        r"^cutlass::Kernel\d?<cutlass_|^cutlass_(\d+_|tensorop|simt|wmma)",
        // cuBLAS and cuSOLVER.
        r"^(\w+::)?(gemv2[NT]_kernel|gemvx|gemvNSP_|gemmk1_|gemmSN_|splitKreduce_|magma_\w+Ex_)",
        r"^(\w+::)?(axpy|scal|copy|swap|rot|ger|syr)_kernel_(val|ref)\b|^internal::gemvx",
        // cuDNN.
        r"^(implicit_convolve|explicit_convolve|precomputed_convolve|winograd|nchwToNhwc|nhwcToNchw)",
        r"^(dgrad2?d?_\w*engine|wgrad2?d?_\w*engine|bn_[fb]w_\w+_kernel|fft[12]d_[rc]2[rc])",
        // cuFFT and cuRAND.
        r"^(regular|vector|prime|composite_\w+)_fft\w*<|^(dp|sp)(Radix|Vector|Real)\w+",
        r"^(gen_sequenced|gen_quasi\w*|gen_mt\w*|generate_seed_pseudo\w*)\b|\brng_config<",
        // The driver's and the runtime's own.
        r"^(mem(set|cpy)(\d+|[23]D\w*|_\w*aligned\w*)(_post|_pre)?$|__nv_static_\w*cudadevrt|__?cuda[A-Z_]|cnp[A-Z])",
    ])
});

fn set(patterns: &[&str]) -> RegexSet {
    RegexSet::new(patterns).expect("the patterns are fixed and valid")
}

/// Whether the kernel with this symbol may be part of one of NVIDIA's binaries. `frames` are those
/// of its launch and of its module's load, as far as they are known.
pub fn is_nvidia_library<'a>(symbol: &str, frames: impl IntoIterator<Item = &'a Frame>) -> bool {
    let is_theirs = |frame: &Frame| {
        // A function with a source file is the user's, whatever it is called.
        let function = frame.function.as_deref().filter(|_| frame.file.is_none());
        is_nvidia_object(&frame.object) || function.is_some_and(|it| FUNCTIONS.is_match(it))
    };
    KERNELS.is_match(&demangle(symbol)) || frames.into_iter().any(is_theirs)
}

/// Whether the file at `path` is one of NVIDIA's libraries of kernels.
pub fn is_nvidia_object(path: &str) -> bool {
    OBJECTS.is_match(path)
}

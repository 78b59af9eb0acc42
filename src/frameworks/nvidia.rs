//! Tells the kernels of NVIDIA's own binaries, whose licence forbids taking them apart.
//!
//! A wrong yes costs a shorter report and a wrong no breaks the licence, so any one sign is enough.
//! What a user or a framework compiled from NVIDIA's headers (CUB, Thrust, CUTLASS) is not meant.

use std::fmt;
use std::sync::LazyLock;

use cpp_demangle::{DemangleOptions, Symbol};
use regex::RegexSet;

use super::library::set;
use super::nvidia_files::{LIBRARIES, is_nvidia_object};

/// The functions without which the libraries cannot be used, and so are in any static copy.
static ENTRY_POINTS: LazyLock<RegexSet> = LazyLock::new(|| {
    set(&[
        r"^(cublas(Lt)?|cudnn|cufft|cusparse|cusolver(Dn|Sp)|cutensor|cudss|custatevec)Create(_v2)?$",
        r"^(cufft(Plan|Exec)|curandCreateGenerator|cusparseLtInit|ncclCommInit|nvjpegCreate)",
        r"^(npp[is][A-Z]\w+_Ctx|createInfer\w+_INTERNAL)$",
    ])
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
        r"^(maxwell|pascal|volta|turing|ampere|hopper|blackwell)_|^ada_\w*(gemm|conv)",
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

/// A frame of a host stack.
pub trait Caller {
    /// The path of its executable or library.
    fn object(&self) -> &str;
    /// Its function, unless that has a source file and so was compiled by the user.
    fn function_without_source(&self) -> Option<&str>;
}

/// Whether the kernel with this symbol may be part of one of NVIDIA's binaries. `frames` are those
/// of its launch and of its module's load, as far as they are known.
pub fn is_nvidia_library<'a, F: Caller + 'a>(
    symbol: &str,
    frames: impl IntoIterator<Item = &'a F>,
) -> bool {
    let is_theirs = |frame: &F| {
        is_nvidia_object(frame.object())
            || frame.function_without_source().is_some_and(|it| FUNCTIONS.is_match(it))
    };
    is_nvidia_kernel(symbol) || frames.into_iter().any(is_theirs)
}

/// What the name alone says. Many of the libraries' kernels have names that say nothing.
pub fn is_nvidia_kernel(symbol: &str) -> bool {
    KERNELS.is_match(symbol) || KERNELS.is_match(&start_of_name(symbol))
}

/// Whether a file that defines this symbol is one of those libraries, or has one linked into it.
pub fn is_nvidia_entry_point(symbol: &str) -> bool {
    ENTRY_POINTS.is_match(symbol)
}

/// Back-references let a short symbol stand for a name of any length, so this stops early.
fn start_of_name(symbol: &str) -> String {
    struct Start(String);
    impl fmt::Write for Start {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            self.0.push_str(text);
            if self.0.len() > 4096 { Err(fmt::Error) } else { Ok(()) }
        }
    }
    let (mut start, options) = (Start(String::new()), DemangleOptions::new().no_params());
    if let Ok(parsed) = Symbol::new(symbol) {
        let _ = parsed.structured_demangle(&mut start, &options.no_return_type());
    }
    start.0
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Caller for (&str, &str) {
        fn object(&self) -> &str {
            self.0
        }

        fn function_without_source(&self) -> Option<&str> {
            Some(self.1)
        }
    }

    #[test]
    fn a_library_in_the_stack_is_enough() {
        let through = |frame| is_nvidia_library("kernel", &[frame, ("/home/a/app", "main")]);
        for object in [
            "/venv/lib/python3.12/site-packages/nvidia/cu13/lib/libcublasLt.so.13",
            "/usr/lib/libcudnn_engines_precompiled.so.9.1.0",
            "/venv/torch/lib/libcusparseLt-f80c68d1.so.0",
            "/usr/local/cuda/lib64/libnppig.so.12",
            "/usr/lib/libnvinfer.so.10",
        ] {
            assert!(through((object, "")), "{object}");
        }
        for function in ["cublasSgemm_v2", "cudnn::backend::execute", "nppiResize_8u_C1R_Ctx"] {
            assert!(through(("/home/a/app", function)), "{function}");
        }
        for frame in [
            ("/usr/lib/libcuda.so.1", "cuLaunchKernel"),
            ("/venv/nvidia/cu13/lib/libcudart.so.13", "cudaLaunchKernel"),
            ("/home/a/cublas-demo/app", "libcudart_static_da0dce49"),
            ("/venv/torch/lib/libtorch_cuda.so", "at::native::cudnn_convolution"),
        ] {
            assert!(!through(frame), "{frame:?}");
        }
    }

    #[test]
    fn a_name_is_enough() {
        for symbol in [
            "ampere_sgemm_128x64_nn",
            "sm90_xmma_gemm_f32f32_tf32f32_f32_nn_n_tilesize128x128x32",
            "nvjet_tst_128x64_64x8_2x1_v_bz_TNT",
            "_ZN7cutlass6KernelI41cutlass_80_tensorop_s1688gemm_64x64_16x6_EEvi",
            "_Z6kernelI16cublasGemvParamsEvT_",
            "_ZN5cudnn3ops4fillEv",
            "ncclDevKernel_AllReduce_Sum_f32_RING_LL",
            "_Z11regular_fftILj64EEvv",
            "memset32",
        ] {
            assert!(is_nvidia_kernel(symbol), "{symbol}");
        }
    }

    #[test]
    fn what_was_compiled_from_headers_is_the_users() {
        for symbol in [
            "_ZN3cub18DeviceReduceKernelIfEEvPT_",
            "_ZN7cutlass6KernelINS_4gemm6kernel4GemmEEEvi",
            "_ZN2at6native29vectorized_elementwise_kernelILi4EEEvi",
            "_Z4seedP17curandStateXORWOW",
            "ada_layer_norm",
            "memset_rows",
        ] {
            assert!(!is_nvidia_kernel(symbol), "{symbol}");
        }
    }
}

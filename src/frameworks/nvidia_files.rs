//! Tells the files of NVIDIA's libraries of kernels. The shim needs this too, and has no regular expressions.

/// How the libraries' files, functions and namespaces start, in any case.
pub(super) const LIBRARIES: &str = "cublas|cudnn|cufft|cusparse|cusolver|curand|cutensor|cudss|cufile\
    |cupti|custatevec|cudensitymat|cuquantum|cupqc|cuequivariance_ops|cudla|nccl|nvshmem|nvblas|nvjpeg\
    |nvtiff|nvcomp|nvcuvid|nvinfer|nvonnxparser|nvgraph|nvoptix|tensorrt|myelin";

/// The driver and the runtime do not count, since every launch passes through them.
pub fn is_nvidia_object(path: &str) -> bool {
    let file = path.rsplit('/').next().unwrap_or(path).to_ascii_lowercase();
    let Some(name) = file.strip_prefix("lib") else { return false };
    let after_letters = name.trim_start_matches(|it: char| it.is_ascii_lowercase());
    LIBRARIES.split('|').any(|library| name.starts_with(library))
        || name.starts_with("npp") && after_letters.starts_with(['.', '_', '-'])
}

//! Libraries whose kernels work in step with other GPUs, and so would wait for ever in a replay.

/// A part of a kernel's name, and its library.
const KERNELS: [(&str, &str); 3] =
    [("ncclDevKernel", "NCCL"), ("ncclKernel", "NCCL"), ("nvshmem", "NVSHMEM")];

pub fn library_of(kernel: &str) -> Option<&'static str> {
    KERNELS.iter().find(|(part, _)| kernel.contains(part)).map(|&(_, library)| library)
}

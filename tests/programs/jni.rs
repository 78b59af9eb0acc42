//! Launches a kernel when a JVM loads it.

mod cuda;

#[unsafe(no_mangle)]
extern "C" fn JNI_OnLoad() -> i32 {
    const JNI_VERSION_1_8: i32 = 0x0001_0008;
    cuda::ok(cuda::Gpu::new().store(1, 0, cuda::allocate(4), 1));
    JNI_VERSION_1_8
}

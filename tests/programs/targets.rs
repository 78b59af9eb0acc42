//! Launches and modules whose replay depends on the GPU, the driver or the way they were built.

mod cuda;

use cuda::*;

const CLUSTER_DIMENSION: u64 = 4;
const SHARED_MEMORY_MODE: u64 = 18;

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let gpu = Gpu::new();
    let null_store = |blocks, attribute: [u64; 3]| {
        let attributes = [std::array::from_fn(|n| attribute.get(n).copied().unwrap_or(0))];
        let shape = [blocks, 1, 1, 1, 1, 1, 0];
        let config = Config { shape, stream: 0, attributes: attributes.as_ptr(), count: 1 };
        let slots = [address(&0u64), address(&7u32)];
        unsafe { cuLaunchKernelEx(&config, gpu.store, slots.as_ptr(), std::ptr::null()) }
    };
    match arguments[0].as_str() {
        "null" => _ = null_store(1, [SHARED_MEMORY_MODE, 2, 0]),
        "ragged" => _ = null_store(5, [CLUSTER_DIMENSION, 2 | 1 << 32, 1]),
        _ => {
            let fatbins: Vec<_> =
                arguments.iter().map(|file| std::fs::read(file).unwrap()).collect();
            let list: Vec<_> = fatbins.iter().map(|it| it.as_ptr() as u64).chain([0]).collect();
            let wrapper = [0x4662_43b1 | 2 << 32, list[0], address(&list[1])];
            unsafe { cuModuleLoadData(&mut 0, wrapper.as_ptr().cast()) };
        }
    }
    std::process::exit(i32::from(unsafe { cuCtxSynchronize() } != 0));
}

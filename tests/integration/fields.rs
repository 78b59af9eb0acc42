//! The fields of a struct that is passed by value have their names, given debug information.

use std::process::Command;

use serde_json::{Value, json};

use crate::common::{CPU_DRIVER, Ran, Scratch};

/// It launches through the driver, since the CPU device cannot serve the runtime.
const PROGRAM: &str = r#"#include <cuda.h>
struct Base { float* data; };
struct Shape { int rows; int pitch[2][2]; };
struct Job : Base { Shape shape; int size; };
__global__ void plain(float gain, Job job) {
    job.data[threadIdx.x * job.shape.pitch[1][0] + job.size] = gain;
}
template <class T> __global__ void generic(T gain, Job job) {
    job.data[threadIdx.x * job.shape.pitch[1][0] + job.size] = gain;
}
template __global__ void generic<float>(float, Job);
int main(int, char** argv) {
    CUcontext context;
    CUmodule module;
    CUfunction kernel;
    cuInit(0);
    cuDevicePrimaryCtxRetain(&context, 0);
    cuCtxSetCurrent(context);
    cuModuleLoad(&module, argv[1]);
    cuModuleGetFunction(&kernel, module, argv[2]);
    float gain = 1;
    Job job{};
    job.shape.pitch[1][0] = 1 << 24;
    job.size = 1;
    cuMemAlloc((CUdeviceptr*)&job.data, 1024);
    void* arguments[] = {&gain, &job};
    cuLaunchKernel(kernel, 1, 1, 1, 32, 1, 1, 0, nullptr, arguments, nullptr);
    return cuCtxSynchronize() != CUDA_SUCCESS;
}
"#;

#[test]
#[ignore = "needs nvcc"]
fn nvcc_names_fields_in_the_hosts_debug_information_or_the_devices() {
    let scratch = Scratch::new();
    scratch.write("job.cu", PROGRAM);
    let nvcc = |flags: &[&str]| {
        let mut nvcc = Command::new("nvcc");
        nvcc.current_dir(scratch.path("")).args(["job.cu", "-arch=sm_90"]).args(flags);
        Ran::from(nvcc.output().unwrap()).exits(0);
    };
    nvcc(&["-g", "-O2", "-Xlinker", CPU_DRIVER, "-o", "described"]);
    nvcc(&["-Xlinker", CPU_DRIVER, "-o", "bare"]);
    nvcc(&["-ptx", "-o", "bare.ptx"]);
    nvcc(&["-ptx", "-G", "-o", "described.ptx"]);
    nvcc(&["-cubin", "-G", "-o", "described.cubin"]);
    let run = |program, module, symbol| {
        scratch
            .cufault(&["run", "--device", "cpu", "-o", "trace", program, module, symbol])
            .exits(1)
    };
    for symbol in ["_Z5plainf3Job", "_Z7genericIfEvT_3Job"] {
        for (program, module) in [("./described", "bare.ptx"), ("./bare", "described.ptx")] {
            let ran = run(program, module, symbol).says("job.data + ").says("gain");
            ran.says("job.shape.pitch[1][0]").says("job.size");
        }
        run("./bare", "bare.ptx", symbol).says("param1@20");
    }

    // The CPU device runs no cubin. With the source gone, only the DWARF has the names.
    std::fs::remove_file(scratch.path("job.cu")).unwrap();
    let listed = scratch.cufault(&["signature", "--json", "described.cubin"]).exits(0);
    let kernels: Value = serde_json::from_str(&listed.stdout).unwrap();
    let job = &kernels[0]["params"][1];
    assert_eq!(job["name"], "job");
    let data = json!({"offset": 0, "size": 8, "path": ".data", "source_type": "float*"});
    assert_eq!((&job["fields"][0], &job["fields"][4]["offset"]), (&data, &json!(20)));
}

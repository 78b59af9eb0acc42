//! The fields of a struct that is passed by value have their names, given debug information.

use std::process::Command;

use crate::common::{Ran, Scratch};

const PROGRAM: &str = r#"struct Base { float* data; };
struct Shape { int rows; int pitch[2][2]; };
struct Job : Base { Shape shape; int size; };
__global__ void plain(float gain, Job job) {
    job.data[threadIdx.x * job.shape.pitch[1][0] + job.size] = gain;
}
template <class T> __global__ void generic(T gain, Job job) {
    job.data[threadIdx.x * job.shape.pitch[1][0] + job.size] = gain;
}
int main(int count, char**) {
    Job job{};
    job.shape.pitch[1][0] = 1 << 24;
    job.size = 1;
    cudaMalloc(&job.data, 1024);
    if (count > 1) generic<<<1, 32>>>(1.0f, job); else plain<<<1, 32>>>(1.0f, job);
    return cudaDeviceSynchronize();
}
"#;

#[test]
#[ignore = "needs nvcc"]
fn nvcc_names_fields_in_the_hosts_debug_information_or_the_devices() {
    let scratch = Scratch::new();
    scratch.write("job.cu", PROGRAM);
    for flags in [
        ["-g", "-O2", "-arch=sm_80"],
        ["-G", "-O0", "-arch=sm_80"],
        ["-G", "-O0", "-arch=compute_80"],
    ] {
        let mut nvcc = Command::new("nvcc");
        nvcc.current_dir(scratch.path("")).args(flags).args(["job.cu", "-o", "job"]);
        Ran::from(nvcc.output().unwrap()).exits(0);
        for arguments in [&[][..], &["generic"]] {
            let run = [&["run", "--device", "cpu", "./job"], arguments].concat();
            let ran = scratch.cufault(&run).exits(1);
            ran.says("job.data + ").says("job.shape.pitch[1][0]").says("job.size").says("gain");
        }
    }
}

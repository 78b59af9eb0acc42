//! `cufault lift --json`: a kernel's disassembly, and the files that are refused.

use std::process::Command;

use serde_json::{Value, json};

use crate::common::{Ran, Scratch};

const FATBIN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/lz4.fatbin");

const KERNEL: &str = r#"#include <cassert>
__constant__ int table[8];
__device__ int counts[10];
__device__ __noinline__ int apart(int i) { return counts[i]; }
__device__ __forceinline__ int inner(const int* in, int i) { return in[i]; }
__device__ __forceinline__ int outer(const int* in, int i) { return inner(in, i) * 3; }
extern "C" __global__ void all(int* data, int n) {
    __shared__ int tile[100];
    int own[20];
    for (int i = 0; i < n; i++) own[i] = tile[i] = data[i];
    __syncthreads();
    assert(n > 0);
    data[n] = outer(data, n) + table[n] + apart(n) + tile[threadIdx.x] + own[threadIdx.x];
}
"#;

fn build(scratch: &Scratch, program: &str, arguments: &[&str]) {
    let mut command = Command::new(program);
    Ran::from(command.current_dir(scratch.path("")).args(arguments).output().unwrap()).exits(0);
}

#[test]
fn without_the_tool_the_error_says_how_to_add_it() {
    let scratch = Scratch::new();
    let mut lift = scratch.command(&["lift", FATBIN]);
    let ran = Ran::from(lift.env("CUFAULT_NVDISASM", scratch.path("absent")).output().unwrap());
    ran.exits(125).says("pip install nvidia-cuda-nvdisasm");
    scratch.cufault(&["lift", FATBIN, "fil"]).exits(125).says("no machine code for a kernel `fil`");
    scratch.cufault(&["lift", FATBIN, "fill", "--arch", "90"]).exits(1).says("none for sm_90");
}

#[test]
fn a_file_that_passes_for_nvidias_is_refused() {
    let scratch = Scratch::new();
    std::fs::copy(FATBIN, scratch.path("libcublas.so.13")).unwrap();
    scratch.write("linked.c", "int cublasCreate_v2(void) { return 0; }");
    build(&scratch, "gcc", &["-shared", "linked.c", "-o", "linked.so"]);
    for file in ["libcublas.so.13", "linked.so"] {
        scratch.cufault(&["lift", file]).exits(125).says("licence forbids disassembly");
    }
}

#[test]
#[ignore = "needs nvcc and nvdisasm"]
fn all_that_nvcc_put_in_a_cubin_is_read() {
    let scratch = Scratch::new();
    scratch.write("all.cu", KERNEL);
    let targets = [80, 90, 120].map(|it| format!("-gencode=arch=compute_80,code=sm_{it}"));
    let flags = ["-fatbin", "-lineinfo", "all.cu", &targets[0], &targets[1], &targets[2]];
    build(&scratch, "nvcc", &flags);
    for (gpu, base, shared) in [("86", 0x160, 400), ("90", 0x210, 1424), ("120", 0x380, 1424)] {
        let ran = scratch.cufault(&["lift", "all.fatbin", "all", "--json", "--arch", gpu]).exits(0);
        let kernel: Value = serde_json::from_str(&ran.stdout).unwrap();
        let values = |key: &str| Vec::from_iter(kernel[key].as_object().unwrap().values());
        assert!(kernel["text"].as_str().unwrap().contains("CALL.REL.NOINC 0x"));
        assert_eq!(
            (&kernel["parameter_base"], &kernel["shared_size"]),
            (&json!(base), &json!(shared))
        );
        assert_eq!(kernel["frame_size"], 80);
        assert_eq!(kernel["constant_variables"], json!([[0, "table", 32]]));
        assert_eq!(values("functions"), ["$all$_Z5aparti"]);
        let addresses = values("addresses");
        assert!(addresses.contains(&&json!({"Function": "__assertfail"})));
        assert!(addresses.iter().any(|it| it["Variable"]["bytes"] == json!(b"n > 0\0")));
        assert!(addresses.iter().any(|it| it["Variable"]["symbol"] == "counts"));
        let is_inlined = |it: &&Value| [0, 1, 2].map(|depth| &it[depth][1]) == [5, 6, 13];
        assert!(values("lines").iter().any(is_inlined), "{}", kernel["lines"]);
    }
    build(&scratch, "nvcc", &["-cubin", "-G", "all.cu"]);
    scratch.cufault(&["lift", "all.cubin"]).exits(1).says("-rdc or -G");
    scratch.cufault(&["doctor", "--device", "cpu"]).exits(0).says("ok      nvdisasm");
}

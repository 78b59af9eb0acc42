//! Real frameworks, launchers and test harnesses under cufault, and CUDA's less common features.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, RwLock};

use crate::common::{Ran, Scratch, binary};
use cudarc::driver::{CudaContext, LaunchConfig, PushKernelArg};
use cudarc::nvrtc;
use serde_json::{Value, json};

/// Cargo runs tests in the package's root.
fn source(name: &str) -> PathBuf {
    std::path::absolute(Path::new("tests/frameworks").join(name)).unwrap()
}

/// The line of a file that ends in a comment with this label among those after `guilty:`.
fn guilty_line(text: &str, label: &str) -> usize {
    marked_line(text, " guilty: ", label)
}

fn marked_line(text: &str, mark: &str, label: &str) -> usize {
    let has_label = |line: &str| {
        line.rsplit_once(mark).is_some_and(|(_, all)| all.split(' ').any(|one| one == label))
    };
    1 + text.lines().position(has_label).unwrap()
}

fn run(options: &[&str], program: &[&Path]) -> (Ran, Value) {
    let scratch = Scratch::new();
    let mut command = scratch.command(&["run", "--json", "report.json"]);
    let ran = Ran::from(command.args(options).arg("--").args(program).output().unwrap());
    println!("{options:?} {program:?}\n{}{}", ran.stdout, ran.stderr);
    (ran, scratch.json("report.json")["findings"].take())
}

/// What the test of a cudarc user does.
#[allow(unsafe_code)]
fn negate(threads: u32) {
    let context = CudaContext::new(0).unwrap();
    let ptx = match context.name().unwrap().contains("CPU") {
        true => nvrtc::Ptx::from_src(include_str!("../../sample_kernels/negate.ptx")),
        false => nvrtc::compile_ptx(include_str!("../../sample_kernels/negate.cu")).unwrap(),
    };
    let kernel = context.load_module(ptx).unwrap().load_function("negate").unwrap();
    let stream = context.default_stream();
    let mut values = stream.clone_htod(&[2.0f32; 64]).unwrap();
    let shape =
        LaunchConfig { grid_dim: (1, 1, 1), block_dim: (threads, 1, 1), shared_mem_bytes: 0 };
    let mut launch = stream.launch_builder(&kernel);
    let count = u64::from(threads);
    launch.arg(&mut values).arg(&count);
    // SAFETY: these are the kernel's parameters, and it can harm only the device's memory.
    unsafe { launch.launch(shape) }.unwrap(); // guilty: negate
    stream.synchronize().unwrap();
}

/// Cargo gives its runner the test binary and the harness's arguments.
fn as_cargos_runner(device: &str) {
    let tests = std::env::current_exe().unwrap();
    const NAME: &str = "frameworks::as_cargos_runner_it_names_the_test_and_the_users_own_line";
    let arguments = ["--exact", NAME].map(Path::new);
    let (ran, findings) =
        run(&["--guard", "--device", device], &[&[&*tests], &arguments[..]].concat());
    ran.exits(1).says(&format!("test `{NAME}`: launch 2"));
    assert_eq!(findings[0]["test"], NAME);
    assert_eq!(
        findings[0]["location"]["line"],
        guilty_line(include_str!("frameworks.rs"), "negate")
    );
}

#[test]
fn as_cargos_runner_it_names_the_test_and_the_users_own_line() {
    // This test is also the user's, which it runs under cufault.
    match std::env::var_os("CUFAULT_TRACE") {
        None => as_cargos_runner("cpu"),
        Some(_) => [64, 128].into_iter().for_each(negate),
    }
}

mod gpu {
    mod everyday;

    use super::*;

    /// One test needs nearly all of the GPU's memory.
    static GPU: RwLock<()> = RwLock::new(());

    /// features.cu with PTX, and with machine code alone.
    static BUILDS: LazyLock<[PathBuf; 2]> = LazyLock::new(|| {
        let start = |code: &str| {
            let program =
                std::env::current_exe().unwrap().with_file_name(format!("features-{code}"));
            let mut nvcc = Command::new("nvcc");
            nvcc.args(["-arch=compute_90", "-code", code, "-g", "-lcuda", "-o"]).arg(&program);
            (nvcc.arg(source("features.cu")).spawn().unwrap(), program)
        };
        ["compute_90", "sm_90"].map(start).map(|(mut nvcc, program)| {
            assert!(nvcc.wait().unwrap().success());
            program
        })
    });

    #[test]
    #[ignore = "needs a GPU"]
    fn a_childs_fault_is_traced_to_the_thread_that_launched_it() {
        let (_shared, scratch) = (GPU.read(), Scratch::new());
        for flags in [&[][..], &["-lineinfo"]] {
            let program = crate::children::built(&scratch, flags);
            let (ran, findings) = run(&[], &[&program]);
            assert!(ran.exits(0).stdout.contains("no error") && findings == json!([]));
            let found = &run(&[], &[&program, Path::new("apart")]).1[0];
            assert_has(&found["summary"], "past the end");
            assert!(found["kernel"] == "fill" && found["launch"] == 1, "{found:#}");
            assert_eq!(found["parent"]["thread"], json!([1, 0, 0]));
        }
    }

    /// The findings for each build.
    fn feature(options: &[&str], name: &str) -> [Value; 2] {
        let _shared = GPU.read();
        BUILDS.each_ref().map(|program| run(options, &[program, Path::new(name)]).1)
    }

    /// Runs one program of `with_FRAMEWORK.py`, and checks that a report leads with its own line.
    fn python(options: &[&str], launcher: &[&str], framework: &str, name: &str) -> (Ran, Value) {
        let (_shared, script) = (GPU.read(), source(&format!("with_{framework}.py")));
        let words = launcher.iter().map(Path::new).chain([&*script, Path::new(name)]);
        let (ran, findings) = run(options, &Vec::from_iter(words));
        if let Some(first) = findings.get(0) {
            let text = std::fs::read_to_string(&script).unwrap();
            assert_eq!(first["location"]["file"], script.to_str().unwrap());
            assert_eq!(first["location"]["line"], guilty_line(&text, name));
        }
        (ran, findings)
    }

    fn finding(options: &[&str], framework: &str, name: &str) -> Value {
        let (ran, mut findings) = python(options, &["python3"], framework, name);
        ran.says("error[");
        findings[0].take()
    }

    /// Runs `check` without and with `--guard`, side by side.
    fn in_both_modes(check: impl Fn(&[&str]) + Sync) {
        std::thread::scope(|scope| {
            scope.spawn(|| check(&[]));
            check(&["--guard"]);
        });
    }

    /// What moving the guard pages finds in machine code: the argument and the side.
    #[track_caller]
    fn assert_overrun(finding: &Value) {
        assert_has(&finding["summary"], "past the end");
        assert!(finding["parameter"].is_u64(), "{finding:#}");
    }

    /// What lifting machine code finds: the instruction, the thread and the cause.
    #[track_caller]
    fn assert_explained(finding: &Value, cause: &str) {
        let access = &finding["access"];
        assert!(access["instruction"].is_string() && access["thread"].is_array(), "{finding:#}");
        assert!(finding["cause"] == cause, "{finding:#}");
    }

    #[track_caller]
    fn assert_has(value: &Value, text: &str) {
        assert!(value.to_string().contains(text), "no {text:?} in {value:#}");
    }

    macro_rules! tests {
        ($(fn $name:ident() $body:block)*) => {$(
            #[test]
            #[ignore = "needs a GPU"]
            fn $name() $body
        )*};
    }

    tests! {
        fn cargos_runner() {
            let _shared = GPU.read();
            as_cargos_runner("gpu");
        }

        fn a_replay_keeps_clusters_and_large_shared_memory() {
            for findings in feature(&[], "cluster") {
                assert_eq!(findings[0]["parameter"], 0);
            }
        }

        fn a_tensor_map_moves_with_its_buffer() {
            for findings in feature(&["--guard"], "tensor-map") {
                assert_eq!(findings[0]["cause"], "bad-tensor-map");
                assert_has(&findings[0]["summary"], "32 x 128 would fit");
            }
        }

        fn a_kernel_with_a_texture_is_replayed() {
            for findings in feature(&[], "texture") {
                assert_eq!(findings[0]["kernel"], "sample");
                assert_has(&findings[0]["summary"], "past the end");
            }
        }

        fn a_kernel_that_waits_for_the_host_is_named_with_the_reason() {
            for findings in feature(&["--time-limit", "0.2"], "waiting") {
                assert_eq!(findings[0]["kernel"], "await_host");
                assert_has(&findings[0]["notes"], "waits for the host");
            }
        }

        fn a_misalignment_that_guarding_caused_is_owned_up_to() {
            for findings in feature(&["--guard", "--guard-align", "16"], "aligned") {
                assert_eq!(findings[0]["cause"], "guard-alignment");
            }
            assert_eq!(feature(&["--guard"], "aligned"), [json!([]), json!([])]);
        }

        fn an_updated_node_of_a_graph_is_found() {
            let findings = feature(&["--guard"], "graph");
            assert_eq!(findings[0][0]["cause"], "oversized-stride");
            assert_eq!(findings.map(|found| found[0]["launch"].clone()), [7, 7]);
        }

        fn a_graphs_pointer_is_checked_against_hot_frees() {
            for findings in feature(&["--guard"], "stale-graph") {
                assert_eq!(findings[0]["cause"], "use-after-free");
            }
        }

        fn no_slot_is_reused_while_another_stream_has_it() {
            assert_eq!(feature(&["--guard"], "streams"), [json!([]), json!([])]);
        }

        fn memory_is_captured_from_a_crowded_gpu() {
            let (program, _alone) = (&BUILDS[0], GPU.write());
            let (_, findings) = run(&[], &[program, Path::new("crowded")]);
            assert_eq!(findings[0]["cause"], "bad-index");
            assert_has(&findings[0]["summary"], "1073741824");
        }

        fn stream_ordered_and_managed_memory_are_captured() {
            for name in ["ordered", "managed"] {
                let [findings, _] = feature(&[], name);
                assert_eq!(findings[0]["cause"], "bad-index", "{name}");
                assert_has(&findings[0]["summary"], "1073741824");
            }
        }

        fn pytorchs_own_kernel_is_explained() {
            in_both_modes(|mode| assert_explained(&finding(mode, "torch", "elementwise"), "undersized-allocation"));
        }

        fn a_cublas_call_is_judged_by_its_arguments() {
            let finding = finding(&["--guard"], "torch", "cublas");
            assert_eq!(finding["cause"], "undersized-allocation");
            assert_has(&finding["summary"], "past the end");
            assert_has(&finding["library_call"]["function"], "cublas");
        }

        fn a_tensors_stride_in_bytes_is_cublass_leading_dimension() {
            let finding = finding(&["--guard"], "torch", "leading_dimension");
            assert_eq!(finding["cause"], "oversized-stride");
            assert_has(&finding["summary"], "`lda`");
        }

        fn a_cudnn_kernel_is_located() {
            assert_overrun(&finding(&["--guard"], "torch", "cudnn"));
        }

        fn a_backward_pass_leads_to_its_caller_who_can_handle_the_fault() {
            in_both_modes(|mode| {
                let (ran, findings) = python(mode, &["python3"], "torch", "backward");
                ran.exits(1).says("the program handled the fault");
                assert_eq!(findings[0]["cause"], "bad-index");
            });
        }

        fn a_custom_operator_and_a_triton_function_are_named() {
            assert_eq!(finding(&[], "torch", "custom_operator")["operator"], "aten::index in shop::pick");
            let found = finding(&[], "triton", "stride");
            assert_eq!(found["operator"], found["kernel"]);
        }

        fn a_fault_among_hot_launches_is_told_from_its_neighbours() {
            in_both_modes(|mode| {
                let found = finding(mode, "torch", "training");
                assert_has(&found["kernel"], "nll_loss");
                assert_eq!(found["cause"], "bad-index", "the unused weights are null");
            });
        }

        fn a_captured_node_leads_to_the_line_that_was_captured() {
            in_both_modes(|mode| assert_eq!(finding(mode, "torch", "graph")["cause"], "bad-index"));
        }

        fn pools_give_memory_back_and_are_tracked() {
            for setting in ["expandable_segments:True", "backend:cudaMallocAsync"] {
                let launcher = ["env", &format!("PYTORCH_CUDA_ALLOC_CONF={setting}"), "python3"];
                let (ran, findings) = python(&[], &launcher, "torch", "pool");
                ran.says("the memory came back").says("index 100 is out of range for a table of 8 rows");
                assert_eq!([&findings[0]["confidence"], &findings[0]["tensors"][0]["name"]], ["confirmed", "index"]);
            }
        }

        fn compiled_graphs_work_under_guard() {
            python(&["--guard"], &["python3"], "torch", "compiled").0.exits(0);
        }

        fn guarded_tensors_can_be_shared_between_processes() {
            for options in [&["--guard"][..], &["--guard", "--keep-pools"]] {
                python(options, &["python3"], "torch", "shared").0.exits(0).says("by 2 processes");
            }
        }

        fn pytorchs_memory_statistics_are_the_same_with_its_pool_off() {
            in_both_modes(|mode| drop(python(mode, &["python3"], "torch", "statistics").0.exits(0)));
        }

        fn torchrun_ending_the_failed_rank_costs_nothing() {
            let launcher = ["torchrun", "--nproc-per-node=2", "--master-addr=127.0.0.1"];
            let (_, findings) = python(&[], &launcher, "torch", "ranks");
            assert_eq!(findings[0]["process"]["rank"], 1);
            assert_has(&findings[0]["replays"], "assert");
        }

        fn graphs_loaders_and_the_profiler_work() {
            in_both_modes(|mode| drop(python(mode, &["python3"], "torch", "profiled").0.exits(0)));
        }

        fn a_triton_stride_is_repaired() {
            in_both_modes(|mode| {
                let found = finding(mode, "triton", "stride");
                assert_eq!([&found["cause"], &found["confidence"]], ["oversized-stride", "confirmed"]);
            });
        }

        fn tritons_product_and_attention_are_explained() {
            for (name, cause) in [
                ("product", "oversized-stride"),
                ("attention", "missing-bounds-check"),
                ("described_product", "oversized-stride"),
                ("described_attention", "bad-tensor-map"),
            ] {
                let found = finding(&["--guard"], "triton", name);
                assert_eq!(found["cause"], cause);
                assert_has(&found["access"]["address"], "blockIdx");
            }
        }

        fn a_triton_tensor_map_is_set_against_its_tensor() {
            let found = finding(&["--guard"], "triton", "descriptor");
            assert_eq!(found["cause"], "bad-tensor-map");
            assert_has(&found["summary"], "32 x 128 would fit");
        }

        fn a_cupy_kernel_is_explained() {
            in_both_modes(|mode| assert_explained(&finding(mode, "cupy", "view"), "oversized-stride"));
        }

        fn cupys_arrays_are_told_apart_in_its_pool() {
            let found = finding(&[], "cupy", "far");
            assert_eq!([&found["tensors"][0]["name"], &found["tensors"][0]["dtype"]], ["slots", "int32"]);
            assert_has(&found["summary"], "`table`, which has 100 elements");
        }

        fn guarding_turns_cupys_pool_off() {
            python(&[], &["python3"], "cupy", "neighbour").0.exits(0);
            assert_eq!(finding(&["--guard"], "cupy", "neighbour")["parameter"], 0);
        }

        fn a_jax_kernel_is_explained() {
            in_both_modes(|mode| assert_explained(&finding(mode, "jax", "far"), "bad-index"));
        }

        fn guarding_turns_jaxs_pool_off() {
            python(&[], &["python3"], "jax", "near").0.exits(0);
            assert_eq!(finding(&["--guard"], "jax", "near")["kernel"], "pick");
        }

        fn ranks_under_mpirun_share_one_report() {
            let (_shared, scratch) = (GPU.read(), Scratch::new());
            let rank = r#"test $OMPI_COMM_WORLD_RANK = 1 && exec "$0" graph; "$0" aligned; exec sleep 60"#;
            let mut mpirun = Command::new("mpirun");
            mpirun.args(["--allow-run-as-root", "--oversubscribe", "-n", "3"]).arg(binary());
            mpirun.args(["run", "--guard", "--guard-align", "256", "-o"]).arg(scratch.path("job"));
            Ran::from(mpirun.args(["sh", "-c", rank]).arg(&BUILDS[0]).output().unwrap()).exits(1);
            scratch.cufault(&["report", "job"]).says("error[oversized-stride]").says("rank 1 on");
        }
    }
}

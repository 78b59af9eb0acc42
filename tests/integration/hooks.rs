//! The shim during graph captures, and with the driver's rarer entry points, on the CPU device.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use crate::common::recorded::Recorded;
use crate::common::{CPU_DRIVER, Ran, Scratch, compile};
use serde_json::{Value, json};

/// A folder with a newer driver than cufault knows, and the test program in two builds.
static NEWER: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("newer-driver");
    _ = fs::remove_dir_all(&folder);
    fs::create_dir(&folder).unwrap();
    // The CPU driver goes behind it, and so needs another name.
    let mut cpu = fs::read(CPU_DRIVER).unwrap();
    let name = cpu.windows(13).position(|bytes| bytes == b"libcuda.so.1\0").unwrap();
    cpu[name..][..12].copy_from_slice(b"libcpu0.so.1");
    fs::write(folder.join("libcpu0.so.1"), cpu).unwrap();
    let link =
        |name: &str| format!("-Clink-arg=-Wl,--no-as-needed,{}", folder.join(name).display());
    let named = "-Clink-arg=-Wl,-soname,libcuda.so.1,-Bsymbolic";
    let newer = compile("newer", &["--crate-type=cdylib", named, &link("libcpu0.so.1")]);
    fs::rename(newer, folder.join("libcuda.so.1")).unwrap();
    symlink("libcpu0.so.1", folder.join("libcuda.so")).unwrap();
    for (name, flag) in [("plain", "-g"), ("linked", "--cfg=links_unknown")] {
        let program = compile("hooks", &[flag, &link("libcuda.so.1"), &link("libcpu0.so.1")]);
        fs::rename(program, folder.join(name)).unwrap();
    }
    folder
});

fn run_build(build: &str, options: &[&str], scenario: &[&str]) -> (Ran, Recorded) {
    let scratch = Scratch::new();
    let mut command = scratch.command(&["run", "-o", "trace", "--json", "report.json"]);
    command.env("LD_LIBRARY_PATH", &*NEWER).args(options).arg("--").arg(NEWER.join(build));
    let ran = command.args(scenario).output().unwrap().into();
    (ran, Recorded::read(scratch))
}

fn run(scenario: &[&str]) -> (Ran, Recorded) {
    run_build("plain", &[], scenario)
}

fn finding(trace: &Recorded) -> Value {
    trace.scratch.json("report.json")["findings"][0].clone()
}

#[test]
fn the_cpu_device_refuses_what_a_capture_forbids() {
    for (how, results) in [("wait", 900), ("allocate", 900), ("ask", 900), ("legacy", 906)] {
        assert_eq!(run(&["spoil", how]).0.stdout, format!("{results} 901\n"), "{how}");
    }
}

#[test]
fn no_call_of_the_shims_spoils_a_capture_in_any_mode_or_from_any_thread() {
    for options in [&[][..], &["--guard"], &["--capture", "store"]] {
        for mode in ["0", "1", "2"] {
            let (ran, trace) = run_build("plain", options, &["capture", mode]);
            ran.exits(0);
            assert_eq!(trace.column("Failure", ""), json!([]));
            assert_eq!(trace.column("GraphLaunch", "/count"), json!([2]));
        }
    }
}

#[test]
fn streams_that_are_ordered_without_events_are_in_no_race() {
    assert_eq!(finding(&run(&["order", "none"]).1)["cause"], "stream-race");
    for how in ["value", "callback"] {
        assert_eq!(finding(&run(&["order", how]).1)["cause"], "bad-index", "{how}");
    }
}

#[test]
fn a_replay_has_the_word_that_a_stream_wrote() {
    let (ran, trace) = run(&["rewritten"]);
    ran.exits(1).says("2139062143");
    assert_eq!(finding(&trace)["cause"], "bad-index");
}

#[test]
fn a_wait_for_a_second_context_is_on_record_as_that_contexts() {
    let (_, trace) = run(&["contexts"]);
    assert_eq!(trace.column("StreamContext", ""), json!([{"stream": 2, "context": 1}]));
    let last = trace.all("Order").pop().unwrap();
    assert_eq!(last["HostWaited"]["on"], json!({"Context": 1}));
}

#[test]
fn an_unknown_entry_point_works_and_lowers_confidence_once_it_is_called() {
    assert_eq!(finding(&run(&["unknown", "never-called"]).1)["confidence"], "confirmed");
    for (build, route) in [("plain", "dlsym"), ("plain", "proc-address"), ("linked", "linked")] {
        let (ran, trace) = run_build(build, &[], &["unknown", route]);
        ran.exits(1).says("error[null-pointer]").says("what cuMemScramble did may have changed");
        assert_eq!(finding(&trace)["confidence"], "likely", "{route}");
    }
}

#[test]
fn every_sticky_error_is_a_finding_and_no_kernel_is_blamed_for_one_from_outside() {
    for (code, outside) in [(226, false), (721, false), (214, true), (810, true), (911, true)] {
        let (ran, trace) = run(&["error", &code.to_string()]);
        assert_eq!(ran.exits(1).stderr.contains("ended from outside the program"), outside);
        assert_eq!(finding(&trace)["error"], code);
    }
}

#[test]
fn the_cpu_device_gives_the_revision_that_a_toolkit_means_and_all_that_cuda_core_requires() {
    run(&["revisions"]).0.says("as cudaTypedefs.h has them");
}

#[test]
fn external_memory_is_on_record_and_a_semaphores_passing_error_is_no_fault() {
    let (ran, trace) = run(&["interop"]);
    ran.exits(0);
    assert_eq!(trace.all("Allocation")[0]["kind"], "Imported");
    assert_eq!(trace.all("Allocation")[0]["size"], 4096);
}

//! A replay runs the code that the program ran, or says that it cannot.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use crate::common::{CPU_DRIVER, Ran, Scratch, compile, compile_with_driver};

static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| compile_with_driver("targets", &[]));

fn fixture(name: &str) -> String {
    format!("{}/tests/fixtures/targets/{name}.fatbin", env!("CARGO_MANIFEST_DIR"))
}

fn record(arguments: &[&str]) -> (Scratch, Ran) {
    let scratch = Scratch::new();
    let run = ["run", "--device", "cpu", "-o", "trace", "--", PROGRAM.to_str().unwrap()];
    let ran = scratch.cufault(&[&run, arguments].concat());
    (scratch, ran)
}

fn null_store() -> Scratch {
    let (scratch, ran) = record(&["null"]);
    ran.exits(1).says("null-pointer");
    scratch
}

fn replay_with(scratch: &Scratch, module: &str) -> Ran {
    scratch.cufault(&["replay", "trace", "--device", "cpu", "--module", module])
}

fn replay_on_another_gpu(scratch: &Scratch) -> Ran {
    static DRIVER: LazyLock<PathBuf> = LazyLock::new(|| {
        let needs_driver = format!("-Clink-args=-Wl,--no-as-needed {CPU_DRIVER}");
        compile("other_gpu", &["--crate-type=cdylib", &needs_driver])
    });
    symlink(&*DRIVER, scratch.path("libcuda.so")).unwrap();
    symlink(CPU_DRIVER, scratch.path("libcuda.so.1")).unwrap();
    let mut replay = scratch.command(&["replay", "trace", "--device", "gpu"]);
    replay.env("LD_LIBRARY_PATH", scratch.path("")).output().unwrap().into()
}

#[test]
fn a_fault_in_architecture_specific_code_is_replayed() {
    let scratch = null_store();
    for module in ["specific", "family", "concat"] {
        replay_with(&scratch, &fixture(module)).exits(1).says("this is the recorded failure");
    }
}

#[test]
fn only_the_ptx_that_machine_code_came_from_can_clear_it() {
    let scratch = null_store();
    replay_with(&scratch, &fixture("older_ptx"))
        .exits(125)
        .says("compute_75 code stands in for its compute_90 code");
    replay_with(&scratch, &fixture("newer_ptx")).exits(125);
    replay_with(&scratch, &fixture("from_older_ptx")).exits(0).says("clean");
}

#[test]
fn linked_code_is_recorded_with_the_ptx_of_its_files() {
    let parts = ["linked", "caller", "callee"].map(fixture);
    let (scratch, _) = record(&parts.each_ref().map(String::as_str));
    let whole = parts.map(|part| fs::read(part).unwrap()).concat();
    let mut images = fs::read_dir(scratch.path("trace/images")).unwrap();
    assert!(images.any(|image| fs::read(image.unwrap().path()).unwrap() == whole));
}

#[test]
fn a_fault_in_another_file_of_linked_code_is_traced() {
    let scratch = null_store();
    let [linked, caller, callee] = ["linked", "caller", "callee"].map(fixture);
    let source = format!(
        ".section .nv_fatbin, \"a\"\n.incbin \"{linked}\"\n\
         .section __nv_relfatbin, \"a\"\n.incbin \"{callee}\"\n.incbin \"{caller}\"\n"
    );
    fs::write(scratch.path("host.s"), source).unwrap();
    let mut assemble = Command::new("cc");
    assemble.args(["-c", "host.s"]).current_dir(scratch.path(""));
    Ran::from(assemble.output().unwrap()).exits(0);
    replay_with(&scratch, "host.o").exits(1).says("this is the recorded failure");
}

#[test]
fn an_older_gpu_and_driver_run_the_checks_with_the_launchs_attributes() {
    let scratch = null_store();
    replay_on_another_gpu(&scratch).exits(1).says("this is the recorded failure");
    let launches = fs::read_to_string(scratch.path("launches")).unwrap();
    assert!(launches.lines().count() >= 2, "{launches}");
    assert!(launches.lines().all(|attributes| attributes == "[[18, 2]]"), "{launches}");
}

#[test]
fn nothing_is_launched_under_mps() {
    let scratch = null_store();
    fs::write(scratch.path("mps"), "").unwrap();
    replay_on_another_gpu(&scratch).exits(125).says("shared through MPS");
    assert!(!scratch.path("launches").exists());
}

#[test]
fn a_grid_that_is_not_whole_clusters_is_named() {
    let (_, ran) = record(&["ragged"]);
    ran.says("gridDim.x is 5, which is no multiple of the cluster's 2");
}

#[test]
fn deeply_nested_ptx_is_refused() {
    let scratch = null_store();
    let (open, close) = ("{".repeat(200_000), "}".repeat(200_000));
    let text = format!(".version 8.0\n.target sm_75\n.entry store() {open}{close}");
    fs::write(scratch.path("deep.ptx"), text).unwrap();
    replay_with(&scratch, "deep.ptx").exits(125).says("blocks nest over 64 deep");
}

#[test]
fn a_cause_found_in_other_ptx_is_only_likely() {
    let scratch = null_store();
    replay_with(&scratch, &fixture("specific")).exits(1).says("confirmed");
    let ran = replay_with(&scratch, &fixture("faulty_older_ptx")).exits(1);
    ran.says("null-pointer").says("likely").says("compute_75 code stands in");
}

#[test]
fn a_clean_replay_names_what_it_did_not_check() {
    let scratch = null_store();
    let text = ".version 8.0\n.target sm_75\n.address_size 64\n.const .u32 table[4];
        .entry store(.param .u64 out, .param .u32 value) {
        .reg .u64 %at; .reg .u32 %word; mov.u64 %at, table; ld.const.u32 %word, [%at]; }";
    fs::write(scratch.path("table.ptx"), text).unwrap();
    replay_with(&scratch, "table.ptx").exits(0).says("with no check of `ld.const`");
}

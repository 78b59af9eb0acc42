//! What `run` promises the program that it wraps, and the user who reads its status.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use crate::common::{Ran, Scratch, binary};
use rustix::process::{Pid, Signal, kill_process};

fn shell(scratch: &Scratch, options: &[&str], script: &str) -> Ran {
    let cufault = binary();
    let command = ["--", "sh", "-c", script, cufault.to_str().unwrap()];
    scratch.cufault(&[&["run", "--device", "cpu"], options, &command].concat())
}

#[test]
fn the_status_is_the_programs_own() {
    let scratch = Scratch::new();
    shell(&scratch, &[], "exit 7").exits(7);
    shell(&scratch, &[], "kill -TERM $$").exits(128 + 15);
    shell(&scratch, &[], "$0 sample oversized-stride; exit 9")
        .exits(9)
        .says("error[oversized-stride]");
}

#[test]
fn a_finding_turns_success_into_failure() {
    shell(&Scratch::new(), &[], "$0 sample oversized-stride; true").exits(1);
}

#[test]
fn a_program_that_cannot_start_is_reported_as_env_would() {
    let scratch = Scratch::new();
    fs::write(scratch.path("data"), "").unwrap();
    scratch.cufault(&["run", "--", "./missing"]).exits(127).says("cannot run ./missing");
    scratch.cufault(&["run", "--", "./data"]).exits(126).says("cannot run ./data");
    scratch.cufault(&["run", "--no-such-flag", "--", "true"]).exits(125);
}

#[test]
fn a_run_with_no_cuda_call_does_not_look_like_a_pass() {
    let scratch = Scratch::new();
    shell(&scratch, &["--json", "report.json"], "true").exits(123).says("no CUDA call was seen");
    assert_eq!(scratch.json("report.json")["observed"], false);
}

#[test]
fn a_clean_run_says_what_was_not_checked() {
    let (scratch, script) = (Scratch::new(), "$0 sample oversized-stride --fixed");
    shell(&scratch, &[], script)
        .exits(0)
        .says("no failure in 1 launch on cufault CPU device")
        .says("`--check`");
    shell(&scratch, &["--guard"], script).exits(0).says("had a guard page");
}

#[test]
fn a_small_overrun_is_silent_until_guarded() {
    let (scratch, script) = (Scratch::new(), "$0 sample missing-bounds-check");
    shell(&scratch, &[], script).says("no failure");
    shell(&scratch, &["--guard"], script).exits(1).says("error[missing-bounds-check]");
}

#[test]
fn streams_arguments_and_preloads_pass_through() {
    let scratch = Scratch::new();
    let script = r#"cat; printf '%s|' "$@"; echo "${LD_PRELOAD#*:}""#;
    let mut command =
        scratch.command(&["run", "sh", "-c", script, "sh", "--json", "two words", ""]);
    command.env("LD_PRELOAD", "libm.so.6").stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.stderr(Stdio::null()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(b"input|").unwrap();
    let ran = Ran::from(child.wait_with_output().unwrap()).exits(123);
    assert_eq!(ran.stdout, "input|--json|two words||libm.so.6\n");
}

#[test]
fn a_signal_to_cufault_reaches_the_program() {
    let scratch = Scratch::new();
    let script = "trap 'exit 42' TERM; echo ready; for n in $(seq 600); do sleep 0.1; done";
    let mut command = scratch.command(&["run", "sh", "-c", script]);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(42));
}

#[test]
fn the_report_does_not_wait_for_the_program_to_exit() {
    let scratch = Scratch::new();
    let mut command = scratch.command(&[
        "run",
        "--device",
        "cpu",
        "sh",
        "-c",
        "$0 sample null-pointer; read line",
    ]);
    let mut child =
        command.arg(binary()).stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().starts_with("error[null-pointer]")));
    assert!(child.try_wait().unwrap().is_none());
    child.stdin.take().unwrap().write_all(b"\n").unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(1));
}

#[test]
fn the_process_that_failed_first_leads_the_report() {
    let scratch = Scratch::new();
    let script = "RANK=1 $0 sample null-pointer; RANK=0 $0 sample oversized-stride";
    shell(&scratch, &["--json", "report.json"], script).exits(1);
    let report = scratch.json("report.json");
    let order = |key: &str| {
        report["findings"]
            .as_array()
            .unwrap()
            .iter()
            .map(|found| found.pointer(key).unwrap().to_string())
            .collect::<Vec<_>>()
    };
    assert_eq!(order("/cause"), ["\"null-pointer\"", "\"oversized-stride\""]);
    assert_eq!(order("/process/rank"), ["1", "0"]);
}

#[test]
fn ranks_that_each_run_cufault_share_one_folder() {
    let scratch = Scratch::new();
    for (rank, sample) in [("0", &["null-pointer"][..]), ("1", &["null-pointer", "--fixed"])] {
        let mut command = scratch.command(&["run", "--device", "cpu", "-o", "job"]);
        let ran = command.arg(binary()).arg("sample").args(sample).env("PMI_RANK", rank).output();
        Ran::from(ran.unwrap()).exits(if rank == "0" { 1 } else { 0 });
    }
    scratch
        .cufault(&["report", "job", "--format", "json"])
        .says("\"launches\": 2")
        .says("null-pointer");
}

#[test]
fn output_replaces_a_trace_and_nothing_else() {
    let scratch = Scratch::new();
    fs::create_dir(scratch.path("mine")).unwrap();
    fs::write(scratch.path("mine/thesis"), "keep").unwrap();
    shell(&scratch, &["-o", "mine"], "true").exits(125).says("something other than a trace");
    assert_eq!(fs::read_dir(scratch.path("mine")).unwrap().count(), 1);

    shell(&scratch, &["-o", "trace"], "$0 sample null-pointer").exits(1);
    fs::write(scratch.path("trace/notes"), "keep").unwrap();
    shell(&scratch, &["-o", "trace"], "$0 sample null-pointer --fixed").exits(0);
    scratch.cufault(&["report", "trace"]).says("no failure in 1 launch");
    assert!(scratch.path("trace/notes").exists());
}

#[test]
fn traces_and_capsules_are_private() {
    let scratch = Scratch::new();
    shell(&scratch, &[], "$0 sample null-pointer").exits(1);
    for path in ["cufault-out/latest", "cufault-out/latest/launch-1.capsule"] {
        assert_eq!(
            scratch.path(path).metadata().unwrap().permissions().mode() & 0o077,
            0,
            "{path}"
        );
    }
}

#[test]
fn under_guard_cupy_loses_its_pool_and_python_keeps_its_sitecustomize() {
    let scratch = Scratch::new();
    fs::write(scratch.path("sitecustomize.py"), "print('site')").unwrap();
    fs::write(scratch.path("cupy.py"), "class cuda:\n    set_allocator = print").unwrap();
    for (options, printed) in [(&[][..], "site\nNone\n"), (&["--keep-pools"], "site\n")] {
        let mut command = scratch.command(&["run", "--guard"]);
        command.args(options).args(["python3", "-c", "import cupy"]);
        let ran = Ran::from(command.env("PYTHONPATH", scratch.path("")).output().unwrap());
        assert_eq!(ran.exits(123).stdout, printed);
    }
}

#[test]
fn under_guard_pytorch_keeps_its_statistics_and_a_sent_tensor_outlives_its_sender() {
    let scratch = Scratch::new();
    fs::write(scratch.path("torch.py"), include_str!("../programs/unpooled.py")).unwrap();
    let source = "int call(int (*f)(void*, long), void* out, long size) { return f(out, size); }";
    fs::write(scratch.path("call.c"), source).unwrap();
    let mut gcc = std::process::Command::new("gcc");
    gcc.args(["-shared", "-fPIC", "-o", "libc10_cuda.so", "call.c"]).current_dir(scratch.path(""));
    Ran::from(gcc.output().unwrap()).exits(0);
    let mut command = scratch.command(&["run", "--device=cpu", "--guard", "python3", "-c"]);
    command.arg("import torch; torch.main()").env("PYTHONPATH", scratch.path(""));
    let ran = Ran::from(command.output().unwrap());
    assert_eq!(ran.stdout, "512 1024\n0 1024\n0 0\n", "{}", ran.stderr);
}

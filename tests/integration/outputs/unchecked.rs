//! A run that did not check its work is not a pass.

use std::fs;

use serde_json::json;

use super::{CORRECT, FAULTY, finish};
use crate::common::Scratch;

/// Leaves in `trace` the file by which a process says that its recording stopped.
const STOP: &str = "for log in trace/*/*.events; do touch ${log%/*}/stopped; done";

fn driver_calls(calls: &str) -> String {
    format!("python3 -c \"import ctypes; cuda = ctypes.CDLL('libcuda.so.1'); {calls}\"")
}

#[test]
fn a_blind_run_has_a_status_of_its_own() {
    let (scratch, blind) = (Scratch::new(), format!("env CUFAULT_SOCKET= {FAULTY} 2>&-; true"));
    let ran = scratch.run(&["--json", "report.json"], &blind).exits(123);
    let opening = "cufault: nothing was checked\n  unchecked: no CUDA call was seen";
    assert!(ran.stderr.starts_with(opening), "{}", ran.stderr);
    let report = scratch.json("report.json");
    assert_eq!(report["checked"], false);
    assert_eq!(report["unchecked"].as_array().unwrap().len(), 1);
    scratch.cufault(&["diagnose"]).exits(123).says(opening);
    scratch.cufault(&["diagnose", "--allow-unchecked"]).exits(0).says(opening);
    scratch.run(&["--allow-unchecked"], &blind).exits(0).says(opening);
    scratch.run(&[], "exit 7").exits(7).says(opening).says("ended with status 7");
}

#[test]
fn a_checked_run_says_so() {
    let scratch = Scratch::new();
    scratch.run(&["-o", "trace"], CORRECT).exits(0).says("no failure in 1 launch");
    let report = scratch.report("trace", "json");
    assert_eq!((&report["checked"], &report["unchecked"]), (&json!(true), &json!([])));
    let sarif = scratch.report("trace", "sarif");
    assert_eq!(sarif["runs"][0]["invocations"][0]["executionSuccessful"], true);
}

#[test]
fn a_run_whose_recording_stopped_is_no_pass_in_any_format() {
    let scratch = Scratch::new();
    let ran = scratch.run(&["-o", "trace"], &format!("{CORRECT}; {STOP}")).exits(123);
    let ran = ran.says("not everything was checked\n  unchecked: recording stopped early");
    assert!(!ran.stderr.contains("no failure"), "{}", ran.stderr);
    let invocation = &scratch.report("trace", "sarif")["runs"][0]["invocations"][0];
    assert_eq!(invocation["executionSuccessful"], false);
    let said = &invocation["toolExecutionNotifications"][0]["message"]["text"];
    assert_eq!(said, &scratch.report("trace", "json")["unchecked"][0]);

    let found = format!("{FAULTY}; {STOP}");
    scratch.run(&["-o", "trace", "--allow-unchecked"], &found).exits(1).says("unchecked: ");
    scratch.cufault(&["report", "trace", "--format", "markdown"]).says("Unchecked: recording");
}

#[test]
fn a_program_that_never_gets_a_device_is_unchecked_with_the_reason() {
    let scratch = Scratch::new();
    let (refused, runtime) =
        (driver_calls("cuda.cuInit(1)"), driver_calls("cuda.cuInit(0); cuda.cuGetExportTable()"));
    scratch.run(&[], &refused).exits(123).says("unchecked: cuInit failed with");
    scratch.run(&[], &runtime).exits(123).says("cannot serve the CUDA runtime");
    scratch.run(&[], &format!("{refused}; {CORRECT}")).exits(0);
}

#[test]
fn a_missing_driver_is_named_and_the_program_is_not_blamed() {
    let scratch = Scratch::new();
    let with_driver = || {
        finish(scratch.command(&["run", "true"]).env("LD_LIBRARY_PATH", scratch.path("")))
            .exits(123)
    };
    // The loader gives up at a file that is no library, so this hides a real driver too.
    scratch.write("libcuda.so.1", "");
    let ran = with_driver().says("there is no CUDA driver here; `cufault doctor`");
    assert!(!ran.stderr.contains("setuid"), "{}", ran.stderr);
    fs::copy(crate::common::CPU_DRIVER, scratch.path("libcuda.so.1")).unwrap();
    with_driver().says("static or setuid");
}

#[test]
fn a_clean_guarded_run_says_what_guard_pages_cannot_see() {
    let scratch = Scratch::new();
    for option in ["--guard", "--guard-before"] {
        let ran = scratch.run(&[option], CORRECT).exits(0).says("1 launch for bounds to the byte");
        ran.says("not checked: overruns inside one allocation").says("shared or local arrays");
    }
}

#[test]
fn an_unchecked_test_does_not_pass() {
    let scratch = Scratch::new();
    scratch.manifest(&[("blind", "true"), ("good", CORRECT), ("own-status", "exit 123")]);
    let test = |options: &[&str]| {
        scratch.cufault(&[&["test", "--device", "cpu", "--junit", "junit.xml"], options].concat())
    };
    let ran = test(&["--skip", "own"]).exits(123).says("blind ... FAILED: unchecked: no CUDA call");
    ran.says("1 passed (1 clean, 0 reproduced); 0 failed; 0 could not run; 1 unchecked");
    let xml = scratch.read("junit.xml");
    assert!(xml.contains(r#"errors="1""#) && xml.contains(r#"type="unchecked""#), "{xml}");
    test(&["--skip", "good"]).exits(1);
    let ran = test(&["--filter", "blind", "--allow-unchecked"]).exits(0);
    ran.says("blind ... ok: unchecked: no CUDA call").says("(0 clean, 0 reproduced, 1 unchecked)");
}

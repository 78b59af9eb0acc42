//! Refused calls, many suspects, damaged padding and unseen memory, on the CPU device.

use std::fs;
use std::path::PathBuf;
use std::sync::LazyLock;

use crate::common::recorded::Recorded;
use crate::common::{Ran, compile_with_driver};
use serde::Serialize;
use serde_json::{Value, json};

static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| compile_with_driver("mistakes", &["-g"]));

fn record(scenario: &str) -> (Ran, Recorded) {
    Recorded::of(|command| command.arg("--").arg(&*PROGRAM).arg(scenario))
}

/// The text of the report, and its one finding.
fn diagnose(trace: &Recorded) -> (Ran, Value) {
    let arguments = ["diagnose", "--device", "cpu", "trace", "--json", "report.json"];
    let ran = trace.scratch.cufault(&arguments).exits(1);
    let findings = trace.scratch.json("report.json")["findings"].take();
    assert_eq!(findings.as_array().unwrap().len(), 1, "{}", ran.stdout);
    (ran, findings[0].clone())
}

#[track_caller]
fn finds(trace: &Recorded, cause: &str, confidence: &str, launch: Option<u64>) -> Ran {
    let (ran, found) = diagnose(trace);
    let answer = json!([found["cause"], found["confidence"], found["launch"]]);
    assert_eq!(answer, json!([cause, confidence, launch]), "{}", ran.stdout);
    ran
}

fn refusal(scenario: &str, confidence: &str) -> Ran {
    let (ran, trace) = record(scenario);
    ran.exits(1);
    finds(&trace, "failed-call", confidence, None).says("refused here")
}

#[test]
fn a_copy_that_is_too_long_in_a_loop_is_one_finding() {
    refusal("long-copies", "confirmed")
        .says("cuMemcpyHtoD writes 64 bytes to byte 16 of allocation 1 (64 bytes, cuda.rs:")
        .says("which goes 16 bytes past its end")
        .says("cuMemcpyHtoD at mistakes.rs:")
        .says("refused 100 times")
        .says("allocated here");
}

#[test]
fn a_download_a_fill_and_a_symbol_can_be_too_long() {
    refusal("long-download", "confirmed").says("reads 65 bytes from").says("1 byte past its end");
    refusal("long-fill", "confirmed").says("cuMemsetD8 writes 256 bytes to allocation 1");
    refusal("long-symbol", "confirmed").says("writes 8 bytes to `limit` (4 bytes)");
}

#[test]
fn a_copy_needs_live_memory() {
    refusal("copy-to-freed", "confirmed").says("already freed at mistakes.rs:").says("freed here");
    refusal("copy-to-null", "confirmed").says("writes 64 bytes to a null pointer");
}

#[test]
fn a_free_needs_the_start_of_a_live_allocation() {
    refusal("second-free", "confirmed").says("cuMemFree is given allocation 1").says("freed here");
    refusal("interior-free", "confirmed").says("byte 16 of allocation 1").says("not its start");
    refusal("host-free", "likely").says("which is in no allocation");
}

#[test]
fn probes_and_second_tries_are_no_finding() {
    let (ran, trace) = record("probes");
    assert!(trace.column("Failure", "/call").as_array().unwrap().contains(&json!("cuMemcpyHtoD")));
    ran.exits(0).says("no failure in");
}

#[test]
fn a_free_after_the_context_has_ended_is_no_finding() {
    record("free-after-reset").0.exits(0).says("no failure in");
}

#[test]
fn a_guarded_buffer_cannot_be_freed_twice_either() {
    let guarded = Recorded::of(|it| it.args(["--guard", "--"]).arg(&*PROGRAM).arg("second-free"));
    finds(&guarded.1, "failed-call", "confirmed", None).says("already freed");
}

#[test]
fn a_refusal_before_a_fault_is_a_note_of_its_finding() {
    finds(&record("copy-then-fault").1, "ignored-error", "confirmed", Some(1))
        .says("witness: straight after it")
        .says("the driver refused an earlier call at mistakes.rs:");
}

#[test]
fn the_last_kernel_of_a_long_graph_is_found() {
    finds(&record("repeats").1, "null-pointer", "confirmed", Some(3001));
    finds(&record("all-different").1, "null-pointer", "confirmed", Some(2101));
}

#[test]
fn a_fault_on_memory_that_no_hook_saw_names_no_cause() {
    finds(&record("unseen").1, "out-of-bounds", "located", Some(1))
        .says("need not be the program's");
    finds(&record("device-heap").1, "unexplained", "located", Some(2)).says("the device's heap");
}

#[test]
fn a_launch_on_unseen_memory_does_not_hide_a_later_one() {
    finds(&record("unseen-then-null").1, "null-pointer", "likely", Some(2))
        .says("launch 1 may have failed first");
}

#[test]
fn a_value_that_the_launch_changes_is_said_to_be_from_after_the_fault() {
    diagnose(&record("counter").1).0.says("268435457 (read after the fault, not at the launch)");
}

#[test]
fn an_overrun_of_a_local_array_has_its_size_and_no_compilers_name() {
    let ran = finds(&record("local-array").1, "out-of-bounds", "located", Some(1))
        .says("byte 32 of its local arrays, which have 32 bytes in all")
        .says("thread 0 of block (0, 0) writes")
        .says("in the loop's 16-byte access 3 of 4");
    assert!(!ran.stdout.contains("__local_depot"), "{}", ran.stdout);
}

// The numbers of the events in the trace format.
const DEVICE: u32 = 1;
const STREAM: u32 = 7;
const FAULT: u32 = 18;
const OVERWRITTEN: u32 = 24;

fn event(number: u32, fields: impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(&(number, fields)).unwrap()
}

/// Ends the log with `events` after its first `kept` records, and removes the capsules and marks.
fn amend(trace: &Recorded, kept: usize, events: &[Vec<u8>]) {
    const HEADER: usize = 16;
    let entries = |folder: PathBuf| fs::read_dir(folder).unwrap().map(|it| it.unwrap().path());
    let (folders, files): (Vec<_>, Vec<_>) =
        entries(trace.scratch.path("trace")).partition(|path| path.is_dir());
    for path in files.into_iter().chain(folders.into_iter().flat_map(entries)) {
        let mut bytes = fs::read(&path).unwrap();
        if bytes.starts_with(b"cufault capsule") || path.ends_with("marks") {
            fs::remove_file(path).unwrap();
        } else if bytes.starts_with(b"cufault log") {
            let length = |at: usize| u32::from_le_bytes(bytes[at..at + 4].try_into().unwrap());
            bytes.truncate((0..kept).fold(HEADER, |at, _| at + 4 + length(at) as usize));
            for (seq, event) in (kept as u64 + 1..).zip(events) {
                let head = postcard::to_stdvec(&(seq, 0_u64, 0_u32, None::<u32>)).unwrap();
                bytes.extend(((head.len() + event.len()) as u32).to_le_bytes());
                bytes.extend(head.iter().chain(event));
            }
            fs::write(path, bytes).unwrap();
        }
    }
}

/// Launches 1 and 4 overrun the first buffer, 2 fits it, and 3 overruns another. The padding is
/// found changed after launch `until`, and was intact after launch 1.
fn overwritten(until: usize) -> Recorded {
    let (ran, trace) = record("overrun");
    ran.exits(0);
    let launches = trace.records.iter().filter(|it| it["event"].get("Launch").is_some());
    let launches: Vec<_> = launches.map(|it| it["seq"].as_u64().unwrap()).collect();
    let end = trace.column("Allocation", "/address")[0].as_u64().unwrap() + 64;
    let found = event(OVERWRITTEN, (1_u64, end, launches[0]));
    amend(&trace, launches[until - 1] as usize, &[found]);
    trace
}

#[test]
fn changed_padding_is_traced_to_the_launch_that_writes_there() {
    let (ran, found) = diagnose(&overwritten(4));
    assert_eq!(found["launch"], 4, "{}", ran.stdout);
    ran.says("--guard found the padding of allocation 1 changed after launch 4")
        .says("thread 16 of block 0 writes just past the end of");
}

#[test]
fn changed_padding_is_a_finding_even_if_no_replay_writes_there() {
    finds(&overwritten(3), "out-of-bounds", "located", Some(2))
        .says("something wrote byte 64 of")
        .says("just past its end");
    finds(&overwritten(1), "out-of-bounds", "located", None).says("byte 64 of allocation 1");
}

#[test]
fn the_culprit_is_replayed_on_its_own_device() {
    let (_, trace) = record("two-streams");
    let fault = trace.records.iter().position(|it| it["event"].get("Fault").is_some()).unwrap();
    let (stream, non_blocking) = (trace.column("Launch", "/stream")[1].as_u64().unwrap(), 3_u32);
    let events = [
        event(DEVICE, (1_u32, "second device", [0_u8; 16], 90_u32, 13000_u32, false)),
        event(STREAM, (stream, 1_u32, non_blocking, None::<u32>)),
        event(FAULT, (None::<String>, 700_u32)),
    ];
    amend(&trace, fault, &events);
    finds(&trace, "null-pointer", "confirmed", Some(2)).says("device: second device");
}

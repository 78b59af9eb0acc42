//! `--guard` when it runs short of something: the program is unharmed, overruns are still found
//! where they can be, and the run says what was not checked.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use crate::common::recorded::Recorded;
use crate::common::{Ran, Scratch, binary, compile_with_driver};
use serde_json::{Value, json};

static HOARDER: LazyLock<PathBuf> = LazyLock::new(|| compile_with_driver("hoarder", &[]));

/// The size of the program's buffers.
const SIZE: i64 = 259;
const FINISHED: &str = "the wait gave 0";
/// Enough for two slots.
const SMALL_BUDGET: &[&str] = &["--guard", "--guard-budget", "5"];

/// `limits` are the options of `ulimit`, for the program alone.
fn limited(limits: &str, options: &[&str], scenario: &str, count: usize) -> (Ran, Recorded) {
    let script = format!("ulimit {limits} && exec \"$0\" {scenario} {count}");
    Recorded::of(|command| command.args(options).args(["--", "sh", "-c", &script]).arg(&*HOARDER))
}

fn run(options: &[&str], scenario: &str, count: usize) -> (Ran, Recorded) {
    limited("-c 0", options, scenario, count)
}

/// Which buffer's padding was found damaged, counted from 0, and how far from the buffer's start.
#[track_caller]
fn damage(trace: &Recorded) -> (usize, i64) {
    let [damage] = trace.all("Overwritten")[..] else { panic!("{:?}", trace.all("Overwritten")) };
    let allocations = trace.all("Allocation");
    let index = allocations.iter().position(|it| it["id"] == damage["allocation"]).unwrap();
    let [at, start] = [damage, allocations[index]].map(|it| it["address"].as_i64().unwrap());
    (index, at - start)
}

fn seq_of_last(trace: &Recorded, kind: &str) -> u64 {
    let record = trace.records.iter().rfind(|record| record["event"].get(kind).is_some());
    record.unwrap()["seq"].as_u64().unwrap()
}

#[track_caller]
fn only_reason(trace: &Recorded) -> &str {
    let [reason] = trace.all("Unchecked")[..] else { panic!("{:?}", trace.all("Unchecked")) };
    reason.as_str().unwrap()
}

#[test]
fn an_overrun_of_one_byte_is_found_past_the_default_budget() {
    let (ran, trace) = run(&["--guard"], "overrun", 3000);
    ran.says(FINISHED);
    assert_eq!(damage(&trace), (2998, SIZE));
    let since = trace.all("Overwritten")[0]["since"].as_u64().unwrap();
    assert!(since < seq_of_last(&trace, "Launch"));
    assert!(trace.all("Allocation")[2998]["share"]["Physical"].is_object());
}

#[test]
fn padding_finds_an_underrun_too() {
    assert_eq!(damage(&run(SMALL_BUDGET, "underrun", 20).1), (18, -5));
}

#[test]
fn an_overrun_through_other_buffers_is_told_once_and_of_its_own() {
    assert_eq!(damage(&run(SMALL_BUDGET, "long-overrun", 20).1), (11, SIZE));
}

#[test]
fn damage_to_a_buffer_that_no_launch_names_is_found_at_its_free_or_at_exit() {
    assert_eq!(damage(&run(SMALL_BUDGET, "unnamed", 20).1), (18, SIZE + 2));
    let (ran, trace) = run(SMALL_BUDGET, "freed", 20);
    ran.says("freed");
    assert_eq!(damage(&trace), (18, SIZE));
}

#[test]
fn a_correct_program_is_unharmed_by_padding_but_its_reads_are_unchecked() {
    let (ran, trace) = run(SMALL_BUDGET, "correct", 300);
    ran.exits(123).says(FINISHED);
    let guarded: Value = (0..301).map(|index| index < 2).collect();
    assert_eq!(trace.column("Allocation", "/guarded"), guarded);
    assert!(
        trace.all("Allocation")[2..].iter().all(|it| it["address"].as_u64().unwrap() % 512 == 0)
    );
    assert_eq!(trace.column("Overwritten", ""), json!([]));
    let reason = only_reason(&trace);
    assert!(reason.starts_with("reads") && reason.contains("`--guard-budget`"), "{reason}");
}

#[test]
fn padded_buffers_that_no_launch_could_use_leave_the_run_checked() {
    let (ran, trace) = run(&["--guard", "--guard-budget", "3"], "unused", 20);
    ran.exits(0);
    assert_eq!(trace.column("Unchecked", ""), json!([]));
}

#[test]
fn a_cell_is_reused_and_its_last_buffer_is_no_damage() {
    let (ran, trace) = run(SMALL_BUDGET, "churn", 2);
    ran.says(FINISHED);
    assert_eq!(trace.column("Overwritten", ""), json!([]));
    let allocations = trace.all("Allocation");
    assert!(BTreeSet::from_iter(allocations.iter().map(|it| it["address"].as_u64())).len() < 10);
}

#[test]
fn padding_is_neither_written_nor_read_during_a_capture() {
    let (ran, trace) = run(SMALL_BUDGET, "capture", 20);
    ran.says(FINISHED);
    assert_eq!(trace.all("Allocation")[20]["guarded"], true);
    assert!(seq_of_last(&trace, "Overwritten") > seq_of_last(&trace, "Allocation"));
}

#[test]
fn a_padded_buffer_can_be_shared_and_its_cell_is_then_never_reused() {
    run(SMALL_BUDGET, "ipc", 20).0.says("reused: false");
}

#[test]
fn a_buffer_that_fills_its_pages_has_a_guard_page_past_the_budget() {
    run(&["--guard", "--guard-align", "16", "--guard-budget", "1"], "large", 2)
        .0
        .says("the wait gave 700");
}

#[test]
fn with_little_address_space_buffers_are_guarded_then_padded_then_unchecked() {
    const LIMIT: &str = "-v 3000000";
    limited(LIMIT, &["--guard"], "long-overrun", 9).0.says("the wait gave 700");

    let (_, trace) = limited(LIMIT, &["--guard"], "overrun", 3000);
    assert_eq!(damage(&trace), (2998, SIZE));
    assert!(only_reason(&trace).contains("`ulimit -v`"));

    let (ran, trace) = limited(LIMIT, &["--guard"], "huge", 2);
    ran.exits(123).says(FINISHED);
    let reason = only_reason(&trace);
    assert!(reason.starts_with("accesses") && reason.contains("`ulimit -v`"), "{reason}");
}

#[test]
fn on_a_device_that_is_nearly_full_slack_leaves_room_and_is_owned_up_to() {
    let (ran, trace) = run(&["--guard"], "full", 2);
    ran.says(FINISHED).says("that guard pages had taken");
    assert!(only_reason(&trace).contains("too little memory"));
    let guarded = trace.all("Allocation").iter().filter(|it| it["guarded"] == true).count();
    assert!((10..100).contains(&guarded), "{guarded}");
}

#[test]
fn the_program_keeps_its_descriptors_and_its_guard_pages() {
    let (ran, trace) = limited("-n 128", &["--guard"], "files", 300);
    ran.exits(0).says(FINISHED);
    assert_eq!(trace.column("Allocation", "/guarded"), Value::from(vec![true; 300]));
}

#[test]
fn the_supervisor_keeps_enough_descriptors_to_diagnose() {
    let scratch = Scratch::new();
    let script = "ulimit -n 256 && exec \"$0\" run --device cpu --guard -- \"$1\" long-overrun 400";
    let mut command = Command::new("sh");
    command.args(["-c", script]).arg(binary()).arg(&*HOARDER).current_dir(scratch.path(""));
    Ran::from(command.output().unwrap())
        .exits(1)
        .says("the wait gave 700")
        .says("`out` has 259 bytes");
}

#[test]
fn the_cpu_device_reuses_and_gives_back_the_room_of_many_allocations() {
    let scratch = Scratch::new();
    let program = HOARDER.to_str().unwrap();
    scratch.cufault(&["run", "--device", "cpu", "--", program, "holes", "50000"]).says(FINISHED);
}

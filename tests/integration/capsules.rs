//! A saved failure: reporting on it, replaying it, and diagnosing it later.

use std::fs;

use crate::common::Scratch;

const CAPSULE: &str = "trace/launch-1.capsule";

fn record(options: &[&str]) -> Scratch {
    let scratch = Scratch::new();
    scratch.cufault(&[&["demo", "--device", "cpu", "-o", "trace"], options].concat()).exits(0);
    scratch
}

#[test]
fn a_capsule_replays_without_its_trace() {
    let scratch = record(&[]);
    fs::rename(scratch.path(CAPSULE), scratch.path("moved")).unwrap();
    fs::remove_dir_all(scratch.path("trace")).unwrap();
    let ran = scratch.cufault(&["replay", "moved", "--device", "cpu", "--json", "replay.json"]);
    ran.exits(1).says("reproduced: this is the recorded failure, on cufault CPU device");
    let finding = &scratch.json("replay.json")["findings"][0];
    assert_eq!(
        (&finding["cause"], &finding["confidence"]),
        (&"oversized-stride".into(), &"confirmed".into())
    );
}

#[test]
fn report_prints_what_the_run_did() {
    let scratch = record(&["--json", "run.json"]);
    let printed = scratch.cufault(&["report", "trace", "--format", "json"]).exits(0).stdout;
    assert_eq!(printed, fs::read_to_string(scratch.path("run.json")).unwrap());
    let from_capsule = scratch.cufault(&["report", CAPSULE]).exits(0).stdout;
    let from_trace = scratch.cufault(&["report", "trace"]).stdout;
    assert_eq!(from_capsule, from_trace.replace("inspect trace", &format!("inspect {CAPSULE}")));
}

#[test]
fn a_failure_saved_without_replay_is_diagnosed_later() {
    let scratch = record(&["--no-replay"]);
    scratch.cufault(&["report", "trace"]).says("has not been replayed yet");
    scratch
        .cufault(&["diagnose", "trace", "--device", "cpu"])
        .exits(1)
        .says("error[oversized-stride]");
    scratch.cufault(&["report", "trace"]).says("confirmed: ");
}

#[test]
fn a_failure_with_no_capsule_is_diagnosed_from_the_log() {
    let scratch = record(&["misaligned-argument", "--no-replay"]);
    fs::remove_file(scratch.path(CAPSULE)).unwrap();
    scratch.cufault(&["report", "trace"]).says("has not been replayed yet");
    let ran = scratch.cufault(&["diagnose", "trace", "--device", "cpu"]).exits(1);
    ran.says("error[misaligned-argument]").says("before its memory was captured");
}

#[test]
fn a_recent_small_copy_stands_in_for_memory_that_was_not_captured() {
    let scratch = record(&["bad-index", "--capture-size", "0", "--json", "run.json"]);
    let finding = &scratch.json("run.json")["findings"][0];
    assert_eq!([&finding["cause"], &finding["confidence"]], ["bad-index", "confirmed"]);
    assert!(finding["notes"].to_string().contains("--capture-size"), "{finding}");
}

#[test]
fn a_damaged_capsule_is_refused_by_name() {
    let scratch = record(&[]);
    let whole = fs::read(scratch.path(CAPSULE)).unwrap();
    let (mut flipped, mut newer) = (whole.clone(), whole.clone());
    flipped[whole.len() / 2] ^= 1;
    newer[16] = 99;
    let damaged = [
        (&flipped[..], "checksum does not match"),
        (&whole[..whole.len() - 1], "checksum does not match"),
        (&whole[..18], "cut short"),
        (&newer, "format 99 needs a newer cufault"),
        (b"hello", "not a capsule"),
    ];
    for (bytes, reason) in damaged {
        fs::write(scratch.path("bad"), bytes).unwrap();
        scratch.cufault(&["report", "bad"]).exits(125).says("cannot read bad").says(reason);
    }
}

//! `run --check`: each kind of mistake that raises no error, and the correct code that is most like it.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::Duration;

use serde_json::{Value, json};

use crate::common::{Ran, Scratch};

const HOSTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/hazards.py");
const SOURCE: &str = include_str!("../programs/hazards.cu");
const PTX: &str = include_str!("../programs/hazards.ptx");

/// `options` and `host` are words with spaces between.
fn arguments<'a>(device: &'a str, options: &'a str, host: &'a str) -> Vec<&'a str> {
    let run = ["run", "--device", device, "-o", "trace", "--json", "report.json"];
    let program = ["--", "python3", "-S", HOSTS].into_iter().chain(host.split(' '));
    run.into_iter().chain(options.split_whitespace()).chain(program).collect()
}

fn run(scratch: &Scratch, options: &str, host: &str) -> Ran {
    scratch.cufault(&arguments("cpu", options, host))
}

#[track_caller]
fn only_finding(scratch: &Scratch) -> Value {
    let mut findings = scratch.json("report.json")["findings"].take();
    assert_eq!(findings.as_array().unwrap().len(), 1, "{findings:#}");
    findings[0].take()
}

/// A host, the cause that it has, if any, and what the report says.
type Row = (&'static str, Option<&'static str>, &'static str);

fn holds(device: &str, options: &str, rows: &[Row]) {
    for &(host, cause, words) in rows {
        let scratch = Scratch::new();
        scratch
            .cufault(&arguments(device, options, host))
            .exits(cause.is_some().into())
            .says(words);
        if let Some(cause) = cause {
            assert_eq!(only_finding(&scratch)["cause"], cause, "{host}");
        }
    }
}

const CLEAN: &str = "no failure in";
const RACE: Option<&str> = Some("data-race");
const UNWRITTEN: Option<&str> = Some("uninitialized-memory");
const MISUSE: Option<&str> = Some("barrier-misuse");
const UNCHECKED: Option<&str> = Some("missing-bounds-check");

macro_rules! tables {
    ($($name:ident, $options:literal: $rows:expr;)*) => {
        $(
            #[test]
            fn $name() {
                holds("cpu", $options, &$rows);
            }
        )*

        mod gpu {
            use super::*;
            $(
                #[test]
                #[ignore = "needs a GPU"]
                fn $name() {
                    holds("gpu", $options, &$rows);
                }
            )*
        }
    };
}

tables! {
    races, "--check": [
        ("reverse", RACE, "put `__syncthreads()` before hazards.cu:"),
        ("swap 1", RACE, "put `__syncwarp()` before"),
        ("swap 0", None, CLEAN),
        ("tally 1", RACE, "with the update atomic, a second run does not have this race"),
        ("tally 0", None, CLEAN),
        ("flag 1", RACE, "threads of two blocks write different values"),
        ("flag 0", None, CLEAN),
        ("last_block 1", RACE, "threads of two blocks use"),
        ("last_block 2", RACE, "`__threadfence()` between the data and its release"),
        ("last_block 3", RACE, "threads of two blocks use"),
        ("any_set 0", RACE, "byte 0 of the shared array `seen` with no `__syncthreads()`"),
        ("any_set 1", None, CLEAN),
        ("count_volatile", RACE, "without an atomic"),
        ("count_in_block 2", RACE, "holds only within a block"),
        ("count_in_block 1", None, CLEAN),
        ("last_block 0", None, CLEAN),
    ];
    idioms_that_look_wrong, "--check": [("harmless", None, "8 launches for bounds, races")];
    unwritten_memory, "--check": [
        ("accumulate 0", UNWRITTEN, "all of allocation 1 (400 bytes)"),
        ("accumulate 100", UNWRITTEN, "bytes 100 to 399 of allocation 1"),
        ("accumulate 400", None, CLEAN),
        ("copied_then_used", UNWRITTEN, "launch 2, accumulate"),
        ("masked 255", UNWRITTEN, "reaches an output"),
        ("masked 0", None, CLEAN),
        ("tile 1", UNWRITTEN, "byte 160 of the shared array `tile`"),
        ("tile 0", None, CLEAN),
    ];
    barriers_and_masks, "--check": [
        ("some_wait 32", MISUSE, "32 threads of a block wait at the barrier"),
        ("some_wait 64", None, CLEAN),
        ("warp_sum 20", MISUSE, "which takes no part in it"),
        ("warp_sum 32", None, CLEAN),
    ];
    one_element_past_a_shared_array, "--check": [
        ("spill 32", Some("shared-memory-overrun"), "`first`"),
        ("spill 31", None, CLEAN),
    ];
    one_byte_on_either_side, "--guard": [
        ("shift 1 0", UNCHECKED, "reads just past the end of allocation 1"),
        ("shift -1 0", UNCHECKED, "reads 1 byte before the start of allocation 1"),
        ("shift 0 1", UNCHECKED, "writes just past the end of allocation 2"),
        ("shift 0 -1", UNCHECKED, "writes 1 byte before the start of allocation 2"),
        ("late_wait", Some("undersized-allocation"), "an illegal memory access"),
        ("shift 0 0", None, "1 launch for bounds to the byte"),
        ("reverse", None, "races, unwritten memory"),
    ];
    a_new_buffer_at_an_old_address, "--check": [
        ("made_again 1000", Some("undersized-allocation"), "launch 71, shift_bytes"),
        ("made_again 1001", None, CLEAN),
    ];
    streams, "--check": [
        ("streams 124 0", Some("stream-race"), "both use byte 124"),
        ("streams 124 1", None, CLEAN),
        ("streams 128 0", None, CLEAN),
    ];
    leaks, "--check": [
        ("frames 0", Some("memory-leak"), "20 allocations at rivals.py:"),
        ("frames 1", None, CLEAN),
    ];
    a_pool_that_is_annotated, "--check": [
        ("pool 32 0", None, CLEAN),
        ("pool 32 1", Some("use-after-free"), "freed"),
    ];
}

#[test]
fn an_overrun_from_one_region_into_the_next_is_found() {
    run(&Scratch::new(), "--check", "pool 33 0")
        .exits(1)
        .says("writes just past the end of allocation 2");
}

#[test]
fn an_index_decides_where_the_interpreter_does_not_look() {
    run(&Scratch::new(), "--guard", "one_bad_pick").exits(1).says("thread 21 of block 2604");
}

#[test]
fn a_launch_that_is_not_sampled_has_margins_for_writes_and_check_all_for_reads() {
    let scratch = Scratch::new();
    run(&scratch, "--guard", "late_pick 0")
        .exits(1)
        .says("found the padding of allocation 2 changed");
    run(&scratch, "--guard", "late_pick 1").exits(0).says("launches more of the same kernels");
    run(&scratch, "--check=all", "late_pick 1").exits(1).says("launch 81, gather");
}

#[test]
fn a_race_has_both_accesses_in_every_format() {
    let scratch = Scratch::new();
    run(&scratch, "--check", "reverse").exits(1);
    let line = |mark: &str| 1 + SOURCE.lines().position(|it| it.ends_with(mark)).unwrap();
    let (found, report) = (only_finding(&scratch), scratch.json("report.json"));
    let mut lines =
        Vec::from_iter(found["sites"].as_array().unwrap().iter().map(|it| it["line"].as_u64()));
    lines.sort();
    assert_eq!(lines, ["first: reverse", "second: reverse"].map(|it| Some(line(it) as u64)));
    assert_ne!(found["sites"][0]["thread"], found["sites"][1]["thread"]);
    assert_eq!((&report["check"], &report["samples"]["whole"]), (&json!("distinct"), &json!(1)));
    for format in ["text", "markdown", "sarif"] {
        let shown = scratch.cufault(&["report", "trace", "--format", format]);
        shown
            .says(found["sites"][0]["summary"].as_str().unwrap())
            .says(found["sites"][1]["summary"].as_str().unwrap());
    }
}

#[test]
fn a_findings_capsule_is_replayed_shrunk_and_tested() {
    for (host, cause) in [
        ("tally 1", RACE),
        ("accumulate 100", UNWRITTEN),
        ("some_wait 32", MISUSE),
        ("shift 1 0", UNCHECKED),
        ("streams 0 0", Some("stream-race")),
        ("frames 0", Some("memory-leak")),
    ] {
        let (scratch, headline) = (Scratch::new(), format!("error[{}]", cause.unwrap()));
        run(&scratch, "--check", host).exits(1);
        scratch.cufault(&["shrink", "trace", "-o", "small.capsule", "--device", "cpu"]).exits(0);
        scratch.cufault(&["replay", "small.capsule", "--device", "cpu"]).exits(1).says(&headline);
        scratch.cufault(&["test", "small.capsule", "--device", "cpu"]).exits(0);
    }
}

#[test]
fn a_replay_shows_whether_a_race_is_fixed() {
    let scratch = Scratch::new();
    run(&scratch, "--check", "swap 1").exits(1);
    let replay = |change: &[&str]| {
        scratch.cufault(&[&["replay", "trace", "--device", "cpu"], change].concat())
    };
    replay(&["--set", "param1=0"]).exits(0);
    scratch.write("same.ptx", PTX);
    replay(&["--module", "same.ptx"]).exits(1).says("error[data-race]");
}

#[test]
fn a_manifest_asks_for_checks_and_silences_findings() {
    let scratch = Scratch::new();
    let line = 1 + SOURCE.lines().position(|it| it.ends_with("second: reverse")).unwrap();
    for (rule, status) in [
        ("kernel = 'reverse_hastily'".into(), 0),
        ("kernel = 'reverse'".into(), 1),
        (format!("line = 'hazards.cu:{line}'"), 0),
        ("cause = 'memory-leak'".into(), 1),
        ("cause = 'data-race'".into(), 0),
        ("line = 'hazards.cu'".into(), 125),
        (String::new(), 125),
    ] {
        scratch.write("cufault.toml", &format!("version = 1\n[[ignore]]\n{rule}"));
        run(&scratch, "--check", "reverse").exits(status);
    }
    let test = |name: &str, host: &str, expect: &str| {
        let command = json!(["python3", "-S", HOSTS, host, "0"]);
        format!(
            "[[test]]\nname = '{name}'\ncommand = {command}\ncheck = true\ndirectory = '/'\nexpect = '{expect}'\n"
        )
    };
    let tests =
        test("found", "accumulate", "uninitialized-memory") + &test("ignored", "frames", "clean");
    scratch
        .write("cufault.toml", &format!("version = 1\n{tests}[[ignore]]\ncause = 'memory-leak'"));
    scratch.cufault(&["test", "--device", "cpu"]).exits(0).says("2 passed");
}

// These would hang a GPU.

#[test]
fn a_launch_that_would_hang_is_reported_and_ended() {
    let scratch = Scratch::new();
    run(&scratch, "--check --time-limit 1", "count_until 7 2")
        .exits(137)
        .says("moves by 2 and steps over");
    assert_eq!(only_finding(&scratch)["cause"], "endless-loop");
    let replay = |set| scratch.cufault(&["replay", "trace", "--device", "cpu", "--set", set]);
    replay("param2=0").exits(1).says("is the same in every round");
    replay("param1=8").exits(0);
    run(&scratch, "--check", "too_many").says("the launch hangs: 64 threads wait");
    assert_eq!(scratch.json("report.json")["findings"][0]["cause"], "barrier-misuse");
}

/// Stops the program a second into its launch.
fn interrupted(scratch: &Scratch, host: &str) -> Ran {
    let mut command = scratch.command(&arguments("cpu", "", host));
    let mut cufault = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let pid = BufReader::new(cufault.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    std::thread::sleep(Duration::from_secs(1));
    let pid = rustix::process::Pid::from_raw(pid.parse().unwrap()).unwrap();
    rustix::process::kill_process(pid, rustix::process::Signal::TERM).unwrap();
    Ran::from(cufault.wait_with_output().unwrap()).exits(143)
}

#[test]
fn an_interrupted_run_says_why_its_loop_never_ends_unless_it_does() {
    let scratch = Scratch::new();
    interrupted(&scratch, "count_until 8 0").says("compares 0 with 8");
    assert_eq!(only_finding(&scratch)["confidence"], "confirmed");
    scratch.cufault(&["replay", "trace", "--device", "cpu"]).exits(1).says("error[endless-loop]");
    interrupted(&scratch, "spin").says("waits for memory that nothing changes");
    assert_eq!(only_finding(&scratch)["confidence"], "likely");
    interrupted(&scratch, "count_until 2000000000 1").says("in flight");
    assert_eq!(scratch.json("report.json")["findings"], json!([]));
}

//! No run loses what another found, or what the user put beside it; and nothing piles up or leaks.

use std::fs::{self, File, Permissions};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command, Stdio};

use serde_json::json;

use super::{CORRECT, FAULTY, finish};
use crate::common::{Ran, Scratch};

const TO_TRACE: [&str; 2] = ["-o", "trace"];

impl Scratch {
    /// With variables, as in "RANK=0 WORLD_SIZE=2".
    fn rank(&self, variables: &str, options: &[&str], script: &str) -> Command {
        let mut command = self.script(options, script);
        command.envs(variables.split(' ').filter_map(|pair| pair.split_once('=')));
        command
    }

    fn causes(&self, trace: &str) -> Vec<String> {
        let findings = self.report(trace, "json")["findings"].take();
        findings.as_array().unwrap().iter().map(|it| it["cause"].as_str().unwrap().into()).collect()
    }

    /// The names in `cufault-out` that begin so.
    fn traces(&self, prefix: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path("cufault-out")).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.retain(|name| name.starts_with(prefix));
        names.sort_by_key(|name| (name.len(), name.clone()));
        names
    }
}

/// A script that prints a line, and goes on to `then` once its input is closed.
fn pausing(then: &str) -> String {
    format!("echo ready; read line; {then}")
}

fn start(command: &mut Command) -> Child {
    let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = piped.spawn().unwrap();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    child
}

fn resume(child: Child) -> Ran {
    child.wait_with_output().unwrap().into()
}

#[test]
fn a_users_files_outlive_the_trace_and_are_not_the_next_runs_findings() {
    let scratch = Scratch::new();
    scratch.run(&TO_TRACE, FAULTY).exits(1);
    scratch.cufault(&["shrink", "trace", "--device", "cpu", "-o", "trace/keep.capsule"]).exits(0);
    fs::copy(scratch.path("trace/launch-1.capsule"), scratch.path("trace/launch-7.capsule"))
        .unwrap();
    let others = ["trace/driver.run", "trace/images/notes"];
    others.iter().for_each(|name| scratch.write(name, "mine"));
    assert_eq!(scratch.causes("trace"), ["null-pointer"]);

    scratch.run(&TO_TRACE, CORRECT).exits(0);
    scratch.cufault(&["report", "trace"]).says("no failure in 1 launch");
    assert!(!scratch.path("trace/launch-1.capsule").exists());
    others.iter().for_each(|name| assert_eq!(scratch.read(name), "mine"));
    for kept in ["trace/keep.capsule", "trace/launch-7.capsule"] {
        assert_eq!(scratch.causes(kept), ["null-pointer"]);
        scratch.cufault(&["test", "add", kept]).exits(125).says("needs the trace");
    }
}

#[test]
fn a_version_1_trace_is_replaced_but_for_the_users_capsule() {
    let scratch = Scratch::new();
    let mut copy = Command::new("cp");
    finish(copy.args(["-r", "tests/formats/trace-1/trace"]).arg(scratch.path("trace"))).exits(0);
    let (own, users) = (scratch.path("trace/launch-1.capsule"), scratch.path("trace/keep.capsule"));
    fs::copy(&own, &users).unwrap();
    scratch.run(&TO_TRACE, CORRECT).exits(0);
    scratch.cufault(&["report", "trace"]).says("no failure in 1 launch on");
    assert!(users.exists() && !own.exists() && !scratch.path("trace/example-5132").exists());
}

#[test]
fn a_second_run_is_refused_while_the_first_is_writing() {
    let scratch = Scratch::new();
    let first = start(&mut scratch.rank("RANK=0", &TO_TRACE, &pausing(FAULTY)));
    for variables in ["", "RANK=0", "RANK=1 SLURM_JOB_ID=2"] {
        let second = finish(&mut scratch.rank(variables, &TO_TRACE, "touch ran"));
        second.exits(125).says("another run is writing there");
    }
    resume(first).exits(1);
    assert_eq!(scratch.causes("trace"), ["null-pointer"]);
    assert!(!scratch.path("ran").exists());
}

#[test]
fn a_killed_run_does_not_keep_its_folder_locked() {
    let scratch = Scratch::new();
    let mut first = start(&mut scratch.script(&TO_TRACE, &pausing("true")));
    let _input = first.stdin.take();
    first.kill().unwrap();
    first.wait().unwrap();
    scratch.cufault(&["diagnose", "trace"]).exits(123).says("cufault was killed");
    scratch.run(&TO_TRACE, CORRECT).exits(0);
}

#[test]
fn a_fixed_bug_is_not_reported_again_from_an_earlier_job() {
    for (earlier, later) in [
        ("SLURM_PROCID=0 SLURM_JOB_ID=1", "SLURM_PROCID=1 SLURM_JOB_ID=2"),
        ("SLURM_PROCID=0 SLURM_JOB_ID=1", "SLURM_PROCID=0 SLURM_JOB_ID=1"),
        ("", "RANK=1"),
    ] {
        let scratch = Scratch::new();
        finish(&mut scratch.rank(earlier, &TO_TRACE, FAULTY)).exits(1);
        finish(&mut scratch.rank(later, &TO_TRACE, CORRECT)).exits(0);
        assert!(scratch.causes("trace").is_empty(), "{later}");
    }
}

#[test]
fn ranks_that_start_together_or_late_share_one_trace() {
    for (options, trace) in [(&TO_TRACE[..], "trace"), (&[], "cufault-out/latest")] {
        let scratch = Scratch::new();
        for (job, first) in [(1, FAULTY), (2, CORRECT)] {
            let rank = |rank, script| {
                let variables =
                    format!("SLURM_JOB_ID={job} SLURM_STEP_NUM_TASKS=4 SLURM_PROCID={rank}");
                scratch.rank(&variables, options, script).stderr(Stdio::null()).spawn().unwrap()
            };
            let together = [rank(0, first), rank(1, CORRECT), rank(2, CORRECT)];
            let statuses = together.map(|mut rank| rank.wait().unwrap().code().unwrap());
            assert_eq!(statuses, [i32::from(first == FAULTY), 0, 0]);
            assert!(rank(3, CORRECT).wait().unwrap().success());
            assert_eq!(scratch.report(trace, "json")["launches"], 4);
            assert_eq!(scratch.causes(trace).len(), usize::from(first == FAULTY));
        }
    }
}

#[test]
fn a_rank_without_cuda_fails_only_a_job_in_which_no_rank_used_it() {
    for (last, status) in [(CORRECT, 0), ("true", 123)] {
        let scratch = Scratch::new();
        let other = start(&mut scratch.rank("PMI_SIZE=2 PMI_RANK=1", &[], &pausing(last)));
        let idle = finish(&mut scratch.rank("PMI_SIZE=2 PMI_RANK=0", &[], "true"));
        idle.exits(0).says("this rank used no device");
        resume(other).exits(status);
        assert_eq!(scratch.report("cufault-out/latest", "json")["checked"], status == 0);
    }
    let scratch = Scratch::new();
    finish(&mut scratch.rank("RANK=0", &TO_TRACE, "true")).exits(123);
    finish(&mut scratch.rank("RANK=1", &TO_TRACE, CORRECT)).exits(0);
    finish(&mut scratch.rank("RANK=2", &TO_TRACE, "true")).exits(0);
}

#[test]
fn only_old_runs_that_found_nothing_are_removed() {
    let scratch = Scratch::new();
    scratch.run(&[], FAULTY).exits(1);
    scratch.run(&["--capture", "1"], CORRECT).exits(0);
    scratch.run(&[], CORRECT).exits(0);
    scratch.write("cufault-out/run-3/images/notes", "mine");
    let running = start(&mut scratch.script(&[], &pausing(FAULTY)));
    scratch.run(&[], FAULTY).exits(1);
    // The log still shows this finding.
    fs::remove_file(scratch.path("cufault-out/run-5/launch-1.capsule")).unwrap();
    scratch.cufault(&["run", "./missing"]).exits(127);
    (7..=13).for_each(|_| _ = scratch.run(&[], CORRECT).exits(0));
    let kept = [1, 2, 3, 4, 5, 9, 10, 11, 12, 13].map(|number| format!("run-{number}"));
    assert_eq!(scratch.traces("run-"), kept);
    resume(running).exits(1);
    assert_eq!(scratch.read("cufault-out/.gitignore"), "*\n");
}

#[test]
fn old_traces_of_tests_that_found_nothing_are_removed_too() {
    let scratch = Scratch::new();
    let blind = ["a", "b", "c", "d", "e", "f", "g"].map(|name| (name, "true"));
    scratch.manifest(&[&[("found", FAULTY)], &blind[..]].concat());
    scratch.cufault(&["test", "--device", "cpu"]).exits(1);
    assert_eq!(scratch.traces("test-").len(), 8);
    scratch.manifest(&[("good", CORRECT)]);
    scratch.cufault(&["test", "--device", "cpu"]).exits(0);
    assert_eq!((scratch.traces("test-").len(), scratch.traces("test-found").len()), (6, 1));
    assert_eq!(scratch.read("cufault-out/.gitignore"), "*\n");
}

#[test]
fn an_interrupted_test_keeps_the_trace_of_its_finding() {
    let scratch = Scratch::new();
    let saved = "until test -s cufault-out/test-*/launch-1.capsule; do sleep 0.1; done";
    let stop = "until test -s pid; do sleep 0.1; done; kill -INT $(cat pid); sleep 600";
    scratch.manifest(&[("hangs", &format!("{FAULTY}; {saved}; {stop}"))]);
    let test =
        scratch.command(&["test", "--device", "cpu"]).stdout(Stdio::piped()).spawn().unwrap();
    scratch.write("pid", &test.id().to_string());
    resume(test).exits(130);
    assert_eq!(scratch.causes(&format!("cufault-out/{}", scratch.traces("test-")[0])).len(), 1);
}

#[test]
fn report_files_are_private_even_if_they_were_there() {
    let scratch = Scratch::new();
    scratch.manifest(&[("good", CORRECT)]);
    for was_there in [false, true] {
        for file in ["report.json", "junit.xml"].iter().filter(|_| was_there) {
            scratch.write(file, &"old ".repeat(10_000));
            fs::set_permissions(scratch.path(file), Permissions::from_mode(0o666)).unwrap();
        }
        scratch.run(&["--json", "report.json"], FAULTY).exits(1);
        scratch.cufault(&["test", "--device", "cpu", "--junit", "junit.xml"]).exits(0);
        for file in ["report.json", "junit.xml"] {
            assert_eq!(scratch.path(file).metadata().unwrap().permissions().mode() & 0o777, 0o600);
            assert!(!scratch.read(file).contains("old old"));
        }
    }
}

#[test]
fn a_report_can_go_to_a_pipe_or_after_the_programs_output() {
    let (scratch, to_output) = (Scratch::new(), ["--json", "/dev/stdout"]);
    let piped = scratch.run(&to_output, CORRECT).exits(0).stdout;
    assert_eq!(piped.parse::<serde_json::Value>().unwrap()["findings"], json!([]));
    let log = File::create(scratch.path("log")).unwrap();
    finish(scratch.script(&to_output, &format!("echo first; {CORRECT}")).stdout(log)).exits(0);
    assert_eq!(scratch.read("log"), format!("first\n{piped}"));

    finish(Command::new("mkfifo").arg(scratch.path("pipe"))).exits(0);
    let mut writer = scratch.script(&["--json", "pipe"], CORRECT).spawn().unwrap();
    assert_eq!(scratch.read("pipe"), piped);
    assert!(writer.wait().unwrap().success());
}

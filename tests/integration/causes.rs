//! Each cause, from its faulty sample to its report, and no finding on its corrected twin.

use crate::common::recorded::Recorded;
use crate::common::{Scratch, compile_with_driver};

/// The causes that `demo` cannot show on the CPU device, or on one GPU. Each has its own test below.
const TESTED_APART: &[&str] = &["stream-race", "guard-alignment", "wrong-device", "endless-loop"];

/// Gives the text of the report.
fn diagnosed(cause: &str, confidence: &str, device: &str) -> String {
    let scratch = Scratch::new();
    scratch
        .cufault(&["demo", cause, "--device", device, "-o", "trace", "--json", "bug.json"])
        .exits(0);
    let text = scratch.cufault(&["report", "trace"]).exits(0).stdout;
    let report = scratch.json("bug.json");
    let findings = report["findings"].as_array().unwrap();
    let answers: Vec<_> =
        findings.iter().map(|found| (&found["cause"], &found["confidence"])).collect();
    assert_eq!(answers, [(&cause.into(), &confidence.into())], "{text}");
    assert_eq!(report["device"] == "cufault CPU device", device == "cpu");

    scratch
        .cufault(&["demo", cause, "--fixed", "--device", device, "--json", "fixed.json"])
        .exits(0);
    let fixed = scratch.json("fixed.json");
    assert_eq!(fixed["findings"], serde_json::json!([]));
    assert!(fixed["launches"].as_u64().unwrap() > 0);
    text
}

/// Addresses differ from run to run, and a host line's number with every edit of its sample.
fn steady(check: impl FnOnce()) {
    let filters = vec![
        (
            r"(?m)^(  0x\w+ +)((\w\w|--) ){7}(\w\w|--)(.*(allocation|host|nothing|padding))",
            "$1[pointer bytes]        $5",
        ),
        (r"(?m)^(  0x\w+ +)(\w\w ){4}( +\((padding|not in the signature)\))", "$1[bytes]     $3"),
        (r"0x[0-9a-f]{4,}", "0x[address]"),
        (r"at \S+ in program-", "at [function] in program-"),
        (r"(?m)^  note: .* were captured within .*\n", ""),
    ];
    insta::with_settings!({filters => filters, omit_expression => true}, { check() });
}

macro_rules! causes {
    ($($test:ident: $confidence:literal,)*) => {
        const TESTED: &[&str] = &[$(stringify!($test)),*];

        mod cpu {$(
            #[test]
            fn $test() {
                let text = super::diagnosed(&stringify!($test).replace('_', "-"), $confidence, "cpu");
                super::steady(|| insta::assert_snapshot!(stringify!($test), text));
            }
        )*}

        mod gpu {$(
            #[test]
            #[ignore = "needs a GPU"]
            fn $test() {
                super::diagnosed(&stringify!($test).replace('_', "-"), $confidence, "gpu");
            }
        )*}
    };
}

causes! {
    misaligned_argument: "confirmed",
    argument_size: "confirmed",
    argument_mismatch: "confirmed",
    misaligned_pointer: "confirmed",
    oversized_stride: "confirmed",
    host_dereference: "confirmed",
    host_pointer: "confirmed",
    bad_pointer_table: "confirmed",
    null_pointer: "confirmed",
    ignored_error: "likely",
    undersized_allocation: "confirmed",
    missing_bounds_check: "confirmed",
    bad_index: "confirmed",
    element_type: "confirmed",
    uninitialized_memory: "confirmed",
    non_finite_value: "confirmed",
    index_overflow: "confirmed",
    use_after_free: "confirmed",
    data_race: "confirmed",
    barrier_misuse: "confirmed",
    memory_leak: "confirmed",
    shared_memory_overrun: "confirmed",
    bad_tensor_map: "confirmed",
    stack_overflow: "confirmed",
    device_heap_exhausted: "confirmed",
    device_assert: "confirmed",
    launch_config: "confirmed",
    failed_call: "confirmed",
    out_of_bounds: "located",
    unexplained: "located",
}

/// The CPU device runs work in order, so the faulty sample was recorded on a GPU.
#[test]
fn stream_race() {
    let scratch = Scratch::new();
    std::fs::copy("tests/recorded/stream_race.capsule", scratch.path("race.capsule")).unwrap();
    let text = scratch.cufault(&["report", "race.capsule"]).exits(0).stdout;
    steady(|| insta::assert_snapshot!(text));
    let replayed = scratch.cufault(&["replay", "race.capsule", "--device", "cpu"]);
    replayed.exits(1).says("error[stream-race]");
    let fixed = scratch.cufault(&["demo", "stream-race", "--fixed", "--device", "cpu"]);
    fixed.exits(0).says("no failure in");
}

#[test]
#[ignore = "needs a GPU"]
fn stream_race_on_a_gpu() {
    let text = diagnosed("stream-race", "confirmed", "gpu");
    assert!(text.contains("with the writer run to its end first"), "{text}");
}

#[test]
fn wrong_device() {
    let text = diagnosed("wrong-device", "confirmed", "cpu");
    steady(|| insta::assert_snapshot!(text));
}

/// Its demo keeps off the GPU, and is ended at the time limit.
#[test]
fn endless_loop() {
    let scratch = Scratch::new();
    scratch.cufault(&["demo", "endless-loop", "--time-limit", "1", "-o", "trace"]).exits(0);
    let text = scratch.cufault(&["report", "trace"]).exits(0).stdout;
    steady(|| insta::assert_snapshot!(text));
    scratch.cufault(&["demo", "endless-loop", "--fixed"]).exits(0).says("no failure in");
}

/// This one is cufault's own doing, so the correction is an option and the program stays as it is.
#[test]
fn guard_alignment() {
    let program = compile_with_driver("linked", &[]);
    let aligned_to = |bytes| {
        let options = ["--guard", "--guard-align", bytes, "--"];
        Recorded::of(|command| command.args(options).arg(&program).arg("odd-size"))
    };
    let text = aligned_to("2").1.diagnose().stdout;
    steady(|| insta::assert_snapshot!(text));
    aligned_to("256").0.exits(0).says("no failure in");
}

#[test]
fn every_cause_is_explained_and_has_a_sample_with_a_snapshot() {
    let scratch = Scratch::new();
    let refusal = scratch.cufault(&["explain", "no-such-cause"]).exits(125).stderr;
    let mut causes: Vec<_> =
        refusal.split_once("the causes are ").unwrap().1.trim().split(", ").collect();
    for cause in &causes {
        scratch.cufault(&["explain", cause]).exits(0).says("Fix: ");
    }
    let mut tested: Vec<_> =
        TESTED.iter().chain(TESTED_APART).map(|test| test.replace('_', "-")).collect();
    causes.sort_unstable();
    tested.sort_unstable();
    assert_eq!(causes, tested);
}

//! The core cases, as `scripts/record-capsules.sh` recorded and shrank them on a GPU.

use std::fs;
use std::path::{PathBuf, absolute};

use crate::common::{Scratch, unpacked};
use serde_json::Value;

/// `word_increment`, built with no PTX.
const MACHINE_CODE: &str = "tests/recorded/machine_code.capsule";

/// Each faulty core case's capsule, with what `cases.toml` says of it.
fn cases() -> Vec<(PathBuf, Value)> {
    let text = fs::read_to_string("tests/cases/cases.toml").unwrap();
    let all: serde_json::Map<String, Value> = toml::from_str(&text).unwrap();
    let core =
        all.into_iter().filter(|(_, case)| case["core"] == true && case["cause"][0].is_string());
    core.map(|(name, case)| {
        (absolute(format!("tests/recorded/core/{name}.capsule")).unwrap(), case)
    })
    .collect()
}

fn each_replays_to_its_cause(device: &str) {
    let (scratch, cases) = (Scratch::new(), cases());
    for (capsule, case) in &cases {
        let capsule = capsule.to_str().unwrap();
        let report = scratch.cufault(&["report", capsule, "--format", "json"]).exits(0).stdout;
        let report: Value = serde_json::from_str(&report).unwrap();
        assert!(report["device"].as_str().unwrap().starts_with("NVIDIA"));
        let then = &report["findings"][0];
        assert!(case["cause"].as_array().unwrap().contains(&then["cause"]), "{capsule}");
        scratch.cufault(&["replay", capsule, "--device", device, "--json", "now.json"]).exits(1);
        let now = &scratch.json("now.json")["findings"][0];
        for key in ["cause", "confidence", "parameter"] {
            assert_eq!(now[key], then[key], "{capsule}");
        }
    }
    let (folder, all) = (absolute("tests/recorded/core").unwrap(), cases.len());
    let ran = scratch.cufault(&["test", folder.to_str().unwrap(), "--device", device]);
    ran.exits(0).says(&format!("{all} passed (0 clean, {all} reproduced)"));
}

#[test]
fn each_replays_to_its_cause_on_the_cpu_device() {
    each_replays_to_its_cause("cpu");
}

#[test]
#[ignore = "needs a GPU"]
fn each_replays_to_its_cause_on_a_gpu() {
    each_replays_to_its_cause("gpu");
}

#[test]
fn each_is_small_and_names_no_folder_of_the_machine_that_made_it() {
    for (capsule, _) in cases() {
        let bytes = fs::read(&capsule).unwrap();
        let text = unpacked(&bytes);
        assert!(bytes.len() < 100_000 && text.contains("NVIDIA"), "{}", capsule.display());
        assert!(
            !text.contains("\"/") || text.matches("\"/").count() == text.matches("\"//").count(),
            "{text}"
        );
    }
}

#[test]
fn one_that_cannot_be_replayed_here_is_reported_but_never_passes() {
    let (scratch, capsule) = (Scratch::new(), absolute(MACHINE_CODE).unwrap());
    let capsule = capsule.to_str().unwrap();
    scratch
        .cufault(&["report", capsule])
        .exits(0)
        .says("bump_words<<<4096, 256>>>")
        .says("past the end of");
    scratch.cufault(&["replay", capsule, "--device", "cpu"]).exits(125).says("PTX");
    scratch.cufault(&["test", capsule, "--device", "cpu"]).exits(1).says("FAILED: could not run");
}

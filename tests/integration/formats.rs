//! What each version of each format wrote still opens, whole.

use std::fs;
use std::path::{Path, PathBuf};

use crate::common::{Ran, Scratch};
use serde_json::Value;

/// Each holds a `trace` with its capsule, and the `report.json` that was made of it at the time.
fn versions() -> Vec<PathBuf> {
    let all = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats")).unwrap();
    let all = all.map(|it| it.unwrap().path());
    let found: Vec<_> = all.filter(|it| it.join("trace").is_dir()).collect();
    assert!(!found.is_empty());
    found
}

fn json(folder: &Path, arguments: &[&str]) -> Value {
    let output = Scratch::new().command(arguments).current_dir(folder).output().unwrap();
    serde_json::from_str(&Ran::from(output).exits(0).stdout).unwrap()
}

/// Keys may be added, and nothing else may change.
#[track_caller]
fn assert_keeps(now: &Value, then: &Value) {
    match (now, then) {
        (_, Value::Object(then)) => then.iter().for_each(|(key, it)| assert_keeps(&now[key], it)),
        (Value::Array(now), Value::Array(then)) if now.len() == then.len() => {
            now.iter().zip(then).for_each(|(now, then)| assert_keeps(now, then));
        }
        _ => assert_eq!(now, then),
    }
}

#[test]
fn a_stored_trace_gives_the_report_that_it_gave() {
    for folder in versions() {
        let then = serde_json::from_slice(&fs::read(folder.join("report.json")).unwrap()).unwrap();
        assert_keeps(&json(&folder, &["report", "trace", "--format", "json"]), &then);
        let listed = json(&folder, &["report", "trace", "--launches", "--format", "json"]);
        assert_eq!(listed["launches"][0]["state"], "faulted");
    }
}

#[test]
fn a_stored_capsule_replays_to_its_cause() {
    for folder in versions() {
        let capsule = folder.join("trace/launch-1.capsule");
        let ran = Scratch::new().cufault(&["replay", capsule.to_str().unwrap(), "--device", "cpu"]);
        ran.exits(1).says("reproduced: this is the recorded failure").says("confirmed: ");
    }
}

/// Each is named for its cause. `capsule::file`'s own tests compare what they store key by key.
#[test]
fn a_version_1_capsule_is_reported_with_its_cause() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats/capsules-1");
    let paths: Vec<_> = fs::read_dir(&folder).unwrap().map(|it| it.unwrap().path()).collect();
    assert!(!paths.is_empty());
    for path in paths {
        let report = json(&folder, &["report", path.to_str().unwrap(), "--format", "json"]);
        assert_eq!(report["findings"][0]["cause"], path.file_stem().unwrap().to_str().unwrap());
        assert_eq!(report["findings"][0].get("last_good_launch"), Some(&Value::Null));
    }
}

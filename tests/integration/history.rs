//! What differs from a kernel's last good launch.

use std::path::PathBuf;
use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::common::{Ran, Scratch, compile_with_driver};

pub static GROWING: LazyLock<PathBuf> = LazyLock::new(|| compile_with_driver("growing", &["-g"]));

const ROWS: &str = "`rows` was 512 in launches 1 to 699, and is 513";

/// The text report, and the finding's `last_good_launch`.
fn run(scratch: &Scratch, mistake: &str) -> (Ran, Value) {
    let options = ["run", "--device", "cpu", "--guard", "-o", "trace", "--json", "report.json"];
    let ran =
        scratch.cufault(&[&options[..], &["--", GROWING.to_str().unwrap(), mistake]].concat());
    (ran.exits(1), scratch.json("report.json")["findings"][0]["last_good_launch"].take())
}

#[test]
fn every_format_says_which_argument_changed() {
    let scratch = Scratch::new();
    let (ran, good) = run(&scratch, "rows");
    ran.says(&format!("history: launch 699 of this kernel raised no error\n           {ROWS}\n"));
    // The struct's padding differs at every launch, and counts for nothing.
    let change = json!({
        "kind": "number", "summary": ROWS, "parameter": 3, "offset": 32, "size": 4,
        "was": 512, "is": 513, "same_buffer": null, "first": 1, "count": 699,
    });
    let expected = json!({
        "summary": format!("launch 699 of this kernel raised no error\n{ROWS}"),
        "launch": 699, "first": 1, "count": 699, "same_site": true, "finished": true,
        "changes": [change],
    });
    assert_eq!(good, expected);
    for format in ["markdown", "sarif"] {
        scratch.cufault(&["report", "trace", "--format", format]).exits(0).says(ROWS);
    }
}

#[test]
fn the_comparison_survives_shrinking_and_follows_an_edit() {
    let scratch = Scratch::new();
    run(&scratch, "rows");
    scratch.cufault(&["shrink", "trace", "--device", "cpu", "-o", "small.capsule"]).exits(0);
    scratch.cufault(&["report", "small.capsule"]).says(ROWS);
    let edited = ["replay", "small.capsule", "--device", "cpu", "--set", "rows=600"];
    scratch.cufault(&edited).says("`rows` was 512 in launches 1 to 699, and is 600");
}

#[test]
fn what_feeds_the_address_comes_first_and_each_value_has_its_own_launches() {
    let (ran, good) = run(&Scratch::new(), "many");
    let lines = [
        ROWS,
        "`step` was 699 in launch 699, and is 700",
        "the field at offset 0 of `job` was 0.5 in launches 1 to 699, and is 1.5",
        "and 2 more changes",
    ];
    ran.says(&lines.join("\n           "));
    let changes = good["changes"].as_array().unwrap().iter();
    let values = changes.map(|it| json!([it["kind"], it["was"], it["is"]]));
    let expected = json!([
        ["number", 512, 513],
        ["number", 699, 700],
        ["number", 0.5, 1.5],
        ["number", 7, 1u64 << 40],
        ["shared", 0, 16],
    ]);
    assert_eq!(Value::from_iter(values), expected);
    assert_eq!((&good["first"], &good["count"]), (&json!(699), &json!(1)));
}

#[test]
fn a_pointer_is_compared_by_what_is_behind_it() {
    let (ran, good) = run(&Scratch::new(), "small");
    ran.says("`out` had 2048 bytes to the end of its buffer in launches 1 to 699, and has 1024");
    assert_eq!(good["changes"][0]["same_buffer"], false);
    let (ran, good) = run(&Scratch::new(), "freed");
    ran.says("`out` pointed into a live buffer in launches 1 to 699, and is freed allocation 1");
    assert_eq!(good["changes"][0]["kind"], "dangling");
}

#[test]
fn launches_with_no_mark_behind_them_count_once_the_culprit_is_known() {
    run(&Scratch::new(), "late").0.says("`rows` was 512 in launches 1 to 5009, and is 513");
}

#[test]
fn a_refused_launch_is_compared_too() {
    let (ran, _) = run(&Scratch::new(), "refused");
    ran.says("dynamic shared memory was 0 bytes in launches 1 to 699, and is 1048576");
}

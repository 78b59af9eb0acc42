//! Mistakes that look alike: `confirmed` is never said of one that the program did not make.

use serde_json::Value;

use crate::common::Scratch;

const HOSTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/rivals.py");

const UNDERSIZED: &str = "undersized-allocation";
const UNCHECKED: &str = "missing-bounds-check";
const BAD_INDEX: &str = "bad-index";
const STRIDE: &str = "oversized-stride";

/// Runs a host, given with its arguments, under guards that leave no padding. Gives its finding.
fn diagnose_in(scratch: &Scratch, host: &str) -> Value {
    let mut arguments = vec!["run", "--device", "cpu", "--guard", "--guard-align", "1"];
    arguments.extend(["-o", "trace", "--json", "report.json", "--", "python3", "-S", HOSTS]);
    arguments.extend(host.split(' '));
    scratch.cufault(&arguments).exits(1).says("illegal memory access");
    first_finding(scratch.json("report.json"))
}

fn diagnose(host: &str) -> Value {
    diagnose_in(&Scratch::new(), host)
}

fn first_finding(mut report: Value) -> Value {
    assert!(report["findings"][0].is_object(), "no finding in {report:#}");
    report["findings"][0].take()
}

/// The true cause is the finding or its runner-up, and no other is confirmed.
#[track_caller]
fn admits(host: &str, cause: &str) {
    let found = diagnose(host);
    let is_second = found["runner_up"]["cause"] == cause && found["confidence"] != "confirmed";
    assert!(found["cause"] == cause || is_second, "{host} has {cause}, not {found:#}");
}

#[track_caller]
fn names(host: &str, cause: &str) {
    let found = diagnose(host);
    assert!(found["cause"] == cause, "{host} has {cause}, not {found:#}");
}

#[track_caller]
fn does_not_confirm(host: &str, cause: &str) {
    let found = diagnose(host);
    assert!(found["cause"] != cause || found["confidence"] != "confirmed", "{found:#}");
}

#[track_caller]
fn agree(one: &Value, other: &Value) {
    for key in ["cause", "confidence"] {
        assert_eq!(one[key], other[key], "{one:#}\n{other:#}");
    }
}

#[test]
fn right_indexes_into_a_short_table_point_to_the_allocation() {
    admits("short_table", UNDERSIZED);
}

#[test]
fn another_buffers_capacity_as_the_count_does_not_prove_a_buffer_too_small() {
    does_not_confirm("wrong_count", UNDERSIZED);
}

#[test]
fn a_count_in_bytes_does_not_prove_a_buffer_too_small() {
    does_not_confirm("count_in_bytes", UNDERSIZED);
}

#[test]
fn an_argument_that_is_only_stored_changes_nothing() {
    agree(&diagnose("seed 1000"), &diagnose("seed 7"));
}

#[test]
fn valid_offsets_with_an_empty_last_row_point_to_the_kernel() {
    admits(&format!("csr {}0", "4 ".repeat(99)), UNCHECKED);
}

#[test]
fn an_exchange_of_pointers_that_happens_to_run_clean_proves_nothing() {
    admits("csr 2 3 0", UNCHECKED);
}

#[test]
fn a_count_that_fits_and_is_never_tested_points_to_the_kernel() {
    names("unused_count", UNCHECKED);
}

#[test]
fn a_count_of_floats_for_one_of_pairs_does_not_blame_the_buffer_first() {
    let found = diagnose("count_of_singles");
    assert!(found["cause"] != UNDERSIZED, "{found:#}");
}

#[test]
fn a_pitch_that_fits_and_is_never_used_points_to_the_stride() {
    names("other_pitch", STRIDE);
}

#[test]
fn shrinking_changes_neither_the_cause_nor_the_confidence() {
    let scratch = Scratch::new();
    let whole = diagnose_in(&scratch, "narrow_indexes");
    scratch.cufault(&["shrink", "--device", "cpu", "trace", "-o", "small.capsule"]).exits(0);
    let printed = scratch.cufault(&["report", "small.capsule", "--format", "json"]);
    agree(&whole, &first_finding(serde_json::from_str(&printed.stdout).unwrap()));
}

#[test]
fn bytes_for_elements_on_either_side() {
    admits("bytes_or_elements", UNDERSIZED);
    admits("bytes_or_elements", UNCHECKED);
}

#[test]
fn a_stale_buffer_or_a_stale_count() {
    admits("stale_buffer", UNDERSIZED);
    admits("stale_count", UNCHECKED);
}

#[test]
fn a_short_table_or_numbering_from_one() {
    admits("table_lacks_new_tokens", UNDERSIZED);
    admits("tokens_from_one", BAD_INDEX);
}

#[test]
fn an_offset_too_few_or_a_row_too_many() {
    admits("offsets_without_end", UNDERSIZED);
    admits("offsets_counted_as_rows", UNCHECKED);
}

#[test]
fn a_partial_sum_too_few_or_a_block_too_many() {
    admits("partial_sums_rounded_down", UNDERSIZED);
    admits("block_too_many", UNCHECKED);
}

#[test]
fn ghost_cells_that_are_not_allocated_or_are_counted() {
    admits("no_room_for_ghosts", UNDERSIZED);
    admits("ghosts_counted", UNCHECKED);
}

#[test]
fn padding_that_is_not_allocated_or_is_not_meant() {
    admits("padding_not_allocated", UNDERSIZED);
    admits("padded_stride", STRIDE);
}

#[test]
fn channels_that_are_not_allocated_or_are_counted() {
    admits("one_channel_allocated", UNDERSIZED);
    admits("channels_counted_as_pixels", UNCHECKED);
}

#[test]
fn a_short_buffer_that_its_guard_misaligns_is_not_a_misaligned_pointer() {
    let scratch = Scratch::new();
    let options = ["--guard", "--guard-align", "1", "--json", "report.json"];
    let host = ["--", "python3", "-S", HOSTS, "ragged_buffer"];
    let ran = scratch.cufault(&[&["run", "--device", "cpu"][..], &options, &host].concat());
    ran.exits(1).says("misaligned address");
    let found = first_finding(scratch.json("report.json"));
    assert!(found["cause"] == "undersized-allocation", "{found:#}");
    assert!(found["help"].as_str().unwrap().contains("1001 elements (8008 bytes)"), "{found:#}");
}

#[test]
fn narrow_indexes_that_their_guard_misaligns_are_not_a_misaligned_pointer() {
    // The second index decides how far the first bad access lands from the table.
    for step in ["3", "13", "29", "98"] {
        let scratch = Scratch::new();
        let options = ["--guard", "--guard-align", "1", "--json", "report.json"];
        let host = ["--", "python3", "-S", HOSTS, "odd_narrow_indexes", step];
        let ran = scratch.cufault(&[&["run", "--device", "cpu"][..], &options, &host].concat());
        ran.exits(1).says("misaligned address");
        let found = first_finding(scratch.json("report.json"));
        assert!(found["cause"] == "element-type", "{found:#}");
        assert!(found["confidence"] == "confirmed", "{found:#}");
    }
}

#[test]
fn a_short_copy_that_fits_a_smaller_stride_and_fewer_rows_confirms_neither() {
    for host in ["stride_or_height_in_bytes", "unchecked_stride_in_bytes"] {
        let found = diagnose(host);
        assert!(
            found["cause"] == "oversized-stride" && found["confidence"] == "likely",
            "{found:#}"
        );
    }
}

#[test]
fn an_atomic_on_the_word_around_a_byte_is_diagnosed_by_the_byte() {
    for (align, size) in [("512", "102"), ("1", "101"), ("1", "102")] {
        let run = |last_bin| {
            let scratch = Scratch::new();
            let options = ["--guard", "--guard-align", align, "--json", "report.json"];
            let host = ["--", "python3", "-S", HOSTS, "byte_counts", size, last_bin];
            let ran = scratch.cufault(&[&["run", "--device", "cpu"][..], &options, &host].concat());
            (ran, scratch.json("report.json"))
        };
        run("5").0.exits(0);
        for last_bin in ["100001", "-9"] {
            let found = first_finding(run(last_bin).1);
            assert!(found["cause"] == "bad-index", "{align}, {size}, {last_bin}: {found:#}");
            let summary = found["summary"].as_str().unwrap();
            assert!(summary.ends_with(&format!("which has {size} elements")), "{summary}");
        }
    }
}

#[test]
fn a_likely_finding_is_hedged_and_says_what_would_decide() {
    let found = diagnose("wrong_count");
    assert!(found["summary"].as_str().unwrap().starts_with("probably, "), "{found:#}");
    assert!(found["help"].as_str().unwrap().starts_with("if so, "), "{found:#}");
    let reasons = found["reasoning"].as_array().unwrap();
    let text = |kind: &str| &reasons.iter().find(|reason| reason["kind"] == kind).unwrap()["text"];
    assert_eq!(text("to-decide"), "check whether the data's length is 4096 or 1000");
    assert_eq!(text("tried"), "missing-bounds-check: with param2 = 1000 the launch runs clean too");
}

//! Graphs under the shim, on the CPU device.

use std::path::PathBuf;
use std::sync::LazyLock;

use crate::common::recorded::Recorded;
use crate::common::{Ran, compile_with_driver};
use serde_json::json;

static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| compile_with_driver("graphs", &["-g"]));

fn run(options: &[&str], scenario: &str) -> (Ran, Recorded) {
    Recorded::of(|command| command.args(options).arg("--").arg(&*PROGRAM).arg(scenario))
}

#[test]
fn an_updated_node_is_found_and_a_disabled_one_does_not_count() {
    let (_, trace) = run(&[], "by-hand");
    assert_eq!(trace.column("GraphLaunch", "/count"), json!([4, 3]));
    trace.diagnose().says("error[null-pointer]").says("launch 6, store");
}

#[test]
fn a_node_from_a_later_capture_is_found_with_its_own_stack() {
    let (_, trace) = run(&[], "recaptured");
    assert_eq!(trace.column("Launch", ""), json!([]), "a captured launch does not run");
    assert_ne!(trace.column("Graph", "/nodes/0/stack"), trace.column("Graph", "/nodes/1/stack"));
    trace
        .diagnose()
        .says("error[null-pointer]")
        .says("launch 5, store<<<1, 1>>> at cuda.rs:")
        .says("kernel 2 of a graph launched at graphs.rs:");
}

#[test]
fn a_graphs_arguments_are_checked_against_hot_frees() {
    let (_, trace) = run(&["--guard"], "stale");
    trace.diagnose().says("error[use-after-free]").says("launch 2, store");
}

#[test]
fn memory_from_a_capture_lasts_as_long_as_the_graphs_that_may_use_it() {
    let (ran, trace) = run(&["--guard"], "temporaries");
    ran.exits(0);
    assert_eq!(trace.column("Allocation", "/size"), json!([16, 32, 48]));
    assert_eq!(trace.column("Free", "/id"), json!([3]));
}

#[test]
fn a_stream_and_a_graph_for_each_request_leave_a_bounded_state() {
    let (_, trace) = run(&[], "requests");
    let graphs = trace.all("Graph").into_iter().map(|graph| graph["id"].as_u64());
    assert!(graphs.max() < Some(Some(50)) && trace.all("Stream").len() < 50);
    trace.diagnose().says("error[null-pointer]").says("launch 500, store");
}

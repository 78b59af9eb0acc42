//! The shim's shortcuts for launches that it has seen before lose nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::common::recorded::Recorded;
use crate::common::{Ran, compile_with_driver};

static LAUNCHERS: LazyLock<PathBuf> = LazyLock::new(|| compile_with_driver("launchers", &[]));

fn run(arguments: &[&str]) -> (Ran, Recorded) {
    Recorded::of(|command| command.arg("--").arg(&*LAUNCHERS).args(arguments))
}

fn records<'a>(trace: &'a Recorded, kind: &'a str) -> impl Iterator<Item = &'a Value> {
    trace.records.iter().filter(move |record| record["event"].get(kind).is_some())
}

fn stack_of<'a>(trace: &'a Recorded, record: &Value) -> &'a Value {
    trace.all("Stack").into_iter().find(|stack| stack["id"] == record["stack"]).unwrap()
}

#[test]
fn callers_that_differ_only_deep_in_the_stack_are_told_apart() {
    let (ran, trace) = run(&["deep"]);
    ran.exits(0);
    let frames = |launch| stack_of(&trace, launch)["native"].as_array().unwrap();
    let stacks = Vec::from_iter(records(&trace, "Launch").map(frames));
    assert!(stacks.iter().all(|stack| stack[..60] == stacks[0][..60]));
    let stacks = Vec::from_iter(stacks.iter().map(|stack| format!("{stack:?}")));
    assert_eq!(BTreeSet::from_iter(&stacks).len(), 20);
    assert_eq!(BTreeSet::from_iter(trace.values().into_iter().zip(&stacks)).len(), 20);
}

#[test]
#[ignore = "needs CPython 3.9 to 3.15 as python3"]
fn python_callers_that_differ_only_deep_in_the_stack_are_told_apart() {
    let script = "import ctypes
driver = ctypes.CDLL('libcuda.so.1')
def descend(depth):
    return descend(depth - 1) if depth else driver.cuMemAlloc_v2(ctypes.byref(ctypes.c_uint64()), 1)
callers = [compile('\\n' * line + 'descend(50)\\ndescend(50)', 'caller', 'exec') for line in (0, 2, 4)]
for turn in range(30):
    exec(callers[turn * turn // 2 % 3])";
    let (ran, trace) = Recorded::of(|command| command.args(["--", "python3", "-c", script]));
    ran.exits(123);
    let line = |failure| stack_of(&trace, failure)["python"][51]["line"].as_u64().unwrap();
    let expected = (0..30).flat_map(|turn| [1, 2].map(|call| 2 * (turn * turn / 2 % 3) + call));
    assert_eq!(Vec::from_iter(records(&trace, "Failure").map(line)), Vec::from_iter(expected));
}

#[test]
fn a_launch_has_its_kernel_as_another_thread_left_it() {
    let (_, trace) = run(&["changing"]);
    let kernels = trace.all("Kernel");
    let describe = |launch: &&Value| {
        let kernel = kernels.iter().find(|it| it["id"] == launch["call"]["kernel"]).unwrap();
        json!([kernel["name"], kernel["attributes"][0][1]])
    };
    let found = Vec::from_iter(trace.all("Launch").iter().map(describe));
    let sizes = [None, Some(1024), Some(2048), Some(1024)];
    let expected = sizes.map(|size| json!(["store", size])).into_iter().chain([json!(["", null])]);
    assert_eq!(found, Vec::from_iter(expected.flat_map(|each| [each.clone(), each])));
}

#[test]
fn a_kill_amid_eight_threads_leaves_every_launch_of_each() {
    for after in ["10", "1500", "4000", "9000"] {
        let (ran, trace) = run(&["killed", after]);
        ran.exits(128 + 9);
        let mut by_thread = BTreeMap::<_, Vec<_>>::new();
        for (launch, value) in trace.all("Launch").iter().zip(trace.values()) {
            let thread = launch["call"]["buffer"][0].as_u64().unwrap() as usize / 4;
            by_thread.entry(thread).or_default().push(value);
        }
        let counts = std::fs::read(trace.scratch.path("counts")).unwrap();
        for (thread, count) in counts.as_chunks().0.iter().enumerate() {
            let (made, values) = (u32::from_le_bytes(*count), by_thread.entry(thread).or_default());
            // A launch is on record before it is made.
            assert!((made..=made + 1).contains(&(values.len() as u32)), "{made}");
            assert!(values.iter().copied().eq(0..values.len() as u64));
        }
    }
}

//! What the shim records of small programs, and that it leaves them unharmed.

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::LazyLock;

use crate::common::recorded::Recorded;
use crate::common::{Ran, Scratch, compile, compile_with_driver};
use serde_json::{Value, json};

/// With these, an overrun of one word of a small buffer faults.
const TIGHT: &[&str] = &["--guard", "--guard-align", "16"];

static LINKED: LazyLock<PathBuf> = LazyLock::new(|| compile_with_driver("linked", &[]));

static PRELOADED: LazyLock<PathBuf> = LazyLock::new(|| compile("preloaded", &[]));

fn run(options: &[&str], scenario: &str) -> (Ran, Recorded) {
    Recorded::of(|command| command.args(options).arg("--").arg(&*LINKED).arg(scenario))
}

fn clean(options: &[&str], scenario: &str) -> Recorded {
    let (ran, trace) = run(options, scenario);
    ran.exits(0);
    trace
}

#[test]
fn every_route_to_the_driver_is_seen() {
    let trace = clean(&[], "routes");
    assert_eq!(trace.values(), [1, 2, 3, 4, 5]);
    assert_eq!(trace.column("Launch", "/stream"), json!([1, 1, 1, 1, 2]));
    assert_eq!(trace.column("Stream", "/kind"), json!(["Legacy", "PerThread"]));
    assert_eq!(trace.column("Failure", ""), json!([]));
}

#[test]
fn every_way_to_launch_gives_the_buffer_that_the_kernel_gets() {
    let trace = clean(&[], "launches");
    let out = trace.all("Allocation")[0]["address"].as_u64().unwrap().to_le_bytes();
    let buffers = (1..=5u32).map(|value| [&out[..], &value.to_le_bytes()].concat());
    assert_eq!(trace.column("Launch", "/call/buffer"), buffers.collect::<Value>());
    assert_eq!(trace.column("Launch", "/call/shape/block/x"), json!([2, 2, 2, 2, 2]));
    assert_eq!(trace.column("Launch", "/call/attributes/0/id"), json!([null, null, 8, 2, null]));
    assert_eq!(trace.column("Launch", "/marked"), json!([true, true, true, true, true]));
    assert_eq!(trace.column("Kernel", "/name"), json!(["store"]));

    let packings = trace.column("Launch", "/call/packing");
    assert_eq!(packings.as_array().unwrap()[..4], ["Slots", "Extra", "Slots", "Slots"]);
    let writes = packings[4]["Legacy"].as_array().unwrap();
    let offsets: Vec<_> = writes.iter().map(|write| &write["span"]["offset"]).collect();
    assert_eq!(offsets, [0, 8], "the write that was overwritten is gone");
    assert_ne!(writes[0]["stack"], writes[1]["stack"]);
}

#[test]
fn an_image_in_the_program_is_not_copied() {
    let trace = clean(&[], "launches");
    let image = &trace.all("Module")[0]["image"]["InFile"];
    let [offset, size] = ["offset", "size"].map(|field| image[field].as_u64().unwrap() as usize);
    let file = std::fs::read(image["file"]["path"].as_str().unwrap()).unwrap();
    let text = str::from_utf8(&file[offset..][..size]).unwrap();
    assert!(text.starts_with("\n.version") && text.ends_with("ret;\n}"), "{text}");
}

#[test]
fn memory_and_order_are_recorded_from_before_initialisation() {
    let trace = clean(&[], "memory");
    let attempt = json!({"Allocate": {"size": 32, "left": 7}});
    let failure = json!({"call": "cuMemAlloc", "error": 3, "attempt": attempt});
    assert_eq!(trace.all("Failure"), [&failure]);
    assert_eq!(trace.column("Symbol", "/size"), json!([4]));
    assert_eq!(trace.column("Copy", "/to/Device"), trace.column("Symbol", "/address"));
    assert_eq!(trace.column("Copy", "/contents"), json!([[1, 2, 3, 4]]));
    assert_eq!(trace.column("Fill", "/pattern"), json!([0xabab_ababu32]));
    assert_eq!(trace.column("Free", "/id"), trace.column("Allocation", "/id"));
    assert_eq!(trace.column("Stream", "/kind"), json!(["Legacy", "NonBlocking"]));
    let order = trace.all("Order");
    assert_eq!(order[0]["RecordEvent"], json!({"event": 1, "stream": 1}));
    assert_eq!(order[1]["StreamWaits"], json!({"event": 1, "stream": 2}));
    assert_eq!(order[2]["HostWaited"]["on"], json!({"Stream": 2}));
}

#[test]
fn thirty_two_threads_lose_no_record() {
    let trace = clean(&[], "threads");
    let mut values = trace.values();
    values.sort();
    assert_eq!(values, Vec::from_iter(0..6400));
    assert_eq!(trace.column("Launch", "/id"), (1..=6400).collect::<Value>());
    assert!(trace.records.iter().zip(1..).all(|(record, seq)| record["seq"] == seq));
}

#[test]
fn a_forked_child_has_a_private_log_of_its_own_if_it_uses_cuda() {
    let trace = clean(&[], "fork");
    assert_eq!(BTreeSet::from_iter(trace.values()), [1, 2].into());
    assert_eq!(trace.column("Launch", "/id"), json!([1, 1]));
    assert_eq!(trace.all("Process").len(), 2);
    for process in trace.all("Process") {
        let name = format!("trace/{}-{}", process["host"].as_str().unwrap(), process["pid"]);
        assert_eq!(
            trace.scratch.path(name).metadata().unwrap().permissions().mode() & 0o777,
            0o700
        );
    }
}

#[test]
fn a_process_that_execs_begins_a_second_log() {
    let (_, trace) = run(&[], "exec");
    assert_eq!(BTreeSet::from_iter(trace.values()), [1, 7].into());
    let pids = trace.column("Process", "/pid");
    assert_eq!(pids, json!([pids[0], pids[0]]));
    trace.diagnose().says("error[null-pointer]");
}

#[test]
fn a_program_without_the_driver_finds_none_and_leaves_nothing() {
    let (ran, trace) = Recorded::of(|command| command.arg("--").arg(compile("unlinked", &[])));
    ran.exits(123).says("no CUDA call was seen");
    assert_eq!(trace.records, Vec::<Value>::new());
}

#[test]
fn another_preloaded_library_keeps_its_place_in_line() {
    let (ran, trace) = Recorded::of(|command| {
        command.env("LD_PRELOAD", &*PRELOADED).arg("--").arg(&*LINKED).arg("launches")
    });
    assert_eq!(ran.exits(0).stdout, "the other tool saw cuInit\n");
    assert_eq!(trace.values(), [1, 2, 3, 4, 5]);
}

#[test]
fn a_host_access_is_recorded_and_then_reaches_the_programs_handler() {
    let (ran, trace) = run(&[], "handler");
    ran.exits(42);
    let address = trace.all("Allocation")[0]["address"].as_u64().unwrap() + 8;
    assert_eq!(trace.all("HostAccess"), [&json!({"address": address, "write": true})]);
    let program = trace
        .all("Object")
        .into_iter()
        .find(|object| object["file"]["path"] == LINKED.to_str().unwrap());
    let [start, end] = ["start", "end"].map(|field| program.unwrap()[field].as_u64().unwrap());
    let frames = trace.all("Stack").last().unwrap()["native"].as_array().unwrap();
    assert!(frames[..3].iter().all(|frame| (start..end).contains(&frame.as_u64().unwrap())));
}

#[test]
fn a_bad_slot_is_on_record_before_the_driver_meets_it() {
    // In the second, the list of slots cannot be read.
    for (scenario, parameter, slot) in [("bad-slot", 1, 1 << 20), ("bad-slots", 0, 0)] {
        let (_, trace) = run(&[], scenario);
        let packing = json!({"BadSlot": {"parameter": parameter, "slot": slot}});
        assert_eq!(trace.column("Launch", "/call/packing"), json!([packing]));
    }
}

#[test]
fn a_fault_that_the_program_never_asks_about_is_seen() {
    let (ran, trace) = run(&[], "unasked");
    ran.exits(1);
    assert_eq!(trace.all("Fault"), [&json!({"call": null, "error": 700})]);
}

#[test]
fn a_guarded_buffer_answers_as_usual_and_faults_one_word_past_its_end() {
    let (ran, trace) = run(TIGHT, "overrun");
    ran.exits(1).says("the overrun gave 700");
    assert_eq!(trace.column("Allocation", "/guarded"), json!([true]));
    assert_eq!(trace.column("Failure", "/error"), json!([2, 1, 1]));
    let inside = trace.all("Allocation")[0]["address"].as_u64().unwrap() + 16;
    assert_eq!(trace.all("Failure")[2]["attempt"], json!({"Free": {"address": inside}}));
}

#[test]
fn an_underrun_is_found_and_faults_only_with_the_guard_page_before() {
    for (option, faults) in [("--guard", 0), ("--guard-before", 1)] {
        let trace = run(&[option], "underrun").1;
        assert_eq!(trace.all("Fault").len(), faults);
        trace.diagnose().says("before the start");
    }
}

#[test]
fn a_stream_ordered_buffer_is_guarded_and_faults_after_its_free() {
    let (_, trace) = run(&["--guard"], "ordered");
    assert_eq!(trace.column("Allocation", "/guarded"), json!([true]));
    trace.diagnose().says("error[use-after-free]").says("launch 2, store");
}

#[test]
fn slots_are_unmapped_while_frees_are_rare_and_recycled_when_they_are_hot() {
    let trace = clean(&["--guard"], "churn");
    let allocations = trace.all("Allocation");
    let distinct =
        |some: &[&Value]| BTreeSet::from_iter(some.iter().map(|one| one["address"].as_u64())).len();
    assert!(allocations.iter().all(|allocation| allocation["guarded"] == true));
    assert_eq!(distinct(&allocations[..100]), 100);
    assert!(distinct(&allocations) < allocations.len());
}

#[test]
fn a_pointer_into_a_slot_that_awaits_recycling_faults_only_if_it_is_used() {
    let (ran, trace) = run(&["--guard"], "stale");
    ran.exits(1).says("the stale pointer gave 700");
    trace.diagnose().says("error[use-after-free]").says("launch 2, store");
}

#[test]
fn a_misalignment_is_the_programs_only_if_cudas_own_alignment_does_not_cure_it() {
    let diagnosed = |scenario| run(&["--guard", "--guard-align", "2"], scenario).1.diagnose();
    diagnosed("odd-size").says("error[guard-alignment]").says("confirmed: ");
    diagnosed("odd-offset").says("error[misaligned-pointer]");
}

#[test]
fn a_collective_is_named_and_not_replayed() {
    let diagnosed = run(&[], "collective").1.diagnose();
    diagnosed.says("launch 1, ncclDevKernel_Generic").says("replayed: it is one of NCCL's kernels");
}

#[test]
fn only_pytorch_without_its_pool_is_spared_a_fault_when_it_frees() {
    run(TIGHT, "free-after-fault").0.says("the frees gave [700, 700], and the wait 700");
    let scratch = Scratch::new();
    std::fs::copy(&*PRELOADED, scratch.path("libc10_cuda.so")).unwrap();
    let (ran, trace) = Recorded::of(|command| {
        command.env("LD_PRELOAD", scratch.path("libc10_cuda.so"));
        command.args(TIGHT).arg(&*LINKED).arg("free-after-fault")
    });
    ran.exits(1).says("the frees gave [0, 0], and the wait 700");
    assert_eq!(trace.column("Fault", "/error"), json!([700]));
}

#[test]
fn a_process_with_xla_gets_the_alignment_that_it_checks_for() {
    let scratch = Scratch::new();
    std::fs::copy(&*PRELOADED, scratch.path("xla_cuda_plugin.so")).unwrap();
    let (ran, trace) = Recorded::of(|command| {
        command.env("LD_PRELOAD", scratch.path("xla_cuda_plugin.so"));
        command.args(TIGHT).arg(&*LINKED).arg("launches")
    });
    ran.exits(0).says("aligned to 256 bytes");
    assert_eq!(trace.all("Allocation")[0]["address"].as_u64().unwrap() % 4096, 4096 - 256);
}

#[test]
fn a_launchers_signal_ends_a_failed_process_only_once_its_memory_is_captured() {
    let (ran, _) = run(TIGHT, "ended-while-held");
    let ran = ran.exits(128 + 15).says("launch 2, store");
    assert!(!ran.stderr.contains("captured"), "{}", ran.stderr);
}

#[test]
fn stacks_are_the_same_exactly_where_the_callers_are() {
    let trace = clean(&[], "callers");
    let launches = trace.records.iter().filter(|record| record["event"].get("Launch").is_some());
    let stacks: Vec<_> = launches.map(|record| record["stack"].as_u64().unwrap()).collect();
    assert_eq!(BTreeSet::from_iter(&stacks).len(), 8);
    assert_eq!(BTreeSet::from_iter(trace.values().into_iter().zip(&stacks)).len(), 8);
}

#[test]
fn the_programs_own_mappings_can_be_read_after_a_fault() {
    let trace = clean(&[], "mappings");
    assert_eq!(trace.column("Allocation", "/share/Physical/key"), json!([1, 2]));
    assert_eq!(trace.column("Free", "/id"), json!([1, 2]));
}

#[test]
fn a_buffer_can_be_shared_with_another_process_guarded_or_not() {
    for options in [&[][..], &["--guard"]] {
        let trace = clean(options, "ipc");
        let kinds =
            BTreeSet::from_iter(trace.all("Allocation").iter().map(|one| one["kind"].as_str()));
        assert_eq!(kinds, [Some("Device"), Some("Imported")].into());
        assert_eq!(trace.all("Free").len(), 2);
    }
}

#[test]
fn when_recording_cannot_go_on_the_program_does() {
    for (scenario, reason) in
        [("full-disk", "cannot write the trace"), ("hang-up", "lost the supervisor")]
    {
        for options in [&[][..], &["--guard"]] {
            let (ran, trace) = run(options, scenario);
            let ran = ran.says("stored 5000").says(reason);
            assert_eq!(ran.stderr.matches("the program runs on").count(), 1, "{}", ran.stderr);
            assert!((1..5000).contains(&trace.all("Launch").len()));
        }
    }
}

#[test]
#[ignore = "needs CPython 3.9 to 3.15 as python3"]
fn python_frames_come_with_the_native_ones() {
    let script = "import ctypes
def größe():
    padding = [1,
               2]
    ctypes.CDLL('libcuda.so.1').cuMemAlloc_v2(ctypes.byref(ctypes.c_uint64()), 1)
list(map(lambda _: größe(), [0]))";
    let (ran, trace) = Recorded::of(|command| command.args(["--", "python3", "-c", script]));
    ran.exits(123).says("never used it");
    let frames = [("größe", 5), ("<lambda>", 6), ("<module>", 6)]
        .map(|(function, line)| json!({"function": function, "file": "<string>", "line": line}));
    assert_eq!(trace.column("Stack", "/python"), json!([frames]));
}

#[test]
#[ignore = "needs CPython 3.9 to 3.15 as python3"]
fn a_backward_thread_takes_the_frames_of_the_one_thread_that_waits_for_it() {
    let script = "import ctypes, _thread, sys, time
def work(waiting):
    ctypes.CDLL(None).prctl(15, b'pt_autograd_0')
    while sum(f.f_code.co_name == '_engine_run_backward' for f in sys._current_frames().values()) < waiting:
        time.sleep(0.001)
    ctypes.CDLL('libcuda.so.1').cuMemAlloc_v2(ctypes.byref(ctypes.c_uint64()), 1)
    done.release()
def _engine_run_backward(lock):
    lock.acquire()
done, never = _thread.allocate_lock(), _thread.allocate_lock()
done.acquire(), never.acquire()
for waiting in 1, 2:
    _thread.start_new_thread(work, (waiting,))
    _engine_run_backward(done)
    _thread.start_new_thread(_engine_run_backward, (never,))";
    let (ran, trace) = Recorded::of(|command| command.args(["--", "python3", "-c", script]));
    ran.exits(123).says("never used it");
    let frames = [("work", 6), ("_engine_run_backward", 9), ("<module>", 14)]
        .map(|(function, line)| json!({"function": function, "file": "<string>", "line": line}));
    assert_eq!(trace.column("Stack", "/python"), json!([frames, frames[..1]]));
}

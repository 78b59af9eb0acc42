//! Failures that the record explains, and those that nothing does.

use super::outcome::judge;
use super::{check, launch};
use crate::capsule::{Action, BadCall, Closed, Flaw, Operand, Release, Symptom};
use crate::cuda::{CuResult, DeviceAddr};
use crate::finding::{Cause, Encoding, Evidence, FailedTest, Order, Outcome, Scalar, ThreadFault};
use crate::trace::{AllocationId, Attempt, Event, Moment, Seq};

#[test]
#[rustfmt::skip]
fn external_fault_and_unexplained() {
    let null = launch(1, 32).pointer("out", "0").reads(4, "out");
    check(Cause::Unexplained, [
        ("an ECC error is no kernel's doing", launch(1, 32).error(CuResult::ECC_UNCORRECTABLE),
            &["Seen, located", "Fits, located"]),
        ("an illegal address is", launch(1, 32), &["Fits, located"]),
        ("the last resort is offered beside any cause", null, &["Fits, located"]),
    ]);
}

#[test]
#[rustfmt::skip]
fn guard_alignment() {
    let misaligned = || launch(1, 32).error(CuResult::MISALIGNED_ADDRESS);
    check(Cause::GuardAlignment, [
        ("CUDA's alignment cures it", misaligned().with_evidence(|it| it.needs_alignment = true), &["Seen"]),
        ("it does not", misaligned(), &[]),
    ]);
}

#[test]
#[rustfmt::skip]
fn host_dereference() {
    let program = launch(1, 32).allocation("data", 64).with_case(|case| case.suspects.clear());
    let symptom = Symptom::HostAccess { address: program.named("data").address, write: false };
    check(Cause::HostDereference, [
        ("the CPU faults in a buffer", program.clone().symptom(symptom), &["Seen"]),
        ("the GPU faults", program, &[]),
    ]);
}

#[test]
#[rustfmt::skip]
fn failed_call() {
    let bad = |call: &str, flaw, action, address| BadCall {
        call: call.into(),
        error: CuResult::INVALID_VALUE,
        made: Moment::default(),
        times: 1,
        operand: Operand { action, address, size: 64 },
        flaw,
        buffer: None,
    };
    let refused = |call, flaw, action, address| {
        launch(1, 32).symptom(Symptom::FailedCall(Box::new(bad(call, flaw, action, address))))
    };
    let earlier = bad("cuMemcpy", Flaw::TooLong, Action::Read, 4096);
    check(Cause::FailedCall, [
        ("a copy is too long", refused("cuMemcpy", Flaw::TooLong, Action::Read, 4096), &["Seen"]),
        ("that came before a fault", launch(1, 32).with_case(|case| case.bad_calls.push(earlier)), &[]),
        ("a 2D copy writes too far", refused("cuMemcpy2D", Flaw::TooLong, Action::Write, 4096), &["Seen"]),
        ("its source's pitch is unknown", refused("cuMemcpy2D", Flaw::TooLong, Action::Read, 4096), &["Fits"]),
        ("a copy to null", refused("cuMemcpy", Flaw::Unallocated, Action::Write, 0), &["Seen"]),
        ("another pointer may be a probe", refused("cuMemcpy", Flaw::Unallocated, Action::Write, 4096), &["Fits"]),
    ]);
}

#[test]
#[rustfmt::skip]
fn overwritten() {
    let program = launch(1, 32).buffer("in", 64).buffer("out", 64);
    let address = DeviceAddr(program.named("out").range().end);
    let changed = program.clone().symptom(Symptom::Overwritten { buffer: AllocationId(1), address });
    let overrun = changed.clone().reads(4, "in + 64").covers("in", 0..68);
    check(Cause::OutOfBounds, [
        ("the padding changed, and no replay shows why", changed, &["Fits on out, located"]),
        ("it is intact", program, &[]),
        ("a replay's own bad access is reported instead", overrun.clone(), &["Fits on in, located"]),
        ("even one with no formula", overrun.untraced(), &["Fits on in, located"]),
    ]);
}

#[test]
#[rustfmt::skip]
fn ignored_error() {
    let no_memory = || launch(1, 32).failure(CuResult::OUT_OF_MEMORY, Attempt::Allocate { size: 4000, left: 0 });
    let given = |pointer| no_memory().pointer("out", pointer).reads(4, "out");
    let lookup = |name: &str, left| Attempt::LookUp { module: 1, name: name.into(), left };
    let no_kernel = |left| {
        let unnamed = launch(1, 32).refused().with_launch(|launch| launch.kernel.name.clear());
        unnamed.failure(CuResult::NOT_FOUND, lookup("a", left))
    };
    check(Cause::IgnoredError, [
        ("the allocation left null", given("0"),
            &["Apparent on out: 4000 at 0x1c0000000000, out = 0x1c0000000000 -> clean"]),
        ("an offset into what was asked for", given("3999"),
            &["Apparent on out: 4000 at 0x1c0000000000, out = 0x1c0000000f9f -> clean"]),
        ("an offset beyond it", given("4000"), &[]),
        ("the status was kept as the pointer", given("2"),
            &["Seen on out: 4000 at 0x1c0000000000, out = 0x1c0000000000 -> clean"]),
        ("a failed lookup left the kernel's handle", no_kernel(0), &["Seen"]),
        ("it left another", no_kernel(1), &[]),
        ("two lookups left it", no_kernel(0).failure(CuResult::NOT_FOUND, lookup("b", 0)), &["Seen"]),
    ]);
    let negative = Attempt::Allocate { size: 12u64.wrapping_neg(), left: 0 };
    let negative = launch(1, 32).failure(CuResult::OUT_OF_MEMORY, negative).pointer("out", "0").reads(4, "out");
    judge(&[], [
        ("a null may have another source", given("0"), "likely ignored-error, or null-pointer"),
        ("the program tried again", given("0").allocation("smaller", 2000), "likely null-pointer, or ignored-error"),
        ("it does not with a negative size", negative.allocation("smaller", 2000), "likely ignored-error, or null-pointer"),
        ("the pointer has an offset", given("960").allocation("smaller", 2000), "likely null-pointer, or ignored-error"),
        ("the status can have no other", given("2"), "confirmed ignored-error"),
    ]);
}

#[test]
#[rustfmt::skip]
fn launch_config() {
    let shared = |bytes| launch(1, 32).refused().with_launch(|launch| launch.call.shape.shared = bytes);
    let tall = |height| launch(1, 32).refused().with_launch(|launch| launch.call.shape.grid.y = height);
    check(Cause::LaunchConfig, [
        ("too many threads", launch(1, 1025).refused(), &["Seen"]),
        ("the most that are allowed", launch(1, 1024).refused(), &["Seen, located"]),
        ("a launch that the driver took", launch(1, 1025), &[]),
        ("an empty grid", launch(0, 32).refused(), &["Seen"]),
        ("too tall a grid", tall(65536), &["Seen"]),
        ("the tallest", tall(65535), &["Seen, located"]),
        ("too much shared memory", shared(49153), &["Seen"]),
        ("the most without asking", shared(49152), &["Seen, located"]),
    ]);
}

#[test]
#[rustfmt::skip]
fn early_free() {
    // The launch is in stream 1.
    let freed = |after: u64, maybe_after: u64| {
        let clean = launch(1, 4).buffer("state", 16).replayed(Outcome::Clean);
        clean.with_case(|case| {
            let after = serde_json::from_value(serde_json::json!({ "1": after })).unwrap();
            let (made, maybe_after) = (Moment { seq: Seq(u64::MAX), stack: None }, Seq(maybe_after));
            case.buffers[0].release = Some(Release { made, stream: None, after, maybe_after });
        })
    };
    check(Cause::UseAfterFree, [
        ("nothing orders the free after the launch", freed(0, 0), &["Fits on state"]),
        ("it waits for the launch", freed(u64::MAX, 0), &[]),
        ("it may, by a callback", freed(0, u64::MAX), &[]),
        ("no missing page gives this error", freed(0, 0).error(CuResult::ASSERT), &[]),
        ("the launch fails with the memory there", freed(0, 0).reads(4, "state + 16"), &[]),
    ]);
}

#[test]
#[rustfmt::skip]
fn wrong_device() {
    let closed_to = |user| {
        launch(1, 4).buffer("in", 16).buffer("out", 16)
            .with_case(|case| case.buffers[0].closed = Some(Closed { owner: 1, to: vec![user] }))
    };
    let in_graph = closed_to(0).with_launch(|launch| launch.node = Some(Default::default()));
    check(Cause::WrongDevice, [
        ("the launch's device has no access", closed_to(0).reads(4, "in"), &["Seen on in: in is open -> clean"]),
        ("only a third device has none", closed_to(2).reads(4, "in + 16"), &[]),
        ("the bad access is to another buffer", closed_to(0).reads(4, "out + 16"), &[]),
        ("a graph's kernel may run on any device", in_graph.reads(4, "in + 16"), &[]),
    ]);
}

#[test]
#[rustfmt::skip]
fn stream_race() {
    let blocking = launch(1, 4).buffer("list", 16).copy("list", 4, [0, 1, 2, 3]).replayed(Outcome::Clean);
    let racing = blocking.clone().with_case(|case| {
        let Event::Copy(copy) = &mut case.history[0].event else { unreachable!() };
        copy.asynchronous = true;
    });
    // The copy is record 2, in stream 2.
    let after = |seq: u64| {
        let clock = serde_json::from_value(serde_json::json!({ "2": seq })).unwrap();
        racing.clone().with_launch(|launch| launch.after = clock)
    };
    let faulting = racing.clone().replayed(Outcome::Failed(CuResult::ILLEGAL_ADDRESS));
    let dependent = faulting.clone().buffer("out", 8).thread(2).load("index", 4, "list + 4*i").reads(4, "out + 4*index");
    check(Cause::StreamRace, [
        ("a fault vanishes once another stream's copy is done", racing.clone(), &["Fits on list"]),
        ("the copy blocked the host", blocking, &[]),
        ("the launch waits for earlier work", after(1), &["Fits on list"]),
        ("it waits for the copy", after(2), &[]),
        ("it may, by a callback", racing.clone().with_launch(|launch| launch.maybe_after = Seq(2)), &[]),
        ("the bad address depends on the copy", dependent.clone(), &["Fits on list"]),
        ("the fault stays, and need not", faulting, &[]),
    ]);
    let finished = |seq| dependent.clone().written_late("list", Seq(seq));
    judge(&["Unfinished"], [
        ("the writer cannot be run again", dependent.clone(), "likely stream-race, or bad-index"),
        ("once it has run, the launch is clean", finished(2), "confirmed stream-race"),
        ("it is not", finished(2).refuting(Cause::StreamRace), "likely stream-race, or bad-index"),
        ("other work was run", finished(1), "likely stream-race, or bad-index"),
    ]);
}

#[test]
#[rustfmt::skip]
fn device_assert() {
    let (message, file, function) = Default::default();
    let assertion = ThreadFault::Assert { message, file, line: 1, function };
    let asserted = || launch(1, 32).int("n", 8).error(CuResult::ASSERT).thread(8);
    let own = |evidence: &mut Evidence| {
        let (found, tested) = (evidence.explanation.as_mut().unwrap(), Scalar::new(8, Encoding::Signed(4)));
        let (at, order) = (found.conditions[0].at, Order::GreaterOrEqual);
        found.failed_test = Some(FailedTest { at, tested, order, bound: tested, bound_argument: None, element: None });
    };
    let compared = asserted().passes("n <= i").fault(assertion);
    check(Cause::DeviceAssert, [
        ("only the driver says so", asserted(), &["Seen"]),
        ("it gives another error", launch(1, 32), &[]),
        ("the assertion tests an argument", compared.clone().with_evidence(own), &["Seen on n"]),
        ("that comparison is not its own", compared, &["Seen"]),
        ("a bad access comes first", asserted().reads(4, "n"), &[]),
        ("a trap", launch(1, 32).fault(ThreadFault::Trap), &["Seen"]),
    ]);
}

#[test]
#[rustfmt::skip]
fn stack_overflow() {
    let needs = |deepest| launch(1, 32).fault(ThreadFault::StackOverflow { function: "f".into(), depth: 9, deepest });
    check(Cause::StackOverflow, [
        ("the interpreter ran out", needs(2000), &["Fits: stack = 8192 -> clean", "Fits: stack = 32768 -> clean"]),
        ("a repair keeps to the driver's limit", needs(20000),
            &["Fits: stack = 131072 -> clean", "Fits: stack = 262144 -> clean"]),
        ("even the checked replay died", launch(1, 32), &["Conjecture: stack = 16384 -> clean"]),
        ("it ran to its end", launch(1, 32).buffer("out", 64).covers("out", 0..64), &[]),
        ("no replay failed", launch(1, 32).replayed(Outcome::Clean), &[]),
    ]);
}

#[test]
#[rustfmt::skip]
fn machine_code_runs_out_of_stack_through_a_generic_address() {
    // Local memory's window is at 1 << 48, and the offset in it wraps at 32 bits.
    let at = |offset: i64| {
        launch(1, 32).recursive_machine_code().reads(4, &format!("stack + {}", (1 << 48) + (1 << 32) + offset))
    };
    judge(&[], [
        ("just below the stack", at(-8), "confirmed stack-overflow"),
        ("in a frame that begins below it", at(16), "confirmed stack-overflow"),
        ("far from it, which makes the stack no null pointer", at(1 << 20), "located out-of-bounds"),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_pool_reuses_a_block_that_another_stream_has() {
    let indexed = || {
        let list = launch(1, 4).buffer("list", 16).copy("list", 4, [0, 1, 9, 3]).buffer("out", 8);
        list.thread(2).load("index", 4, "list + 4*i").reads(4, "out + 4*index")
    };
    fn clock(stream: u32) -> crate::trace::Clock {
        serde_json::from_value(serde_json::json!({ stream.to_string(): u64::MAX })).unwrap()
    }
    let (later, earlier) = (indexed().block_reused("list", 1), indexed().block_reused("list", -1));
    check(Cause::UseAfterFree, [
        ("the next owner was written before the fault", later.clone(), &["Seen on list"]),
        ("it may not have been", later.clone().with_case(|case| case.lineage.steps[0].finished = false),
            &["Fits on list, likely"]),
        ("its writer waits for the launch",
            later.clone().with_case(|case| case.lineage.steps[0].after = clock(case.suspects[0].stream.0)), &[]),
        ("it is in the launch's stream", later.with_case(|case| case.lineage.steps[0].stream = case.suspects[0].stream), &[]),
        ("the last owner may still be written", earlier.clone(), &["Fits on list, likely"]),
        ("the launch waits for that", earlier.with_launch(|launch| launch.after = clock(2)), &[]),
        ("the bad value is in another tensor", indexed().block_reused("out", 1), &[]),
    ]);
}

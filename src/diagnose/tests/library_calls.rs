//! The arguments of a cuBLAS call against the buffers that they point to.

use super::outcome::judge;
use super::{Scenario, launch};
use crate::capsule::{BufferKind, LibraryCall};
use crate::cuda::CuResult;
use crate::diagnose::mistake::{BadOperand, Mistake, OperandFlaw, OverrunBlame};
use crate::diagnose::{Candidate, rank};
use crate::finding::{Overrun, Side};
use crate::trace::{self, Attempt, MemoryKind, Seq};

const STRIDE: &str = "confirmed oversized-stride";
const RATHER_STRIDE: &str = "likely oversized-stride, or undersized-allocation";
const NOTHING: &str = "located unexplained";

/// Buffers `a`, `b` and `c`, of this many floats.
fn floats([a, b, c]: [u64; 3]) -> Scenario {
    launch(1, 1).allocation("a", 4 * a).allocation("b", 4 * b).allocation("c", 4 * c)
}

/// Just right for `m` = 100, `n` = 30 and `k` = 70.
fn dense() -> Scenario {
    floats([7000, 2100, 3000])
}

/// The arguments after the handle are expressions, with commas between them.
fn call(scenario: Scenario, function: &'static str, arguments: &str) -> Scenario {
    let values = arguments.split(',').map(|it| scenario.formula(it).value() as u64);
    let (function, words) = (function.into(), [0].into_iter().chain(values).collect());
    let call = LibraryCall::of(&trace::LibraryCall { launch: Seq(0), function, words }).unwrap();
    scenario.with_launch(|launch| launch.library = Some(call))
}

fn sgemm(scenario: Scenario, a: &str, lda: i64) -> Scenario {
    call(scenario, "cublasSgemm_v2", &format!("0,0,100,30,70,heap,{a},{lda},b,70,heap,c,100"))
}

fn strided(stride: i64, batch: i64) -> Scenario {
    let arguments = format!("0,0,100,30,70,heap,a,100,{stride},b,70,2100,heap,c,100,3000,{batch}");
    call(floats([35000, 10500, 15000]), "cublasSgemmStridedBatched", &arguments)
}

/// Two products, whose matrices are the same but for the entries of `Aarray`.
fn batched(entries: [&str; 2], lda: i64, batch: i64) -> Scenario {
    let mut scenario = dense();
    for (table, entries) in [("as", entries), ("bs", ["b"; 2]), ("cs", ["c"; 2])] {
        let entries = entries.map(|entry| scenario.formula(entry).value());
        scenario = scenario.allocation(table, 16).copy(table, 8, entries);
    }
    call(
        scenario,
        "cublasSgemmBatched",
        &format!("0,0,100,30,70,heap,as,{lda},bs,70,heap,cs,100,{batch}"),
    )
}

fn at_guard_page(scenario: Scenario, name: &str) -> Scenario {
    let overrun = Overrun { buffer: scenario.named(name).id, side: Side::After, reach: 0..256 };
    scenario.with_evidence(|evidence| evidence.overrun = Some(overrun))
}

#[test]
#[rustfmt::skip]
fn a_step_a_size_or_a_short_buffer() {
    const RATHER_SHORT: &str = "likely undersized-allocation, or missing-bounds-check";
    const RATHER_COUNT: &str = "likely missing-bounds-check, or undersized-allocation";
    let pitch = BufferKind::Allocation(MemoryKind::Pitched { pitch: 512, width: 400 });
    let pitched = || sgemm(floats([128 * 70, 2100, 3000]), "a", 512);
    let short = |count| sgemm(floats([count, 2100, 3000]), "a", 100);
    judge(&["Operand", "AllocatedPitch", "SizeIsCount", "RefusedCall", "Sibling"], [
        ("all fits", sgemm(dense(), "a", 100), NOTHING),
        ("the last column needs no padding", sgemm(floats([128 * 69 + 100, 2100, 3000]), "a", 128), NOTHING),
        ("lda in bytes", sgemm(dense(), "a", 400), STRIDE),
        ("the guard pages agree", at_guard_page(sgemm(dense(), "a", 400), "a"), STRIDE),
        ("they show another buffer", at_guard_page(sgemm(dense(), "a", 400), "b"), "located out-of-bounds"),
        ("the error is of another kind", sgemm(dense(), "a", 400).error(CuResult::ILLEGAL_INSTRUCTION), NOTHING),
        ("the matrix is the last in a pool", sgemm(floats([8000, 2100, 3000]), "a + 4000", 400), RATHER_STRIDE),
        ("the pool has room for the mistake", sgemm(floats([80000, 2100, 3000]), "a + 4000", 400), NOTHING),
        ("padding may have been meant", sgemm(dense(), "a", 128), RATHER_STRIDE),
        ("padded columns, in bytes", pitched(), RATHER_STRIDE),
        ("the driver chose that pitch", pitched().with_case(|case| case.buffers[0].kind = pitch), STRIDE),
        ("a column short", short(6900), RATHER_SHORT),
        ("and an upload of the whole was refused", short(6900).refused_copy("a", 28000), "confirmed undersized-allocation"),
        ("allocated without sizeof", short(1750), "confirmed undersized-allocation"),
        ("two buffers are short of k", sgemm(floats([6000, 1800, 3000]), "a", 100), RATHER_COUNT),
        ("a whole batch", strided(7000, 5), NOTHING),
        ("one matrix for all", strided(0, 5), NOTHING),
        ("a batch's stride in bytes", strided(28000, 5), STRIDE),
        ("a batch too many", strided(7000, 6), RATHER_COUNT),
        ("whole tables", batched(["a", "a"], 100, 2), NOTHING),
        ("lda in bytes, through a table", batched(["a", "a"], 400, 2), STRIDE),
        ("the tables are too short", batched(["a", "a"], 100, 3), RATHER_COUNT),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_bad_pointer() {
    let refused = Attempt::Allocate { size: 28000, left: 0 };
    let on_host = || sgemm(dense(), "heap", 100);
    let stale_word = dense().allocation("old", 64).free("old").pointer("junk", "old");
    judge(&[], [
        ("null", sgemm(dense(), "0", 100), "confirmed null-pointer"),
        ("after a failed allocation", sgemm(dense().failure(CuResult::OUT_OF_MEMORY, refused), "0", 100), "likely ignored-error, or null-pointer"),
        ("null, with k at zero", call(dense(), "cublasSgemm_v2", "0,0,100,30,0,heap,0,100,0,1,heap,c,100"), NOTHING),
        ("on the host", on_host(), "confirmed host-pointer"),
        ("which this device can use", on_host().with_case(|case| case.device.pageable_access = true), NOTHING),
        ("freed", sgemm(dense().free("a"), "a", 100), "confirmed use-after-free"),
        ("only the kernel's own parameters hold a freed one", sgemm(stale_word, "a", 400), STRIDE),
        ("in memory that is not on record", sgemm(dense(), "a + 100000", 100), NOTHING),
        ("a null entry", batched(["a", "0"], 100, 2), "likely null-pointer"),
        ("a wild entry", batched(["a", "a + 100000"], 100, 2), "likely bad-pointer-table"),
    ]);
}

#[test]
#[rustfmt::skip]
fn the_argument_that_is_named_and_the_value_that_fits() {
    let vectors = || floats([7000, 70, 100]);
    for (scenario, expected) in [
        (sgemm(dense(), "a", 400), ("lda", 100)),
        // Transposed, `A` has 100 columns of 70, and `B` has 70 of 30.
        (call(dense(), "cublasSgemm_v2", "1,0,100,30,70,heap,a,100,b,70,heap,c,100"), ("lda", 70)),
        (call(dense(), "cublasSgemm_v2_64", "0,1,100,30,70,heap,a,100,b,70,heap,c,100"), ("ldb", 30)),
        (call(floats([3500, 1050, 3000]), "cublasGemmEx", "0,0,100,30,70,heap,a,2,100,b,2,70,heap,c,0,104,68,-1"), ("ldc", 100)),
        (call(vectors(), "cublasSgemv_v2", "0,100,70,heap,a,100,b,-4,heap,c,1"), ("incx", 1)),
        (call(vectors(), "cublasSgemv_v2", "1,100,70,heap,a,100,c,1,heap,b,2"), ("incy", 1)),
        (strided(-7000, 5), ("strideA", 7000)),
        (strided(7000, 6), ("batchCount", 5)),
        (call(dense(), "cublasSgemm_v2", "0,0,100,40,70,heap,a,100,b,70,heap,c,100"), ("n", 30)),
    ] {
        let all = Vec::from_iter(scenario.hypotheses().into_iter().map(Candidate::untested));
        let best = &rank(&all).unwrap().best.hypothesis.mistake;
        let Mistake::BadOperand(BadOperand { flaw: OperandFlaw::Overrun { blamed, .. }, .. }) = best else {
            panic!("{best:?}")
        };
        let (OverrunBlame::Step { given, fitting, .. } | OverrunBlame::Size { given, fitting }) = blamed else {
            panic!("{best:?}")
        };
        assert_eq!((given.name, *fitting), expected);
    }
}

#[test]
fn the_largest_numbers_overflow_nothing() {
    let most = i64::MAX;
    let arguments =
        format!("0,0,{most},{most},{most},0,a,{most},{most},b,{most},-{most},0,c,1,{most},{most}");
    let found = call(dense(), "cublasZgemmStridedBatched_64", &arguments).hypotheses();
    assert!(found.iter().any(|it| matches!(it.mistake, Mistake::BadOperand(_))));
}

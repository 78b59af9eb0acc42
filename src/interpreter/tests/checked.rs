//! Instrumented kernels, run by the interpreter.

use std::time::Duration;

use super::*;
use crate::checks::bounds::{Checked, Written, instrument_with_maps};
use crate::code::CodeLoc;
use crate::code::ptx::{Access, AccessKind, CheckResults, FailedCheck, Space, Touched};

impl Bench {
    /// Runs a checked copy of the kernel, allowing each buffer. The copy's variables come last.
    pub fn check_within(&mut self, limit: Duration) -> CheckResults {
        let (ended, results) = self.run_checked(limit);
        assert_eq!(ended, Ok(()));
        results
    }

    pub fn run_checked(&mut self, limit: Duration) -> (Result<(), Stop>, CheckResults) {
        let checked = crate::checks::bounds::instrument(&self.program, &self.kernel).unwrap();
        let original = std::mem::replace(&mut self.program, Program::parse(&checked.text).unwrap());
        self.place_variables();
        let mut allowed = self.memory.ranges();
        allowed.reverse();
        let control = self.memory.add(checked.control_block(&allowed, limit));
        self.memory.write(self.variables[Checked::SYMBOL], &control.to_le_bytes()).unwrap();
        let ended = self.run();
        self.program = original;
        let block = self.memory.all.pop().flatten().unwrap();
        let mut results = checked.results(&block, self.shape).unwrap();
        results.touched.reverse();
        (ended, results)
    }

    /// What the kernel writes in its first buffer.
    fn written(&mut self) -> Written {
        let checked = instrument_with_maps(&self.program, &self.kernel).unwrap();
        self.program = Program::parse(&checked.text).unwrap();
        self.place_variables();
        let allowed = self.memory.ranges();
        let (mut block, maps) =
            (checked.control_block(&allowed, Duration::MAX), checked.maps(&allowed));
        block.resize(maps.iter().map(|map| map.end).max().unwrap() as usize, 0);
        let control = self.memory.add(block);
        self.memory.write(self.variables[Checked::SYMBOL], &control.to_le_bytes()).unwrap();
        assert_eq!(self.run(), Ok(()));
        let (block, mut written) = (self.memory.all.pop().flatten().unwrap(), Written::default());
        written.add(0, &block[maps[0].start as usize..maps[0].end as usize]);
        written
    }

    pub fn check(&mut self) -> CheckResults {
        self.check_within(Duration::MAX)
    }
}

fn x(x: u32) -> Dim3 {
    Dim3::new(x, 0, 0)
}

#[test]
fn reports_the_lowest_thread_and_what_was_touched() {
    let body =
        "mul.wide.u32 %d1, %i, 4; add.u64 %d2, %a, %d1; mov.u32 %r1, 9; setp.eq.u32 %p1, %i, 0;
        @!%p1 ld.u32 %r1, [%d2+8];
        add.u64 %d2, %b, %d1; st.global.u32 [%d2], %r1;";
    let mut bench = Bench::new("", body).shaped(3, 4);
    let (a, b) = (bench.memory.add_words(0..8), bench.memory.add_words([7; 11]));
    let results = bench.pass(&[a, b]).check();
    let (kind, space) = (AccessKind::Read, Space::Global);
    let access = Some(Access { kind, space, address: a + 32, size: 4, element: 4 });
    let expected = CheckResults {
        first: Some(FailedCheck { block: x(1), thread: x(2), at: CodeLoc::PtxLine(11), access }),
        failures: 7,
        touched: vec![
            Some(Touched { range: a + 12..a + 32, written: false }),
            Some(Touched { range: b..b + 44, written: true }),
            None,
            None,
        ],
        reach: vec![(CodeLoc::PtxLine(11), a + 32..a + 56), (CodeLoc::PtxLine(12), b + 44..b + 48)],
        cut_short: false,
        timed_out: false,
    };
    assert_eq!(results, expected);
    assert_eq!(bench.memory.words(b), [9, 3, 4, 5, 6, 7, 0, 0, 0, 0, 0]);
}

#[test]
fn each_byte_that_is_written_in_bounds_counts_once() {
    for (body, range, bytes) in [
        ("ld.global.u32 %r1, [%a];", 0..0, 0),
        ("st.u8 [%a+31], 1; st.u8 [%a+31], 2; st.u16 [%a+32], 1;", 31..34, 3),
        ("st.global.v2.u64 [%a+240], {%a, %a}; st.u32 [%a+256], 1;", 240..256, 16),
        ("atom.global.add.u32 %r1, [%a+8], 1; st.u32 [%a+100], 1;", 8..104, 8),
        ("ld.u32 %r1, [%a+256]; red.add.u32 [%a], 1; st.u32 [%a+4], 1;", 4..8, 4),
        ("cp.async.bulk.global.shared::cta.bulk_group [%a+16], [s], 96;", 16..112, 96),
    ] {
        let mut bench = Bench::new(".shared .align 16 .b8 s[256];", body).shaped(1, 1);
        let a = bench.memory.add(vec![0; 256]);
        assert_eq!(bench.pass(&[a]).written(), Written { range, bytes }, "{body}");
    }
}

#[test]
fn a_lower_thread_that_fails_later_still_comes_first() {
    let body = "setp.eq.u32 %p1, %t, 5; @%p1 st.u32 [%a+-4], 1; bar.sync 0;
        st.u8 [%a+99], 1; st.u8 [%a+98], 1;";
    let mut bench = Bench::new("", body).shaped(1, 8);
    let a = bench.memory.add_words([0]);
    let first = bench.pass(&[a]).check().first.unwrap();
    assert_eq!((first.thread, first.access.unwrap().address), (x(0), a + 99));
}

#[test]
fn catches_each_kind_of_fault() {
    let before =
        ".shared .align 16 .u32 s[4]; .func get(.reg .b64 p) { .reg .u8 c; ld.u8 c, [p]; }";
    let first = |body| {
        let mut bench = Bench::new(before, body);
        let a = bench.memory.add_words([0; 5]);
        let first = bench.pass(&[a]).check().first;
        first
            .map(|failed| failed.access.map(|found| (found.space, found.address % 256, found.size)))
    };
    let global = |offset, size| Some(Some((Space::Global, offset, size)));
    assert_eq!(first("ld.global.v2.u32 {%r1, %r2}, [%a+4];"), global(4, 8));
    assert_eq!(first("atom.global.add.u64 %d1, [%a+16], 1;"), global(16, 8));
    assert_eq!(first("call get, (%b);"), global(0, 1));
    assert_eq!(first("cp.async.ca.shared.global [s], [%a+16], 16, 4;"), None);
    assert_eq!(first("cp.async.ca.shared.global [s], [%a+16], 16, 8;"), global(16, 8));
    assert_eq!(first("cp.async.ca.shared.global [s], [%b], 16, !%p1;"), None);
    assert_eq!(first("cvta.shared.u64 %d1, s; st.u32 [%d1+12], 1;"), None);
    assert_eq!(
        first("cvta.shared.u64 %d1, s; st.u32 [%d1+16], 1;"),
        Some(Some((Space::Shared, 16, 4)))
    );
    assert_eq!(first("st.shared.u32 [s+-4], 1;"), Some(Some((Space::Shared, 252, 4))));
    assert_eq!(first("@%p1 trap;"), None);
    assert_eq!(first("@!%p1 trap;"), Some(None));
}

#[test]
fn endless_kernels_end() {
    let results = Bench::new("", "AGAIN: bra AGAIN;").shaped(2, 2).check_within(Duration::ZERO);
    assert!(results.timed_out && results.first.is_none());
    let results = Bench::new("", "AGAIN: st.u32 [%a], 1; bra AGAIN;").shaped(1, 2).check();
    assert_eq!((results.failures, results.cut_short, results.timed_out), (512, true, false));
}

#[test]
fn a_tile_is_checked_to_the_end_of_its_last_row() {
    let body = "wmma.store.d.sync.aligned.col.m32n8k16.global.f16 [%a], {%r1, %r2, %r3, %r4}, %n;";
    let mut bench = Bench::new("", body).shaped(1, 32);
    // Eight columns of 32 halves, 40 apart, and room for all but the last half.
    let a = bench.memory.add(vec![0; 2 * (7 * 40 + 31)]);
    let results = bench.pass(&[a, 0, 40]).check();
    let (first, end) = (results.first.unwrap(), a + 2 * (7 * 40 + 32));
    assert_eq!((first.thread, results.reach), (x(7), vec![(CodeLoc::PtxLine(10), end - 2..end)]));
    assert_eq!(bench.address_of(first), "a + 2*n*(laneid & 7) + 62");
}

#[test]
fn a_bulk_copy_is_checked_at_both_ends() {
    let body = "cp.async.bulk.global.shared::cta.bulk_group [%a+16], [s], %n;";
    let mut bench = Bench::new(".shared .align 16 .b8 s[256];", body);
    let a = bench.memory.add(vec![0; 256]);
    let results = bench.pass(&[a, 0, 256]).check();
    assert_eq!(results.reach, [(CodeLoc::PtxLine(10), a + 256..a + 272)]);
    assert_eq!(bench.address_of(results.first.unwrap()), "a + n");
}

/// The bytes past the start of a buffer of 256 at which `body` goes out of bounds, and the formula of the first.
fn bad_bytes(body: &str, n: u64) -> Option<(Range<u64>, String)> {
    let mut bench = Bench::new("", body).shaped(1, if body.contains("wmma") { 32 } else { 1 });
    let a = bench.memory.add(vec![0; 256]);
    let (_, results) = bench.pass(&[a, 0, n]).run_checked(Duration::MAX);
    let (_, reach) = results.reach.first()?;
    Some((reach.start - a..reach.end - a, bench.address_of(results.first?)))
}

#[test]
fn every_kind_of_global_access_is_checked() {
    for (body, end) in [
        ("st.global.u32 [%a+4*(60+4)], 2*3;", 260),
        ("st.async.release.gpu.global.u32 [%a+256], %n;", 260),
        ("red.async.release.gpu.global.add.u64 [%a+256], %b;", 264),
        ("multimem.ld_reduce.relaxed.gpu.add.v2.f32 {%r1, %r2}, [%a+256];", 264),
        ("multimem.st.relaxed.gpu.b32 [%a+256], %n;", 260),
        ("multimem.red.relaxed.gpu.add.u32 [%a+256], %n;", 260),
    ] {
        assert_eq!(bad_bytes(body, 0), Some((256..end, "a + 256".into())), "{body}");
    }
    // Eight rows of 16 bytes, the last of which starts at 7 * 48.
    for (shape, stride) in [("m8n8k32.global.s4", 96), ("m8n8k128.global.b1", 384)] {
        let body = format!("wmma.load.a.sync.aligned.row.{shape} {{%r1}}, [%a], %n;");
        assert_eq!(bad_bytes(&body, stride).unwrap().0, 288..352, "{body}");
    }
}

#[test]
fn bytes_that_a_bulk_copy_does_not_read_may_lie_outside() {
    // The launch ends early, for want of an mbarrier, so only the results tell.
    let passes = |operands: &str| {
        let body = format!("cp.async.bulk.shared::cta.global.{operands};");
        let mut bench = Bench::new(".shared .align 16 .b8 s[512];", &body);
        let a = bench.memory.add(vec![0; 250]);
        bench.pass(&[a, 0, 256]).run_checked(Duration::MAX).1.first.is_none()
    };
    let counted = "mbarrier::complete_tx::bytes";
    assert!(passes(&format!("{counted}.ignore_oob [s], [%a], %n, 0, 6, [s]")));
    assert!(!passes(&format!("{counted}.ignore_oob [s], [%a], %n, 0, 5, [s]")));
    assert!(!passes(&format!("{counted}.ignore_oob [s], [%a+-16], 32, 15, 0, [s]")));
    assert!(passes(&format!("{counted} [s], [%a+256], 0, [s]")));
    assert!(passes(&format!("{counted}.multicast::cluster [s], [%a], 240, [s], %h1")));
    assert!(!passes(&format!("{counted}.multicast::cluster [s], [%a], %n, [s], %h1")));
}

#[test]
fn clearing_shared_memory_in_bulk_is_checked() {
    let mut bench =
        Bench::new(".shared .align 8 .b8 s[64];", "st.bulk.weak.shared::cta [s], %b, 0;");
    let access = bench.pass(&[0, 72]).check().first.unwrap().access.unwrap();
    assert_eq!((access.space, access.address, access.size), (Space::Shared, 64, 8));
}

#[test]
fn an_address_with_no_check_is_named() {
    let unchecked = |body| {
        let program = Program::parse(&Bench::text(".local .u32 depot[4];", body)).unwrap();
        Vec::from_iter(crate::checks::bounds::instrument(&program, "k").unwrap().unchecked)
            .join(", ")
    };
    for (body, expected) in [
        ("ld.u32 %r1, [%a]; st.local.u32 [depot+4], 1; prefetch.global.L2 [%a];", ""),
        ("ld.local.u32 %r1, [%a]; ld.const.v2.u32 {%r1, %r2}, [%a];", "`ld.const`, `ld.local`"),
        ("st.shared::cluster.u32 [%r1], 1;", "`st.shared::cluster`"),
        ("st.async.mbarrier::complete_tx::bytes.u32 [%a], 1, [%b];", "`st.async`"),
        ("future.op.global [%a, {%r1}];", "`future.global`"),
        ("ld.global.u32 %r1, [%a + (1 ? 4 : 8)];", "PTX line 10"),
        (
            "cp.async.bulk.shared::cluster.global [%r1], [%a], 16, [%r2];",
            "the shared side of `cp.async.bulk.shared::cluster.global`",
        ),
        (
            "cp.async.bulk.global.shared.cp_mask [%a], [%r1], 16, %h1;",
            "`cp.async.bulk.global.shared.cp_mask`",
        ),
    ] {
        assert_eq!(unchecked(body), expected);
    }
}

#[test]
fn a_kernel_that_gets_memory_from_the_driver_is_refused() {
    let refusal = |result: &str, name: &str| {
        let before = format!(".extern .func (.param {result} out) {name}(.param .b64 size);");
        let program = Program::parse(&Bench::text(&before, &format!("call (%d1), {name}, (%a);")));
        crate::checks::bounds::instrument(&program.unwrap(), "k")
            .err()
            .map(|error| error.to_string())
    };
    let name = "__cuda_syscall_aligned_malloc";
    assert!(refusal(".b64", name).unwrap().contains(name));
    assert_eq!([refusal(".b32", "vprintf"), refusal(".b64", "malloc")], [None, None]);
}

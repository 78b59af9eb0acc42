//! The formulas that `explain` gives.

use super::launches::TRIANGLE;
use super::*;
use crate::finding::{Atom, Explanation, Formula, Relation, ThreadFault, Window};

impl Bench {
    pub fn explain(&mut self, target: Target) -> Result<Explanation, Unexplained> {
        self.with(|launch, memory| {
            explain(launch, &decode(launch).unwrap(), memory, target, BUDGET)
        })
    }

    pub fn address_of(&mut self, failed: ptx::FailedCheck) -> String {
        match self.explain(Target::FailedCheck(failed)).unwrap().fault {
            ThreadFault::Access { address, .. } => show(&address),
            other => panic!("{other:?}"),
        }
    }

    pub fn first_in(&mut self, block: u32) -> Result<Explanation, Unexplained> {
        self.explain(Target::FirstIn(Dim3::new(block, 0, 0)))
    }
}

pub fn show(formula: &Formula) -> String {
    let text = formula.render(&|atom| match atom {
        Atom::Param { offset, .. } => Some(["a", "b", "n"][*offset as usize / 8].to_owned()),
        _ => None,
    });
    text.replace("blockDim.x*blockIdx.x + threadIdx.x", "i")
        .replace("(i)", "i")
        .replace("threadIdx.x", "t")
}

/// Block 1 of 2, of 8 threads. `a` has 64 words of 1000 and more; `b` has 64 zeros.
fn bench(before: &str, body: &str, n: u64) -> Bench {
    let mut bench = Bench::new(before, body).shaped(2, 8);
    let (a, b) = (bench.memory.add_words(1000..1064), bench.memory.add_words([0; 64]));
    bench.pass(&[a, b, n]);
    bench
}

/// The failing address, with its iteration and their number if it has them.
fn address(before: &str, body: &str, n: u64) -> String {
    let ThreadFault::Access { access, address, iterations, .. } =
        bench(before, body, n).first_in(1).unwrap().fault
    else {
        panic!("{body}")
    };
    assert_eq!(address.value() as u64, access.address, "{body}");
    let mut factors = address.terms.iter().flat_map(|term| &term.factors);
    match (factors.find(|factor| factor.atom == Atom::Iteration), iterations) {
        (Some(now), Some(all)) => format!("{} at {} of {all}", show(&address), now.value),
        _ => show(&address),
    }
}

/// The address of `b[%r1]`.
fn index(body: &str, n: u64) -> String {
    let before = ".shared .align 8 .b8 s[64]; .func (.param .b32 y) twice(.param .b32 x) \
        { .reg .b32 r; ld.param.b32 r, [x]; shl.b32 r, r, 1; st.param.b32 [y], r; }";
    address(before, &format!("{body}; mad.wide.s32 %d8, %r1, 4, %b; st.u32 [%d8], 0;"), n)
}

#[test]
fn origins_survive_the_journey() {
    for (body, expected) in [
        ("add.s32 %r1, %i, %n", "b + 4*(i + n)"),
        ("sub.s32 %r1, %t, %n", "b + 4*(t - n)"),
        ("shl.b32 %r1, %n, 3; or.b32 %r1, %r1, %t", "b + 4*(8*n + t)"),
        (
            "div.s32 %r2, %i, %n; mul.lo.s32 %r2, %r2, %n; sub.s32 %r2, %i, %r2; add.s32 %r1, %r2, %n",
            "b + 4*((i % n) + n)",
        ),
        (
            "WAIT: mbarrier.try_wait.parity.shared.b64 %p1, [s], 0; @!%p1 bra WAIT; mov.u32 %r1, %n",
            "b + 4*n",
        ),
        ("or.b32 %r1, %n, %t", "b + 4*(n | t)"),
        ("and.b32 %r1, %t, 127; add.s32 %r1, %r1, 64", "b + 4*t + 256"),
        ("setp.lt.u32 %p1, %t, 8; selp.b32 %r1, %n, %t, %p1", "b + 4*n"),
        ("mad.wide.u32 %d1, %t, 4, %a; ld.u32 %r1, [%d1+8]", "b + 4*(*(a + 4*t + 8))"),
        (
            "st.shared.v2.u32 [s], {%t, %n}; ld.shared.u64 %d1, [s]; st.shared.u32 [s+8], %n;
            ld.shared.u32 %r1, [s+8]",
            "b + 4*n",
        ),
        ("mul.lo.s32 %r2, %t, %n; shfl.sync.idx.b32 %r1, %r2, 3, 31, 255", "b + 4*n*t"),
        (
            "mul.wide.u32 %d1, %n, 0xcccccccd; shr.u64 %d1, %d1, 34; cvt.u32.u64 %r1, %d1; add.s32 %r1, %r1, %n",
            "b + 4*((n / 5) + n)",
        ),
        (
            "mul.hi.s32 %r2, %n, 0x66666667; shr.u32 %r3, %r2, 31; shr.s32 %r2, %r2, 1; mad.lo.s32 %r1, %r2, 4, %r3",
            "b + 16*(n / 5)",
        ),
        ("call (%r1), twice, (%n)", "b + 8*n"),
        ("mov.b64 {%r2, %r3}, %b; mov.b64 %b, {%r2, %r3}; mov.b32 %r1, %n", "b + 4*n"),
        ("mma.future {%r5}, %n; add.s32 %r6, %r5, 1; mov.b32 %r1, %n", "b + 4*n"),
    ] {
        assert_eq!(index(body, 100), expected, "{body}");
    }
}

#[test]
fn only_real_overflow_is_a_wrap() {
    let hash = "mul.lo.s32 %r1, %n, 0x61c88647; shr.u32 %r1, %r1, 8";
    assert_eq!(index(hash, 100), "b + 4*(((u32)(1640531527*n)) >> 8)");
    assert_eq!(index("add.s32 %r1, %n, -1", -5i64 as u64), "b + 4*n - 4");
    let widened = "cvt.u64.u32 %d1, %n; add.u64 %d1, %d1, %b; st.u8 [%d1], 0;";
    assert_eq!(address("", widened, 3 << 30), "b + n");
    assert_eq!(
        address("", "cvt.u32.u64 %r1, %a; cvt.u64.u32 %d1, %r1; st.u8 [%d1+4], 0;", 0),
        "(u32)a + 4"
    );

    let body = "mul.lo.s32 %r1, %n, %n;\nadd.s32 %r1, %r1, %t; mad.wide.s32 %d1, %r1, 4, %b; st.u32 [%d1], 0;";
    assert_eq!(address("", body, 50_000), "b + 4*wrap32(n*n + t)");
    let ThreadFault::Access { address, .. } = bench("", body, 50_000).first_in(1).unwrap().fault
    else {
        panic!()
    };
    let Atom::Wrapped(wrap) = &address.terms[1].factors[0].atom else { panic!() };
    assert_eq!(
        (wrap.exact.value(), wrap.at.ptx_line().unwrap(), &wrap.operands[..]),
        (2_500_000_000, 10, &[50_000; 2][..])
    );
}

#[test]
fn loops_read_as_loops_however_they_were_unrolled() {
    let start = "mul.wide.u32 %d1, %n, 4; shl.b64 %d2, %d1, 1; mov.u32 %r1, 0;\n";
    let again =
        |trips| format!("add.u32 %r1, %r1, 1; setp.lt.u32 %p1, %r1, {trips}; @%p1 bra L;\n");
    let plain = format!("{start}L: st.u32 [%b], 0; add.u64 %b, %b, %d1; {}", again(9));
    let unrolled = format!(
        "{start}L: st.u32 [%b], 0;\nadd.u64 %d3, %b, %d1; st.u32 [%d3], 0; add.u64 %b, %b, %d2; {}
        st.u32 [%b], 0;",
        again(4)
    );
    let gone = format!("{start}{}", "st.u32 [%b], 0; add.u64 %b, %b, %d1;\n".repeat(9));
    for body in [plain, unrolled, gone] {
        for (n, at) in [(8, 8), (13, 5), (16, 4), (64, 1)] {
            assert_eq!(address("", &body, n), format!("b + 4*n*iteration at {at} of 9"), "{body}");
        }
    }
    let nested = format!(
        "{start}L: mov.u32 %r2, 0;\nK: mad.wide.u32 %d3, %r2, 4, %b; st.u32 [%d3], 0;
        add.u32 %r2, %r2, 1; setp.lt.u32 %p2, %r2, 4; @%p2 bra K;\nadd.u64 %b, %b, %d1; {}",
        again(9)
    );
    assert_eq!(address("", &nested, 21), "b + 4*n*iteration + 4 at 3 of 9");
    let early = format!(
        "{start}L: add.u64 %b, %b, 8; st.u32 [%b+248], 0;\nst.u32 [%b+252], 0; {}",
        again(3)
    );
    assert_eq!(address("", &early, 0), "b + 4*iteration + 256 at 0 of 6");
}

#[test]
fn a_long_history_stays_small() {
    let body = "mov.u32 %r1, %t; L: shl.b32 %r2, %r1, 13; xor.b32 %r1, %r1, %r2; mad.lo.u32 %r1, %r1, %r1, %n;
        add.u32 %r3, %r3, 1; setp.lt.u32 %p1, %r3, 5000; @%p1 bra L; or.b32 %r1, %r1, 64";
    let text = index(body, 7);
    assert!(text.starts_with("b + 4*") && text.len() < 3000, "{text}");
}

#[test]
fn the_steps_of_a_long_hash_are_those_of_its_last_round() {
    let body = "mov.u32 %r1, %n; L: shl.b32 %r2, %r1, 13;
        xor.b32 %r1, %r1, %r2;
        add.u32 %r3, %r3, 1; setp.lt.u32 %p1, %r3, 1001; @%p1 bra L;
        mad.wide.u32 %d1, %r1, 4, %b; st.u32 [%d1+256], 0;";
    let steps = bench("", body, 7).first_in(0).unwrap().steps;
    let before = (0..1000).fold(7u32, |state, _| state ^ state << 13);
    let hashed = steps.iter().filter(|step| matches!(&*step.register, "%r1" | "%r2"));
    let values = Vec::from_iter(hashed.map(|step| step.value as u32));
    assert_eq!(values, [before << 13, before ^ before << 13]);
}

#[test]
fn gives_the_conditions_and_the_steps() {
    let body = "setp.gt.s32 %p1, %i, %n; @%p1 ret;
        add.s32 %r1, %i, 54;
        mad.wide.s32 %d1, %r1, 4, %b;
        setp.ne.u32 %p2, %t, 7; @%p2 st.u32 [%d1], 0;";
    let found = bench("", body, 10).first_in(1).unwrap();
    assert_eq!((found.thread.x, found.at.ptx_line().unwrap()), (2, 13));
    let conditions: Vec<_> =
        found.conditions.iter().map(|c| (show(&c.left), c.relation, show(&c.right))).collect();
    let expected = [("i", Relation::LessOrEqual, "n"), ("t", Relation::NotEqual, "7")];
    assert_eq!(
        conditions,
        expected.map(|(left, how, right)| (left.to_owned(), how, right.to_owned()))
    );
    let steps: Vec<_> =
        found.steps.iter().map(|step| (step.at.ptx_line().unwrap(), &*step.register)).collect();
    assert_eq!(steps, [(7, "%b"), (8, "%i"), (9, "%i"), (11, "%r1"), (12, "%d1")]);
    assert_eq!(bench("", body, 9).first_in(1), Err(Unexplained::NotReached));
}

#[test]
fn a_failed_check_is_explained_even_where_memory_allows_it() {
    let mut bench = bench("", "mad.wide.u32 %d1, %i, 4, %b; ld.u32 %r1, [%d1+212];", 0);
    let failed = bench.check().first.unwrap();
    bench.memory.all[1] = Some(vec![0; 4096]);
    let found = bench.explain(Target::FailedCheck(failed)).unwrap();
    assert_eq!((found.block.x, found.thread.x), (1, 3));
    let elsewhere = ptx::FailedCheck { thread: Dim3::new(4, 0, 0), ..failed };
    assert_eq!(bench.explain(Target::FailedCheck(elsewhere)), Err(Unexplained::NotReached));
}

#[test]
fn names_the_shared_variable_and_the_depth_of_the_stack() {
    let body = "cvta.shared.u64 %d1, s; mad.wide.u32 %d1, %t, 4, %d1; st.u32 [%d1], 0;";
    let found = bench(".shared .u32 s[5];", body, 0).first_in(0).unwrap();
    let ThreadFault::Access { address, within, .. } = found.fault else { panic!() };
    assert_eq!(show(&address), "s + 4*t");
    assert_eq!(within, Some(Window { variable: Some("s".to_owned()), start: 0, size: 20 }));

    let found = bench(TRIANGLE, "call (%r1), sum, (%n);", 99).first_in(0).unwrap();
    assert_eq!(
        found.fault,
        ThreadFault::StackOverflow { function: "sum".to_owned(), depth: 100, deepest: 3200 }
    );
}

#[test]
fn what_was_not_captured_is_not_taken_for_zero() {
    let mut bench =
        Bench::new("", "ld.u64 %d1, [%a]; st.u64 [%b], %d1; ld.u64 %d2, [%b];\nst.u32 [%d2], 0;");
    let (a, b) = (bench.memory.add_uncaptured(), bench.memory.add_words([0; 2]));
    let reason =
        "the address at PTX line 11 is not known: PTX line 10 reads memory that was not captured";
    assert_eq!(bench.pass(&[a, b]).first_in(0), Err(Unexplained::Unknown(reason.to_owned())));
}

#[test]
fn a_thread_that_fails_elsewhere_without_end_is_given_up() {
    let mut bench = bench("", "AGAIN: st.u32 [%a+-4], 1; bra AGAIN;", 0);
    let mut failed = bench.check().first.unwrap();
    failed.access.as_mut().unwrap().address -= 4;
    assert_eq!(bench.explain(Target::FailedCheck(failed)), Err(Unexplained::NotReached));
}

//! Threads together, calls, and faults.

use super::*;

/// What each of 64 threads leaves in `%r1`.
fn results(before: &str, body: &str) -> Vec<u32> {
    let end = "mad.wide.u32 %d8, %t, 4, %a; st.u32 [%d8], %r1;";
    let mut bench = Bench::new(before, &format!("{body} {end}")).shaped(1, 64);
    let (out, input) = (bench.memory.add_words([0; 64]), bench.memory.add_words(100..164));
    assert_eq!(bench.pass(&[out, input]).run(), Ok(()));
    bench.memory.words(out)
}

fn each(expected: impl Fn(u32) -> u32) -> Vec<u32> {
    (0..64).map(expected).collect()
}

#[test]
fn a_barrier_orders_shared_memory() {
    let body = "mov.u32 %r2, s; mad.lo.u32 %r3, %t, 4, %r2; st.shared.u32 [%r3], %t; bar.sync 0;
        mad.lo.s32 %r3, %t, -4, %r2; cvt.s64.s32 %d2, %r3; cvta.shared.u64 %d2, %d2;
        ld.u32 %r1, [%d2+252];";
    assert_eq!(results(".shared .u32 s[64];", body), each(|t| 63 - t));
    assert_eq!(results("", "setp.lt.u32 %p1, %t, 40; bar.red.popc.u32 %r1, 0, %p1;"), [40; 64]);
}

#[test]
fn lanes_exchange_values() {
    assert_eq!(results("", "shfl.sync.bfly.b32 %r1, %t, 5, 31, -1;"), each(|t| t ^ 5));
    let up = each(|t| if t % 8 < 2 { t } else { t - 2 });
    assert_eq!(results("", "shfl.sync.up.b32 %r1, %t, 2, 0x1800, -1;"), up);
    assert_eq!(results("", "redux.sync.max.u32 %r1, %t, -1;"), each(|t| t | 31));
    let odd = "and.b32 %r2, %t, 1; setp.eq.u32 %p1, %r2, 1;";
    assert_eq!(
        results("", &format!("{odd} vote.sync.ballot.b32 %r1, %p1, -1;")),
        [0xaaaa_aaaa; 64]
    );
    assert_eq!(
        results("", &format!("{odd} @%p1 activemask.b32 %r1;")),
        each(|t| t % 2 * 0xaaaa_aaaa)
    );
}

#[test]
fn a_thread_can_wait_for_a_later_one() {
    let body = "setp.eq.u32 %p1, %t, 63; @%p1 st.volatile.u32 [flag], 7;
        WAIT: atom.or.b32 %r1, [flag], 0; setp.eq.u32 %p1, %r1, 0; @%p1 bra WAIT;";
    assert_eq!(results(".global .u32 flag;", body), [7; 64]);
}

#[test]
fn an_asynchronous_copy_fills_with_zeros() {
    let body = "cp.async.ca.shared.global [s], [%b+16], 16, 8; cp.async.wait_all;
        and.b32 %r2, %t, 3; mov.u32 %r3, s; mad.lo.u32 %r3, %r2, 4, %r3; ld.shared.u32 %r1, [%r3];";
    assert_eq!(
        results(".shared .align 16 .u32 s[4];", body),
        each(|t| [104, 105, 0, 0][t as usize % 4])
    );
}

pub const TRIANGLE: &str = ".func (.param .b32 out) sum(.param .b32 in) { .local .u32 kept[6]; \
    .reg .b32 %r<3>; .reg .pred %p; ld.param.u32 %r0, [in]; st.local.u32 [kept], %r0; \
    mov.u32 %r1, 0; setp.eq.u32 %p, %r0, 0; @%p bra DONE; sub.u32 %r0, %r0, 1; \
    { .param .b32 x; .param .b32 y; st.param.b32 [x], %r0; call (y), sum, (x); \
    ld.param.b32 %r1, [y]; } \
    DONE: ld.local.u32 %r2, [kept]; add.u32 %r1, %r1, %r2; st.param.b32 [out], %r1; ret; }";

#[test]
fn recursion_through_a_table_of_functions() {
    let before = format!("{TRIANGLE} .const .u64 table[2] = {{0, sum}};");
    let body = "ld.const.u64 %d1, [table+8]; and.b32 %r2, %t, 31;
        P: .callprototype (.param .b32 _) _ (.param .b32 _); call (%r1), %d1, (%r2), P;";
    assert_eq!(results(&before, body), each(|t| t % 32 * (t % 32 + 1) / 2));
}

#[test]
fn faults_as_a_gpu_does() {
    let before = format!(
        "{TRIANGLE} .shared .u32 s[4]; .extern .func __assertfail(.param .b64 m, .param .b64 f, \
         .param .b32 l, .param .b64 u, .param .b64 c);"
    );
    for (body, code) in [
        ("ld.global.u32 %r1, [%a+16];", 700),
        ("st.u32 [%b], 1;", 700),
        ("ld.global.v2.u32 {%r1, %r2}, [%a+4];", 716),
        ("st.shared.u32 [s+16], 1;", 700),
        ("call (%r1), sum, (33);", 700),
        ("call __assertfail, (%a, %a, 3, %a, 1);", 710),
        ("trap;", 719),
    ] {
        let mut bench = Bench::new(&before, body);
        let buffer = bench.memory.add_words([0; 4]);
        assert_eq!(bench.pass(&[buffer]).run(), Err(Stop::Fault(CuResult(code))), "{body}");
    }
}

#[test]
fn never_guesses() {
    for (body, reason) in [
        (
            "bra ON; future.u32 %r1; ON: add.odd.u32 %r1, 1, 2;",
            "has `add.odd.u32 %r1, 1, 2`, which",
        ),
        ("call (%d1), malloc, (4);", "calls `malloc`, which"),
        ("ld.u32 %r1, [%a];", "reads memory that was not captured"),
        ("bar.sync 1, 64;", "waits for threads that never arrive"),
    ] {
        let mut bench = Bench::new(".extern .func (.param .b64 p) malloc(.param .b64 s);", body);
        let buffer = bench.memory.add_uncaptured();
        let Err(Stop::Unsupported(found)) = bench.pass(&[buffer]).run() else { panic!("{body}") };
        assert!(found.starts_with(&format!("PTX line 10 {reason}")), "{found}");
    }
}

#[test]
fn a_matrix_is_spread_over_a_warp() {
    let body = "mov.u32 %r2, s; mad.lo.u32 %r3, %t, 2, %r2; st.shared.u16 [%r3], %t; bar.sync 0;
        mad.lo.u32 %r3, %t, 16, %r2; and.b32 %r3, %r3, 127;
        ldmatrix.sync.aligned.m8n8.x1.trans.shared.b16 {%r1}, [%r3];";
    let element = |t: u32| t % 4 * 16 + t % 32 / 4;
    assert_eq!(
        results(".shared .align 16 .u16 s[64];", body),
        each(|t| element(t) | (element(t) + 8) << 16)
    );
}

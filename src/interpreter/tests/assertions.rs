//! The value that `failed_test` finds behind an assertion, however the kernel was compiled.

use super::*;
use crate::code::sass::{Disassembly, lift};
use crate::finding::{Encoding, FailedTest, Order, Scalar};

const OPTIMISED: &str = include_str!("../../../tests/fixtures/assertions/optimised.ptx");
const DEBUG: &str = include_str!("../../../tests/fixtures/assertions/debug.ptx");
const MACHINE_CODE: &str = include_str!("../../../tests/fixtures/assertions/machine.jsonl");

fn builds(kernel: &str) -> Vec<(String, String)> {
    let own = MACHINE_CODE.lines().filter(|line| line.contains(&format!("\"{kernel}\"")));
    let lifted = own.map(|line| serde_json::from_str::<Disassembly>(line).unwrap());
    let lifted = lifted.map(|code| (format!("sm_{}", code.architecture), lift(&code).unwrap()));
    let ptx = [("-O3", OPTIMISED), ("-G", DEBUG)].map(|(name, text)| (name.into(), text.into()));
    let all = Vec::from_iter(ptx.into_iter().chain(lifted));
    assert_eq!(all.len(), 5, "{kernel}");
    all
}

/// Runs `blocks` of 8 threads, with `n` = 10. Gives the test that fails first, and the address of `a`.
fn failed(text: &str, kernel: &str, blocks: u32, values: &[Scalar]) -> (Option<FailedTest>, u64) {
    let mut bench = Bench::load(text, kernel).shaped(blocks, 8);
    let bytes = |it: &Scalar| it.bits.to_le_bytes().into_iter().take(it.encoding.size() as usize);
    let a = bench.memory.add(values.iter().flat_map(bytes).collect());
    let b = bench.memory.add_words([0; 64]);
    bench.pass(&[a, b, 10]);
    let explanation = (0..blocks).find_map(|block| bench.first_in(block).ok()).unwrap();
    let test = bench.with(|launch, memory| {
        failed_test(launch, &decode(launch).unwrap(), memory, &explanation, BUDGET)
    });
    (test, a)
}

/// As in "a[3] = 10, accepts 0..=9, limit 10, an index, 16 peers".
fn outline((test, a): (Option<FailedTest>, u64)) -> String {
    let Some(element) = test.and_then(|test| test.element) else { return "no element".into() };
    let value = element.value;
    let number = |it: Scalar| it.float().map_or(it.rank().to_string(), |it| format!("{it:.1}"));
    let end = |rank: i64| match value.with_rank(rank) {
        _ if [value.ranks().0, value.ranks().1].contains(&rank) => String::new(),
        end if end.float().is_some_and(|it| it.abs() > 6e4 && it.is_finite()) => "max".into(),
        end => number(end),
    };
    let accepted =
        element.accepted.iter().map(|it| format!("{}..={}", end(it.first), end(it.last)));
    let entry = (element.load.address.value() as u64 - a) / u64::from(element.load.size);
    let mut text = format!("a[{entry}] = {}", number(value));
    text.extend(accepted.map(|interval| format!(", accepts {interval}")));
    text.extend(element.limit.map(|limit| format!(", limit {limit}")));
    text.extend(element.is_index.then_some(", an index"));
    let count = |peers: crate::finding::Peers| peers.runs.iter().map(|run| run.count).sum::<u64>();
    text.extend(element.peers.map(|peers| format!(", {} peers", count(peers))));
    text
}

/// 32 values that are 1, but for these.
fn values(encoding: Encoding, bad: &[(usize, f64)]) -> Vec<Scalar> {
    let mut values = vec![Scalar::new(0, encoding).with_value(1.0); 32];
    bad.iter().for_each(|&(at, value)| values[at] = values[at].with_value(value));
    values
}

#[test]
#[rustfmt::skip]
fn the_element_and_its_range_are_the_same_in_every_build() {
    use Encoding::{Bfloat, Double, Half, Signed, Single};
    let label = "accepts -100..=-100, accepts 0..=9, limit 10, an index, 16 peers";
    let index = "accepts 0..=9, limit 10, an index, 16 peers";
    let rows: [(_, _, &[_], String); _] = [
        ("label", Signed(8), &[(2, -100.0), (11, 10.0), (12, 255.0)], format!("a[11] = 10, {label}")),
        ("label", Signed(8), &[(5, -1.0)], format!("a[5] = -1, {label}")),
        ("label", Signed(8), &[(5, 4294967296.0)], format!("a[5] = 4294967296, {label}")),
        ("wrapped", Signed(8), &[(1, -3.0), (9, -11.0)], "a[9] = -11, accepts -10..=9, limit 10, an index, 16 peers".into()),
        ("column", Signed(4), &[(2, 77.0), (7, -1.0)], format!("a[7] = -1, {index}")),
        ("quads", Signed(4), &[(6, 12.0)], "a[6] = 12, accepts ..=9, limit 10, an index, 16 peers".into()),
        ("pooled", Signed(4), &[(5, -1.0), (12, 16.0)], "a[5] = -1, accepts 0..=15, limit 16, an index, 16 peers".into()),
        ("staged", Signed(2), &[(13, -2.0)], format!("a[13] = -2, {index}")),
        ("looped", Signed(4), &[(6, 10.0), (7, 10.0)], format!("a[6] = 10, {index}")),
        ("cell", Single, &[(0, 1.0)], "a[0] = 1.0, accepts ..=NaN, accepts -0.1..=1.0, accepts NaN..=, limit 10, an index, 16 peers".into()),
        ("probability", Double, &[(4, 1.5)], "a[4] = 1.5, accepts -0.0..=1.0, 16 peers".into()),
        ("probability", Double, &[(4, f64::NAN)], "a[4] = NaN, accepts -0.0..=1.0, 16 peers".into()),
        ("halves", Half, &[(5, f64::INFINITY)], "a[5] = inf, accepts max..=max, 16 peers".into()),
        ("brain", Bfloat, &[(9, -2.5)], "a[9] = -2.5, accepts 0.0..=inf, 16 peers".into()),
        ("percent", Signed(4), &[(3, 101.0)], "a[3] = 101, accepts 0..=100, limit 101, 16 peers".into()),
        ("aligned", Signed(4), &[(0, 6.0)], "a[0] = 6, an index".into()),
        ("argument", Signed(4), &[(3, 6.0)], "no element".into()),
    ];
    let mut wrong = String::new();
    for (kernel, encoding, bad, expected) in rows {
        for (build, text) in builds(kernel) {
            let found = outline(failed(&text, kernel, 2, &values(encoding, bad)));
            if found != expected {
                wrong += &format!("\n{kernel}, {build}\n  expected {expected}\n     found {found}");
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong}");
}

/// Lifted code has such a comparison for the carry of each 64-bit sum.
#[test]
fn comparisons_that_nothing_uses_do_not_hide_the_range() {
    let text = ".version 8.0\n.target sm_90\n.address_size 64
        .visible .entry k(.param .u64 a, .param .u64 b, .param .u32 n) {
            .reg .pred %p<3>; .reg .b32 %r<5>; .reg .b64 %rd<2>;
            ld.param.u64 %rd1, [a];
            ld.global.u32 %r1, [%rd1];
            setp.ge.u32 %p1, %r1, 194;
            @%p1 trap;
            mul.lo.u32 %r2, %r1, 65;
            not.b32 %r3, %r2;
            mov.u32 %r4, 0;
        next:
            setp.gt.u32 %p2, %r4, %r3;
            add.u32 %r4, %r4, 32;
            setp.lt.u32 %p1, %r4, 320;
            @%p1 bra next;
            ret;
        }";
    let found = outline(failed(text, "k", 1, &values(Encoding::Signed(4), &[(0, 258.0)])));
    assert_eq!(found, "a[0] = 258, accepts 0..=193, limit 194, 1 peers");
}

#[test]
fn the_comparison_has_both_values_and_names_an_argument() {
    for (build, text) in builds("label") {
        let test = failed(&text, "label", 2, &values(Encoding::Signed(8), &[(3, 12.0)])).0.unwrap();
        let found = (test.tested.signed(), test.order, test.bound.signed(), test.bound_argument);
        assert_eq!(found, (12, Order::GreaterOrEqual, 10, Some(16)), "{build}");
    }
}

#[test]
fn a_grid_that_is_too_large_to_run_is_spanned_by_its_outer_blocks() {
    let mut labels = vec![Scalar::new(1, Encoding::Signed(4)); 1 << 20];
    labels[5].bits = 10;
    let (test, a) = failed(OPTIMISED, "column", 1 << 16, &labels);
    let peers = test.unwrap().element.unwrap().peers.unwrap();
    let run = crate::finding::Run { start: a + 4, step: 8, count: 1 << 19 };
    assert_eq!((peers.is_exact, peers.runs), (false, vec![run]));
}

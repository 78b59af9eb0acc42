//! What the value behind an assertion is taken for.

use super::outcome::judge;
use super::{Scenario, check, launch};
use crate::cuda::CuResult;
use crate::diagnose::mistake::{BadIndex, Mistake};
use crate::finding::{
    Atom, Cause, Encoding, FailedTest, Interval, Order, Peers, Run, Scalar, TestedElement,
    ThreadFault,
};

/// Thread 1 finds its entry not below 10, in a launch that tests the first 4 entries.
fn rejecting(entries: [i64; 6], change: impl FnOnce(&mut FailedTest)) -> Scenario {
    let scenario = launch(1, 4).buffer("ids", 48).copy("ids", 8, entries).error(CuResult::ASSERT);
    let scenario = scenario.thread(1).load("id", 8, "ids + 8*i").fault(ThreadFault::Trap);
    let Atom::Load(load) = scenario.formula("id").terms.remove(0).factors.remove(0).atom else {
        unreachable!()
    };
    let value = Scalar::new(entries[1] as u64, Encoding::Signed(8));
    let runs = vec![Run { start: scenario.named("ids").address.0, step: 8, count: 4 }];
    let mut test = FailedTest {
        at: load.at,
        tested: value,
        order: Order::GreaterOrEqual,
        bound: value.with_bits(10),
        bound_argument: None,
        element: Some(TestedElement {
            load: *load,
            value,
            accepted: vec![Interval { first: -100, last: -100 }, Interval { first: 0, last: 9 }],
            substitute: Some(0),
            limit: Some(10),
            is_limit_given: true,
            is_computed: false,
            is_index: true,
            peers: Some(Peers { runs, is_exact: true }),
        }),
    };
    change(&mut test);
    scenario.with_evidence(|it| it.explanation.as_mut().unwrap().failed_test = Some(test))
}

fn element(test: &mut FailedTest) -> &mut TestedElement {
    test.element.as_mut().unwrap()
}

const ENTRIES: [i64; 6] = [-100, 10, 3, 12, 99, 99];

#[test]
#[rustfmt::skip]
fn an_integer_is_an_index_only_if_it_is_used_or_tested_as_one() {
    let unused = |test: &mut FailedTest| element(test).is_index = false;
    let constant = |test: &mut FailedTest| {
        unused(test);
        element(test).is_limit_given = false;
    };
    let two_sided = |test: &mut FailedTest| {
        constant(test);
        element(test).accepted = vec![Interval { first: -10, last: 9 }];
    };
    let by_neighbour = |test: &mut FailedTest| {
        (test.order, test.bound.bits) = (Order::Greater, 9);
        element(test).peers = None;
    };
    let unwritten = rejecting(ENTRIES, |_| {}).with_case(|case| case.history.clear());
    judge(&[], [
        ("it goes into an address", rejecting(ENTRIES, |_| {}), "confirmed bad-index"),
        ("nothing wrote it", unwritten, "likely bad-index"),
        ("it is only held below an argument", rejecting(ENTRIES, unused), "likely bad-index"),
        ("it is only held below a constant", rejecting(ENTRIES, constant), "confirmed device-assert"),
        ("it may count from either end", rejecting(ENTRIES, two_sided), "confirmed bad-index"),
        ("it must not pass the next offset", rejecting(ENTRIES, by_neighbour), "confirmed device-assert"),
        ("it must differ from a sentinel", rejecting(ENTRIES, |test| test.order = Order::Equal), "confirmed device-assert"),
        ("its range could not be found", rejecting(ENTRIES, |test| element(test).accepted.clear()), "likely device-assert"),
        ("no other value gets past", rejecting(ENTRIES, |test| element(test).substitute = None), "confirmed device-assert"),
    ]);
}

#[test]
fn only_what_the_launch_tests_and_rejects_is_counted_and_repaired() {
    let scenario = rejecting(ENTRIES, |_| {});
    let tally = scenario.hypotheses().into_iter().find_map(|it| match it.mistake {
        Mistake::BadIndex(BadIndex::Rejected(index)) => index.data.tally,
        _ => None,
    });
    let tally = tally.unwrap();
    assert_eq!((tally.bad, tally.all, tally.first.offset, tally.are_equal), (2, 4, 8, false));
    check(Cause::BadIndex, [("two of four", scenario, &["Seen on ids: *ids+8 = 0 3 0 -> clean"])]);
}

#[test]
#[rustfmt::skip]
fn a_float_is_non_finite_or_only_rejected() {
    let float = |value: f64| rejecting([0, value.to_bits() as i64, 0, 0, 0, 0], |test| {
        test.tested.encoding = Encoding::Double;
        test.bound = test.tested.with_value(1.0);
        let accepted = vec![Interval { first: 0, last: test.bound.rank() }];
        let (value, old) = (test.tested, element(test).clone());
        *element(test) = TestedElement { value, accepted, limit: None, ..old };
    });
    judge(&[], [
        ("a NaN", float(f64::NAN), "confirmed non-finite-value"),
        ("an infinity", float(f64::INFINITY), "confirmed non-finite-value"),
        ("a number above 1", float(1.5), "confirmed device-assert"),
    ]);
}

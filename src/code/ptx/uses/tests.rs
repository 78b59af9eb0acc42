use super::Use::{Data, Never, Steers};
use super::{InputPlace, Use, Uses};
use crate::code::sass::{Disassembly, lift};
use crate::code::{CodeLoc, Program};

const BUILDS: [(&str, &str); 2] = [
    ("-O3", include_str!("../../../../tests/fixtures/uses/optimised.ptx")),
    ("-G", include_str!("../../../../tests/fixtures/uses/debug.ptx")),
];
const MACHINE_CODE: &str = include_str!("../../../../tests/fixtures/uses/machine.jsonl");

fn argument(offset: u32) -> InputPlace {
    InputPlace::Argument { offset }
}

fn behind(pointer: u32, offset: u32) -> InputPlace {
    InputPlace::Behind { pointer, offset: offset.into() }
}

fn variable(name: &str, offset: u32) -> InputPlace {
    InputPlace::Variable { name: name.into(), offset: offset.into() }
}

fn words(uses: &Uses, place: impl Fn(u32) -> InputPlace, count: usize) -> Vec<Use> {
    (0..count as u32).map(|word| uses.of(&place(4 * word), 4)).collect()
}

fn assert_every_build(kernel: &str, place: impl Fn(u32) -> InputPlace, expected: &[Use]) {
    let mut all = MACHINE_CODE.lines().map(|it| serde_json::from_str::<Disassembly>(it).unwrap());
    let lifted = lift(&all.find(|code| code.symbol == kernel).unwrap()).unwrap();
    for (build, ptx) in BUILDS.into_iter().chain([("sm_90", &*lifted)]) {
        let uses = Program::parse(ptx).unwrap().uses(kernel).unwrap();
        assert_eq!(words(&uses, &place, expected.len()), expected, "{kernel} at {build}");
    }
}

/// A kernel with the pointer `%out` at 0, and `%a`, `%b`, `%c` and an unread word from 8 on.
fn written(functions: &str, body: &str) -> Option<Uses> {
    written_after("", functions, body)
}

fn written_after(header: &str, functions: &str, body: &str) -> Option<Uses> {
    let text = format!(
        "{header}.version 8.0\n.target sm_90\n.address_size 64\n{functions}
        .entry k(.param .u64 out, .param .align 8 .b8 s[16]) {{
            .reg .b32 %a, %b, %c, %r<9>; .reg .b64 %out, %rd<9>; .reg .pred %p; .reg .f32 %f;
            .local .align 16 .b8 frame[16];
            ld.param.u64 %out, [out]; ld.param.v2.u32 {{%a, %b}}, [s]; ld.param.u32 %c, [s+8];
            {body} }}"
    );
    Program::parse(&text).unwrap().uses("k")
}

#[track_caller]
fn assert_written(functions: &str, body: &str, expected: [Use; 4]) {
    assert_eq!(words(&written(functions, body).unwrap(), |at| argument(8 + at), 4), expected);
}

/// Makes an address of `%r0`.
const INDEX: &str = "mad.wide.s32 %rd0, %r0, 4, %out; st.global.u32 [%rd0], 0;";

#[test]
fn settings_have_the_same_uses_however_they_are_passed_and_compiled() {
    let expected = [Steers, Never, Steers, Data, Data, Data, Data, Data];
    for kernel in ["direct", "by_value", "by_reference"] {
        assert_every_build(kernel, |at| argument(16 + at), &expected);
        assert_every_build(kernel, argument, &[Steers; 4]);
    }
    for kernel in ["behind", "copied"] {
        assert_every_build(kernel, |at| behind(16, at), &expected);
    }
    assert_every_build("constant", |at| variable("settings", at), &expected);
    assert_every_build("direct", |at| variable("settings", at), &[Never; 8]);
}

#[test]
fn two_calls_of_a_function_are_kept_apart() {
    assert_every_build("two_calls", |at| argument(8 + at), &[Steers, Data]);
}

#[test]
fn the_bound_of_a_loop_steers() {
    assert_every_build("looped", |at| argument(16 + at), &[Steers, Never]);
}

#[test]
fn all_that_an_index_can_reach_is_data() {
    assert_every_build("indexed", |at| argument(8 + at), &[Data, Data, Data, Data, Never]);
    assert_every_build("direct", |at| behind(0, 400 + at), &[Data]);
    let body = "mov.u64 %rd1, s; add.u64 %rd2, %rd1, %clock64; ld.param.u32 %r1, [%rd2];";
    assert_written("", body, [Data; 4]);
    assert_eq!(written("", body).unwrap().of(&behind(16, 40), 4), Data);
}

#[test]
fn the_halves_of_a_wide_register_are_kept_apart() {
    let high = [Never, Steers, Never, Never];
    let packed = "mov.b64 %rd1, {%a, %b}; st.local.u64 [frame], %rd1;";
    assert_written("", &format!("{packed} ld.local.u32 %r0, [frame+4]; {INDEX}"), high);
    assert_written("", &format!("{packed} mov.b64 {{_, %r0}}, %rd1; {INDEX}"), high);
    let shifted = "ld.param.u64 %rd1, [s]; shr.u64 %rd2, %rd1, 32; cvt.u32.u64 %r0, %rd2;";
    assert_written("", &format!("{shifted} {INDEX}"), high);
}

#[test]
fn a_register_of_lifted_code_holds_one_value_after_another() {
    let store = "st.u32 [%out], %r0;";
    let test = "setp.eq.u32 %p, %r8, 0;";
    for (body, expected) in [
        (format!("mov.b32 %r0, %a; {store} mov.b32 %r0, %b; {INDEX}"), [Data, Steers]),
        (format!("mov.b32 %r0, %a; {test} @%p mov.b32 %r0, %b; {INDEX}"), [Steers, Steers]),
        (format!("mov.b32 %r0, %a; {test} @%p mov.b32 %r0, %b; @%p {store}"), [Never, Data]),
        (
            format!("mov.b32 %r0, %a; {test} @%p mov.b32 %r0, %b; @!%p mov.b32 %r0, 0; {INDEX}"),
            [Never, Steers],
        ),
        (format!("mov.b32 %r0, %a; L: {INDEX} mov.b32 %r0, %b; @%p bra L;"), [Steers, Steers]),
        (
            format!("mov.b32 %r0, %a; bra L; mov.b32 %r0, %a; exit; L: mov.b32 %r0, %b; {INDEX}"),
            [Never, Steers],
        ),
    ] {
        let uses =
            written_after("// Lifted by cufault from sm_90 machine code.\n", "", &body).unwrap();
        assert_eq!(words(&uses, |at| argument(8 + at), 2), expected, "{body}");
    }
}

#[test]
fn a_comparison_steers_only_what_leads_to_memory() {
    let with = |rest: &str, used| {
        assert_written("", &format!("setp.lt.s32 %p, %a, 9; {rest}"), [used, Never, Never, Never]);
    };
    with("selp.b32 %r0, 1, 2, %p; st.u32 [%out], %r0;", Data);
    with("@%p bra L; mov.b32 %r0, 1; L: st.u32 [%out], %r0;", Data);
    with(&format!("selp.b32 %r0, 1, 2, %p; {INDEX}"), Steers);
    with(
        &format!("@%p bra L; st.local.u32 [frame], 1; L: ld.local.u32 %r0, [frame]; {INDEX}"),
        Steers,
    );
    with("@%p ld.global.u32 %r0, [%out];", Steers);
    with("@%p ret; st.u32 [%out], 0;", Steers);
    with("@%p bra A; bra B; A: st.u32 [%out], 0; B: ret;", Steers);
    with("@%p bra A; setp.lt.s32 %q, 0, 1; @%q bra B; A: st.u32 [%out], 0; B: ret;", Steers);
    with("@%p trap;", Steers);
}

#[test]
fn floating_point_steers_only_through_an_address() {
    let body = "cvt.rn.f32.s32 %f, %a; setp.lt.f32 %p, %f, 0f3F800000; @%p st.u32 [%out], 0;";
    assert_written("", body, [Data, Never, Never, Never]);
    let body = format!("cvt.rn.f32.s32 %f, %a; cvt.rzi.s32.f32 %r0, %f; {INDEX}");
    assert_written("", &body, [Steers, Never, Never, Never]);
}

#[test]
fn what_cannot_be_followed_is_data() {
    let frame = "st.local.u32 [frame+8], %a; cvta.local.u64 %rd1, frame;";
    for rest in [
        "st.global.u64 [%out], %rd1;",
        "{ .param .b64 x; st.param.b64 [x], %rd1; call outside, (x); }",
        "L: ld.u32 %r1, [%rd1]; add.u64 %rd1, %rd1, 1024; bra L;",
        "future.op %rd1 ? 1;",
    ] {
        let functions = ".extern .func outside(.param .b64 x);";
        assert_written(functions, &format!("{frame} {rest}"), [Data, Never, Never, Never]);
    }
    let functions = ".global .u32 limit; .global .u32 spare;
        .func (.reg .b32 y) f(.reg .b32 x) { ld.global.u32 y, [limit]; }";
    let uses = written(functions, "call (%r1), %rd1, (%b), prototype;").unwrap();
    let places = [argument(8), argument(12), variable("limit", 0), variable("spare", 0)];
    assert_eq!(places.map(|place| uses.of(&place, 4)), [Never, Data, Data, Never]);
}

#[test]
fn other_accesses_have_addresses_too() {
    let body = "tex.1d.v4.s32.s32 {%r1, %r2, %r3, %r4}, [%out, {%a}]; atom.add.u32 %r1, [%out], %b;
        cp.async.ca.shared.global [%r5], [%out], 16, %c;";
    assert_written("", body, [Steers, Data, Steers, Never]);
}

#[test]
fn a_load_is_found_by_its_line() {
    let body = format!(
        "ld.u32 %r0, [%out];\nld.u32 %r1, [%out+4];\nld.u32 %r2, [%out+8];
        st.u32 [%out], %r1; {INDEX}"
    );
    let uses = written("", &body).unwrap();
    let lines = [9, 10, 11].map(|line| uses.of(&InputPlace::Loaded(CodeLoc::PtxLine(line)), 4));
    assert_eq!(lines, [Steers, Data, Never]);
}

#[test]
fn recursion_and_a_tree_of_calls_come_to_an_end() {
    let function = |n: u32| {
        let next = format!("call (y), f{}, (x);", (n + 1) % 60);
        format!(".func (.reg .b32 y) f{n}(.reg .b32 x) {{ mov.b32 y, x; {next} {next} }}")
    };
    let functions: String = (0..60).map(function).collect();
    let body = format!("call (%r0), f0, (%b); {INDEX}");
    assert_written(&functions, &body, [Never, Steers, Never, Never]);
}

#[test]
fn there_is_no_answer_past_the_bound_or_without_a_kernel() {
    assert_eq!(written(".func f(.param .b8 x[99999999999]) { ret; }", "call f, (%a);"), None);
    assert_eq!(Program::parse(BUILDS[0].1).unwrap().uses("_Z6largerii"), None);
}

#[test]
fn malformed_instructions_do_not_panic() {
    let opcodes = "call bra brx ld.u64 st.v4.u8 atom.b128 red.u32 mov setp selp add.cc addc cvt cp";
    let operands =
        ["", "%a", "[8]", "(), ()", "{}, {}", "{}, [s]", "[s], {}", "{}, {}, 32", "s, 1"];
    for opcode in opcodes.split(' ') {
        for operands in operands {
            assert!(written("", &format!("{opcode} {operands};")).is_some(), "{opcode} {operands}");
        }
    }
}

#[test]
fn a_place_has_the_strongest_use_of_its_bytes() {
    let uses: Uses = [(argument(4), Data), (argument(10), Steers)].into_iter().collect();
    let asked = [(0, 4), (0, 5), (7, 1), (4, 8), (8, 0), (12, u32::MAX), (u32::MAX, 8)];
    let found = asked.map(|(offset, size)| uses.of(&argument(offset), size));
    assert_eq!(found, [Never, Data, Data, Steers, Steers, Never, Never]);
}

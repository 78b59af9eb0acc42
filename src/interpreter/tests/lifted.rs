//! The formulas that `explain` gives for machine code, beside those for the PTX that it was made from.

use super::*;
use crate::code::sass::{Disassembly, lift};
use crate::finding::{Atom, Explanation, Formula, Relation, ThreadFault};

const PTX: &str = include_str!("../../../tests/fixtures/idioms/kernels.ptx");
const MACHINE_CODE: &str = include_str!("../../../tests/fixtures/idioms/machine.jsonl");

/// The kernel's lifted text for each architecture.
fn lifted(kernel: &str) -> Vec<(String, String)> {
    let all = MACHINE_CODE.lines().map(|line| serde_json::from_str::<Disassembly>(line).unwrap());
    let each = |code: Disassembly| (format!("sm_{}", code.architecture), lift(&code).unwrap());
    let texts: Vec<_> = all.filter(|code| code.symbol == kernel).map(each).collect();
    assert_eq!(texts.len(), 3, "{kernel}");
    texts
}

/// Runs block 1 of 2, of 8 threads. `a` holds `entry` 8 times, and `b` has 64 words.
fn explain(text: &str, kernel: &str, entry: u64, n: u64) -> Result<Explanation, Unexplained> {
    let mut bench = Bench::load(text, kernel).shaped(2, 8);
    let a = bench.memory.add(entry.to_le_bytes().repeat(8));
    let b = bench.memory.add_words([0; 64]);
    bench.pass(&[a, b, n]).first_in(1)
}

/// With the size of each input, and in an order that does not depend on the compiler's.
fn show(formula: &Formula) -> String {
    let atom = |atom: &Atom| match atom {
        Atom::Param { offset, size } => {
            format!("{}:{size}", ["a", "a'", "b", "b'", "n", "n'"][*offset as usize / 4])
        }
        Atom::Builtin(name) => name.trim_end_matches(".x").to_owned(),
        Atom::Load(load) => format!("[{}]:{}", show(&load.address), load.size),
        Atom::Op { name, operands } => {
            format!("{name}({})", Vec::from_iter(operands.iter().map(show)).join(", "))
        }
        Atom::Wrapped(wrap) => format!("wrap({})", show(&wrap.exact)),
        other => format!("{other:?}"),
    };
    let mut terms = Vec::new();
    for term in &formula.terms {
        let mut parts: Vec<_> = term.factors.iter().map(|factor| atom(&factor.atom)).collect();
        parts.extend(
            (term.coefficient != 1 || parts.is_empty()).then(|| term.coefficient.to_string()),
        );
        parts.sort();
        terms.push(parts.join("*"));
    }
    terms.sort();
    terms.join(" + ").replace("blockDim*blockIdx + threadIdx", "i")
}

/// The thread, its address and the number of its iterations.
fn address(found: &Explanation) -> String {
    let ThreadFault::Access { access, address, iterations, .. } = &found.fault else { panic!() };
    assert_eq!(address.value() as u64, access.address);
    format!(
        "thread {} at {:#x}: {}, of {iterations:?}",
        found.thread.x,
        access.address,
        show(address)
    )
}

fn bounds(found: &Explanation) -> Vec<String> {
    let less = found.conditions.iter().filter(|it| it.relation == Relation::Less);
    less.map(|it| format!("{} < {}", show(&it.left), show(&it.right))).collect()
}

const B: u64 = 2 * Buffers::SPACING;

#[test]
fn machine_code_gives_the_address_that_its_ptx_gives() {
    let mut differences = Vec::new();
    for (kernel, entry, n, has) in [
        ("wide_guard", 0, 100, "b:8"),
        ("joined_guards", 0, 100, "n:8"),
        ("joined_guards", 0, 1 << 33, "n:8"),
        ("predicated", 0, 100, "400*threadIdx"),
        ("wraps", 0, 50_000, "4*wrap(n:4*n:4 + threadIdx)"),
        ("wraps", 0, 70_000, "4*wrap(n:4*n:4 + threadIdx)"),
        ("wraps_bytes", 0, 50_000, "wrap(n:4*n:4 + threadIdx)"),
        ("wraps_bytes", 0, 500, "b:8 + n:4*n:4 + threadIdx"),
        ("wraps_within", 0, 50_000, "4*wrap(n:4*n:4)"),
        ("wraps_within", 0, -100i64 as u64, "4*n:4*n:4"),
        ("cut", 0, 0, "4*threadIdx + b:4"),
        ("table", B, 64, "[8*threadIdx + a:8]:8"),
        ("table", 0, 1, "[8*threadIdx + a:8]:8"),
        ("gather", 7, 100, "4*[8*threadIdx + a:8]:8*n:4"),
        ("gather", -7i64 as u64, 100, "4*[8*threadIdx + a:8]:8*n:4"),
        ("gather", 1 << 33, -3i64 as u64, "4*[8*threadIdx + a:8]:8*n:4"),
        ("fields", 7, 100, "4*[4 + 8*threadIdx + a:8]:4"),
        ("fields", 9 << 32 | 7, 100, "4*[8*threadIdx + a:8]:4*n:4"),
        ("by_constant", 0, 100, "%("),
        ("by_variable", 0, 3, "/(i, n:4)"),
        ("by_variable", 0, 4, "%(i, n:4)"),
        ("by_wide", 1 << 36, 1000, "/([8*threadIdx + a:8]:8, n:8)"),
        ("by_multiplier", 0, 2 << 32 | 0x2492_4925, "mulhi(i, n:4)"),
        ("unrolled", 0, 11, "Iteration*n:4"),
        ("grid_stride", 0, 100, "Iteration*blockDim*gridDim"),
        ("masked_word", 7, 1000, "3ef: [4*threadIdx + a:8]:4 + b:8 + n:4,"),
        ("masked_word", 8, 1000, "3f0: [4*threadIdx + a:8]:4 + b:8 + n:4,"),
        ("offset_word", 7, 1000, "3ef: [4*threadIdx + a:8]:4 + b:8 + n:4,"),
        ("offset_word", 8, 1000, "3f0: [4*threadIdx + a:8]:4 + b:8 + n:4,"),
        ("half_word", 7, 1000, "7de: 2*[4*threadIdx + a:8]:4 + 2*n:4 + b:8,"),
        ("half_word", 8, 1000, "7e0: 2*[4*threadIdx + a:8]:4 + 2*n:4 + b:8,"),
    ] {
        let expected = address(&explain(PTX, kernel, entry, n).unwrap());
        if !expected.contains(has) {
            differences.push(format!("{kernel}: {expected} lacks {has}"));
        }
        for (architecture, text) in lifted(kernel) {
            let found = explain(&text, kernel, entry, n).map(|found| address(&found));
            if found.as_ref() != Ok(&expected) {
                differences.push(format!("{kernel}, {architecture}: {found:?}, not {expected}"));
            }
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
fn an_index_of_8_bytes_is_whole_in_a_buffer_that_a_guard_page_has_shifted() {
    for (architecture, text) in lifted("gather") {
        let mut bench = Bench::load(&text, "gather").shaped(2, 8);
        let a = bench.memory.add_words([0].into_iter().chain([7, 9].repeat(8))) + 4;
        let b = bench.memory.add_words([0; 64]);
        bench.memory.shift = 4;
        let found = address(&bench.pass(&[a, b, 100]).first_in(1).unwrap());
        assert!(found.contains("4*[8*threadIdx + a:8]:8*n:4 + b:8,"), "{architecture}: {found}");
    }
}

#[test]
fn a_multiplier_of_33_bits_and_a_splice_read_as_the_source_does() {
    for (kernel, expected) in [
        ("by_seven", "/(blockDim*blockIdx + n:4 + threadIdx, 7)*4*n:4 + b:8"),
        ("spliced", "&(threadIdx, 3)*4 + 128*n:4 + b:8"),
    ] {
        for (architecture, text) in lifted(kernel) {
            let found = address(&explain(&text, kernel, 0, 100).unwrap());
            assert!(found.contains(expected), "{architecture}: {found}");
        }
    }
}

#[test]
fn a_guard_shows_however_it_was_compiled() {
    for (kernel, n, expected) in [
        ("wide_guard", 100, "i < n:8"),
        ("wide_guard", 1 << 40, "i < n:8"),
        ("joined_guards", 100, "i < n:8"),
        ("predicated", 100, "i < n:4"),
        ("grid_stride", 100, "i < n:8"),
    ] {
        for (form, text) in lifted(kernel).into_iter().chain([("PTX".into(), PTX.into())]) {
            let found = bounds(&explain(&text, kernel, 0, n).unwrap());
            assert!(found.iter().any(|it| it == expected), "{kernel}, {form}: {found:?}");
        }
    }
}

#[test]
fn what_is_not_lifted_is_named_where_it_matters() {
    let outcome = |body: &str| {
        let text =
            format!("// Lifted by cufault from sm_90 machine code.\n{}", Bench::text("", body));
        match explain(&text, "k", 0, 0) {
            Ok(found) => format!("thread {}", found.thread.x),
            Err(why) => format!("{why:?}"),
        }
    };
    let store = "mad.wide.u32 %d1, %r1, 4, %b; st.u32 [%d1+256], 0;";
    assert_eq!(outcome(&format!("unlifted.HMMA %r2; {store}")), "thread 0");
    for (body, what, opcode) in [
        ("unlifted.HMMA %r1;", "the address", "`HMMA`"),
        ("unlifted.FCHK %p1; @%p1 exit;", "the way on", "`FCHK`"),
        ("unlifted.stop.UTMALDG;", "the way on", "`UTMALDG`"),
    ] {
        let said = outcome(&format!("{body} {store}"));
        assert!(said.contains(what) && said.contains(opcode), "{said}");
    }
}

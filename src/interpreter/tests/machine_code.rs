//! What lifted machine code computes: single instructions, and whole kernels against their own PTX.

use std::fs;

use super::*;
use crate::code::sass::{Disassembly, Relocation, lift};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/sass");

/// A kernel for sm_90 that runs `code` from offset 0, and then stores R0 and R1 through its first
/// parameter. A `char` and a `short` follow that one.
fn kernel(code: &str) -> Disassembly {
    let code = format!("{code}; LDC.64 R30, c[0x0][0x210]; STG.E.64 desc[UR4][R30.64], R0; EXIT");
    let line = |(number, text)| format!("/*{:04x}*/ {text} ;\n", 16 * number);
    Disassembly {
        symbol: "k".to_owned(),
        architecture: 90,
        text: code.split(';').enumerate().map(line).collect(),
        parameter_base: 0x210,
        parameters: vec![(0, 8), (8, 1), (10, 2)],
        shared_size: 1024 + 16,
        frame_size: 16,
        ..Default::default()
    }
}

fn outcome(kernel: &Disassembly, dynamic_shared: u32) -> Result<u64, Stop> {
    let mut bench = Bench::load(&lift(kernel).unwrap(), "k");
    let out = bench.memory.add_words([0; 2]);
    bench.shape.shared = dynamic_shared;
    bench.pass(&[out, 0x81, 0xbeef]).run()?;
    let words = bench.memory.words(out);
    Ok(u64::from(words[0]) | u64::from(words[1]) << 32)
}

/// Each row starts with -2 in R2, 5 in R3, 3 in R4 and -1 in R5, and its own code at 0x40.
fn check(rows: &[(&str, u64)]) {
    for &(code, expected) in rows {
        let start = "MOV R2, 0xfffffffe; MOV R3, 0x5; MOV R4, 0x3; MOV R5, 0xffffffff";
        let found = outcome(&kernel(&format!("{start}; {code}")), 0);
        assert!(found == Ok(expected), "{code} gave {found:x?}, not {expected:#x}");
    }
}

fn lifted(code: &str) -> String {
    lift(&kernel(code)).unwrap()
}

#[test]
fn sums_carry() {
    check(&[
        ("IADD3 R0, PT, PT, -R4, R3.reuse, -0x1", 1),
        ("IADD3 R0, P0, R2, R4, RZ; IADD3.X R1, R3, RZ, RZ, P0, !PT", 0x6_0000_0001),
        ("IADD3 R0, P0, R4, -R2, RZ; IMAD.X R1, R5, 0x1, ~R3, P0", 0xffff_fff9_0000_0005),
        ("IADD3 R0, P0, RZ, -RZ, RZ; IADD3.X R1, RZ, ~RZ, RZ, P0, !PT", 0),
        ("IADD3 R0, P0, P1, R2, R5, R5; IADD3.X R1, RZ, RZ, RZ, P0, P1", 0x2_ffff_fffc),
        ("LEA R0, P0, R2, R5, 0x4; LEA.HI.X R1, R2, R4, R3, 0x4, P0", 0x63_ffff_ffdf),
        ("LEA R0, P0, R2, R4, 0x2; LEA.HI.X.SX32 R1, R2, R3, 0x2, P0", 0x4_ffff_fffb),
        ("LEA.HI R0, R2, R3, RZ, 0x1", 6),
        ("IADD.64 R0, R2, -R4", 0x6_ffff_fffb),
        ("IADD.64 RZ, P0, R2, R4; IADD.64.X R0, RZ, 0x7, P0", 8),
    ]);
}

#[test]
fn halves_are_paired_only_where_that_is_sure() {
    check(&[
        // The low half's operand is overwritten in between.
        ("IADD3 R2, P0, R2, R4, RZ; MOV R4, RZ; IMAD.X R0, RZ, RZ, R3, P0", 6),
        (
            "LEA R1, P0, R2, R5, 0x1; MOV R2, RZ; LEA.HI.X R0, R2, RZ, RZ, 0x1, P0",
            0xffff_fffb_0000_0001,
        ),
        // The carry is set by something else, or may be.
        (
            "IADD3 R1, P0, R2, 0x2, RZ; ISETP.EQ.AND P0, PT, R2, R3, PT; IMAD.X R0, RZ, RZ, R3, P0",
            5,
        ),
        ("@P1 IADD3 RZ, P0, R2, R4, RZ; IMAD.X R0, RZ, RZ, R3, P0", 5),
        ("BRA 0x60; IADD3 RZ, P0, R2, R4, RZ; IMAD.X R0, RZ, RZ, R3, P0", 5),
        // One predicate holds only one of two carries.
        ("IADD3 RZ, P0, R2, R5, R5; IMAD.X R0, RZ, RZ, RZ, P0", 1),
        (
            "ISETP.LT.U32.AND P0, PT, R4, R2, PT; ISETP.GT.AND.EX P0, PT, R3, R3, PT, P0; \
             SEL R0, R3, R4, P0",
            5,
        ),
    ]);
    let compared =
        lifted("ISETP.GE.U32.AND P0, PT, R2, R4, PT; ISETP.GE.AND.EX P0, PT, R3, R5, PT, P0");
    assert!(compared.contains("setp.ge.s64 %p0, "), "{compared}");
    let added = lifted("IADD3 R0, P0, R2, R4, RZ; IADD3.X R1, R3, R5, RZ, P0, !PT");
    assert!(added.contains("add.s32 %r0, %r2, %r4;") && added.contains("add.s64"), "{added}");
}

#[test]
fn products() {
    check(&[
        ("IMAD R0, R3, R4, -R2", 17),
        ("IMAD.WIDE R0, R2, 0x4, R2", 0x5_ffff_fff6),
        ("IMAD.WIDE.U32 R0, R2, 0x4, RZ", 0x3_ffff_fff8),
        ("IMAD.HI.U32 R0, P0, R2, R3, R4; SEL R1, R3, RZ, P0", 0x5_0000_0003),
        ("MOV R2, RZ; IMAD.HI R0, R5, R4, R2", 4),
        ("IDP.4A.S8.U8 R0, R2, R4, R3", 0xffff_ffff),
    ]);
}

#[test]
fn bits_and_predicates() {
    check(&[
        ("SHF.L.U64.HI R0, R2, 0x24, R3", 0xffff_ffe0),
        ("SHF.R.W.U32 R0, R4, 0x21, R3", 0x8000_0001),
        ("SHF.R.S32.HI R0, RZ, 0x1f, R2", 0xffff_ffff),
        ("PRMT R0, R2, 0x7770, RZ; PRMT R1, R2, 0x6540, R3", 0x5fe_0000_00fe),
        ("SGXT R0, R3, 0x3; BMSK R1, R4, R3", 0xf8_ffff_fffd),
        ("FLO.U32 R0, R3; POPC R1, ~R2", 0x1_0000_0002),
        ("VIMNMX R0, R2, R3, PT; IMNMX.U32 R1, R2, R3, PT", 0x5_ffff_fffe),
        ("VIADDMNMX R0, R2, R3, 0x2, !PT", 3),
        ("HFMA2.MMA R0, -RZ, RZ, -1.875, 2.384185791015625e-07", 0xbf80_0004),
        ("R2P PR, R3, 0x7; P2R.B1 R0, PR, R4, 0x6", 0x403),
        ("@!P0 ISETP.LT.AND P0, P1, R3, R4, PT; @!P0 P2R R0, PR, RZ, 0x3", 2),
        ("@!P0 ISETP.GT.AND P0, P1, R3, R4, PT; P2R R0, PR, RZ, 0x3", 1),
        ("LOP3.LUT P0, RZ, R3, 0x4, RZ, 0xc0, !PT; SEL R0, R3, R4, !P0", 3),
    ]);
}

#[test]
fn every_truth_table() {
    for table in 0..=255u64 {
        let words = format!(
            "MOV R2, 0xf0; MOV R3, 0xcc; LOP3.LUT R0, R2, R3, 0xaa, {table:#x}, !PT; \
             LOP3.LUT R0, R0, 0xff, RZ, 0xc0, !PT"
        );
        let rows = (0..8).map(|row| {
            format!(
                "; MOV R2, {row:#x}; R2P PR, R2, 0x7; PLOP3.LUT P0, PT, P2, P1, P0, {table:#x}, 0x0; \
                 @P0 VIADD R1, R1, {:#x}",
                1 << row
            )
        });
        let code = words + &rows.collect::<String>();
        assert_eq!(outcome(&kernel(&code), 0), Ok(table << 32 | table));
    }
}

#[test]
fn statements_are_the_plainest_that_are_exact() {
    for (code, statement) in [
        ("IMAD.MOV.U32 R0, RZ, RZ, R7", "mov.b32 %r0, %r7"),
        ("IMAD.MOV R0, RZ, RZ, -R7", "neg.s32 %r0, %r7"),
        ("IMAD.SHL.U32 R0, R7, 0x8, RZ", "shl.b32 %r0, %r7, 3"),
        ("@!P1 IADD3 R0, -R2, R3, RZ", "@!%p1 sub.s32 %r0, %r3, %r2"),
        ("ULOP3.LUT UR4, UR5, 0x1c, URZ, 0xc0, !UPT", "and.b32 %ur4, %ur5, 28"),
        ("LOP3.LUT R0, RZ, R2, RZ, 0x33, !PT", "not.b32 %r0, %r2"),
        ("SHF.R.U32.HI R0, RZ, 0x5, R2", "shr.u32 %r0, %r2, 5"),
        ("ISETP.GE.U32.AND P0, PT, R2, 0x9, PT", "setp.ge.u32 %p0, %r2, 9"),
        ("LDC R0, c[0x0][RZ]", "mov.u32 %r0, %ntid.x"),
    ] {
        let text = lifted(code);
        assert!(text.contains(&format!("// @0x0000 {code}\n    {statement};\n// @")), "{text}");
    }
}

#[test]
fn memory_and_parameters() {
    check(&[
        ("LDC R0, c[0x0][0x218]; LDC.S8 R1, c[0x0][0x218]", 0xffff_ff81_beef_0081),
        ("STS.64 [0x408], R2; MOV R6, 0xffffffff; LDS.S16 R0, [R6.X4+0x40c]", 0xffff_fffe),
        ("LDC R1, c[0x0][0x28]; STL.64 [R1+-0x8], R2; LDL.64 R0, [R1+-0x8]", 0x5_ffff_fffe),
        ("STS [0x404], R3; MOV R6, 0x404; S2R R7, SR_SWINHI; LD.E R0, desc[UR4][R6.64]", 5),
    ]);
}

#[test]
fn shared_memory_and_the_stack_have_ends() {
    let fault = Err(Stop::Fault(CuResult::ILLEGAL_ADDRESS));
    let past_static = kernel("MOV R2, 0x410; STS [R2], RZ");
    assert_eq!((outcome(&past_static, 0), outcome(&past_static, 4)), (fault.clone(), Ok(0)));
    assert_eq!(outcome(&kernel("LDS R0, [0x3fc]"), 0), fault);
    let endless = "LDC R1, c[0x0][0x28]; MOV R20, 0x30; CALL.REL.NOINC 0x30; \
                   VIADD R1, R1, 0xfffffff8; STL [R1], R20; MOV R20, 0x70; CALL.REL.NOINC 0x30";
    assert_eq!(outcome(&kernel(endless), 0), fault);
}

#[test]
fn calls_return_to_their_callers() {
    check(&[(
        "MOV R6, 0x60; CALL.REL.NOINC 0x90; MOV R6, 0x80; CALL.REL.NOINC 0x90; BRA 0xb0; \
         VIADD R0, R0, 0x7; RET.REL.NODEC R6 0x0",
        14,
    )]);
    // Each kernel has a copy of every virtual function, whether it calls it or not.
    assert!(!lifted("EXIT; RET.REL.NODEC R20 0x0").contains("unlifted"));
    let through = |pointer: u32| {
        let code = format!(
            "MOV R2, {pointer:#x}; MOV R20, 0x30; CALL.REL.NOINC R2 0x0; BRA 0x60; MOV R0, 0x9; \
             RET.REL.NODEC R20 0x0"
        );
        outcome(&Disassembly { functions: [(0x40, "f".to_owned())].into(), ..kernel(&code) }, 0)
    };
    assert_eq!((through(0x40), through(0x7000)), (Ok(9), Err(Stop::Fault(CuResult::INVALID_PC))));
}

#[test]
fn the_drivers_functions_are_called() {
    let code = "MOV R2, 0x8; LDC.64 R2, c[0x4][R2]; LEPC R20, 0x40; CALL.ABS.NOINC R2";
    for (name, call) in [("malloc", "call (__result), malloc, ("), ("other", "unlifted.stop.CALL")]
    {
        let addresses = [(8, Relocation::Function(name.to_owned()))].into();
        let text = lift(&Disassembly { addresses, ..kernel(code) }).unwrap();
        assert!(text.contains(call), "{text}");
    }
}

#[test]
fn what_is_not_known_is_marked() {
    for (code, marked) in [
        ("@P1 IMAD.NEW R4, R2, R3, RZ", "IMAD.NEW\n    @%p1 unlifted.IMAD %r4;\n//"),
        (
            "IADD3 R4, P2, |R2|, R3, RZ",
            "IADD3\n    unlifted.IADD3 %r4;\n    unlifted.IADD3 %p2;\n//",
        ),
        ("LDC.64 R4, c[0x0][0x100]", "LDC.64\n    unlifted.LDC %r4;\n    unlifted.LDC %r5;\n//"),
        ("STG.E.NEW [R2.64], R4", "STG.E.NEW\n    unlifted.stop.STG;\n//"),
        ("BRA 0x7000", "BRA\n    unlifted.stop.BRA;\n//"),
        ("MOV R4, c[0x0][", "MOV\n    unlifted.stop.MOV;\n//"),
        ("S2R R4, SR_CgaCtaId; STS [0x400], R4", "S2R\n    unlifted.S2R %r4;\n//"),
    ] {
        let text = lifted(code);
        assert!(text.contains(&format!("// unlifted: {marked}")), "{text}");
    }
}

#[test]
fn impossible_kernels_are_refused() {
    for (kernel, reason) in [
        (Disassembly { text: "no code".to_owned(), ..kernel("NOP") }, "no instructions"),
        (Disassembly { architecture: 70, ..kernel("NOP") }, "sm_70"),
        (Disassembly { symbol: "a b".to_owned(), ..kernel("NOP") }, "name of a kernel"),
        (Disassembly { parameters: vec![(0, 8), (4, 4)], ..kernel("NOP") }, "parameters"),
    ] {
        assert!(lift(&kernel).unwrap_err().to_string().contains(reason), "{reason}");
    }
}

/// Runs one of kernels.cu on words of every size and sign.
fn outputs(text: &str, kernel: &str, bias: u16) -> Result<Vec<u32>, Stop> {
    let mut bench = Bench::load(text, kernel).shaped(2, 32);
    let tables = [("weights", [3u32, 5, 7, 11]), ("biases", [100, 200, 300, 400])];
    for (name, words) in tables.into_iter().chain([("totals", [1, 2, 3, 4])]) {
        if let Some(&address) = bench.variables.get(name) {
            bench.memory.write(address, words.map(u32::to_le_bytes).as_flattened()).unwrap();
        }
    }
    let word = |n: u64| n.wrapping_mul(0x9e37_79b9_7f4a_7c15) as i64 >> (n * 7 % 64);
    let inputs = bench.memory.add((0..3 * 64).map(word).flat_map(i64::to_le_bytes).collect());
    let out = bench.memory.add_words([0; 64 * 64]);
    bench.shape.shared = 128;
    bench.pass(&[inputs, out, bias.into()]);
    bench.params.iter_mut().skip(20).zip(0xf0..=0xff).for_each(|(byte, value)| *byte = value);
    bench.run().map(|()| bench.memory.words(out))
}

#[test]
fn compiled_kernels_do_as_their_ptx_does() {
    let own = fs::read_to_string(format!("{FIXTURES}/kernels.ptx")).unwrap();
    for architecture in [75, 90, 120] {
        let stored =
            fs::read_to_string(format!("{FIXTURES}/sm_{architecture}.disassembly")).unwrap();
        assert_eq!(stored.lines().count(), 3);
        for line in stored.lines() {
            let kernel: Disassembly = serde_json::from_str(line).unwrap();
            let (text, name) = (lift(&kernel).unwrap(), &kernel.symbol);
            assert!(!text.contains("unlifted") && text.contains("kernels.cu\""), "{text}");
            let expected = outputs(&own, name, 5).unwrap();
            assert!(outputs(&text, name, 5) == Ok(expected), "{name} for sm_{architecture}");
            if name == "choices" {
                assert_eq!(outputs(&text, name, 77), Err(Stop::Fault(CuResult::ASSERT)));
            }
        }
    }
}

//! What threads do together: warp operations, atomics, copies and matrices.

use super::*;

/// What a row's code leaves in R0, by lane.
type Expected = fn(u32) -> u32;

/// Each row runs in one warp, with the lane in R2 and its own code at 0x10.
fn check_lanes(rows: &[(&str, Expected)]) {
    for (code, expected) in rows {
        let text = format!(
            "S2R R2, SR_LANEID; {code}; LDC.64 R30, c[0x0][0x210]; IMAD.WIDE R30, R2, 0x4, R30; \
             STG.E desc[UR4][R30.64], R0; EXIT"
        );
        let kernel = Disassembly { shared_size: 1024 + 128, ..kernel(&text) };
        let mut bench = Bench::load(&lift(&kernel).unwrap(), "k").shaped(1, 32);
        let out = bench.memory.add_words([0; 32]);
        assert_eq!(bench.pass(&[out]).run(), Ok(()), "{code}");
        assert_eq!(bench.memory.words(out), (0..32).map(expected).collect::<Vec<_>>(), "{code}");
    }
}

#[test]
fn lanes_exchange_values() {
    check_lanes(&[
        ("SHFL.BFLY PT, R0, R2, 0x5, 0x1f", |lane| lane ^ 5),
        ("SHFL.UP P0, R0, R2, 0x2, RZ; @!P0 MOV R0, 0x63", |lane| {
            lane.checked_sub(2).unwrap_or(99)
        }),
        ("SHFL.IDX PT, R0, R2, 0x1, 0x181f", |lane| lane & 24 | 1),
        ("ISETP.LT.AND P0, PT, R2, 0x4, PT; VOTE.ANY R0, PT, !P0", |_| !0xf),
        ("ISETP.LT.AND P0, PT, R2, 0x4, PT; VOTEU.ALL UP0, P0; @!UP0 MOV R0, 0x1", |_| 1),
        ("LOP3.LUT R3, R2, 0x1, RZ, 0xc0, !PT; MATCH.ANY R0, R3", |lane| 0x5555_5555 << (lane & 1)),
        ("MATCH.ALL.U64 P0, R3, R4; SEL R0, R3, RZ, P0", |_| u32::MAX),
        ("REDUX.SUM.S32 UR5, R2; MOV R0, UR5", |_| 496),
        ("ELECT P0, URZ, PT; SEL R0, RZ, 0x1, !P0", |lane| (lane == 0).into()),
        ("STS [R2.X4+0x400], R2; SHF.L.U32 R3, R2, 0x4, RZ; LDSM.16.M88 R0, [R3+0x400]", |lane| {
            lane
        }),
    ]);
}

#[test]
fn only_the_lanes_that_are_there_take_part() {
    check_lanes(&[
        // The last lanes vote by themselves, and then join the others for a sum.
        (
            "ISETP.LT.AND P0, PT, R2, 0x1e, PT; @P0 BRA 0x40; VOTE.ANY R3, PT, PT; \
             REDUX.OR UR5, R3; MOV R0, UR5",
            |_| 0xc000_0000,
        ),
        (
            "LOP3.LUT R3, R2, 0x18, RZ, 0xc0, !PT; MOV R4, 0xff; SHF.L.U32 R3, R4, R3, RZ; \
             WARPSYNC.EXCLUSIVE R3; MOV R3, RZ; VOTE.ANY R0, PT, PT; BSYNC B0",
            |lane| 0xff << (lane & 24),
        ),
        // Each half of the warp has a mask of its own, which takes the slow path.
        (
            "ISETP.LT.AND P0, PT, R2, 0x10, PT; MOV R3, 0xffff; @!P0 MOV R3, 0xffff0000; \
             REDUX.OR UR5, R3; R2UR P1, URZ, R3; @!P1 BRA.DIV UR5, 0x90; VOTE.ANY R0, PT, PT; BRA 0xc0; \
             WARPSYNC.COLLECTIVE R3, 0xc0; VOTE.ANY R0, PT, PT; ENDCOLLECTIVE",
            |lane| 0xffff << (lane & 16),
        ),
    ]);
}

/// Each row starts with the pair in R2 in the output, which R8 points to, and in shared memory.
fn check_memory(rows: &[(&str, u64)]) {
    let start = "LDC.64 R8, c[0x0][0x210]; STG.E.64 [R8.64], R2; STS.64 [0x400], R2";
    rows.iter().for_each(|(code, expected)| check(&[(&format!("{start}; {code}"), *expected)]));
}

#[test]
fn atomics() {
    check_memory(&[
        (
            "ATOMG.E.ADD.STRONG.GPU PT, R0, desc[UR4][R8.64+0x4], R4; LDG.E R1, [R8.64+0x4]",
            0x8_0000_0005,
        ),
        (
            "REDG.E.MIN.S64.STRONG.SM [R8.64], R4; MEMBAR.SC.GPU; ERRBAR; CCTL.IVALL; LDG.E.64 R0, [R8.64]",
            0xffff_ffff_0000_0003,
        ),
        (
            "ATOM.E.CAS.64.STRONG.SYS P0, RZ, [R8], R2, R4; @P0 LDG.E.64 R0, [R8.64]",
            0xffff_ffff_0000_0003,
        ),
        ("RED.E.ADD.F16x2.RN.STRONG.GPU [R8.64+0x4], R4; LDG.E R0, [R8.64+0x4]", 8),
        (
            "ATOMS.MAX R0, [0x400], R4; ATOMS.POPC.INC.32 RZ, [0x404]; LDS R1, [0x404]",
            0x6_ffff_fffe,
        ),
        ("ATOMS.CAST.SPIN R0, [0x404], R3, R4; ATOMS.CAST.SPIN R1, [0x404], R3, R4", 1),
    ]);
    for code in ["ATOMG.E.ADD.F32.RN.STRONG.GPU PT, R0, [R8.64], R4", "RED.E.SAFEADD [R8.64], R4"] {
        assert!(lifted(code).contains("unlifted.stop."), "{code}");
    }
}

#[test]
fn copies_fill_with_zeros() {
    let copied = |copy: &str| format!("{copy}; LDGDEPBAR; DEPBAR.LE SB0, 0x0; LDS.64 R0, [0x400]");
    check_memory(&[
        (&copied("LDGSTS.E [0x400], desc[UR4][R8.64+0x4]"), 0x5_0000_0005),
        (&copied("LDGSTS.E.64 [0x400], [R8.64+0x1000], P0"), 0),
        (&copied("LDGSTS.E.64.ZFILL [0x400], [R8.64+0x5]"), 0xff_fffe),
    ]);
}

#[test]
fn lanes_meet_again_before_a_shuffle_unless_one_can_break_out() {
    let code = "BSSY B0, 0x20; BSYNC B0; SHFL.BFLY PT, R0, R2, 0x1, 0x1f";
    let meeting = "bar.warp.sync %lanes_of_B0;";
    assert!(
        lifted(code).contains("activemask.b32 %lanes_of_B0;") && lifted(code).contains(meeting)
    );
    assert!(!lifted(&format!("{code}; BREAK B0")).contains(meeting));
    assert!(!lifted("BSSY B0, 0x20; BSYNC B0").contains(meeting));
}

#[test]
fn a_matrix_is_transposed_across_the_warp() {
    let text = lifted("MOVM.16.MT88 R4, R8");
    assert!(text.contains("movmatrix.sync.aligned.m8n8.trans.b16 %r4, %r8;"), "{text}");
}

#[test]
fn a_product_of_matrices_names_all_its_registers() {
    let text = lifted("HMMA.16816.F32.BF16 R4, R8, R12, R4");
    let product = "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%r4, %r5, %r6, %r7}, \
                   {%r8, %r9, %r10, %r11}, {%r12, %r13}, {%r4, %r5, %r6, %r7};";
    assert!(text.contains(product), "{text}");
}

#[test]
fn parameters_are_reached_by_pointer_and_after_padding() {
    check(&[("LDC.64 R6, c[0x0][0x198]; LD.E.U16 R0, desc[UR4][R6.64+0xa]", 0xbeef)]);
    let text =
        lift(&Disassembly { parameters: vec![(0, 8), (112, 5000)], ..kernel("NOP") }).unwrap();
    let signature = Program::parse(&text).unwrap().ptx().signature("k").unwrap();
    let places: Vec<_> = signature.params.iter().map(|it| (it.offset, it.size)).collect();
    assert_eq!(places, [(0, 8), (8, 104), (112, 5000)]);
    assert!(text.contains(".version 8.1"), "{text}");
}

//! Floats of every width, and conversions.

use super::*;

fn singles(first: f32, second: f32) -> u64 {
    u64::from(first.to_bits()) | u64::from(second.to_bits()) << 32
}

/// Each row starts with 1.5 in R6, -4 in R7, the double 3 in R8, and the halves 1 and -2 in R10.
fn check_floats(rows: &[(&str, u64)]) {
    let start = "MOV R6, 0x3fc00000; MOV R7, 0xc0800000; MOV R9, 0x40080000; MOV R10, 0xc0003c00";
    rows.iter().for_each(|(code, expected)| check(&[(&format!("{start}; {code}"), *expected)]));
}

#[test]
fn arithmetic_rounds_and_flushes() {
    check_floats(&[
        ("FADD R0, -R6, |R7|; FMUL R1, R6, -0.5", singles(2.5, -0.75)),
        ("FFMA R0, R6, R7, -|R7|; FFMA.SAT R1, R6, R6, -RZ", singles(-10.0, 1.0)),
        ("FADD.RP R0, R6, R3; FADD.RM R1, R6, -R3", 0x3fbf_ffff_3fc0_0001),
        ("FADD R0, R3, R4; FADD.FTZ R1, R3, R4", 8),
        ("FMUL.D2 R0, R6, R7; FMUL.M4 R1, R6, R6", singles(-3.0, 9.0)),
        ("UMOV UR5, 0x3fc00000; UFADD UR6, UR5, UR5; MOV R0, UR6", singles(3.0, 0.0)),
        ("FMNMX R0, R6, R7, PT; FMNMX R1, R6, R5, !PT", singles(-4.0, 1.5)),
        ("FMNMX.NAN R0, R6, R5, PT; FMNMX3 R1, R7, 2, R6, !PT", 0x4000_0000_7fff_ffff),
        ("DADD R0, -R8, 0.25", (-2.75f64).to_bits()),
        ("DFMA R0, R8, -|R8|, R8", (-6f64).to_bits()),
        ("DMUL.RP R0, R8, R2", 0x11_ffff_fffa),
    ]);
}

#[test]
fn comparisons_and_selections() {
    check_floats(&[
        (
            "FSETP.GT.AND P0, P1, R6, R5, PT; FSETP.GTU.AND P2, PT, R6, R5, PT; P2R R0, PR, RZ, 0x7",
            6,
        ),
        (
            "FSETP.LT.OR P0, P1, |R7|, +INF , !PT; DSETP.NEU.XOR P2, PT, R8, 3, P0; P2R R0, PR, RZ, 0x7",
            5,
        ),
        ("FSETP.EQ.FTZ.AND P0, PT, R3, RZ, PT; FSET.BF.GE.AND R0, R6, R7, P0", singles(1.0, 0.0)),
        (
            "DSETP.MAX.AND P0, P1, R8, RZ, PT; DSETP.MIN.AND P2, P3, R8, R4, PT; P2R R0, PR, RZ, 0xf",
            5,
        ),
        ("DSETP.MIN.AND P0, P1, R4, R4, PT; P2R R0, PR, RZ, 0x2", 2),
        ("FSEL R0, -R5, RZ, PT; FSEL R1, R6, |R2|, P0", 0x7fff_fffe_7fff_ffff),
        ("FCHK P0, R6, R7; FCHK P1, R6, R3; FCHK P2, R5, R6; P2R R0, PR, RZ, 0x7", 6),
    ]);
}

#[test]
fn a_nan_has_the_payload_that_the_cubin_gave_it() {
    let mut kernel = kernel("FSEL R0, RZ, -QNAN , P0; HFMA2.MMA R1, -RZ, RZ, 0, +QNAN");
    assert_eq!(lift(&kernel).unwrap().matches("// unlifted").count(), 2);
    kernel.nans = [(0, 0xfff0_0000), (0x10, 0x7fff)].into();
    assert_eq!(outcome(&kernel, 0), Ok(0x7fff_fff0_0000));
}

#[test]
fn special_functions() {
    check_floats(&[
        ("MUFU.RCP R0, R7; MUFU.RSQ R1, -R7", singles(-0.25, 0.5)),
        ("MUFU.EX2 R0, R7; MUFU.LG2 R1, |R7|", singles(0.0625, 2.0)),
        ("MUFU.SIN R0, 0.25; MUFU.COS R1, 0.5", singles(1.0, -1.0)),
        ("MUFU.RCP64H R0, R9; MUFU.RSQ64H R1, 4", 0x3fe0_0000_3fd5_5555),
        ("MUFU.EX2.F16 R0, R10.H1", 0x3400),
    ]);
}

#[test]
fn division_by_a_variable_is_exact() {
    let edges = [1, 2, 3, 7, 0xffff, 0x100_0001, 0x7fff_ffff, 0x8000_0001, 0xffff_fffe, u32::MAX];
    for (n, d) in edges.into_iter().flat_map(|n| edges.map(|d| (n, d))) {
        let code = format!(
            "MOV R6, {n:#x}; MOV R7, {d:#x}; I2F.U32.RP R8, R7; MUFU.RCP R8, R8; \
             VIADD R8, R8, 0xffffffe; F2I.FTZ.U32.TRUNC.NTZ R11, R8; IMAD.MOV R9, RZ, RZ, -R11; \
             IMAD R9, R9, R7, RZ; IMAD.HI.U32 R11, R11, R9, R10; IMAD.HI.U32 R0, R11, R6, RZ; \
             IMAD.MOV R1, RZ, RZ, -R0; IMAD R1, R7, R1, R6; ISETP.GE.U32.AND P0, PT, R1, R7, PT; \
             @P0 IADD3 R1, R1, -R7, RZ; @P0 VIADD R0, R0, 0x1; ISETP.GE.U32.AND P0, PT, R1, R7, PT; \
             @P0 IADD3 R1, R1, -R7, RZ; @P0 VIADD R0, R0, 0x1"
        );
        check(&[(&code, u64::from(n / d) | u64::from(n % d) << 32)]);
    }
}

#[test]
fn pairs_of_halves() {
    check_floats(&[
        ("HADD2 R0, R10, 1, 2; HMUL2 R1, R10.H1_H1, -R10", 0xc400_4000_bc00_4200),
        (
            "HFMA2.MMA.RELU R0, R10, R10.H0_H0, -RZ; HADD2.SAT R1, |R10|, -RZ.H0_H0",
            0x3c00_3c00_0000_3c00,
        ),
        ("HFMA2.BF16_V2 R0, R6.H1_H1, 2, -2, R7", 0xbf80_c040),
        ("HADD2.F32 R0, -RZ, R10.H1_H1; HADD2.F32 R1, -R10.H0_H0, -RZ.H0_H0", singles(-2.0, -1.0)),
        ("HMNMX2 R0, R10, RZ, PT; HSET2.BF.GT.AND R1, R10, RZ, PT", 0x3c00_c000_0000),
        ("HSETP2.LT.AND P0, P1, R10, RZ, PT; HSET2.BF16_V2.NE.AND R0, R7, RZ, P1", 0xffff_0000),
        ("VIMNMX.S16x2 R0, R10, R3, PT; VIMNMX3.U16x2 R1, R10, R3, R6, !PT", 0xc000_3c00_c000_0005),
    ]);
}

#[test]
fn conversions() {
    check_floats(&[
        ("I2FP.F32.S32 R0, R2; I2F.U32.RZ R1, R5", singles(-2.0, 4_294_967_040.0)),
        ("I2F.S8 R0, R10.B1; I2F.S16 R1, R10.H1", singles(60.0, -16384.0)),
        ("I2F.F64.U64 R0, R2", (0x5_ffff_fffe_u64 as f64).to_bits()),
        ("I2F.F16 R0, R2; F2I.F16.TRUNC.NTZ R1, R10.H1", 0xffff_fffe_0000_c000),
        ("F2I.NTZ R0, R6; F2I.FLOOR.NTZ R1, -R6", 0xffff_fffe_0000_0002),
        ("F2I.U32.TRUNC.NTZ R0, R5; F2I.F64.CEIL R1, R4", 0x8000_0000_0000_0000),
        ("F2I.S64.TRUNC R0, R7", -4i64 as u64),
        ("FRND.TRUNC R0, -R6; F2F.F32.F64.RZ R1, -R8", singles(-1.0, -3.0)),
        ("F2F.F64.F32 R0, |R7|", 4f64.to_bits()),
        ("F2F.BF16.F32 R0, R6; F2FP.F16.F32.PACK_AB R1, R7, R6", 0xc400_3e00_0000_3fc0),
        (
            "F2FP.RELU.BF16.PACK_AB.RZ R0, R6, R7; F2FP.TF32.F32.PACK_B R1, R6",
            0x3fc0_0000_3fc0_0000,
        ),
        (
            "F2FP.SATFINITE.E4M3.F32.PACK_AB_MERGE_C R0, R7, R6, R3; F2FP.F16.E4M3.UNPACK_B R1, R0",
            0xc400_3e00_0005_c83c,
        ),
        ("I2I.U8.S32.SAT R0, R6; I2IP.S16.S32.SAT R1, R7, R3, RZ", 0x8000_0005_0000_00ff),
        ("F2IP.S8.F32.TRUNC.NTZ R0, R7, R6, R3", 0x5_fc01),
    ]);
}

#[test]
fn unfamiliar_forms_are_not_lifted() {
    for code in [
        "FMUL.FMZ R0, R2, R3",
        "FADD.RZ.RM R0, R2, R3",
        "DADD.FTZ R0, R2, R4",
        "FFMA R0, R2, R3",
        "FADD R0, R2.H1, R3",
        "FSETP.AND P0, PT, R2, R3, PT",
        "F2I.TRUNC R0, R2",
        "HADD2.MRG_H0 R0, R2, R3",
        "HADD2 R0, R2.H0_NH1, R3",
        "MUFU.NEW R0, R2",
    ] {
        assert!(lifted(code).contains("// unlifted: "), "{code}");
    }
}

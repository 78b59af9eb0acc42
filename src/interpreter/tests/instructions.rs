//! What single instructions compute. Each row leaves its result in `%r1`, or in `%d1`.

use super::Bench;

fn check(rows: &[(&str, u64)]) {
    for &(code, expected) in rows {
        let store = if code.contains("%d1") { "u64 [%a], %d1" } else { "u32 [%a], %r1" };
        let mut bench = Bench::new("", &format!("{code}; st.global.{store};"));
        let out = bench.memory.add_words([0; 2]);
        assert_eq!(bench.pass(&[out]).run(), Ok(()), "{code}");
        let words = bench.memory.words(out);
        let found = u64::from(words[0]) | u64::from(words[1]) << 32;
        assert!(found == expected, "{code} gave {found:#x}, not {expected:#x}");
    }
}

#[test]
fn integers() {
    check(&[
        ("add.sat.s32 %r1, 0x7fffffff, 5", 0x7fff_ffff),
        ("mul.hi.s32 %r1, -2, 0x40000000", 0xffff_ffff),
        ("mul.hi.u64 %d1, -1, -1", u64::MAX - 1),
        ("mad.wide.s32 %d1, -2, 3, 0x100000000", 0xffff_fffa),
        ("mul24.lo.s32 %r1, 0xffffff, 2", 0xffff_fffe),
        ("div.s32 %r1, -7, 2", 0xffff_fffd),
        ("rem.u32 %r1, -7, 10", 9),
        ("min.s16x2 %r1, 0x0001ffff, 0xfffe0002", 0xfffe_ffff),
        ("add.cc.u32 %r2, -1, 1; addc.u32 %r1, 2, 3", 6),
        ("sub.cc.u32 %r2, 0, 1; subc.u32 %r1, 5, 3", 1),
        ("dp4a.s32.u32 %r1, 0xff020304, 0xff010101, 1000", 754),
    ]);
}

#[test]
fn bits() {
    check(&[
        ("shl.b32 %r1, 1, 32", 0),
        ("shr.s32 %r1, 0x80000000, 99", 0xffff_ffff),
        ("shf.l.wrap.b32 %r1, 0xabcd0000, 0x1234, 40", 0x0012_34ab),
        ("bfe.s32 %r1, 0xf00, 8, 4", 0xffff_ffff),
        ("bfi.b32 %r1, 0xab, 0x11111111, 12, 8", 0x111a_b111),
        ("prmt.b32 %r1, 0x83020100, 0x07060504, 0xb741", 0xff07_0401),
        ("lop3.b32 %r1, 0xf0, 0xcc, 0xaa, 0x68", 0x68),
        ("bfind.s32 %r1, -5", 2),
        ("clz.b64 %r1, 0x100", 55),
        ("brev.b32 %r1, 6", 0x6000_0000),
        ("mov.b32 {%h1, %h2}, 0x12345678; mov.b32 %r1, {%h2, %h1}", 0x5678_1234),
    ]);
}

#[test]
fn floats() {
    check(&[
        ("div.rn.f32 %r1, 1.0, 3.0", 0x3eaa_aaab),
        ("div.rz.f32 %r1, 1.0, 3.0", 0x3eaa_aaaa),
        ("div.rp.f64 %d1, 1.0, 3.0", 0x3fd5_5555_5555_5556),
        ("fma.rn.f32 %r1, 0f3F800001, 0f3F800001, 0fBF800002", 0x2880_0000),
        ("add.ftz.f32 %r1, 0f00000001, 0f00000001", 0),
        ("sqrt.rn.f32 %r1, -1.0", 0x7fff_ffff),
        ("max.f32 %r1, 0f7FC00000, 2.0", 0x4000_0000),
        ("min.f32 %r1, 0.0, -0.0", 0x8000_0000),
        ("mov.b32 %r2, 0x40003c00; fma.rn.f16x2 %r1, %r2, %r2, %r2", 0x4600_4000),
        ("mov.b32 %r2, 0xc0003f80; mul.bf16x2 %r1, %r2, %r2", 0x4080_3f80),
    ]);
}

#[test]
fn conversions() {
    check(&[
        ("cvt.rni.s32.f32 %r1, 2.5", 2),
        ("cvt.rmi.s32.f32 %r1, -2.5", 0xffff_fffd),
        ("cvt.rzi.u32.f32 %r1, -2.5", 0),
        ("cvt.rz.f32.u64 %r1, -1", 0x5f7f_ffff),
        ("cvt.s32.s8 %r1, 0x180", 0xffff_ff80),
        ("cvt.sat.u8.s32 %r1, 300", 255),
        ("cvt.pack.sat.s16.s32 %r1, 70000, -2", 0x7fff_fffe),
        ("cvt.pack.sat.u16.s32 %r1, -2, 70000", 0x0000_ffff),
        ("cvt.rn.f16x2.f32 %r1, 1.0, 65520.0", 0x3c00_7c00),
        ("cvt.rna.tf32.f32 %r1, 0f3F801000", 0x3f80_2000),
        ("cvt.rn.satfinite.e4m3x2.f32 %h1, 1000.0, -1.5; cvt.u32.u16 %r1, %h1", 0x7ebc),
        ("mov.b16 %h1, 0x7e01; cvt.rn.f16x2.e4m3x2 %r1, %h1", 0x5f00_1800),
    ]);
}

#[test]
fn comparisons() {
    check(&[
        ("setp.lt.u32 %p1, -1, 1; selp.u32 %r1, 1, 2, %p1", 2),
        ("setp.ltu.f32 %p1, 0f7FC00000, 1.0; selp.u32 %r1, 1, 2, %p1", 1),
        ("setp.gt.and.s32 %p1|%p2, -1, 1, !%p3; selp.u32 %r1, 1, 2, %p2", 1),
        ("set.ge.f32.s32 %r1, 1, 1", 0x3f80_0000),
        ("mov.b32 %r2, 0x40003c00; set.lt.u32.f16x2 %r1, %r3, %r2", 0xffff_ffff),
        ("slct.u32.s32 %r1, 1, 2, -1", 2),
    ]);
}

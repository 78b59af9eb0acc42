// Integer arithmetic, logic and bit fields.
#include "exercise.cuh"

#define R1(op) R(op " %0, %1", "r"(a))
#define R2(op) R(op " %0, %1, %2", "r"(a), "r"(b))
#define R3(op) R(op " %0, %1, %2, %3", "r"(a), "r"(b), "r"(c))
#define L2(op) L(op " %0, %1, %2", "l"(x), "l"(y))
#define OPERANDS                                                  \
    Results results(out);                                         \
    u32 a = word(in, 0), b = word(in, 1), c = word(in, 2);        \
    u64 x = wide(in, 3), y = wide(in, 4)

KERNEL(arithmetic) {
    OPERANDS;
    R2("add.s32") R2("sub.s32") R2("add.sat.s32") R2("sub.sat.s32") R1("neg.s32") R1("abs.s32")
    R2("mul.lo.s32") R2("mul.hi.s32") R2("mul.hi.u32") R3("mad.lo.s32") R3("mad.hi.s32")
    R2("mul24.lo.s32") R2("mul24.lo.u32") R2("mul24.hi.s32") R2("mul24.hi.u32") R3("mad24.lo.s32")
    R2("min.s32") R2("min.u32") R2("max.s32") R2("max.u32") R3("sad.s32") R3("sad.u32")
    R3("dp4a.s32.u32") R3("dp4a.u32.s32") R3("dp2a.lo.s32.s32") R3("dp2a.hi.u32.u32")
    L("mul.wide.s32 %0, %1, %2", "r"(a), "r"(b)) L("mad.wide.u32 %0, %1, %2, %3", "r"(a), "r"(b), "l"(x))
    L2("add.s64") L2("mul.lo.s64") L2("mul.hi.s64") L2("mul.hi.u64") L2("min.s64") L2("max.u64")
    H("mul.lo.s16 %0, %1, %2", "h"(u16(a)), "h"(u16(b))) H("max.s16 %0, %1, %2", "h"(u16(a)), "h"(u16(b)))
    R("mul.wide.s16 %0, %1, %2", "h"(u16(a)), "h"(u16(b)))
    R(".reg .b32 t; add.cc.u32 t, %1, %2; addc.cc.u32 t, %2, %3; addc.u32 %0, t, 0", "r"(a), "r"(b), "r"(c))
    R(".reg .b32 t; sub.cc.u32 t, %1, %2; subc.u32 %0, %3, t", "r"(a), "r"(b), "r"(c))
    R(".reg .b32 t; mad.lo.cc.u32 t, %1, %2, %3; madc.hi.u32 %0, %1, %2, t", "r"(a), "r"(b), "r"(c))
    results.put(u64(((unsigned __int128)x * y + x) >> 50));
    // Neither 0 nor -1, for which division is undefined.
    b = (b >> c % 32 | 2) & ~1u, y = (y >> c % 64 | 2) & ~1ull;
    R2("div.s32") R2("div.u32") R2("rem.u32") L2("div.s64") L2("rem.u64")
    results.put(int(a) % int(b)), results.put(int(a) / 7), results.put(a % 1000), results.put(x / 10);
}

KERNEL(bits) {
    OPERANDS;
    R2("and.b32") R2("or.b32") R2("xor.b32") R1("not.b32") R1("cnot.b32") R1("popc.b32") R1("clz.b32")
    R1("brev.b32") R1("bfind.u32") R1("bfind.s32") R1("bfind.shiftamt.s32") R3("prmt.b32")
    R3("prmt.b32.f4e") R3("prmt.b32.b4e") R3("prmt.b32.rc8") R3("prmt.b32.ecl") R3("prmt.b32.ecr")
    R3("prmt.b32.rc16") R("lop3.b32 %0, %1, %2, %3, 0xb6", "r"(a), "r"(b), "r"(c))
    R("popc.b64 %0, %1", "l"(x)) R("clz.b64 %0, %1", "l"(x)) R("bfind.s64 %0, %1", "l"(x))
    L("brev.b64 %0, %1", "l"(x))
    c %= 40;
    R3("shf.l.wrap.b32") R3("shf.l.clamp.b32") R3("shf.r.wrap.b32") R3("shf.r.clamp.b32")
    R("bfi.b32 %0, %1, %2, %3, %4", "r"(a), "r"(b), "r"(c), "r"(u32(y % 40)))
    b %= 72;
    R2("shl.b32") R2("shr.u32") R2("shr.s32") R3("bfe.u32") R3("bfe.s32") R2("szext.clamp.s32")
    R2("szext.wrap.u32") R("bmsk.clamp.b32 %0, %1, %2", "r"(b), "r"(c)) R("bmsk.wrap.b32 %0, %1, %2", "r"(b), "r"(c))
    R("fns.b32 %0, %1, %2, %3", "r"(a), "r"(b % 32), "r"(c % 9 - 4))
    L("shl.b64 %0, %1, %2", "l"(x), "r"(b)) L("shr.s64 %0, %1, %2", "l"(x), "r"(b))
    L("bfe.s64 %0, %1, %2, %3", "l"(x), "r"(b), "r"(c)) H("shr.s16 %0, %1, %2", "h"(u16(a)), "r"(c))
    results.put(__vadd4(a, u32(x))), results.put(__vmaxs2(a, u32(y)));
}

KERNEL(comparisons) {
    OPERANDS;
#define SETP(how) P("setp." how " p, %1, %2", "r"(a), "r"(b))
    SETP("eq.b32") SETP("ne.s32") SETP("lt.s32") SETP("le.u32") SETP("hi.u32") SETP("ge.s32")
    SETP("eq.f32") SETP("ne.f32") SETP("neu.f32") SETP("lt.f32") SETP("geu.f32") SETP("gt.ftz.f32")
    SETP("num.f32") SETP("nan.f32") P("setp.lt.s64 p, %1, %2", "l"(x), "l"(y))
    P("setp.leu.f64 p, %1, %2", "l"(x), "l"(y))
    P(".reg .pred q; setp.lt.s32 q, %3, 0; setp.gt.xor.u32 q|p, %1, %2, !q", "r"(a), "r"(b), "r"(c))
    R2("set.lt.u32.s32") R2("set.ge.f32.f32") R3("slct.b32.s32") R3("slct.b32.f32")
    R1("cvt.s32.s8") R1("cvt.u32.u16") R1("cvt.sat.u8.s32") R1("cvt.sat.s16.s32") R1("cvt.sat.s32.u32")
    L("cvt.s64.s32 %0, %1", "r"(a)) R("cvt.sat.u32.s64 %0, %1", "l"(x))
}

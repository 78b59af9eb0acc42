// Floating point in each width and rounding mode, and conversions.
#include "exercise.cuh"

#define F1(op) F(op " %0, %1", "f"(a))
#define F2(op) F(op " %0, %1, %2", "f"(a), "f"(b))
#define F3(op) F(op " %0, %1, %2, %3", "f"(a), "f"(b), "f"(c))
#define D1(op) D(op " %0, %1", "d"(x))
#define D2(op) D(op " %0, %1, %2", "d"(x), "d"(y))
#define D3(op) D(op " %0, %1, %2, %3", "d"(x), "d"(y), "d"(z))
#define MODES(form, op, type) form(op ".rn" type) form(op ".rz" type) form(op ".rm" type) form(op ".rp" type)
#define WHOLE(form, type) form("cvt.rni" type) form("cvt.rzi" type) form("cvt.rmi" type) form("cvt.rpi" type)

// Half the threads get exponents close together, so that sums have something to round.
__device__ float single(const u32* in, u32 k) {
    const u32 bits = word(in, k);
    return __uint_as_float(threadIdx.x % 2 ? bits : bits & 0x87ffffff | 0x40000000);
}

__device__ double twice(const u32* in, u32 k) { return single(in, k) * (1 + 0x1p-53 * word(in, k + 8)); }

KERNEL(singles) {
    Results results(out);
    const float a = single(in, 0), b = single(in, 1), c = single(in, 2);
    MODES(F2, "add", ".f32") MODES(F2, "sub", ".f32") MODES(F2, "mul", ".f32") MODES(F3, "fma", ".f32")
    MODES(F2, "div", ".f32") MODES(F1, "sqrt", ".f32") MODES(F1, "rcp", ".f32") WHOLE(F1, ".f32.f32")
    F2("add.rn.ftz.f32") F2("mul.rn.ftz.f32") F2("add.rn.sat.f32") F3("fma.rn.sat.f32") F1("abs.f32")
    F1("neg.f32") F2("min.f32") F2("max.f32") F2("copysign.f32") F1("cvt.sat.f32.f32")
    P("testp.finite.f32 p, %1", "f"(a)) P("testp.subnormal.f32 p, %1", "f"(a)) P("testp.normal.f32 p, %1", "f"(a))
}

KERNEL(doubles) {
    Results results(out);
    const double x = twice(in, 0), y = twice(in, 1), z = twice(in, 2);
    MODES(D2, "add", ".f64") MODES(D2, "mul", ".f64") MODES(D3, "fma", ".f64") MODES(D2, "div", ".f64")
    MODES(D1, "sqrt", ".f64") MODES(D1, "rcp", ".f64") WHOLE(D1, ".f64.f64")
    D1("abs.f64") D1("neg.f64") D2("min.f64") D2("max.f64")
}

KERNEL(conversions) {
    Results results(out);
    const float a = single(in, 0);
    const double x = twice(in, 1);
    const u32 i = word(in, 2);
    const u64 l = wide(in, 3);
#define TO_INT(op) R(op " %0, %1", "f"(a))
#define TO_HALF(op) H(op " %0, %1", "f"(a))
#define NARROW(op) F(op " %0, %1", "d"(x))
#define FROM_INT(op) F(op " %0, %1", "r"(i))
#define FROM_LONG(op) F(op " %0, %1", "l"(l))
#define LONG_TO_DOUBLE(op) D(op " %0, %1", "l"(l))
    WHOLE(TO_INT, ".s32.f32") WHOLE(TO_INT, ".u32.f32") MODES(TO_HALF, "cvt", ".f16.f32")
    MODES(NARROW, "cvt", ".f32.f64") MODES(FROM_INT, "cvt", ".f32.s32") MODES(FROM_LONG, "cvt", ".f32.u64")
    MODES(LONG_TO_DOUBLE, "cvt", ".f64.s64") TO_HALF("cvt.rzi.s16.f32")
    L("cvt.rzi.s64.f32 %0, %1", "f"(a)) L("cvt.rni.u64.f64 %0, %1", "d"(x)) R("cvt.rzi.s32.f64 %0, %1", "d"(x))
    D("cvt.f64.f32 %0, %1", "f"(a)) F("cvt.f32.f16 %0, %1", "h"(u16(i))) H("cvt.rn.f16.s32 %0, %1", "r"(i >> 14))
}

KERNEL(halves) {
    Results results(out);
    const u32 a = word(in, 0), b = word(in, 1), c = word(in, 2);
#define R2(op) R(op " %0, %1, %2", "r"(a), "r"(b))
    R2("add.rn.f16x2") R2("sub.rn.f16x2") R2("mul.rn.f16x2") R2("add.rn.sat.f16x2") R2("mul.rn.ftz.f16x2")
    R2("set.lt.f16x2.f16x2") R2("set.neu.u32.f16x2") R("fma.rn.f16x2 %0, %1, %2, %3", "r"(a), "r"(b), "r"(c))
    H("add.rn.f16 %0, %1, %2", "h"(u16(a)), "h"(u16(b))) P("setp.gt.f16 p, %1, %2", "h"(u16(a)), "h"(u16(b)))
    P(".reg .pred q; setp.le.f16x2 q|p, %1, %2", "r"(a), "r"(b))
}

KERNEL(approx_functions) {
    Results results(out);
    // From 1.25 to 1.5, where none of these is near a zero or a pole.
    const float a = __uint_as_float(word(in, 0) >> 11 | 0x3fa00000), b = a + 3;
    F1("ex2.approx.f32") F1("lg2.approx.f32") F1("sin.approx.f32") F1("rcp.approx.ftz.f32")
    F1("rsqrt.approx.f32") F1("sqrt.approx.f32") F2("div.approx.f32") F2("div.full.f32")
    F("cos.approx.f32 %0, %1", "f"(a - 1))
    results.put(expf(a)), results.put(logf(b)), results.put(powf(a, b)), results.put(tanhf(a));
    results.put(erff(a)), results.put(atan2f(a, b)), results.put(cbrtf(b)), results.put(sinf(a));
    results.put(float(exp(double(a)))), results.put(float(log(double(b)))), results.put(float(rsqrt(double(a))));
}

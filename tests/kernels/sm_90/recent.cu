// Instructions that need sm_80 to sm_90. Built with: nvcc -ptx -arch=sm_90 recent.cu
#include "../exercise.cuh"

#define R2(op) R(op " %0, %1, %2", "r"(a), "r"(b))
#define R3(op) R(op " %0, %1, %2, %3", "r"(a), "r"(b), "r"(c))

KERNEL(packed) {
    Results results(out);
    const u32 a = word(in, 0), b = word(in, 1), c = word(in, 2);
    R2("add.rn.bf16x2") R2("mul.rn.bf16x2") R3("fma.rn.bf16x2") R3("fma.rn.relu.f16x2") R2("min.f16x2")
    R2("max.NaN.bf16x2") R2("max.NaN.f32") R2("add.s16x2") R2("min.u16x2") R2("max.relu.s32")
    R2("cvt.rn.f16x2.f32") R2("cvt.rz.bf16x2.f32") R2("cvt.rn.relu.bf16x2.f32")
    H("cvt.rn.bf16.f32 %0, %1", "r"(a)) F("cvt.f32.bf16 %0, %1", "h"(u16(a))) R("cvt.rna.tf32.f32 %0, %1", "r"(a & ~0x800000u))
    const float small = int(a) / 0x1p22f, large = int(b) / 0x1p14f;
    H("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2", "f"(small), "f"(large))
    H("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2", "f"(small), "f"(large))
    R("cvt.rn.f16x2.e4m3x2 %0, %1", "h"(u16(c)))
#define REDUX(op) R("redux.sync." op " %0, %1, 0xffffffff", "r"(a))
    REDUX("add.u32") REDUX("min.s32") REDUX("max.u32") REDUX("xor.b32")
}

KERNEL(copies) {
    Results results(out);
    __shared__ uint4 rows[64];
    const u32 t = threadIdx.x, row = u32(__cvta_generic_to_shared(rows + t));
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2; cp.async.wait_all;"
                 :: "r"(row), "l"(__cvta_generic_to_global(in + 4 * t)), "r"(t % 5 * 4) : "memory");
    __syncthreads();
    uint4 four = rows[63 - t];
    results.put(four.x), results.put(four.y), results.put(four.z), results.put(four.w);
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(four.x), "=r"(four.y), "=r"(four.z), "=r"(four.w) : "r"(row) : "memory");
    results.put(four.x), results.put(four.y), results.put(four.z), results.put(four.w);
    __syncthreads();
    asm volatile("stmatrix.sync.aligned.m8n8.x2.shared.b16 [%0], {%1, %2};"
                 :: "r"(row), "r"(four.w), "r"(word(in, 1)) : "memory");
    __syncthreads();
    results.put(rows[t].x), results.put(rows[t].w);
}

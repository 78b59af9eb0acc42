// Memory in each space, calls, and threads working together.
#include "exercise.cuh"

__constant__ short table[8] = {3, -1, 4, -1, 5, -9, 2, 6};
__device__ u32 primes[4] = {2, 3, 5, 7};
__device__ u32* into_primes = primes + 1;

struct Mixed {
    char tag;
    double weight;
    short parts[3];
};

__device__ __noinline__ Mixed stir(Mixed value, u32 by) {
    value.parts[by % 3] += value.tag;
    value.weight = __dadd_rn(value.weight, by);
    return value;
}

__device__ __noinline__ u32 fibonacci(u32 n) { return n < 2 ? n : fibonacci(n - 1) + 3 * fibonacci(n - 2); }
__device__ __noinline__ u32 rotate(u32 n) { return n << 7 | n >> 25; }
__device__ __noinline__ u32 through(const u32* anywhere, u32 index) { return anywhere[index]; }
__device__ u32 (*const functions[2])(u32) = {fibonacci, rotate};

KERNEL(spaces) {
    Results results(out);
    __shared__ u32 staged[64];
    const u32 t = threadIdx.x, a = word(in, 0);
    u32 own[8];
    for (u32 k = 0; k < 8; k++) own[k] = word(in, k);
    staged[t] = a;
    __syncthreads();
    results.put(staged[63 - t]), results.put(own[a % 8]), results.put(int(table[a % 8]));
    results.put(through(staged, a % 64)), results.put(through(own, a % 8)), results.put(through(in, a % 4096));
    results.put(into_primes[a % 3]);
    const uint4 four = reinterpret_cast<const uint4*>(in)[t];
    const char4 bytes = reinterpret_cast<const char4*>(in)[t];
    results.put(four.x ^ four.y + four.z ^ four.w), results.put(bytes.x * bytes.w + bytes.z);
    results.put(int(__ldg(reinterpret_cast<const short*>(in) + t)));
    results.put(__ldcg(reinterpret_cast<const u64*>(in) + t));
}

KERNEL(calls) {
    Results results(out);
    const u32 a = word(in, 0), b = word(in, 1);
    const Mixed mixed = stir({char(a), 0.5, {short(b), 2, short(a >> 9)}}, b);
    results.put(mixed.weight), results.put(mixed.parts[0] + 5 * mixed.parts[1] + 7 * mixed.parts[2]);
    results.put(fibonacci(a % 8)), results.put(functions[b % 2](a % 8));
    u32 steps = 0;
    for (u32 n = a % 200 + 1; n != 1; n = n % 2 ? 3 * n + 1 : n / 2) steps++;
    results.put(steps);
}

KERNEL(warps) {
    Results results(out);
    const u32 a = word(in, 0), b = word(in, 1), all = ~0u;
    results.put(__shfl_sync(all, a, b)), results.put(__shfl_sync(all, a, b, 8));
    results.put(__shfl_up_sync(all, a, 3)), results.put(__shfl_up_sync(all, a, 5, 16));
    results.put(__shfl_down_sync(all, a, 7)), results.put(__shfl_down_sync(all, a, 1, 4));
    results.put(__shfl_xor_sync(all, wide(in, 2), 21)), results.put(__shfl_xor_sync(all, a, 9, 8));
    results.put(__ballot_sync(all, a & 4)), results.put(__all_sync(all, a != 1)), results.put(__any_sync(all, a == 1));
    results.put(__uni_sync(all, threadIdx.x < 40)), results.put(__match_any_sync(all, a % 5));
    int same;
    results.put(__match_all_sync(all, threadIdx.x / 40, &same)), results.put(same);
    const u32 odd = __ballot_sync(all, a & 1);
    results.put(a & 1 ? __shfl_sync(odd, b, __ffs(odd) - 1) : __ballot_sync(~odd, b & 1));
    results.put(__syncthreads_count(a & 2)), results.put(__syncthreads_and(a != 1)), results.put(__syncthreads_or(a == 1));
    u32 lanes;
    asm("mov.u32 %0, %%lanemask_le;" : "=r"(lanes));
    results.put(lanes);
}

// Only results that do not depend on the threads' order are kept.
KERNEL(atomics) {
    Results results(out);
    __shared__ u32 cells[64];
    __shared__ u64 sum;
    const u32 t = threadIdx.x, a = word(in, 0), b = word(in, 1);
    cells[t] = t == 4 ? ~0u : 0, sum = 0;
    __syncthreads();
    atomicAdd(cells, a), atomicMin((int*)cells + 1, int(a)), atomicMax(cells + 2, a), atomicXor(cells + 3, a);
    atomicAnd(cells + 4, a | 0xffff), atomicOr(cells + 5, a & b), atomicInc(cells + 6, 9), atomicDec(cells + 7, 9);
    atomicAdd((float*)cells + 8, float(a % 64)), atomicAdd(&sum, wide(in, 2));
    for (u32 seen = 0, old; (old = atomicCAS(cells + 9, seen, seen + b)) != seen;) seen = old;
    __syncthreads();
    results.put(cells[t]), results.put(sum);
    u32* own = results.next;
    results.put(a);
    results.put(atomicExch(own, b)), results.put(atomicCAS(own, b, a)), results.put(atomicSub(own, b));
    results.put(atomicAdd((float*)own, __uint_as_float(b)));
    results.put(__uint_as_float(atomicExch(own, 0)));
}

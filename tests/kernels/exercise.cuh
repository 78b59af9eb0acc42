// What the kernels that exercise the interpreter share.
//
// Each is launched as <<<2, 64>>> with 4096 words of any input and 16384 words of output, and must
// give the same bits on a GPU and in the interpreter. One whose name starts with `approx_` gives
// floats that agree to 1e-5 relative. Result k of thread t is out[128 * k + t].
#pragma once

using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;

#define KERNEL(name) extern "C" __global__ void name(const u32* in, u32* out)

struct Results {
    u32* next;

    __device__ explicit Results(u32* out) : next(out + blockIdx.x * 64 + threadIdx.x) {}
    __device__ void put(u32 word) { *next = word, next += 128; }
    __device__ void put(int word) { put(u32(word)); }
    __device__ void put(u16 half) { put(u32(half)); }
    __device__ void put(u64 both) { put(u32(both)), put(u32(both >> 32)); }
    // PTX leaves the payload of a NaN open.
    __device__ void put(float value) { put(value != value ? ~0u : __float_as_uint(value)); }
    __device__ void put(double value) { put(value != value ? ~0ull : u64(__double_as_longlong(value))); }
};

// A thread's k-th operand. The first block has edge cases, mixed with ordinary words.
__device__ inline u32 word(const u32* in, u32 k) {
    static const u32 edges[16] = {
        0,          1,          0xffffffff, 0x80000000, 0x7fffffff, 0x7f800000, 0xff800000, 0x3f800000,
        0x007fffff, 0x7f7fffff, 0x3fc00000, 0xc0200000, 0x7c00fc00, 0x3c008001, 32,         0x4f000000};
    const u32 t = blockIdx.x * 64 + threadIdx.x, mixed = (in[128 * k + t] + t + 128 * k) * 0x9e3779b1;
    return t < 64 && (t + k) % 5 != 0 ? edges[(t >> k % 3) % 16] : mixed ^ mixed >> 15;
}

__device__ inline u64 wide(const u32* in, u32 k) { return u64(word(in, k)) << 32 | word(in, k + 8); }

// One instruction. `T` and `t` are its result's type and constraint, and the rest its operands.
#define PTX(T, t, text, ...) \
    { T result; asm volatile("{ " text "; }" : "=" t(result) : __VA_ARGS__); results.put(result); }
#define H(text, ...) PTX(u16, "h", text, __VA_ARGS__)
#define R(text, ...) PTX(u32, "r", text, __VA_ARGS__)
#define L(text, ...) PTX(u64, "l", text, __VA_ARGS__)
#define F(text, ...) PTX(float, "f", text, __VA_ARGS__)
#define D(text, ...) PTX(double, "d", text, __VA_ARGS__)
// One that sets the predicate `p`.
#define P(text, ...) R(".reg .pred p; " text "; selp.u32 %0, 1, 0, p", __VA_ARGS__)
